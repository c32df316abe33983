"""The empirical MDP of some rows: their counts and reward sums by state–action pair.

This is the maximum-likelihood model, P̂(s′ | s, a) = N(s, a, s′)/N(s, a) with the mean reward of
each pair. Solving it exactly is certainty equivalence (Sutton and Barto, 2018, section 6.3). With
any features, these counts are all that LSTDQ and fitted Q iteration need of the rows.
"""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.decision_points import DecisionPoints
from sparsetd.control.indexing import unique_inverse
from sparsetd.control.policy import Policy
from sparsetd.control.state_actions import StateActions


@dataclass(frozen=True)
class SuccessorCounts:
    """N(s, a, s′)·π(a′ | s′): how often a pair is expected to be followed by another under π."""

    next_pairs: StateActions
    counts: Matrix
    """By pair and member of `next_pairs`, in CSR form."""


class EmpiricalMdp:
    """The given `rows` of a dataset, aggregated by state–action pair."""

    def __init__(self, data: DecisionData, rows: Indices) -> None:
        self.data = data
        self.rows = rows
        self.weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        """All the sums here take each row with its weight."""
        self.rewards = data.rewards[rows]
        """That of each row, plus the discounted value of any absorbing state that it leads to."""
        self.absorbing: Mask = np.zeros(len(data.states), bool)
        """The states whose value is held fixed, because the rows cannot tell it."""
        self.continues = ~data.terminated[rows]
        """The rows whose TD target includes the fitted value of the next state."""
        self.is_guessed: Mask = np.zeros(len(rows), bool)
        """The rows that lead to an absorbing state which is no end of episodes."""
        self._transitions: dict[DecisionPoints, Matrix] = {}

    @property
    def pairs(self) -> StateActions:
        return self._pairs_and_positions[0]

    @property
    def pair_of_row(self) -> Indices:
        return self._pairs_and_positions[1]

    @functools.cached_property
    def counts(self) -> Floats:
        """N(s, a) of each pair."""
        return self.sum_by_pair(self.weights)

    def make_absorbing(self, is_absorbing: Mask, is_end: Mask, value: float) -> None:
        """Hold some states at `value`, or at 0 if they are ends. A row that reaches one stops."""
        next_states = self.data.states.next[self.rows]
        self.absorbing = is_absorbing
        self.is_guessed = self.continues & (is_absorbing & ~is_end)[next_states]
        self.rewards = self.rewards + self.data.gamma * value * self.is_guessed
        self.continues &= ~is_absorbing[next_states]

    def subset(self, kept: Mask) -> EmpiricalMdp:
        """The MDP of some of the rows, with the same absorbing states."""
        positions = np.flatnonzero(kept)
        mdp = EmpiricalMdp(self.data, self.rows[positions])
        mdp.absorbing = self.absorbing
        mdp.is_guessed = self.is_guessed[positions]
        mdp.rewards = self.rewards[positions]
        mdp.continues = self.continues[positions]
        return mdp

    @property
    def is_observed(self) -> Mask:
        """The rows whose next state is neither imputed nor of unknown value, or does not matter."""
        is_imputed = self.data.clusters.donors[self.rows] >= 0
        return np.asarray(~(is_imputed | self.is_guessed) | (self.data.gamma == 0))

    @functools.cached_property
    def reward_sums(self) -> Floats:
        return self.sum_by_pair(self.weights * self.rewards)

    def sum_by_pair(self, row_values: Floats) -> Floats:
        return dense(np.bincount(self.pair_of_row, row_values, len(self.pairs)))

    def transitions(self, points: DecisionPoints) -> Matrix:
        """N(s, a, s′): how often each pair continues to each of `points`, in COO form."""
        if points not in self._transitions:
            coordinates = self.pair_of_row[self.continues], points.next[self.rows[self.continues]]
            entries = self.weights[self.continues], coordinates
            counts = sp.csc_array(entries, (len(self.pairs), len(points)))
            self._transitions[points] = counts.tocoo(copy=False)
        return self._transitions[points]

    def successors(self, policy: Policy) -> SuccessorCounts:
        """How often each pair is followed by each pair that `policy` takes."""
        counts = sp.csr_array(self.transitions(policy.points)) @ policy.pair_probabilities
        next_pairs, columns = unique_inverse(counts.indices)
        shape = len(self.pairs), len(next_pairs)
        counts = sp.csr_array((counts.data, columns, counts.indptr), shape)
        return SuccessorCounts(policy.pairs.take(next_pairs), counts)

    def td_errors(self, q: Floats, values: Floats, points: DecisionPoints) -> Floats:
        """r + γ·V(s′) − Q(s, a) of each row, from Q at each pair and V at each of `points`."""
        next_values = np.where(self.continues, values[points.next[self.rows]], 0)
        return self.rewards + self.data.gamma * next_values - q[self.pair_of_row]

    def steps_to_end(self, usable_pairs: Mask, end_rows: Mask) -> Floats:
        """For each pair, the fewest steps by `usable_pairs` to a pair that has one of `end_rows`.

        It is infinite where the rows show no such path.
        """
        n_pairs = len(self.pairs)
        n_nodes = n_pairs + len(self.data.states)
        predecessors = self._predecessors
        # The graph runs backward: from a pair to its state, and on to the pairs that lead there.
        # So a step is two edges.
        indices = np.append(n_pairs + self.pairs.states[usable_pairs], predecessors.indices)
        state_indptr = np.count_nonzero(usable_pairs) + predecessors.indptr[1:]
        indptr = np.concatenate([[0], np.cumsum(usable_pairs), state_indptr])
        graph = sp.csr_array((np.ones(len(indices)), indices, indptr), (n_nodes, n_nodes))
        end_pairs = np.unique(self.pair_of_row[end_rows])
        n_edges = sp.csgraph.dijkstra(graph, indices=end_pairs, unweighted=True, min_only=True)
        return dense(n_edges[:n_pairs] / 2)

    @functools.cached_property
    def _pairs_and_positions(self) -> tuple[StateActions, Indices]:
        data = self.data
        return StateActions.of(data, data.states.current[self.rows], data.actions[self.rows])

    @functools.cached_property
    def _predecessors(self) -> Matrix:
        """By state and pair, whether the pair has led to the state, in CSR form."""
        states = self.data.states
        ongoing = ~self.data.terminated[self.rows]
        coordinates = states.next[self.rows[ongoing]], self.pair_of_row[ongoing]
        entries = np.ones(np.count_nonzero(ongoing), bool), coordinates
        return sp.csr_array(entries, (len(states), len(self.pairs)))
