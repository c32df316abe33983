"""The effective degrees of freedom of an elastic-net fit.

On the s selected features, with Λ the diagonal of the ridge,

    df = tr((A + Λ)⁻¹A) = s − tr((A + Λ)⁻¹Λ)

At γ = 0 this is the unbiased estimate of Zou, Hastie and Tibshirani (2007) for the lasso, and of
Tibshirani and Taylor (2012) for the elastic net. For γ > 0 we use it by analogy.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.estimation.fixed_point import Hyperparameters
from sparsetd.systems.base import System

_MAX_EXACT_FEATURES = 200
"""The exact trace takes a solve for each feature. With more it is estimated, to a few per cent."""

_PROBE_ENTRIES = 20_000
_MIN_PROBES = 2
_MAX_PROBES = 32
"""The relative error of the estimate falls with probes × features, so that product is held."""


def ridge_trace(system: System, support: Indices, hyperparameters: Hyperparameters) -> float:
    """tr((A + Λ)⁻¹Λ) on `support`: the degrees of freedom that the ridge takes away."""
    ridge = hyperparameters.lam * (1 - hyperparameters.alpha) * system.penalty(0).l2[support]
    if not ridge.any():
        return 0.0
    size = len(support)
    probes = np.eye(size) if size <= _MAX_EXACT_FEATURES else _hutchinson_probes(size)
    trace = float(np.vdot(probes, system.solve_rows(support, ridge, probes * ridge)))
    # An indefinite A can put the trace out of range, and a singular one makes it NaN.
    return min(trace, size) if trace > 0 else 0.0


def _hutchinson_probes(size: int) -> Floats:
    """Rows z of random signs, scaled so that Σ zᵀMz is Hutchinson's (1990) estimator of tr M."""
    n_probes = max(_MIN_PROBES, min(_MAX_PROBES, _PROBE_ENTRIES // size))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (n_probes, size))
    return np.asarray(signs / np.sqrt(n_probes))


def degrees_of_freedom(n_selected: int, ridge_trace: float, relax: float, n: int) -> float:
    """s − (1 − relax)·tr((A + Λ)⁻¹Λ), since the relaxed part has no ridge; at most n."""
    return float(min(n_selected - (1 - relax) * ridge_trace, n))
