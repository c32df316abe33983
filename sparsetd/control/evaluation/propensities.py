"""The behaviour policy as the evaluator estimates it, from its own features."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, dense
from sparsetd.control.behaviour_tree import Choices, grow_tree
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.states import EvaluationStates

_MIN_COVERING_ROWS = 10
_MIN_COVERING_RATIO = 0.05
"""A leaf covers an action with that many rows, or this ratio to its commonest action. Fewer may
all lie at one edge of the leaf."""


@dataclass(frozen=True)
class Propensities:
    of_rows: Floats
    """μ(a | s) of each row's own action: as logged, or else its frequency in the state's leaf."""
    leaves: Indices
    """For each state, its leaf in a tree that predicts the logged action."""
    covered: Mask
    """By leaf and action, whether the action was taken often enough to be measured there."""

    @classmethod
    def of(cls, data: DecisionData, states: EvaluationStates) -> Propensities:
        n_rows = data.n_rows
        choices = Choices(np.arange(n_rows), data.actions, np.ones(n_rows), data.n_actions)
        if states.local is None:
            leaves = grow_tree(states.features, choices).find(states.features)
        else:  # Local features are all but orthogonal.
            features = sp.hstack([states.local, sp.csr_array(states.features)], "csr")
            leaves = grow_tree(features, choices, lambda sums, _: sums).find(features)
        shape = int(leaves.max()) + 1, data.n_actions
        pairs = leaves[:n_rows] * data.n_actions + data.actions
        counts = dense(np.bincount(pairs, minlength=shape[0] * shape[1])).reshape(shape)
        frequencies = counts.take(pairs) / counts.sum(axis=1)[leaves[:n_rows]]
        needed = np.minimum(_MIN_COVERING_ROWS, _MIN_COVERING_RATIO * counts.max(axis=1))
        return cls(
            of_rows=np.where(np.isnan(data.propensities), frequencies, data.propensities),
            leaves=leaves,
            covered=(counts > 0) & (counts >= needed[:, None]),
        )
