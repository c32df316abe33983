"""An upper confidence limit on the error of the values, by Satterthwaite's (1946) approximation.

The error is ‖f_ŵ − f_∞‖_n, the root mean square distance over the visited states from the fit to
LSTD on unlimited data. By the triangle inequality it is at most the distance from the fit to LSTD,
which is known, plus LSTD's own error e.

With Σ the sandwich covariance of LSTD's values, n·e² is a weighted sum of χ²₁ variables. It is
matched by its mean and variance to (tr Σ)·χ²_ν/ν, where ν = (tr Σ)²/tr(Σ²). Since tr Σ is itself
estimated from G groups, the quantile is that of F(ν, ν·(G − 1)).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtri

from sparsetd._utils.arrays import Floats
from sparsetd.errors import FitError
from sparsetd.inference.sandwich import AMPLE_ROWS_PER_FEATURE, SandwichEstimator

_ZERO_VARIANCE = 1e-18
"""For rewards of unit length, a tr Σ this small is rounding."""

_MIN_INVERSE_DOF = 1e-12
"""Keeps ν finite where the groups' influences are orthogonal."""


@dataclass(frozen=True)
class ErrorLimit:
    """The ingredients of the limit at any δ, or the reason why there is none."""

    distance: float = 0
    """The distance from the fit to LSTD."""
    lstd_error: float = 0
    """√(tr Σ / n), the root of LSTD's expected squared error."""
    dimensions: float = 1
    """ν, Satterthwaite's degrees of freedom."""
    n_groups: float = 0
    """G, the effective number of groups."""
    reason: str | None = None

    def report(self, delta: float) -> dict[str, Any]:
        """The limit at level 1 − δ, and its two terms."""
        if self.reason:
            return {
                "estimation_error": None,
                "reason": self.reason,
                "distance_to_lstd": None,
                "lstd_error": None,
            }
        variance_dof = self.dimensions * (self.n_groups - 1)
        # The upper quantile of F(a, b) is 1 over the lower one of F(b, a), exact at a tiny δ too.
        lstd_limit = self.lstd_error / math.sqrt(fdtri(variance_dof, self.dimensions, delta))
        return {
            "estimation_error": self.distance + lstd_limit,
            "reason": None,
            "distance_to_lstd": self.distance,
            "lstd_error": lstd_limit,
        }


def measure_error_limit(sandwich: SandwichEstimator, x: Floats) -> ErrorLimit:
    """The limit for the solution `x`, given in the coordinates of the centred system."""
    system = sandwich.system
    live = system.standardizer.live
    n = sandwich.problem.statistics.n
    if not sandwich.has_ample_rows:
        return ErrorLimit(
            reason=f"The limit needs {AMPLE_ROWS_PER_FEATURE} rows for each feature, and there "
            f"are {n:,} for {len(live):,}."
        )
    try:
        influence = sandwich.influence(live)
    except FitError as error:
        return ErrorLimit(reason=str(error))
    # The groups' influences on the values have a G × G Gram matrix with the eigenvalues of Σ.
    influence_gram = system.value_inner_products(influence.covariance_factor)
    total_variance = float(np.trace(influence_gram))
    if total_variance <= _ZERO_VARIANCE:
        return ErrorLimit(
            reason="Every TD error is 0, so the data cannot show how much other data might differ."
        )
    to_reward_units = float(system.standardizer.reward_norm) / math.sqrt(n)
    return ErrorLimit(
        distance=system.norm(x - influence.lstd.x) * to_reward_units,
        lstd_error=math.sqrt(total_variance) * to_reward_units,
        dimensions=_satterthwaite_dof(influence_gram / total_variance, max_dof=len(live)),
        n_groups=influence.effective_n_groups,
    )


def _satterthwaite_dof(gram: Floats, max_dof: int) -> float:
    """ν = 1/tr(Σ²), from the Gram matrix of the groups' influences scaled to a trace of 1.

    Only products of different groups enter, since a group's own square would bias tr(Σ²) upward.
    """
    n_groups = len(gram)
    off_diagonal_squares = np.sum(gram**2) - np.sum(gram.diagonal() ** 2)
    trace_of_square = float(off_diagonal_squares * n_groups / (n_groups - 1))
    return float(np.clip(1 / max(trace_of_square, _MIN_INVERSE_DOF), 1, max_dof))
