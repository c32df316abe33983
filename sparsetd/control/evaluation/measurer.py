"""Solving for a policy's value on one specification of the features, with no check of the result.

The logged policy is measured first, and its values are the reference for any other.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.designs import Design, Steps, Terms, expectation
from sparsetd.control.evaluation.markov_test import history_matters
from sparsetd.control.evaluation.measurement import Measurement
from sparsetd.control.evaluation.propensities import Propensities
from sparsetd.control.evaluation.shared_design import SharedDesign
from sparsetd.control.evaluation.states import EvaluationStates
from sparsetd.control.evaluation.tabular_design import TabularDesign
from sparsetd.control.evaluation.weighted_lstdq import Reference, WeightedLstdq
from sparsetd.control.policy import Policy
from sparsetd.control.resting_states import resting_states


@dataclass(frozen=True)
class Specification:
    is_table: bool
    terms: Terms


SHARED = Specification(is_table=False, terms=Terms.LEAN)


class Measurer:
    """Measures policies on some `rows`, which are in rising order."""

    def __init__(
        self,
        data: DecisionData,
        states: EvaluationStates,
        propensities: Propensities,
        rows: Indices,
    ) -> None:
        self._data = data
        self.rows = rows
        self._initial = rows[data.is_initial[rows]]
        self.states = states
        self._propensities = propensities
        self.logged = functools.cache(self._measure_logged)

    @classmethod
    def of(cls, data: DecisionData, policies: Sequence[Policy], rows: Indices) -> Measurer:
        """With features that suit `policies`."""
        states = EvaluationStates.of(data, policies)
        return cls(data, states, Propensities.of(data, states, rows), rows)

    def within(self, rows: Indices) -> Measurer:
        """With the same features, and no new search for them, on other `rows`."""
        propensities = Propensities.counted(self._data, self._propensities.leaves, rows)
        return Measurer(self._data, self.states, propensities, rows)

    @functools.cached_property
    def table(self) -> Specification | None:
        """The table of the states if they recur, with terms of history if they are not Markov."""
        states = self.states
        if states.cells is None:
            return None
        markov = Specification(is_table=True, terms=Terms.NONE)
        past = [j for j in states.terms.of_history if j < states.terms.n_lean]
        if past and history_matters(
            past=states.features[np.ix_(self.rows, past)],
            td_errors=self.logged(markov).td_errors,
            pairs=states.cells[self.rows] * self._data.n_actions + self._data.actions[self.rows],
            clusters=self._data.clusters[self.rows],
        ):
            return Specification(is_table=True, terms=Terms.LEAN)
        return markov

    def _measure_logged(self, specification: Specification) -> Measurement:
        """With the best constant value as the reference."""
        data = self._data
        level = np.full(data.n_rows, data.problem.constant_value)
        reference = Reference(level, data.rewards + self._discounts * level - level)
        return self.measure_rows(np.ones(data.n_rows), specification, reference)

    def measure_rows(
        self, ratios: Floats, specification: Specification, reference: Reference
    ) -> Measurement:
        """LSTD on the states alone: the value of acting as the rows do, given these weights."""
        rows = self.rows[ratios[self.rows] > 0]
        steps = self._steps(rows, np.zeros(len(rows), np.intp), _only_action(len(rows)))
        first = _only_action(len(self._initial))
        return self._solve(
            self._design(steps, specification), steps, ratios[rows], reference, first
        )

    def reference(self, specification: Specification) -> Reference:
        logged = self.logged(specification)
        return Reference(self._of_all(logged.q), self._of_all(logged.td_errors))

    def measure(
        self, policy: Policy, specification: Specification, terms: Terms | None = None
    ) -> Measurement:
        """On the terms of `specification`, or on richer ones."""
        data = self._data
        logged = self.logged(specification)
        reference = self.reference(specification)
        is_taken = self._of_own(policy.chance_of_logged) > 0
        rows = self.rows.compress(is_taken)
        points = policy.points
        steps = self._steps(rows, data.actions[rows], policy.probabilities[points.next[rows]])
        ratios = policy.chance_of_logged[rows] / self._propensities.of_rows[rows]
        design = self._design(steps, replace(specification, terms=terms or specification.terms))
        first = policy.probabilities[points.current[self._initial]]
        measurement = self._solve(design, steps, ratios, reference, first)
        # The other rows have no weight, but show how much noise a few lucky ones may hide.
        return replace(
            measurement, td_errors=np.where(is_taken, measurement.td_errors, logged.td_errors)
        )

    def ratios_of(self, policy: Policy) -> Floats:
        """π(a | s)/μ(a | s) of all rows."""
        return policy.chance_of_logged / self._propensities.of_rows

    def _of_own(self, of_all: Floats) -> Floats:
        """The entries for `rows`, of an array that has one for each row of the data."""
        return of_all if len(of_all) == len(self.rows) else of_all[self.rows]

    def _of_all(self, of_own: Floats) -> Floats:
        """The reverse of `_of_own`, with 0 for the other rows."""
        if len(of_own) == self._data.n_rows:
            return of_own
        of_all = np.zeros(self._data.n_rows)
        of_all[self.rows] = of_own
        return of_all

    def _steps(self, rows: Indices, actions: Indices, next_probabilities: Matrix) -> Steps:
        return Steps(
            rows=rows,
            actions=actions,
            following=self.states.following[rows],
            discounts=self._discounts[rows],
            next_probabilities=next_probabilities,
            n_actions=next_probabilities.shape[1],
        )

    @functools.cached_property
    def _discounts(self) -> Floats:
        data = self._data
        ends = data.terminated
        cells = self.states.cells
        if cells is not None:
            next_cells = cells[self.states.following]
            ends = ends | resting_states(data, cells[: data.n_rows], next_cells)[next_cells]
        return np.where(ends, 0, data.gamma)

    def _design(self, steps: Steps, specification: Specification) -> Design:
        if specification.is_table:
            return TabularDesign(self.states, steps, specification.terms)
        return SharedDesign(self.states, self._propensities, steps, specification.terms)

    def _solve(
        self, design: Design, steps: Steps, ratios: Floats, reference: Reference, first: Matrix
    ) -> Measurement:
        """`first` is π at the initial states."""
        with np.errstate(all="ignore"):  # A singular system shows in the size of its weights.
            solution = WeightedLstdq(design, steps, ratios).solve(reference, self._initial, first)
        arrivals = np.maximum(solution.weights, 0) * steps.discounts
        exits = arrivals @ (
            1 - expectation(design.covers, steps.following, steps.next_probabilities)
        )
        exits += np.mean(1 - expectation(design.covers, self._initial, first))

        def spread(values: Floats, rows: Indices = steps.rows) -> Floats:
            of_all = np.zeros(self._data.n_rows)
            of_all[rows] = values
            return self._of_own(of_all)

        return Measurement(
            rows=self.rows,
            weights=spread(solution.weights),
            td_errors=spread(solution.td_errors),
            leverage=spread(design.leverage),
            q=spread(solution.q),
            initial_values=spread(solution.initial_values, self._initial),
            estimate=float(solution.initial_values.mean()),
            exits=max(float(exits), 0),
            n_decisions=1 + float(arrivals.sum()),
        )


def _only_action(n_states: int) -> Matrix:
    entries = np.ones(n_states), np.zeros(n_states, np.intp), np.arange(n_states + 1)
    return sp.csr_array(entries, (n_states, 1))
