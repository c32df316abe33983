"""A stochastic policy π(a | s), written out at every decision point of a dataset."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.decision_points import DecisionPoints
from sparsetd.control.state_actions import StateActions

PROBABILITY_TOLERANCE = 1e-9
"""Probabilities that add up to within this of 1 are complete but for rounding."""


@dataclass(frozen=True, eq=False)
class Policy:
    """Action probabilities. They add up to less than 1 where the policy leaves the data."""

    data: DecisionData
    points: DecisionPoints
    probabilities: Matrix
    """π by decision point and action, in CSR form."""

    @classmethod
    def deterministic(cls, data: DecisionData, points: DecisionPoints, actions: Indices) -> Policy:
        """The policy with the given action at each decision point; −1 for none."""
        has_action = actions >= 0
        ones = np.ones(np.count_nonzero(has_action))
        indptr = np.zeros(len(actions) + 1, np.int32)
        np.cumsum(has_action, out=indptr[1:])
        columns = actions[has_action].astype(np.int32)
        shape = len(points), data.n_actions
        return cls(data, points, sp.csr_array((ones, columns, indptr), shape))

    @classmethod
    def from_row_actions(cls, data: DecisionData, actions: Indices) -> Policy:
        """The policy with the given action in each row's state, and then in each next state."""
        points, first = data.points_by(actions + 1)
        return cls.deterministic(data, points, actions[first])

    @property
    def missing_probability(self) -> Floats:
        """1 − Σ_a π(a | s) at each decision point."""
        missing = 1 - dense(self.probabilities @ np.ones(self.probabilities.shape[1]))
        return np.where(missing > PROBABILITY_TOLERANCE, missing, 0)

    @functools.cached_property
    def chance_of_logged(self) -> Floats:
        """π(a | s) for the state and the action of each row."""
        return dense(self.probabilities[self.points.current, self.data.actions])

    @property
    def pairs(self) -> StateActions:
        """The state–action pairs that the policy takes."""
        return self._pairs_and_probabilities[0]

    @property
    def pair_probabilities(self) -> Matrix:
        """π by decision point and member of `pairs`, with the entries of `probabilities`."""
        return self._pairs_and_probabilities[1]

    @functools.cached_property
    def entry_states(self) -> Indices:
        """The state of each stored entry of `probabilities`."""
        return np.repeat(self.points.states, np.diff(self.probabilities.indptr))

    def values(self, weights: Floats) -> Floats:
        """V(s) = Σ_a π(a | s)·x(s, a)·w at each decision point."""
        return dense(self.pair_probabilities @ self.pairs.q(weights))

    def expectation(self, q: Floats) -> Floats:
        """Σ_a π(a | s)·q[s, a] at each decision point."""
        pi = self.probabilities
        n_actions = q.shape[1]
        terms = pi.data * q[self.entry_states, pi.indices]
        return dense(sp.csr_array((terms, pi.indices, pi.indptr), pi.shape) @ np.ones(n_actions))

    def without_entries(self, dropped: Mask) -> Policy:
        """This policy with some stored entries of `probabilities` set to 0."""
        probabilities = self.probabilities.copy()
        probabilities.data[dropped] = 0
        probabilities.eliminate_zeros()
        return replace(self, probabilities=probabilities)

    @functools.cached_property
    def _pairs_and_probabilities(self) -> tuple[StateActions, Matrix]:
        pi = self.probabilities
        pairs, positions = StateActions.of(self.data, self.entry_states, pi.indices)
        return pairs, sp.csr_array((pi.data, positions, pi.indptr), (len(self.points), len(pairs)))
