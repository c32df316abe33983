"""Features x(s, a) that like states share, on which a policy is measured."""

import functools

import numpy as np

from sparsetd._utils.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    dense,
    row_slices,
    stored_width,
)
from sparsetd.control.evaluation.designs import (
    ROWS_PER_OTHER_TERM,
    VANISHING_RIDGE,
    Blocks,
    Design,
    PairFunction,
    Steps,
    Terms,
    of_entries,
)
from sparsetd.control.evaluation.propensities import Propensities
from sparsetd.control.evaluation.states import EvaluationStates

_ROWS_PER_NEEDED_TERM = 5
"""A term that the search has found needs only so many rows of the policy's own actions."""

_ROWS_PER_ACTION_TERM = 30
_MAX_ACTION_TERMS = 32
"""An action with so many rows gets a level of its own, and slopes in the rich dictionary."""

_LOCAL_RIDGE = 0.1
"""Most local features have few rows, so they are held to the reference by this share of a row."""


class SharedDesign(Design):
    """A constant and the terms for all actions, and a few more for each of the common ones."""

    def __init__(
        self, states: EvaluationStates, propensities: Propensities, steps: Steps, kind: Terms
    ) -> None:
        self._states = states
        self._propensities = propensities
        terms = states.terms
        n_rows = len(steps.rows)
        n_needed = min(terms.n_needed, n_rows // _ROWS_PER_NEEDED_TERM)
        n_spare = (n_rows - _ROWS_PER_NEEDED_TERM * n_needed) // ROWS_PER_OTHER_TERM
        positions = kind.positions(terms)[: n_needed + n_spare]
        is_prefix = positions == list(range(len(positions)))  # A slice is far quicker to copy.
        self._columns = slice(len(positions)) if is_prefix else positions
        self._slopes = [] if kind is Terms.LEAN else [j for j in terms.main if j < n_needed]
        self._values = states.features.T[: max(positions, default=-1) + 1]

        counts = np.bincount(steps.actions, minlength=steps.n_actions)
        by_count = np.argsort(-counts, kind="stable")[1 : _MAX_ACTION_TERMS + 1]
        self._levelled = by_count[counts[by_count] >= _ROWS_PER_ACTION_TERM]
        has_slopes = counts[self._levelled] >= _ROWS_PER_ACTION_TERM * (1 + len(self._slopes))
        self._n_sloped = min(int(has_slopes.sum()), _MAX_ACTION_TERMS // max(len(self._slopes), 1))

        # π times this matrix is Σπ, and then π of each action that has a level.
        self._totals_and_levels = np.ones((steps.n_actions, 1 + len(self._levelled)))
        self._totals_and_levels[:, 1:] = np.arange(steps.n_actions)[:, None] == self._levelled

        self._bounds = [1 + len(positions), 1 + len(positions) + len(self._levelled)]
        n_dense = self._n_dense = self._bounds[-1] + self._n_sloped * len(self._slopes)
        local_ridge: Floats = np.empty(0)
        n_fitted = float(n_dense)
        if states.local is not None:
            squares = states.local[steps.rows] ** 2
            n_active = dense((squares > 0).sum(axis=0))
            local_ridge = _LOCAL_RIDGE * dense((states.local**2).max(axis=0)).ravel()
            n_fitted += np.count_nonzero(n_active)
        self.ridge = np.append(np.full(n_dense, VANISHING_RIDGE), local_ridge)
        self.size = len(self.ridge)
        self.width = n_dense + (0 if states.local is None else stored_width(states.local))
        self.leverage = np.full(n_rows, min(n_fitted / max(n_rows, 1), 1))

    def features(self, states: Indices, probabilities: Matrix) -> Blocks:
        shares = np.ascontiguousarray((probabilities @ self._totals_and_levels).T)
        totals = shares[0]
        values = self._values.take(states, axis=1, mode="clip")  # Checking bounds costs more.
        first_level, first_slope = self._bounds
        shared = np.empty((self._n_dense, len(states)))
        shared[0] = totals
        shared[1:first_level] = values[self._columns]
        shared[1:first_level] *= totals
        shared[first_level:first_slope] = shares[1:]
        slopes = shares[1 : 1 + self._n_sloped, None] * values[self._slopes]
        shared[first_slope:] = slopes.reshape(-1, len(states))
        if self._states.local is None:
            return [shared.T]
        local = self._states.local[states]
        local.data = local.data * of_entries(totals, local)
        return [shared.T, local]

    def q_functions(self, weights: Floats) -> list[PairFunction]:
        """One pass over the terms values every state, for all actions and for each with slopes."""
        splits = [1, *self._bounds, self._n_dense]
        constants, shared, levels, slopes, local = np.hsplit(weights, splits)
        intercepts = constants + levels @ self._totals_and_levels[:, 1:].T
        n_sloped = self._n_sloped if self._slopes else 0
        variant_of_action = np.zeros(intercepts.shape[1], np.intp)
        variant_of_action[self._levelled[:n_sloped]] = np.arange(1, n_sloped + 1)

        n_terms, n_states = self._values.shape
        coefficients = np.zeros((len(weights), 1 + n_sloped, n_terms))
        coefficients[:, :, self._columns] = shared[:, None]
        coefficients[:, 1:, self._slopes] += slopes.reshape(
            len(weights), n_sloped, len(self._slopes)
        )
        table = np.empty((len(weights), 1 + n_sloped, n_states))
        for span in row_slices(n_states, n_terms):
            table[:, :, span] = coefficients @ dense(self._values[:, span])
        if self._states.local is not None:
            table += (local @ self._states.local.T)[:, None]

        def q(index: int, states: Indices, actions: Indices) -> Floats:
            positions = variant_of_action.take(actions) * n_states + states
            return np.asarray(table[index].take(positions) + intercepts[index].take(actions))

        return [functools.partial(q, index) for index in range(len(weights))]

    def covers(self, states: Indices, actions: Indices) -> Mask:
        return self._propensities.covers(states, actions)
