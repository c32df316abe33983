"""State aggregation for the behaviour policy: cells of states in which it acts alike."""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.predict.partition import BehaviourTree, TabularPartition


@dataclass(frozen=True)
class Partition:
    """A partition of the states into cells."""

    cells: TabularPartition | BehaviourTree
    """Finds the cell of any feature vector φ. It is saved with the model."""
    cell_of_state: Indices
    strata: Indices
    """For each row of the data, its cell times the number of actions, plus its action."""

    @classmethod
    def of(
        cls, data: DecisionData, cells: TabularPartition | BehaviourTree, cell_of_state: Indices
    ) -> Partition:
        strata = cell_of_state[data.states.current] * data.n_actions + data.actions
        return cls(cells, cell_of_state, strata)

    def totals(self, mdp: EmpiricalMdp, row_values: Floats) -> Floats:
        """The sum of `row_values` by cell and action, with a last row for all cells together."""
        shape = len(self.cells) + 1, mdp.data.n_actions
        totals = dense(np.bincount(self.strata[mdp.rows], row_values, math.prod(shape)))
        totals = totals.reshape(shape)
        totals[-1] = totals.sum(axis=0)
        return totals
