"""The features on which to refit LSTD for inference, where the rows are too few for all.

They are those with the fit's largest weights, and any others that still correlate with the TD
errors. The screen is our own.
"""

import math

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import FitError
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.solvers.lstd import LstdSolution

_INITIAL_ROWS_PER_DOF = 4
"""Twice what the sandwich needs, which leaves room for the features that are added."""

_MAX_ROUNDS = 8
_EXTRA_FEATURES_PER_ROUND = 5
"""A round may double the features, and add this many more so that a small set can grow too."""

_THRESHOLD_MARGIN = 1
"""Standard errors above √(2·log k), so that noise seldom passes in any round."""

_ZERO_SCORE = 1e-8
"""For columns and rewards of unit length, a score this small is the solver's rounding."""


def forward_select(sandwich: SandwichEstimator, x: Floats) -> LstdSolution:
    """LSTD on enough features to leave no TD error that another could explain.

    This is forward selection by score tests, starting from the largest weights of the penalised
    solution `x`. Raises `FitError` where the rows are too few for that.
    """
    live = sandwich.system.standardizer.live
    if sandwich.has_local_features:
        n = sandwich.problem.statistics.n
        raise FitError(
            f"{n:,} rows are too few for {len(live):,} features that each cover a few "
            "states; add episodes, or use coarser features."
        )
    columns = largest_weights(sandwich, x)
    for _ in range(_MAX_ROUNDS):
        lstd = sandwich.lstd(columns)
        omitted = live[_significant_scores(sandwich.scores.by_cluster(lstd, live))]
        if not len(omitted):
            return lstd
        columns = np.union1d(columns, omitted[: len(columns) + _EXTRA_FEATURES_PER_ROUND])
    raise FitError("The rows are too few for the many features that bear on the value.")


def largest_weights(sandwich: SandwichEstimator, x: Floats) -> Indices:
    """The constant and the columns with the largest |x|, as many as the rows can afford."""
    n = sandwich.problem.statistics.n
    magnitudes = np.abs(x)
    magnitudes[sandwich.system.standardizer.constants[:1]] = np.inf
    n_kept = int(np.count_nonzero(magnitudes))
    while n_kept > 1 and _INITIAL_ROWS_PER_DOF * sandwich.selection_dof(n_kept) > n:
        n_kept = n_kept * 9 // 10
    return np.sort(np.argsort(-magnitudes, kind="stable")[:n_kept])


def _significant_scores(cluster_scores: Floats) -> Indices:
    """The columns whose total score Xᵀδ is more than noise, largest first.

    The threshold is the universal one, √(2·log k) standard errors (Donoho and Johnstone, 1994),
    plus a margin. Clusters may be few, so the columns share one pooled standard error.
    """
    n_clusters, k = cluster_scores.shape
    total_scores = np.abs(cluster_scores.sum(axis=0))
    squares = np.linalg.norm(cluster_scores) ** 2 - total_scores @ total_scores / n_clusters
    pooled_variance = max(squares, 0) / (k * (n_clusters - 1))
    standard_error = np.sqrt(pooled_variance * n_clusters)
    z_threshold = math.sqrt(2 * math.log(k)) + _THRESHOLD_MARGIN
    columns = np.flatnonzero(total_scores > max(z_threshold * standard_error, _ZERO_SCORE))
    return np.asarray(columns[np.argsort(-total_scores[columns])])
