"""The tabular case, in which each state and action has a value of its own.

LSTDQ, LSPI and fitted Q then solve the empirical MDP exactly, which is certainty equivalence.
Nothing generalises, so what the rows do not show of a state is unknown. At γ = 1 the MDP is a
stochastic shortest path problem, where only a proper policy, one that is sure to end its episodes,
has a value (Bertsekas and Tsitsiklis, 1991). The counts that make a state a trap or an end are our
own.
"""

import math

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import PROBABILITY_TOLERANCE, Policy
from sparsetd.control.representation import Covers, IterationLimits, Representation
from sparsetd.control.support_checks import Overlap
from sparsetd.predict.partition import TabularPartition
from sparsetd.predict.support import Support

_MIN_ARRIVALS_AT_AN_END = 3
"""A state that is reached this often and never left is taken for an unmarked end of episodes."""

_MIN_ROWS_PER_DETERMINISTIC_PAIR = 2
"""Pairs must repeat on average for their equal outcomes to be evidence of determinism."""

_MIN_ROWS_FOR_A_TRAP = 100
"""A pair that has never led to an end in this many rows is taken never to do so."""

_KEY_TOLERANCE = 1e-6
"""A query matches a state to this relative tolerance, so that single precision suffices."""


class Tabular(Representation):
    """Q with a free value for each state and action."""

    def __init__(self, n_states: int) -> None:
        # Exact policy and value iteration converge, so they are awaited. But a reward may take an
        # iteration for each state that it passes through.
        self.limits = IterationLimits(
            lspi_iterations=300,
            lspi_patience=math.inf,
            lspi_fold_tolerance=0,
            fitted_q_patience=300 + 2 * n_states,
            fitted_q_shortcut_steps=30,
            is_contraction=True,
        )

    def empirical_mdp(self, data: DecisionData, rows: Indices) -> EmpiricalMdp:
        """A state is absorbing if it is never left or, at γ = 1, has no path to an end."""
        mdp = EmpiricalMdp(data, rows)
        pairs = mdp.pairs
        absorbing = np.ones(len(data.states), bool)
        absorbing[pairs.states] = False
        if data.gamma == 1:
            end_rows = data.terminated[rows] | absorbing[data.states.next[rows]]
            steps = mdp.steps_to_end(np.ones(len(pairs), bool), end_rows)
            absorbing[:] = True
            absorbing[pairs.states[np.isfinite(steps)]] = False
        mdp.make_absorbing(absorbing)
        return mdp

    def has_known_outcome(self, mdp: EmpiricalMdp) -> Mask:
        """All rows but those absorbed by a state that does not look like an end of episodes.

        An absorbing state counts as worth 0. That is right for an end that nobody marked, which is
        reached often and pays nothing. Any other would lure a policy wherever rewards are negative.
        """
        absorbed = mdp.absorbed
        if not absorbed.any():
            return ~absorbed
        states = mdp.data.states
        state = states.current[mdp.rows]
        next_state = states.next[mdp.rows]
        arrivals = np.bincount(next_state[absorbed & ~mdp.absorbing[state]], minlength=len(states))
        has_reward = np.bincount(state, mdp.data.rewards[mdp.rows] != 0, len(states)) > 0
        is_end = (arrivals >= _MIN_ARRIVALS_AT_AN_END) & ~has_reward
        return np.asarray(~absorbed | is_end[next_state])

    def is_deterministic(self, mdp: EmpiricalMdp) -> bool:
        """Whether pairs repeat, and each has always had the same reward and next state."""
        data = mdp.data
        if data.n_rows < _MIN_ROWS_PER_DETERMINISTIC_PAIR * len(mdp.pairs):
            return False
        row_of_pair = np.empty(len(mdp.pairs), np.intp)
        row_of_pair[mdp.pair_of_row] = mdp.rows
        return all(
            (outcome == outcome[row_of_pair][mdp.pair_of_row]).all()
            for outcome in (data.rewards, data.terminated, data.states.next)
        )

    def partition(self, mdp: EmpiricalMdp) -> Partition:
        """A cell for each state, which is recognised by one projection of its features."""
        states = mdp.data.states
        direction = states.separating_direction()
        keys = states.features @ direction
        order = np.argsort(keys)
        cells = TabularPartition(
            direction=states.to_weights(direction),
            keys=keys[order],
            tolerance=np.array(_KEY_TOLERANCE * np.abs(keys).max()),
        )
        return Partition(cells, np.argsort(order))

    def covered_actions(self, counts: Floats) -> Mask:
        """Any action that was taken in that very state."""
        return counts > 0

    def estimable_part(self, policy: Policy, covers: Covers) -> Policy:
        """A pair that was never taken has no Q."""
        return policy.without_entries(~covers(policy.entry_states, policy.probabilities.indices))

    def sparsify(self, probabilities: Floats, n_rows: int) -> Floats:
        """All are kept, so that the solution remains that of the empirical MDP."""
        return probabilities

    def tie_delays(
        self, mdp: EmpiricalMdp, partition: Partition, support: Support, q: Floats
    ) -> Floats | None:
        """At γ = 1, where a cycle can tie with ending, the fewest greedy steps to an end."""
        if mdp.data.gamma < 1:
            return None
        pairs = mdp.pairs
        cell_of_state = partition.cell_of_state
        is_greedy = support.tied(q, support.priorities(cell_of_state, None))
        steps = mdp.steps_to_end(is_greedy[pairs.states, pairs.actions], ~mdp.continues)
        delays = np.zeros(support.counts.shape)
        delays[cell_of_state[pairs.states], pairs.actions] = np.minimum(steps, len(q))
        return delays

    def without_traps(self, mdp: EmpiricalMdp, policy: Policy) -> tuple[Policy, Floats]:
        """At γ = 1, a trap is a pair from which the rows show the policy no path to an end.

        A few rows that happen to form a cycle tell as little as none, so they count as unsupported.
        """
        data = mdp.data
        if data.gamma < 1:
            return policy, np.zeros(len(policy.points))
        logged = mdp.pairs.states, mdp.pairs.actions
        taken = policy.pairs.states, policy.pairs.actions
        counts = np.zeros((len(data.states), data.n_actions))
        counts[logged] = mdp.counts
        is_taken = np.zeros(counts.shape, bool)
        is_taken[taken] = True
        leaves_support = policy.expectation(counts.clip(max=1)) < 1 - PROBABILITY_TOLERANCE
        end_rows = ~mdp.continues | leaves_support[policy.points.next[mdp.rows]]
        is_trap = np.zeros(counts.shape, bool)
        is_trap[logged] = np.isinf(mdp.steps_to_end(is_taken[logged], end_rows))
        is_certain_trap = is_trap & (counts >= _MIN_ROWS_FOR_A_TRAP)
        proper_policy = policy.without_entries(is_trap[taken][policy.pair_probabilities.indices])
        return proper_policy, policy.expectation(is_certain_trap.astype(float))

    def overlap(
        self, mdp: EmpiricalMdp, policy: Policy, occupancy: Floats, covers: Covers
    ) -> Overlap:
        """The policy's occupancy of the pairs that this MDP's own rows do not have."""
        is_logged = np.zeros((len(mdp.data.states), mdp.data.n_actions))
        is_logged[mdp.pairs.states, mdp.pairs.actions] = 1
        exit_probability = max(float(occupancy @ (1 - policy.expectation(is_logged))), 0)
        n_decisions = max(float(occupancy.sum()), 1e-300)
        return Overlap(exit_probability / n_decisions, exit_probability)

    def leverage(self, mdp: EmpiricalMdp, is_reduced: bool) -> Floats:
        """1/N(s, a), since Q of a pair is a mean over its rows."""
        return 1 / mdp.counts
