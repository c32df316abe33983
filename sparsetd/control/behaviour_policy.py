"""The behaviour policy, estimated by the frequencies of the logged actions in each cell."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, reciprocal
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.control.representation import Representation


class BehaviourPolicy:
    """The maximum-likelihood estimate μ̂(a | cell) = N(cell, a)/N(cell)."""

    def __init__(
        self, mdp: EmpiricalMdp, partition: Partition, representation: Representation
    ) -> None:
        self._representation = representation
        self._cell_of_state = partition.cell_of_state
        counts = partition.totals(mdp, mdp.weights)
        self._probabilities: Floats = counts * reciprocal(counts.sum(axis=1))[:, None]

    def covers(self, states: Indices, actions: Indices) -> Mask:
        """Whether each action was ever taken in its state's cell."""
        return self._probabilities[self._cell_of_state[states], actions] > 0

    def values(self, q: Floats) -> Floats:
        """Σ_a μ̂(a | s)·q[s, a] of each state."""
        return np.asarray(
            np.einsum("as,sa->s", self._probabilities.T.take(self._cell_of_state, 1), q)
        )

    def complete(self, policy: Policy) -> Policy:
        """`policy`, falling back on the behaviour policy wherever it leaves the data."""
        policy = self._representation.estimable_part(policy, self.covers)
        points = policy.points
        missing = policy.missing_probability
        incomplete = np.flatnonzero(missing)
        if not len(incomplete):
            return policy
        fallback = self._probabilities[self._cell_of_state[points.states[incomplete]]]
        if points.allowed is not None:
            fallback = fallback * points.allowed[incomplete]
        fallback = self._representation.sparsify(fallback, policy.data.n_rows)
        factors = missing[incomplete] * reciprocal(fallback.sum(axis=1))
        entries = factors, (incomplete, np.arange(len(incomplete)))
        scatter = sp.csr_array(entries, (len(points), len(incomplete)))
        probabilities = policy.probabilities + scatter @ sp.csr_array(fallback)
        return replace(policy, probabilities=probabilities)
