"""The case of function approximation, in which states share features and so Q generalises.

Every state and action then has a Q, but it is trusted only near the rows: in the leaves of a tree
where the action was taken. That rule and its thresholds are our own.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.behaviour_tree import tree_partition
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.control.representation import Covers, IterationLimits, Representation
from sparsetd.control.support_checks import Overlap
from sparsetd.predict.support import Support

_MIN_COVERING_ROWS = 10
_MIN_COVERING_RATIO = 0.05
"""A leaf covers an action with that many rows, or this ratio to its commonest action. Fewer may
all lie at one edge of the leaf."""

_MAX_PROBABILITIES = 200_000
_MAX_PROBABILITIES_PER_ROW = 4
"""Each probability above 0 adds an outer product to A, so their number is bounded."""


class FunctionApproximation(Representation):
    """Q as a linear function, or a network, of features that states share."""

    # Iteration may cycle or diverge, so it is not awaited for long. A fold's policy only stands in
    # for the final one, so its last few changes are not awaited at all.
    limits = IterationLimits(
        lspi_iterations=40,
        lspi_patience=6,
        lspi_fold_tolerance=0.02,
        fitted_q_patience=300,
        fitted_q_shortcut_steps=3,
        is_contraction=False,
    )

    def empirical_mdp(self, data: DecisionData, rows: Indices) -> EmpiricalMdp:
        """No state is absorbing, since the features give a value to one that is never left."""
        return EmpiricalMdp(data, rows)

    def has_known_outcome(self, mdp: EmpiricalMdp) -> Mask:
        return np.ones(len(mdp.rows), bool)

    def is_deterministic(self, mdp: EmpiricalMdp) -> bool:
        """Never: to the features, what they cannot express is noise."""
        return False

    def partition(self, mdp: EmpiricalMdp) -> Partition:
        return tree_partition(mdp)

    def covered_actions(self, counts: Floats) -> Mask:
        commonest = counts.max(axis=1, keepdims=True)
        needed = np.minimum(_MIN_COVERING_ROWS, _MIN_COVERING_RATIO * commonest)
        return np.asarray((counts > 0) & (counts >= needed))

    def estimable_part(self, policy: Policy, covers: Covers) -> Policy:
        return policy

    def sparsify(self, probabilities: Floats, n_rows: int) -> Floats:
        """If there are too many entries, one in each row is kept, drawn by its probability."""
        limit = _MAX_PROBABILITIES + _MAX_PROBABILITIES_PER_ROW * n_rows
        if np.count_nonzero(probabilities) <= limit:
            return probabilities
        # The largest p/E, for independent exponential E, is a draw from p.
        keys = probabilities / np.random.default_rng(0).exponential(size=probabilities.shape)
        return np.asarray(probabilities * (keys == keys.max(axis=1, keepdims=True)))

    def tie_delays(
        self, mdp: EmpiricalMdp, partition: Partition, support: Support, q: Floats
    ) -> Floats | None:
        return None

    def without_traps(self, mdp: EmpiricalMdp, policy: Policy) -> tuple[Policy, Floats]:
        """None can be seen. An improper policy shows instead as importance weights that explode."""
        return policy, np.zeros(len(policy.points))

    def overlap(
        self, mdp: EmpiricalMdp, policy: Policy, occupancy: Floats, covers: Covers
    ) -> Overlap:
        """The policy's mean probability of an uncovered action, over the logged states."""
        is_covered = covers(policy.pairs.states, policy.pairs.actions)
        unsupported = 1 - policy.pair_probabilities @ is_covered
        return Overlap(float(np.mean(unsupported[policy.points.current[mdp.rows]])))

    def leverage(self, mdp: EmpiricalMdp, is_reduced: bool) -> Floats:
        """The mean for the pair's action: its weights over its rows. A reduced fit takes 0."""
        pairs = mdp.pairs
        if is_reduced:
            return np.zeros(len(pairs))
        n_weights = (mdp.gram_diagonal > 0).reshape(-1, pairs.block_size)[1:].sum(axis=1)
        n_rows = np.bincount(pairs.actions, mdp.counts, pairs.n_actions)
        return np.asarray(n_weights[pairs.actions] / n_rows[pairs.actions])
