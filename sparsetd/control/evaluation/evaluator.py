"""The off-policy evaluator: a policy's value on a lean dictionary, checked on a rich one.

Where states recur, each gets a value of its own, unless that table lacks too much of what the
policy would meet. The logged policy is measured first, and its values are the reference.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation import checks
from sparsetd.control.evaluation.designs import Design, SharedDesign, Steps, TabularDesign, Terms
from sparsetd.control.evaluation.markov_test import history_matters
from sparsetd.control.evaluation.measurement import Measurement
from sparsetd.control.evaluation.optimism import HeldOut
from sparsetd.control.evaluation.propensities import Propensities
from sparsetd.control.evaluation.states import EvaluationStates
from sparsetd.control.evaluation.traced import traced_measurement
from sparsetd.control.evaluation.weighted_lstdq import Reference, WeightedLstdq
from sparsetd.control.policy import Policy
from sparsetd.control.unmarked_ends import unmarked_ends
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.inference.policy_value import too_few_first_states
from sparsetd.inference.sandwich import MIN_BLOCK_ROWS
from sparsetd.statistics.groups import MIN_GROUPS

_MIN_EFFECTIVE_CLUSTERS = 2
"""Student's t needs a degree of freedom."""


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


@dataclass(frozen=True)
class _Model:
    is_table: bool
    terms: Terms


_SHARED = _Model(is_table=False, terms=Terms.LEAN)


class Evaluator:
    """Measures policies on some `rows`, by default all. Its features suit `policies`."""

    def __init__(
        self, data: DecisionData, policies: Sequence[Policy], rows: Indices | None = None
    ) -> None:
        self._data = data
        self._rows = np.arange(data.n_rows) if rows is None else rows
        self._initial = self._rows[data.is_initial[self._rows]]
        self._states = EvaluationStates.of(data, policies)
        self._propensities = Propensities.of(data, self._states)
        self._logged = functools.cache(self._measure_logged)

    def evaluate(self, policy: Policy, folds: Sequence[Fold] = ()) -> Evaluation:
        """The value of `policy`. If it was learned on these rows, `folds` take out the luck."""
        if not policy.chance_of_logged[self._rows].any():
            return self._withheld(checks.NEVER_TAKEN, 0, self._table or _SHARED)
        if self._table is not None:
            table = self._measure(policy, self._table)
            logged_value = self._logged(self._table).estimate
            gaps = checks.table_gaps(table, logged_value, table.error(self._data))
            if gaps is None:
                return self._checked(policy, folds, table, self._table)
            if not self._states.generalises:
                return self._withheld(gaps, table.support, self._table)
        return self._checked(policy, folds, self._measure(policy, _SHARED), _SHARED)

    def logged(self) -> LinearizedEstimate:
        """The logged policy's value."""
        return self._estimate(self._logged(self._table or _SHARED))

    @functools.cached_property
    def _table(self) -> _Model | None:
        """The table of the states if they recur, with terms of history if they are not Markov."""
        states = self._states
        if states.cells is None:
            return None
        markov = _Model(is_table=True, terms=Terms.NONE)
        past = [j for j in states.terms.of_history if j < states.terms.n_lean]
        if past and history_matters(
            past=states.features[np.ix_(self._rows, past)],
            td_errors=self._logged(markov).td_errors,
            pairs=states.cells[self._rows] * self._data.n_actions + self._data.actions[self._rows],
            clusters=self._data.clusters[self._rows],
        ):
            return _Model(is_table=True, terms=Terms.LEAN)
        return markov

    def _checked(
        self, policy: Policy, folds: Sequence[Fold], lean: Measurement, model: _Model
    ) -> Evaluation:
        data = self._data
        error = lean.error(data)
        curved = lean if model.is_table else self._measure(policy, model, Terms.CURVED)
        rich = self._measure(policy, model, Terms.RICH)
        traced = traced_measurement(data, lean, self._ratios(policy))
        contrasts = [
            checks.Contrast.of(lean, error, other, other.error(data))
            for other in (curved, rich, traced)
        ]
        reason = (
            checks.poor_support(lean)
            or checks.endlessness(lean, data.gamma)
            or checks.extrapolation(lean)
            # A table needs no step to tell what a state that the policy meets late is worth.
            or (
                None
                if model.is_table
                else checks.extrapolation(curved) or checks.extrapolation(rich)
            )
            or next(filter(None, (contrast.disagreement for contrast in contrasts)), None)
        )
        if reason:
            lowest = min(lean.estimate, curved.estimate)
            return replace(self._withheld(reason, lean.support, model), unchecked=lowest)

        logged = self._logged(model)
        shifts = [0.0, *(contrast.likely_bias for contrast in contrasts)]
        if model.is_table:
            shifts.append(checks.fallback_loss(lean, logged.estimate))
        value = self._estimate(lean)
        centre = lean.estimate
        if folds:
            held_out = self._held_out(folds, model)
            shifts.append(held_out.fitted - lean.estimate)
            centre -= held_out.optimism
            value = replace(value, error=held_out.error)
        # The estimate takes the curves' correction, and the interval reaches from every shift.
        correction = contrasts[0].likely_bias
        value = replace(
            value,
            estimate=centre + correction,
            support=lean.support,
            margin_above=max(shifts) - correction,
            margin_below=correction - min(shifts),
        )
        return Evaluation(value, self._estimate(logged), unchecked=centre + min(shifts))

    def _held_out(self, folds: Sequence[Fold], model: _Model) -> HeldOut:
        data = self._data
        masks = [fold.is_held_out for fold in folds]
        ratios = np.select(masks, [self._ratios(fold.policy) for fold in folds])
        parts = [self._measure(fold.policy, model) for fold in folds]
        pooled = self._measure_rows(ratios, model, self._reference(model))
        if model.is_table:
            loss = checks.fallback_loss(pooled, self._logged(model).estimate)
            pooled = replace(pooled, estimate=pooled.estimate + loss)
        return HeldOut.of(data, parts, [mask[self._rows] for mask in masks], pooled)

    def _withheld(self, reason: str, support: float, model: _Model) -> Evaluation:
        value = LinearizedEstimate(reason=reason, support=support)
        return Evaluation(value, self._estimate(self._logged(model)))

    def _estimate(self, measurement: Measurement) -> LinearizedEstimate:
        error = measurement.error(self._data)
        reason = too_few_episodes_reason(self._data)
        if reason is None and error.n_clusters < _MIN_EFFECTIVE_CLUSTERS:
            reason = "There are too few episodes to tell how the value would vary."
        return LinearizedEstimate(measurement.estimate, error, reason, support=1.0)

    def _measure_logged(self, model: _Model) -> Measurement:
        """With the best constant value as the reference."""
        level = np.full(self._data.n_rows, self._data.problem.constant_value)
        return self._measure_rows(np.ones(len(level)), model, Reference(level, level))

    def _measure_rows(self, ratios: Floats, model: _Model, reference: Reference) -> Measurement:
        """LSTD on the states alone: the value of acting as the rows do, given these weights."""
        rows = self._rows[ratios[self._rows] > 0]
        steps = self._steps(rows, np.zeros(len(rows), np.intp), _only_action(len(rows)))
        first = _only_action(len(self._initial))
        return self._solve(self._design(steps, model), steps, ratios[rows], reference, first)

    def _reference(self, model: _Model) -> Reference:
        logged = self._logged(model)
        reference = Reference(np.zeros(self._data.n_rows), np.zeros(self._data.n_rows))
        reference.values[self._rows] = logged.q
        reference.next_values[self._rows] = logged.next_values
        return reference

    def _measure(self, policy: Policy, model: _Model, terms: Terms | None = None) -> Measurement:
        """On the terms of `model`, or on richer ones."""
        data = self._data
        logged = self._logged(model)
        reference = self._reference(model)
        rows = self._rows[policy.chance_of_logged[self._rows] > 0]
        points = policy.points
        steps = self._steps(rows, data.actions[rows], policy.probabilities[points.next[rows]])
        ratios = self._ratios(policy)[rows]
        design = self._design(steps, replace(model, terms=terms or model.terms))
        first = policy.probabilities[points.current[self._initial]]
        measurement = self._solve(design, steps, ratios, reference, first)
        # The other rows have no weight, but show how much noise a few lucky ones may hide.
        is_taken = policy.chance_of_logged[self._rows] > 0
        return replace(
            measurement, td_errors=np.where(is_taken, measurement.td_errors, logged.td_errors)
        )

    def _ratios(self, policy: Policy) -> Floats:
        """π(a | s)/μ(a | s) of all rows."""
        return policy.chance_of_logged / self._propensities.of_rows

    def _steps(self, rows: Indices, actions: Indices, next_probabilities: Matrix) -> Steps:
        return Steps(
            rows=rows,
            actions=actions,
            following=self._states.following[rows],
            discounts=self._discounts[rows],
            next_probabilities=next_probabilities,
            n_actions=next_probabilities.shape[1],
        )

    @functools.cached_property
    def _discounts(self) -> Floats:
        data = self._data
        ends = data.terminated
        cells = self._states.cells
        if cells is not None:
            next_cells = cells[self._states.following]
            ends = ends | unmarked_ends(data, cells[: data.n_rows], next_cells)[next_cells]
        return np.where(ends, 0, data.gamma)

    def _design(self, steps: Steps, model: _Model) -> Design:
        if model.is_table:
            return TabularDesign(self._states, steps, model.terms)
        return SharedDesign(self._states, self._propensities, steps, model.terms)

    def _solve(
        self, design: Design, steps: Steps, ratios: Floats, reference: Reference, first: Matrix
    ) -> Measurement:
        """`first` is π at the initial states."""
        with np.errstate(all="ignore"):  # A singular system shows in the size of its weights.
            solution = WeightedLstdq(design, steps, ratios).solve(
                self._data.rewards, reference, self._initial, first
            )
        arrivals = np.maximum(solution.weights, 0) * steps.discounts
        exits = arrivals @ (1 - design.covered(steps.following, steps.next_probabilities))
        exits += np.mean(1 - design.covered(self._initial, first))

        def spread(values: Floats, rows: Indices = steps.rows) -> Floats:
            of_all = np.zeros(self._data.n_rows)
            of_all[rows] = values
            return of_all[self._rows]

        return Measurement(
            rows=self._rows,
            weights=spread(solution.weights),
            td_errors=spread(solution.td_errors),
            leverage=spread(design.leverage),
            q=spread(solution.q),
            next_values=spread(solution.next_values),
            initial_values=spread(solution.initial_values, self._initial),
            estimate=float(solution.initial_values.mean()),
            exits=max(float(exits), 0),
            n_decisions=1 + float(arrivals.sum()),
        )


def too_few_episodes_reason(data: DecisionData) -> str | None:
    """Why the dataset cannot be split into independent clusters; None if it can."""
    statistics = data.problem.statistics
    if statistics.grouping.block and statistics.n < MIN_BLOCK_ROWS:
        return f"It takes {MIN_GROUPS} episodes of like length, or {MIN_BLOCK_ROWS} rows."
    return too_few_first_states(statistics)


def _only_action(n_states: int) -> Matrix:
    return sp.csr_array(np.ones((n_states, 1)))
