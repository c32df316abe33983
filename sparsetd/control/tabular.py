"""The tabular case, in which each state and action has a value of its own.

LSTDQ, LSPI and fitted Q then solve the empirical MDP exactly, which is certainty equivalence.
Nothing generalises, so what the rows do not show of a state is unknown. At γ = 1 the MDP is a
stochastic shortest path problem, where only a proper policy, one that is sure to end its episodes,
has a value (Bertsekas and Tsitsiklis, 1991). The value of a state that the rows cannot tell is our
own choice.
"""

import math

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.control.representation import Covers, IterationLimits, Representation
from sparsetd.control.resting_states import resting_states
from sparsetd.predict.partition import TabularPartition
from sparsetd.predict.support import Support

_MIN_ROWS_PER_DETERMINISTIC_PAIR = 2
"""Pairs must repeat on average for their equal outcomes to be evidence of determinism."""

_PRIOR_ROWS = 5
"""A state's mean reward is shrunk toward that of all as by so many rows, lest luck decide."""

_KEY_TOLERANCE = 1e-6
"""A query matches a state to this relative tolerance, so that single precision suffices."""


class Tabular(Representation):
    """Q with a free value for each state and action."""

    min_telling_rows = 2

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
        is_end = resting_states(data, data.states.current, data.states.next)
        mdp.make_absorbing(absorbing, is_end, _stand_in_value(data) if absorbing.any() else 0)
        return mdp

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
        return Partition.of(mdp.data, cells, np.argsort(order))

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


def _stand_in_value(data: DecisionData) -> float:
    """The value of a state that is never left: an average one, or the worst for a learner.

    The worst is that of staying in the state that pays least, so the unknown lures no policy. Both
    move with a constant that is added to every reward, as all other values do.
    """
    problem = data.problem
    if problem.options.policy != "optimal":
        return problem.constant_value
    states = data.states.current
    excess = np.bincount(states, data.rewards - data.rewards.mean())
    least_excess = float((excess / (np.bincount(states) + _PRIOR_ROWS)).min())
    return problem.constant_value + least_excess / (1 - data.gamma * np.mean(~data.terminated))
