"""The published ADMM as a careful NumPy user would write it."""

import numpy as np

from tests.support.reference import drift, violations


def admm_path(p, lambdas, alpha, rho, max_iter=20_000):
    """Cached inverse (n × n when k > n), warm starts, run to 1e-6 of max|b|.

    Stops at the first λ that it cannot solve.
    """
    (n, k), d, b = p.phi.shape, drift(p), p.phi.T @ p.rewards
    tall = k <= n
    gram = p.phi.T @ d if tall else d @ p.phi.T
    inverse = np.linalg.inv(gram + rho * np.eye(len(gram)))
    z, dual, path = np.zeros(k), np.zeros(k), []
    for lam in lambdas:
        residual = np.inf
        for iteration in range(1, max_iter + 1):
            q = b + rho * (z - dual)
            v = dual + (inverse @ q if tall else (q - p.phi.T @ (inverse @ (d @ q))) / rho)
            z = (
                np.sign(v)
                * np.maximum(rho * np.abs(v) - alpha * lam, 0)
                / ((1 - alpha) * lam + rho)
            )
            dual = v - z
            if iteration % 10 == 0:
                pull = b - (gram @ z if tall else p.phi.T @ (d @ z)) - lam * (1 - alpha) * z
                residual = violations(pull, z, lam * alpha).max() / np.abs(b).max()
                if not 1e-6 < residual < 1e6:
                    break
        if not residual <= 1e-6:
            break
        path.append(z)
    return path
