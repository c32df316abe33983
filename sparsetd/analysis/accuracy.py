"""How well forecasts match outcomes, among episodes with weights."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from sparsetd._utils.arrays import Floats

MIN_EPISODES = 10
"""Fewer say too little about their own variance for an interval."""
_TIE_DIGITS = 10
"""Values that agree to so many digits of the largest differ by rounding alone, and tie."""


@dataclass(frozen=True)
class Accuracy:
    """How well forecasts of the episodes' rewards matched what followed."""

    rmse: float
    """The root mean squared error."""
    rank_correlation: float | None
    """Spearman's; None if the forecasts or the outcomes are all the same."""
    total_ratio: float | None
    """The predicted total over the actual one; None if that is 0."""

    @classmethod
    def of(cls, predicted: Floats, actual: Floats, weights: Floats) -> Accuracy:
        shares = weights / weights.sum()
        total = shares @ actual
        return cls(
            rmse=float(np.hypot.reduce(np.sqrt(shares) * np.abs(predicted - actual))),
            rank_correlation=_rank_correlation(predicted, actual, shares),
            total_ratio=float(shares @ predicted / total) if total else None,
        )


def ratio_interval(
    predicted: Floats, actual: Floats, weights: Floats, fit_error: float | None, delta: float
) -> list[float] | None:
    """The interval of Fieller (1954) at level 1 − δ for the ratio of the two means, P/A.

    It holds each R with (P − R·A)² ≤ t²·(Var(P − R·A) + e²), where e is `fit_error`, the standard
    error that the fit's own sample gives P. If that is not known, the fit is taken to be as
    uncertain as the outcomes. None if the episodes are too few, or A may be 0.
    """
    shares = weights / weights.sum()
    n_effective = 1 / (shares @ shares)
    mean_actual = shares @ actual
    if round(n_effective) < MIN_EPISODES or not mean_actual:
        return None
    pairs = np.stack([predicted, actual]) / mean_actual
    ratio = pairs[0] @ shares
    influence = (pairs - np.array([[ratio], [1]])) * shares
    covariance = influence @ influence.T * n_effective / (n_effective - 1)
    if fit_error is None:
        covariance[0, 0] += np.sum((influence[0] - influence[1]) ** 2)
    else:
        covariance[0, 0] += (fit_error / mean_actual) ** 2

    bounds = stdtrit(n_effective - 1, delta / 2) ** 2 * covariance
    leading = 1 - bounds[1, 1]
    if leading <= 0:
        return None
    centre = (ratio - bounds[0, 1]) / leading
    radius = np.sqrt(max(centre**2 - (ratio**2 - bounds[0, 0]) / leading, 0))
    return [float(centre - radius), float(centre + radius)]


def _rank_correlation(x: Floats, y: Floats, shares: Floats) -> float | None:
    x_ranks = _centred_ranks(x, shares)
    y_ranks = _centred_ranks(y, shares)
    if not (np.ptp(x_ranks) and np.ptp(y_ranks)):
        return None
    scale = np.sqrt((shares @ x_ranks**2) * (shares @ y_ranks**2))
    return float(shares @ (x_ranks * y_ranks) / scale)


def _centred_ranks(values: Floats, shares: Floats) -> Floats:
    """Weighted midranks: the share below each value, and half of its own, less ½."""
    rounded = np.round(values / (np.abs(values).max() or 1), _TIE_DIGITS)
    _, level = np.unique(rounded, return_inverse=True)
    level_shares = np.bincount(level, shares)
    return np.asarray((np.cumsum(level_shares) - level_shares / 2 - 0.5)[level])
