"""States in which episodes come to rest, although nobody marked their last rows as terminated."""

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.control.decision_data import DecisionData

_MIN_ROWS = 10
"""Fewer rows may all stay in a state by chance."""


def resting_states(data: DecisionData, states: Indices, next_states: Indices) -> Mask:
    """The states whose rows all stay there and pay nothing, given a number for each.

    At γ = 1 their equation has no solution, but they are worth 0. With a discount there are none.
    """
    n_states = int(max(states.max(), next_states.max())) + 1
    is_live = data.terminated | (next_states != states) | (data.rewards != 0) | (data.gamma < 1)
    has_live_row = np.bincount(states, is_live, n_states) > 0
    return np.asarray((np.bincount(states, minlength=n_states) >= _MIN_ROWS) & ~has_live_row)
