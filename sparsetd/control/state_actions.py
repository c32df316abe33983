"""The block features of state–action pairs (Lagoudakis and Parr, 2003), and products with them.

The features x(s, a) have a block that all actions share, as in multi-task learning (Evgeniou and
Pontil, 2004), and then a block for each action:

    x(s, a) = [x(s), 0, …, x(s), …, 0]        Q(s, a) = x(s)·(w_shared + w_a)

X is the matrix with x(s, a) in each row. Dense products are formed action by action, so that the
zeros are never stored.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices, stored_width
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.indexing import unique_inverse


@dataclass(frozen=True)
class StateActions:
    """Distinct state–action pairs, sorted by action."""

    state_features: Matrix
    """x(s) for every state of the dataset."""
    states: Indices
    actions: Indices
    n_actions: int

    @classmethod
    def of(
        cls, data: DecisionData, states: Indices, actions: Indices
    ) -> tuple[StateActions, Indices]:
        """The distinct pairs among those given, and the position of each given pair in them."""
        n_states = len(data.states)
        keys, positions = unique_inverse(actions.astype(np.int64) * n_states + states)
        bounds = np.searchsorted(keys, np.arange(data.n_actions + 1) * n_states)
        actions = np.repeat(np.arange(data.n_actions), np.diff(bounds))
        pairs = cls(data.states.features, keys - actions * n_states, actions, data.n_actions)
        return pairs, positions

    def __len__(self) -> int:
        return len(self.states)

    @property
    def block_size(self) -> int:
        return int(self.state_features.shape[1])

    @property
    def n_weights(self) -> int:
        return (self.n_actions + 1) * self.block_size

    @property
    def is_sparse(self) -> bool:
        return bool(sp.issparse(self.state_features))

    @property
    def has_action(self) -> Mask:
        """Whether each action occurs in some pair."""
        return np.bincount(self.actions, minlength=self.n_actions) > 0

    def take(self, positions: Indices) -> StateActions:
        return replace(self, states=self.states[positions], actions=self.actions[positions])

    def q(self, weights: Floats) -> Floats:
        """X·w, which is Q of each pair. For a matrix of weights, a column for each of its rows."""
        if self.is_sparse:
            return dense(self.sparse_matrix @ weights.T)
        blocks = weights.reshape(*weights.shape[:-1], self.n_actions + 1, -1)
        q = np.empty((len(self), *weights.shape[:-1]))
        for action, span, features in self.tiles():
            q[span] = features @ (blocks[..., 0, :] + blocks[..., action + 1, :]).T
        return q

    def feature_sums(self, values: Floats) -> Floats:
        """Xᵀv = Σ v(s, a)·x(s, a), for a value v of each pair."""
        if self.is_sparse:
            return dense(values @ self.sparse_matrix)
        sums = np.zeros((self.n_actions + 1, self.block_size))
        for action, span, features in self.tiles():
            sums[action + 1] += values[span] @ features
        sums[0] = sums[1:].sum(axis=0)
        return sums.ravel()

    def gram_diagonal(self, counts: Floats) -> Floats:
        """The diagonal of Xᵀ·diag(counts)·X."""
        shape = self.n_actions, self.state_features.shape[0]
        counts_by_action = sp.csr_array((counts, (self.actions, self.states)), shape)
        blocks = dense(counts_by_action @ (self.state_features * self.state_features))
        return np.append(blocks.sum(axis=0), blocks)

    def action_grams(self, counts: Floats) -> Floats:
        """Σ_s count(s, a)·x(s)·x(s)ᵀ for each action a, from dense features."""
        root_counts = np.sqrt(counts)
        grams = np.zeros((self.n_actions, self.block_size, self.block_size))
        for action, span, features in self.tiles():
            if (root_counts[span] != 1).any():
                features *= root_counts[span, None]
            grams[action] += features.T @ features
        return grams

    def tiles(self) -> Iterator[tuple[int, slice, Floats]]:
        """Short runs of pairs with one action: the action, the run, and a copy of its x(s)."""
        bounds = np.searchsorted(self.actions, np.arange(self.n_actions + 1)).tolist()
        for action, (start, stop) in enumerate(itertools.pairwise(bounds)):
            for tile in row_slices(stop - start, stored_width(self.state_features)):
                span = slice(start + tile.start, start + tile.stop)
                yield action, span, self.state_features.take(self.states[span], axis=0)

    def dense_matrix(self) -> Floats:
        """X with its zeros written out, which is affordable only where it has few rows."""
        features = self.state_features[self.states]
        blocks = np.zeros((len(self), self.n_actions + 1, self.block_size))
        blocks[:, 0] = features
        blocks[np.arange(len(self)), self.actions + 1] = features
        return blocks.reshape(len(self), self.n_weights)

    @functools.cached_property
    def sparse_matrix(self) -> Matrix:
        """X in CSR form."""
        shared = sp.csr_array(self.state_features[self.states])
        offsets = np.repeat(self.actions * self.block_size, np.diff(shared.indptr))
        shape = len(self), self.n_actions * self.block_size
        by_action = sp.csr_array((shared.data, shared.indices + offsets, shared.indptr), shape)
        return sp.hstack([shared, by_action], "csr")


def action_weights(weights: Floats, n_actions: int) -> Floats:
    """w_shared + w_a, in a row for each action."""
    blocks = weights.reshape(n_actions + 1, -1)
    return np.asarray(blocks[0] + blocks[1:])


def q_values(data: DecisionData, weights: Floats) -> Floats:
    """Q(s, a), in a row for each state and a column for each action."""
    by_action = action_weights(weights, data.n_actions)
    # Stored action by action, since NumPy compares long columns far faster than short rows.
    return np.asfortranarray((by_action @ data.states.features.T).T)
