"""A table of the states and actions, as the features on which a policy is measured."""

import functools

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    dense,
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
from sparsetd.control.evaluation.states import EvaluationStates
from sparsetd.control.indexing import unique_inverse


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

        n_spare = (len(steps.rows) - len(self._keys)) // ROWS_PER_OTHER_TERM
        terms = states.terms
        self._past = [j for j in kind.positions(terms) if j in terms.of_history][:n_spare]
        self.size = len(self._keys) + len(self._past)
        self.width = 1 + len(self._past)
        self.ridge = np.full(self.size, VANISHING_RIDGE)
        self.leverage = np.where(self._is_known, 1 / np.bincount(pairs), 0)[pairs]

    def features(self, states: Indices, probabilities: Matrix) -> Blocks:
        indicators = self._indicators(states, probabilities)
        if not self._past:
            return [indicators]
        past = self._states.features[np.ix_(states, self._past)] * _row_sums(indicators)[:, None]
        return [indicators, past]

    def q_functions(self, weights: Floats) -> list[PairFunction]:
        def q(w: Floats, states: Indices, actions: Indices) -> Floats:
            pairs, is_known = self._find(states, actions)
            past = self._states.features[np.ix_(states, self._past)] @ w[len(self._keys) :]
            values: Floats = np.where(is_known, w[pairs] + past, 0)
            return values

        return [functools.partial(q, w) for w in weights]

    def covers(self, states: Indices, actions: Indices) -> Mask:
        return self._find(states, actions)[1]

    def _key(self, states: Indices, actions: Indices) -> Indices:
        return np.asarray(self._cells[states].astype(np.int64) * self._n_actions + actions)

    def _find(self, states: Indices, actions: Indices) -> tuple[Indices, Mask]:
        """The position of each pair in the table, and whether it really has a value there."""
        keys = self._key(states, actions)
        pairs = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return pairs, (self._keys[pairs] == keys) & self._is_known[pairs]

    def _indicators(self, states: Indices, probabilities: Matrix) -> Matrix:
        pairs, is_known = self._find(of_entries(states, probabilities), probabilities.indices)
        entries = probabilities.data * is_known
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


def _row_sums(matrix: Matrix) -> Floats:
    return dense(matrix @ np.ones(matrix.shape[1]))
