"""The features x(s, a) on which a policy is measured: shared by like states, or a table."""

import enum
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, Matrix, dense, stored_width
from sparsetd.control.evaluation.propensities import Propensities
from sparsetd.control.evaluation.states import EvaluationStates
from sparsetd.control.indexing import unique_inverse
from sparsetd.dictionary.evaluation import EvaluationTerms

_ROWS_PER_NEEDED_TERM = 5
_ROWS_PER_OTHER_TERM = 30
"""A term is left out unless there are so many rows of the policy's own actions for each."""

_ROWS_PER_ACTION_TERM = 30
_MAX_ACTION_TERMS = 32
"""An action with so many rows gets a level of its own, and slopes in the rich dictionary."""

_VANISHING_RIDGE = 1e-7
"""In rows. It only makes a singular system solvable."""
_LOCAL_RIDGE = 0.1
"""Most local features have few rows, so they are held to the reference by this share of a row."""


type Blocks = list[Matrix]
"""A matrix as runs of columns, each dense or sparse as suits it."""


class Terms(enum.Enum):
    """Which of the evaluator's terms a design has."""

    NONE = enum.auto()
    LEAN = enum.auto()
    CURVED = enum.auto()
    """The lean ones, and those of the rich dictionary that need no history."""
    RICH = enum.auto()

    def positions(self, terms: EvaluationTerms) -> list[int]:
        n_terms = {Terms.NONE: 0, Terms.LEAN: terms.n_lean}.get(self, len(terms.means))
        left_out = set(terms.of_history) if self is Terms.CURVED else set()
        return [j for j in range(n_terms) if j < terms.n_lean or j not in left_out]


@dataclass(frozen=True)
class Steps:
    """Some rows, with what a policy would do in their states and next states."""

    rows: Indices
    """Those in which it might have taken the logged action."""
    actions: Indices
    following: Indices
    discounts: Floats
    """γ, or 0 where the episode ends."""
    next_probabilities: Matrix
    """π(· | s′) of each row, in CSR form."""
    n_actions: int


class Design(ABC):
    """x(s, a), averaged over the actions that a policy would take."""

    size: int
    width: int
    """About how many entries a row stores."""
    ridge: Floats
    """For each feature, in rows."""
    leverage: Floats
    """Of each of the steps."""

    @abstractmethod
    def features(self, states: Indices, probabilities: Matrix) -> Blocks:
        """Σ_a π(a | s)·x(s, a) for each state, and its row of CSR `probabilities`."""

    @abstractmethod
    def covered(self, states: Indices, probabilities: Matrix) -> Floats:
        """The probability of an action that the data has in each state, or in like ones."""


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
        n_spare = (n_rows - _ROWS_PER_NEEDED_TERM * n_needed) // _ROWS_PER_OTHER_TERM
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
        self.ridge = np.append(np.full(n_dense, _VANISHING_RIDGE), local_ridge)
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
        local.data = local.data * _of_entries(totals, local)
        return [shared.T, local]

    def covered(self, states: Indices, probabilities: Matrix) -> Floats:
        covers = self._propensities.covers(
            _of_entries(states, probabilities), probabilities.indices
        )
        return _row_sums(probabilities, covers)


class TabularDesign(Design):
    """An indicator of each pair of a state and an action, and the terms that need history."""

    def __init__(self, states: EvaluationStates, steps: Steps, kind: Terms) -> None:
        assert states.cells is not None
        self._states = states
        self._cells = states.cells
        self._n_actions = steps.n_actions
        self._keys, pairs = unique_inverse(self._key(steps.rows, steps.actions))
        self._is_known: Mask = np.ones(len(self._keys), bool)
        if steps.discounts.max(initial=0) == 1:
            self._is_known = self._lead_to_an_end(steps, pairs)

        n_spare = (len(steps.rows) - len(self._keys)) // _ROWS_PER_OTHER_TERM
        terms = states.terms
        self._past = [j for j in kind.positions(terms) if j in terms.of_history][:n_spare]
        self.size = len(self._keys) + len(self._past)
        self.width = 1 + len(self._past)
        self.ridge = np.full(self.size, _VANISHING_RIDGE)
        self.leverage = np.where(self._is_known, 1 / np.bincount(pairs), 0)[pairs]

    def features(self, states: Indices, probabilities: Matrix) -> Blocks:
        indicators = self._indicators(states, probabilities)
        if not self._past:
            return [indicators]
        past = self._states.features[np.ix_(states, self._past)] * _row_sums(indicators)[:, None]
        return [indicators, past]

    def covered(self, states: Indices, probabilities: Matrix) -> Floats:
        return _row_sums(self._indicators(states, probabilities))

    def _key(self, states: Indices, actions: Indices) -> Indices:
        return np.asarray(self._cells[states].astype(np.int64) * self._n_actions + actions)

    def _indicators(self, states: Indices, probabilities: Matrix) -> Matrix:
        keys = self._key(_of_entries(states, probabilities), probabilities.indices)
        pairs = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        entries = probabilities.data * ((self._keys[pairs] == keys) & self._is_known[pairs])
        return sp.csr_array((entries, pairs, probabilities.indptr), (len(states), len(self._keys)))

    def _lead_to_an_end(self, steps: Steps, pairs: Indices) -> Mask:
        """The pairs from which the rows show a way to an episode's end, or out of the table.

        Without a discount no other has a value (Bertsekas and Tsitsiklis, 1991).
        """
        n_pairs = len(self._keys)
        following = self._indicators(steps.following, steps.next_probabilities).tocoo()
        stays = steps.discounts * _row_sums(following.tocsr()) > 1 - 1e-9
        is_edge = following.data > 0
        edges = following.col[is_edge], pairs[following.row[is_edge]]
        backward = sp.csr_array((np.ones(len(edges[0])), edges), (n_pairs, n_pairs))
        ends = np.unique(pairs[~stays])
        distances = sp.csgraph.dijkstra(backward, indices=ends, unweighted=True, min_only=True)
        return np.asarray(np.isfinite(distances))


def _of_entries(of_rows: Array, matrix: Matrix) -> Array:
    """For each stored entry of a CSR matrix, the value of its row."""
    return np.repeat(of_rows, np.diff(matrix.indptr))


def _row_sums(matrix: Matrix, kept: Mask | None = None) -> Floats:
    """The sum of each row of a CSR matrix, over the stored entries that are `kept`."""
    if kept is not None:
        matrix = sp.csr_array((matrix.data * kept, matrix.indices, matrix.indptr), matrix.shape)
    return dense(matrix @ np.ones(matrix.shape[1]))
