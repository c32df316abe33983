"""The behaviour policy as the evaluator estimates it, from its own features."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, dense, reciprocal
from sparsetd.control.behaviour_tree import Choices, grow_tree
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.states import EvaluationStates

_MIN_COVERING_ROWS = 10
_MIN_COVERING_RATIO = 0.05
"""A leaf covers an action with that many rows, or this ratio to its commonest action. Fewer may
all lie at one edge of the leaf."""

_MIN_CHANCE = 1e-9
"""Less is taken for this much, so that no weight overflows."""


@dataclass(frozen=True)
class Propensities:
    of_rows: Floats
    """μ(a | s) of each row's own action: as logged, or else its frequency in the state's leaf."""
    leaves: Indices
    """For each state, its leaf in a tree that predicts the logged action."""
    covered: Mask
    """By leaf and action, whether the action was taken often enough to be measured there."""
    certain: Indices
    """For each state, the action whose logged chance was 1, which rules out the others; else −1."""

    @classmethod
    def of(cls, data: DecisionData, states: EvaluationStates, rows: Indices) -> Propensities:
        """The tree is grown on all the data, and the actions are counted in `rows`."""
        n_rows = data.n_rows
        choices = Choices(np.arange(n_rows), data.actions, np.ones(n_rows), data.n_actions)
        if states.local is None:
            _, leaves = grow_tree(states.features, choices)
        else:  # Sparse features are all but orthogonal, so their Gram matrix is left out.
            features = sp.hstack([states.local, sp.csr_array(states.features)], "csr")
            _, leaves = grow_tree(features, choices, lambda sums, _: sums)
        return cls.counted(data, leaves, rows)

    @classmethod
    def counted(cls, data: DecisionData, leaves: Indices, rows: Indices) -> Propensities:
        """The frequencies of the actions of `rows`, in the leaves of a tree that is given."""
        n_rows = data.n_rows
        shape = int(leaves.max()) + 1, data.n_actions
        pairs = leaves[:n_rows] * data.n_actions + data.actions
        counts = dense(np.bincount(pairs[rows], minlength=shape[0] * shape[1])).reshape(shape)
        frequencies = (counts * reciprocal(counts.sum(axis=1))[:, None]).take(pairs)
        chances = np.where(np.isnan(data.propensities), frequencies, data.propensities)
        needed = np.minimum(_MIN_COVERING_ROWS, _MIN_COVERING_RATIO * counts.max(axis=1))
        certain = np.full(len(leaves), -1)
        certain[:n_rows] = np.where(data.propensities > 1 - _MIN_CHANCE, data.actions, -1)
        return cls(
            of_rows=np.maximum(chances, _MIN_CHANCE),
            leaves=leaves,
            covered=(counts > 0) & (counts >= needed[:, None]),
            certain=certain,
        )

    def covers(self, states: Indices, actions: Indices) -> Mask:
        """Whether each action could have been logged in its state, and often was in like ones."""
        is_possible = (self.certain[states] < 0) | (self.certain[states] == actions)
        return np.asarray(is_possible & self.covered[self.leaves[states], actions])
