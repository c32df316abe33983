"""The off-policy evaluator: a policy's value on a lean dictionary, checked against other estimates.

Where states recur, each gets a value of its own, unless that table lacks too much of what the
policy would meet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd._utils.threads import thread_map
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation import checks
from sparsetd.control.evaluation.designs import Terms
from sparsetd.control.evaluation.measurement import Measurement
from sparsetd.control.evaluation.measurer import SHARED, Measurer, Specification
from sparsetd.control.evaluation.optimism import HeldOut
from sparsetd.control.evaluation.traced import traced_measurement
from sparsetd.control.policy import Policy
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.inference.policy_value import too_few_first_states
from sparsetd.inference.sandwich import MIN_BLOCK_ROWS
from sparsetd.statistics.groups import MIN_GROUPS

_MIN_EFFECTIVE_CLUSTERS = 2
"""Student's t needs a degree of freedom."""

_MIN_THREADED_ROWS = 20_000


@dataclass(frozen=True)
class Fold:
    """Some rows, and the policy that was learned without them."""

    is_held_out: Mask
    policy: Policy


@dataclass(frozen=True)
class Evaluation:
    value: LinearizedEstimate
    logged: LinearizedEstimate
    """The logged policy's value from the same features, which shares their bias."""
    unchecked: float = -math.inf
    """The low end of the policy's estimates, even if a check has withheld them."""


class Evaluator:
    """Evaluates policies on the rows and the features of a `measurer`."""

    def __init__(self, data: DecisionData, measurer: Measurer) -> None:
        self._data = data
        self._measurer = measurer

    def within(self, rows: Indices) -> Evaluator:
        """With the same features, on other `rows`."""
        return Evaluator(self._data, self._measurer.within(rows))

    def evaluate(self, policy: Policy, folds: Sequence[Fold] = ()) -> Evaluation:
        """The value of `policy`. If it was learned on these rows, `folds` take out the luck."""
        measurer = self._measurer
        table = measurer.table
        agreements = [policy.chance_of_logged]
        if folds:
            agreements += [fold.policy.chance_of_logged for fold in folds]
            agreements.append(np.select([fold.is_held_out for fold in folds], agreements[1:]))
        if not all(chances[measurer.rows].any() for chances in agreements):
            return self._withheld(checks.NEVER_TAKEN, 0, table or SHARED)
        if table is None:
            return self._checked(policy, folds, measurer.measure(policy, SHARED), SHARED)
        lean = measurer.measure(policy, table)
        gaps = checks.table_gaps(lean, measurer.logged(table).estimate, lean.error(self._data))
        if gaps is None:
            return self._checked(policy, folds, lean, table)
        if self._data.gamma == 1:
            gaps += " A policy that may never end an episode has no value at gamma = 1."
        withheld = self._withheld(gaps, lean.support, table)
        if not measurer.states.generalises:
            return withheld
        shared = self._checked(policy, folds, measurer.measure(policy, SHARED), SHARED)
        if shared.value.estimate is None:  # The table tells the cause more exactly.
            return replace(shared, value=withheld.value)
        return shared

    def logged(self) -> LinearizedEstimate:
        """The logged policy's value."""
        return self._estimate(self._measurer.logged(self._measurer.table or SHARED))

    def _checked(
        self, policy: Policy, folds: Sequence[Fold], lean: Measurement, specification: Specification
    ) -> Evaluation:
        data = self._data
        measurer = self._measurer
        is_table = specification.is_table
        value = self._estimate(lean)
        curved = lean if is_table else measurer.measure(policy, specification, Terms.CURVED)
        rich = measurer.measure(policy, specification, Terms.RICH)
        traced = traced_measurement(data, lean, measurer.ratios_of(policy))
        contrasts = [
            checks.Contrast.of(lean, value.error, other, other.error(data))
            for other in (curved, rich, traced)
        ]
        reasons = [
            checks.poor_support(lean),
            checks.endlessness(lean, data.gamma),
            # A table needs no step to tell what a state is worth that the policy meets late.
            *map(checks.extrapolation, [lean] if is_table else [lean, curved, rich]),
            *(contrast.disagreement for contrast in contrasts),
        ]
        if reason := next(filter(None, reasons), None):
            withheld = self._withheld(reason, lean.support, specification)
            return replace(withheld, unchecked=min(lean.estimate, curved.estimate))

        logged = measurer.logged(specification)
        shifts = [0.0, *(contrast.likely_bias for contrast in contrasts)]
        if is_table:
            shifts.append(checks.fallback_loss(lean, logged.estimate))
        centre = lean.estimate
        if folds:
            held_out = self._held_out(folds, specification)
            shifts.append(held_out.fitted - lean.estimate)
            centre -= held_out.optimism
            value = replace(value, error=held_out.error)
        # The estimate takes the curves' correction, and the interval reaches from every shift.
        correction = contrasts[0].likely_bias
        unknown = 0 if is_table else checks.unsupported_margin(lean, logged)
        value = replace(
            value,
            estimate=centre + correction,
            support=lean.support,
            margin_above=max(shifts) - correction + unknown,
            margin_below=correction - min(shifts) + unknown,
        )
        return Evaluation(value, self._estimate(logged), unchecked=centre + min(shifts) - unknown)

    def _held_out(self, folds: Sequence[Fold], specification: Specification) -> HeldOut:
        measurer = self._measurer
        masks = [fold.is_held_out for fold in folds]
        ratios = np.select(masks, [measurer.ratios_of(fold.policy) for fold in folds])
        is_large = len(measurer.rows) > _MIN_THREADED_ROWS
        parts = thread_map(
            lambda fold: measurer.measure(fold.policy, specification), folds, is_large
        )
        pooled = measurer.measure_rows(ratios, specification, measurer.reference(specification))
        if specification.is_table:
            loss = checks.fallback_loss(pooled, measurer.logged(specification).estimate)
            pooled = replace(pooled, estimate=pooled.estimate + loss)
        return HeldOut.of(self._data, parts, [mask[measurer.rows] for mask in masks], pooled)

    def _withheld(self, reason: str, support: float, specification: Specification) -> Evaluation:
        value = LinearizedEstimate(reason=reason, support=support)
        return Evaluation(value, self._estimate(self._measurer.logged(specification)))

    def _estimate(self, measurement: Measurement) -> LinearizedEstimate:
        error = measurement.error(self._data)
        reason = too_few_episodes_reason(self._data)
        if reason is None and error.n_clusters < _MIN_EFFECTIVE_CLUSTERS:
            reason = "There are too few episodes to tell how the value would vary."
        return LinearizedEstimate(measurement.estimate, error, reason, support=1.0)


def too_few_episodes_reason(data: DecisionData) -> str | None:
    """Why the dataset cannot be split into independent clusters; None if it can."""
    statistics = data.problem.statistics
    if statistics.grouping.block and statistics.n < MIN_BLOCK_ROWS:
        return f"It takes {MIN_GROUPS} episodes of like length, or {MIN_BLOCK_ROWS} rows."
    return too_few_first_states(statistics)
