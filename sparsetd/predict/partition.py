"""Partitions of the states into cells in which the behaviour policy acts alike."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense


@dataclass(frozen=True)
class TabularPartition:
    """A cell for each distinct state, which is recognised by its key φᵀ·`direction`."""

    direction: Floats
    keys: Floats
    """The key of each cell, ascending."""
    tolerance: Floats
    """How far rounding may move a state's key from its cell's."""

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, phi: Matrix) -> Indices:
        """The cell of each state; −1 for a state that is not in the table."""
        state_keys = phi @ self.direction
        midpoints = self.keys[:-1] / 2 + self.keys[1:] / 2
        nearest = np.searchsorted(midpoints, state_keys)
        return np.asarray(
            np.where(np.abs(self.keys[nearest] - state_keys) <= self.tolerance, nearest, -1)
        )


@dataclass(frozen=True)
class BehaviourTree:
    """A classification tree that predicts the logged action. Its leaves are the cells.

    Node i tests whether φᵀ·`directions[direction_of_node[i]]` > `thresholds[i]`. It goes on to
    `children[i, 0]` if not and to `children[i, 1]` if so. A child c < 0 is the leaf of cell −1 − c.
    """

    directions: Floats
    direction_of_node: Indices
    thresholds: Floats
    children: Indices

    def __len__(self) -> int:
        return len(self.direction_of_node) + 1

    def find(self, phi: Matrix) -> Indices:
        """The cell of each state."""
        root = 0 if len(self.direction_of_node) else -1
        node_of_row = np.full(phi.shape[0], root)
        scores = dense(phi @ self.directions.T)
        descending = np.flatnonzero(node_of_row >= 0)
        while len(descending):
            nodes = node_of_row[descending]
            above = scores[descending, self.direction_of_node[nodes]] > self.thresholds[nodes]
            node_of_row[descending] = self.children[nodes, above.astype(int)]
            descending = descending[node_of_row[descending] >= 0]
        return -1 - node_of_row
