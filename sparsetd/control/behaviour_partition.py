"""State aggregation for the behaviour policy: cells of states in which it acts alike."""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.predict.partition import BehaviourTree, TabularPartition


@dataclass(frozen=True)
class Partition:
    """A partition of the states into cells."""

    cells: TabularPartition | BehaviourTree
    """Finds the cell of any feature vector φ. It is saved with the model."""
    cell_of_state: Indices

    def totals(self, mdp: EmpiricalMdp, pair_values: Floats) -> Floats:
        """The sum of `pair_values` by cell and action, with a last row for all cells together."""
        pairs = mdp.pairs
        shape = len(self.cells) + 1, pairs.n_actions
        positions = self.cell_of_state[pairs.states] * pairs.n_actions + pairs.actions
        totals = dense(np.bincount(positions, pair_values, math.prod(shape))).reshape(shape)
        totals[-1] = totals.sum(axis=0)
        return totals
