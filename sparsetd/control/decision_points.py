"""Decision points: the states, augmented by whatever else a policy's choice depends on."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.control.indexing import unique_inverse
from sparsetd.control.state_space import StateSpace


@dataclass(frozen=True, eq=False)
class DecisionPoints:
    """The distinct (state, context) combinations in a dataset.

    Two rows with the same features may differ in the actions that are allowed, or in a column that
    a policy reads. That is their context. With none, the decision points are the states.
    """

    states: Indices
    """The state of each decision point."""
    current: Indices
    """The decision point of each row."""
    next: Indices
    """The decision point that each row leads to."""
    allowed: Mask | None = None
    """By decision point and action. None allows every action."""

    @classmethod
    def of(
        cls, states: StateSpace, contexts: Indices, allowed: Mask | None
    ) -> tuple[DecisionPoints, Indices]:
        """The decision points, and the position in `contexts` where each first occurs.

        `contexts` are whole numbers from 0 up, and must tell different masks apart. They and
        `allowed` have an entry for each row's state, and then for each row's next state.
        """
        n_rows = len(states.current)
        occurrences = np.concatenate([states.current, states.next])
        keys, points = unique_inverse(contexts.astype(np.int64) * len(states) + occurrences)
        first = np.empty(len(keys), np.intp)
        first[points[::-1]] = np.arange(2 * n_rows)[::-1]  # The last assignment stands.
        decision_points = cls(
            states=occurrences[first],
            current=points[:n_rows],
            next=points[n_rows:],
            allowed=None if allowed is None else allowed[first],
        )
        return decision_points, first

    def __len__(self) -> int:
        return len(self.states)
