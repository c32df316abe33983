"""The case of function approximation, in which states share features and so Q generalises.

Every state and action then has a Q, but it is trusted only near the rows: in the leaves of a tree
where the action was taken. That rule and its thresholds are our own.
"""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.behaviour_tree import Choices, grow_tree
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.control.representation import Covers, IterationLimits, Representation
from sparsetd.predict.support import Support

_MAX_PROBABILITIES = 200_000
_MAX_PROBABILITIES_PER_ROW = 4
"""Each probability above 0 adds an outer product to A, so their number is bounded."""


class FunctionApproximation(Representation):
    """Q as a linear function, or a network, of features that states share."""

    min_telling_rows = 10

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

    def is_deterministic(self, mdp: EmpiricalMdp) -> bool:
        """Never: to the features, what they cannot express is noise."""
        return False

    def partition(self, mdp: EmpiricalMdp) -> Partition:
        """The leaves of a tree that predicts the logged action."""
        states = mdp.data.states
        live = states.standardizer.live

        def solve_gram(sums: Floats, ridge: float) -> Floats:
            gram = mdp.data.problem.gram_system()
            slopes = np.zeros(sums.shape)
            ridges = np.full(len(live), ridge)
            slopes[:, : len(live)] = gram.solve_rows(live, ridges, sums[:, : len(live)])
            return slopes

        pairs = mdp.pairs
        choices = Choices(pairs.states, pairs.actions, mdp.counts, pairs.n_actions)
        tree, leaves = grow_tree(states.features, choices, solve_gram)
        tree_on_phi = replace(tree, directions=states.to_weights(tree.directions))
        return Partition.of(mdp.data, tree_on_phi, leaves)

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
