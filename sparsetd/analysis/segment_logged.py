"""The logged policy's value in one segment, from that segment's episodes alone.

It is the estimate of a whole dataset, stratified: the segment has its own returns, Kaplan–Meier
weights and allowances. V, which completes the episodes that are cut off, is fitted to the segment
by LSTD on the model's features. So it is right for the segment even if the model dropped the column
that defines it.
"""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, Matrix, times
from sparsetd.bases.building import with_features
from sparsetd.data.subsets import Subset
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.inference.monte_carlo import mean_return
from sparsetd.inference.policy_value import logged_policy_value
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.statistics.sufficient import accumulate_statistics

_ENDLESS = "No episode of this segment ends, so with no discount it has no value. Give a horizon."

_NO_NAMED_COLUMNS = dict.fromkeys(["features", "ignore", "unpenalized", "policy"]) | {
    "baseline": "logged"
}


def logged_value_within(problem: Problem, weights: Floats, is_member: Mask) -> LinearizedEstimate:
    """The value of the episodes that are members. `weights` are those of the model's V."""
    subset = Subset.of(problem.batches, problem.imputed, is_member)
    segment = _on_subset(problem, subset)
    options = problem.options
    if options.gamma == 1 and not (options.horizon or segment.statistics.n_terminated):
        return LinearizedEstimate(reason=_ENDLESS)
    sandwich = SandwichEstimator(segment)
    if mean_return(segment) is None and not _can_fit_all_features(sandwich):
        sandwich = SandwichEstimator(_recalibration(problem, subset, weights))
        weights = np.array([0.0, 1.0])
    try:
        value = logged_policy_value(sandwich, lambda: weights)
    except FitError as error:
        return LinearizedEstimate(reason=str(error))
    if value.method == "fitted_values":  # Those are shrunk toward the other segments.
        return LinearizedEstimate(reason=value.reason)
    return _among_all_episodes(value, is_member)


def _on_subset(problem: Problem, subset: Subset) -> Problem:
    batches = with_features(subset.batches, None, sum(batch.n for batch in subset.batches))
    return replace(
        problem,
        batches=batches,
        statistics=accumulate_statistics(batches),
        uploaded=(),
        imputed=subset.imputed,
        n_open_steps=0,
    )


def _can_fit_all_features(sandwich: SandwichEstimator) -> bool:
    """Whether LSTD is nearly unbiased. It would count a state that is never left as 0."""
    statistics = sandwich.problem.statistics
    is_never_left = (statistics.features.largest == 0) & statistics.arrivals
    return sandwich.has_ample_rows and sandwich.can_use_all_features and not is_never_left.any()


def _recalibration(problem: Problem, subset: Subset, weights: Floats) -> Problem:
    """The segment with two features, 1 and the model's V, so that it fits a level and a slope."""

    def features(phi: Matrix) -> Floats:
        return np.column_stack([np.ones(phi.shape[0]), times(phi, weights)])

    batches = [
        replace(batch, phi=features(batch.phi), phi_next=features(batch.phi_next))
        for batch in subset.batches
    ]
    options = problem.options.model_copy(update=_NO_NAMED_COLUMNS)
    narrow = replace(problem, names=["constant", "value"], options=options, basis=None)
    return _on_subset(narrow, replace(subset, batches=batches))


def _among_all_episodes(value: LinearizedEstimate, is_member: Mask) -> LinearizedEstimate:
    """`value` with an influence for every episode, so that other estimates can be paired with it.

    Where the segment's clusters are groups or blocks, the pairing is by chance and cancels nothing.
    """
    if len(value.error.influence) != np.count_nonzero(is_member):
        return value
    influence = np.zeros(len(is_member))
    influence[is_member] = value.error.influence
    return replace(value, error=replace(value.error, influence=influence))
