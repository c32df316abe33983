"""The equations written straight from their definitions, sharing no code with the product."""

import numpy as np


def drift(p):
    return p.phi - p.gamma * ~p.terminated[:, None] * p.phi_next


def closed_form(p):
    """LSTD as the ten-line script has it."""
    return np.linalg.solve(p.phi.T @ drift(p), p.phi.T @ p.rewards)


def violations(pull, weights, threshold):
    active = np.abs(pull - threshold * np.sign(weights))
    return np.where(weights != 0, active, np.maximum(np.abs(pull) - threshold, 0))


def kkt_residual(p, weights, lam, alpha, standardize=False):
    """How far `weights` is from the fixed point, column j divided by ‖φ_j‖·‖R‖."""
    td_error = p.rewards + p.gamma * ~p.terminated * (p.phi_next @ weights) - p.phi @ weights
    unit = p.phi.std(axis=0) * (np.ptp(p.phi, axis=0) > 0) if standardize else 1
    pull = p.phi.T @ td_error - lam * (1 - alpha) * unit**2 * weights
    scale = np.sqrt((p.phi**2).sum(axis=0)) * np.linalg.norm(p.rewards)
    return float((violations(pull, weights, lam * alpha * unit) / np.where(scale, scale, 1)).max())


def lambda_grid(p, alpha, depth, size=50):
    """A geometric grid from the smallest λ that selects nothing down to `depth` times it."""
    return np.abs(p.phi.T @ p.rewards).max() / max(alpha, 1e-3) * np.geomspace(1, depth, size)
