"""Pooling the evaluations of disjoint folds into one estimate.

Each fold is solved by itself and the estimates are averaged, as for a cross-validated data-adaptive
parameter (Hubbard, Kherad-Pajouh and van der Laan, 2016). The influence of a cluster is weighted
like its fold.
"""

import math
from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.control.off_policy_evaluation import Evaluation
from sparsetd.control.support_checks import Overlap, has_enough_overlap, poor_overlap_reason
from sparsetd.estimation.problem import Problem
from sparsetd.inference.delta_method import effective_count, weighted_cluster_count
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.inference.policy_value import too_few_first_states
from sparsetd.inference.sandwich import MIN_BLOCK_ROWS
from sparsetd.statistics.groups import MIN_GROUPS

_MIN_EFFECTIVE_CLUSTERS = 2
"""Student's t needs a degree of freedom."""


def pool_folds(
    problem: Problem, folds: Sequence[Evaluation], weights: Floats
) -> LinearizedEstimate:
    """The mean of the folds' estimates under `weights`, unless their overlap is too poor."""
    estimate = float(weights @ [fold.estimate for fold in folds])
    error = _pooled_error(folds, weights)
    overlap = _pooled_overlap(folds, weights)
    support = 1 - overlap.unsupported_fraction
    loss = float(weights @ [fold.fallback_loss for fold in folds])
    # An allowance for unseen noise must not excuse a bias.
    standard_error = math.sqrt(error.influence @ error.influence)
    if not has_enough_overlap(overlap, loss=loss, estimate=estimate, standard_error=standard_error):
        reason = poor_overlap_reason(overlap, is_cross_fitted=len(folds) > 1)
        return LinearizedEstimate(reason=reason, support=support)
    return LinearizedEstimate(
        estimate=estimate,
        error=error,
        reason=_no_interval_reason(problem, folds, error.n_clusters),
        support=support,
        margin_above=max(loss, 0),
        margin_below=max(-loss, 0),
    )


def too_few_episodes_reason(problem: Problem) -> str | None:
    """Why the dataset cannot be split into independent clusters; None if it can."""
    if problem.statistics.grouping.block and problem.statistics.n < MIN_BLOCK_ROWS:
        return f"It takes {MIN_GROUPS} episodes of like length, or {MIN_BLOCK_ROWS} rows."
    return too_few_first_states(problem.statistics)


def _pooled_error(folds: Sequence[Evaluation], weights: Floats) -> SamplingError:
    unseen_errors = [fold.totals.unseen_error for fold in folds]
    return SamplingError.of(
        influence=weights @ np.array([fold.totals.influence for fold in folds]),
        n_clusters=_effective_clusters(folds, weights),
        unpaired=float(np.hypot.reduce(weights * unseen_errors)),
    )


def _pooled_overlap(folds: Sequence[Evaluation], weights: Floats) -> Overlap:
    unsupported_fraction = weights @ [fold.overlap.unsupported_fraction for fold in folds]
    return Overlap(
        unsupported_fraction=float(np.clip(unsupported_fraction, 0, 1)),
        exit_probability=float(weights @ [fold.overlap.exit_probability for fold in folds]),
    )


def _effective_clusters(folds: Sequence[Evaluation], weights: Floats) -> float:
    """The effective number of clusters, with one lost to each further fold's mean.

    A long block that several folds share has a part in each of them to lose.
    """
    shares = weights[:, None] * np.array([fold.totals.row_shares for fold in folds])
    n_parts = effective_count(shares.ravel())
    squared_weights = weights**2 @ np.array([fold.totals.squared_weights for fold in folds])
    return min(
        effective_count(shares.sum(axis=0)),
        n_parts - len(folds) + 1,
        weighted_cluster_count(squared_weights),
    )


def _no_interval_reason(
    problem: Problem, folds: Sequence[Evaluation], n_clusters: float
) -> str | None:
    if any(fold.is_reduced for fold in folds):
        return (
            "The rows are too few for all features, so the estimate rests on the selected ones "
            "and its error is unknown."
        )
    reason = too_few_episodes_reason(problem)
    if reason is None and n_clusters < _MIN_EFFECTIVE_CLUSTERS:
        return "There are too few episodes to tell how the value would vary."
    return reason
