"""50-λ paths at α = 0.5 through `sparsetd.td_path`."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import enet_path

import sparsetd
from benchmarks.measure import race, race_header, timed
from benchmarks.peers.admm import admm_path
from sparsetd._utils.threads import thread_count
from tests.support.problems import linear_system
from tests.support.reference import kkt_residual, lambda_grid

ALPHA = 0.5
ADELIE_PYTHON = Path(__file__).parents[1] / ".venv-adelie" / "bin" / "python"


def worst_residual(p, lambdas, path):
    if len(path) < len(lambdas):
        return np.inf
    return max(kkt_residual(p, w, lam, ALPHA) for w, lam in zip(path, lambdas, strict=True))


def ours(p, lambdas):
    options = {"gamma": p.gamma, "alpha": ALPHA, "lambdas": lambdas, "terminated": p.terminated}
    seconds, path = timed(lambda: sparsetd.td_path(p.phi, p.phi_next, p.rewards, **options), 15)
    assert worst_residual(p, lambdas, path.weights) <= 1e-9
    return seconds


def best_admm(p, lambdas, rhos):
    """The seconds and ρ/n of the fastest run that solves the whole path."""
    runs = []
    for rho in rhos:
        seconds, path = timed(functools.partial(admm_path, p, lambdas, ALPHA, rho * len(p.phi)), 1)
        if worst_residual(p, lambdas, path) <= 1e-5:
            runs.append((seconds, rho))
    return min(runs)


def loosest_accurate(p, lambdas, attempt, tolerances):
    """The seconds of a peer at the loosest of its tolerances that gives a residual of 1e-6."""
    for tolerance in tolerances:
        seconds, path = attempt(tolerance)
        if worst_residual(p, lambdas, path) <= 1e-6:
            return seconds
    raise AssertionError("the peer never reached 1e-6")


def scikit_learn(p, lambdas):
    n, k = p.phi.shape
    options = {"l1_ratio": ALPHA, "alphas": lambdas / n, "precompute": k <= n, "max_iter": 10**5}

    def attempt(tol):
        return timed(lambda: enet_path(p.phi, p.rewards, tol=tol, **options)[1].T, 5)

    return loosest_accurate(p, lambdas, attempt, (1e-4, 1e-5, 3e-6, 1e-6, 1e-7))


def adelie(p, lambdas):
    with tempfile.TemporaryDirectory() as folder:
        problem, result = Path(folder, "problem.npz"), Path(folder, "result.npz")
        np.savez(
            problem,
            phi=p.phi,
            rewards=p.rewards,
            lambdas=lambdas,
            alpha=ALPHA,
            threads=thread_count(),
        )

        def attempt(tol):
            script = Path(__file__).with_name("peers") / "adelie_path.py"
            subprocess.run([ADELIE_PYTHON, script, problem, result, str(tol)], check=True)
            with np.load(result) as file:
                return float(file["seconds"]), file["weights"]

        return loosest_accurate(p, lambdas, attempt, (1e-10, 1e-11, 1e-12, 1e-13, 1e-14))


def run():
    race_header()
    for n, k, depth, rhos, target in (
        (500, 10_000, 0.1, (2.5, 3.2, 4, 5), 200),
        (2000, 2000, 0.02, (0.3, 0.4, 0.5, 0.65, 0.8), 8),
    ):
        p = linear_system(n, k)
        lambdas = lambda_grid(p, ALPHA, depth)
        seconds, rho = best_admm(p, lambdas, rhos)
        race(
            f"{n:,} × {k:,}, γ = 0.9, depth {depth}",
            f"ADMM, ρ = {rho}n",
            seconds,
            ours(p, lambdas),
            target,
        )
        if k > n:
            ours_auto = timed(functools.partial(sparsetd.fit, **p.arrays(), gamma=p.gamma), 3)[0]
            race("The whole automatic fit on the same data", "the same path", seconds, ours_auto, 2)
    for n, k, depth, target in (500, 10_000, 0.1, 3), (2000, 2000, 0.02, 4), (50_000, 300, 0.02, 2):
        p = linear_system(n, k, gamma=0)
        lambdas = lambda_grid(p, ALPHA, depth)
        seconds, peer = min(
            (scikit_learn(p, lambdas), "scikit-learn"), (adelie(p, lambdas), "adelie")
        )
        race(f"{n:,} × {k:,}, γ = 0, depth {depth}", peer, seconds, ours(p, lambdas), target)
