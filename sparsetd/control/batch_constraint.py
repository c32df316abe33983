"""Batch-constrained greedy policies: maximise Q over the actions that the data supports.

An action is supported in a cell if it has `min_support` rows there, the count threshold of SPIBB
(Laroche et al., 2019), or enough rows beside the commonest action, the relative threshold of
discrete batch-constrained Q-learning (Fujimoto et al., 2019). Other actions are forbidden, and
SPIBB's guarantee does not carry over. `Support` holds the rule, so that a saved model applies it.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.control.representation import Representation
from sparsetd.predict.support import Support

_TIE_TOLERANCE = 1e-7
"""Action values within this multiple of a typical reward are tied, lest rounding decide."""

_NEGLIGIBLE_COUNT = 1e-9
"""What a row with an unknown outcome counts for: it matters only in a cell that has no other."""


def observed_counts(mdp: EmpiricalMdp, partition: Partition) -> Floats:
    """The rows by cell and action whose outcome was observed, not imputed or guessed."""
    row_counts = np.where(mdp.is_observed, 1, _NEGLIGIBLE_COUNT)
    counts = partition.totals(mdp, row_counts)
    counts[counts < np.minimum(1, counts.max(axis=1, keepdims=True))] = 0
    return counts


class BatchConstraint:
    """The supported actions of an empirical MDP, and the greedy choice among them."""

    def __init__(
        self,
        mdp: EmpiricalMdp,
        partition: Partition,
        representation: Representation,
        counts: Floats,
        min_support: int,
    ) -> None:
        self._mdp = mdp
        self._data = mdp.data
        self._partition = partition
        self._representation = representation
        reward_norm = mdp.data.states.standardizer.reward_norm
        self.support = Support(
            counts=counts,
            min_support=np.array(float(min_support)),
            tolerance=np.array(_TIE_TOLERANCE * reward_norm / math.sqrt(mdp.data.n_rows)),
            delays=np.empty(0),
        )
        self._last_choice: tuple[Floats, tuple[Indices, Support]] | None = None

    def max_q(self, q: Floats) -> Floats:
        """max_a Q(s, a) over the supported actions at each decision point; 0 if there is none."""
        # NumPy takes the maximum of whole columns far faster than that of each short row.
        values = functools.reduce(np.maximum, (self._by_point(q) + self._exclusions).T)
        return np.asarray(np.where(self._has_supported_action, values, 0))

    def greedy_policy(self, q: Floats) -> Policy:
        return Policy.deterministic(self._data, self._data.points, self.greedy_actions(q))

    def greedy_actions(self, q: Floats) -> Indices:
        """argmax_a Q(s, a) over the supported actions at each decision point; −1 if none."""
        return self.greedy_actions_and_rule(q)[0]

    def greedy_actions_and_rule(self, q: Floats) -> tuple[Indices, Support]:
        """`greedy_actions`, and the rule by which a saved model makes the same choices."""
        if self._last_choice is None or self._last_choice[0] is not q:
            self._last_choice = q, self._choose(q)
        return self._last_choice[1]

    def _choose(self, q: Floats) -> tuple[Indices, Support]:
        support = self.support
        ranks = self._ranks
        delays = self._representation.tie_delays(self._mdp, self._partition, support, q)
        if delays is not None:
            support = replace(support, delays=delays)
            ranks = self._ranks_by(support)
        actions = support.best(self._by_point(q), ranks)
        return np.where(self._has_supported_action, actions, -1), support

    def n_supported_actions(self, states: Indices) -> Indices:
        """How many actions have support in each of `states`, whatever the masks allow."""
        ranks = self.support.priorities(self._partition.cell_of_state[states], None)
        return np.asarray(np.count_nonzero(ranks, axis=1))

    def _by_point(self, q: Floats) -> Floats:
        points = self._data.points
        return q if points.allowed is None else q[points.states]

    def _ranks_by(self, support: Support) -> Floats:
        points = self._data.points
        return support.priorities(self._partition.cell_of_state[points.states], points.allowed)

    @functools.cached_property
    def _ranks(self) -> Floats:
        """By decision point and action: 0 without support, otherwise the priority in a tie."""
        return self._ranks_by(self.support)

    @functools.cached_property
    def _exclusions(self) -> Floats:
        """By decision point and action: −∞ without support, otherwise 0."""
        return np.where(self._ranks > 0, 0, -np.inf)

    @functools.cached_property
    def _has_supported_action(self) -> Mask:
        return np.asarray(self._ranks @ np.ones(self._data.n_actions) > 0)
