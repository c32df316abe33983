"""States at which episodes end although nobody marked their last rows as terminated."""

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.control.decision_data import DecisionData

_MIN_ARRIVALS = 10
"""A state at the edge of the data is seldom reached so often without being left once."""


def unmarked_ends(data: DecisionData, states: Indices, next_states: Indices) -> Mask:
    """The states that rows often lead to and that never pay or are left, given a number for each.

    Where episodes have several rows, arrivals at the last step that any reaches do not count, since
    a time limit explains them.
    """
    n_states = int(max(states.max(), next_states.max())) + 1
    counts = (
        ~data.terminated & (next_states != states) & (data.steps < max(int(data.steps.max()), 1))
    )
    arrivals = np.bincount(next_states[counts], minlength=n_states)
    is_live = data.terminated | (next_states != states) | (data.rewards != 0)
    return np.asarray((arrivals >= _MIN_ARRIVALS) & ~np.isin(np.arange(n_states), states[is_live]))
