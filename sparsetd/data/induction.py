"""The λ-returns of a finite horizon, by backward induction on rows that are in memory."""

from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.data.trajectories import Trajectories

MAX_SEARCHED_HORIZON = 200
"""A search repeats the induction, so beyond this it goes by the equivalent discount alone."""


def next_targets(
    rows: Trajectories,
    targets: Floats,
    values: Floats,
    next_values: Floats,
    *,
    gamma: float,
    trace: float,
) -> Floats:
    """G_h = r + γ·V_{h−1}(s′) + γλ·(G_{h−1} − V_{h−1}) at the next row, along the last axis."""
    unexplained = np.roll(targets - values, -1, axis=-1) * ~rows.is_last
    return np.asarray(rows.rewards + gamma * (next_values * ~rows.terminated + trace * unexplained))


def horizon_returns(
    rows: Trajectories,
    regress: Callable[[Floats], tuple[Floats, Floats]],
    *,
    gamma: float,
    trace: float,
    horizon: int,
) -> Floats:
    """G_H. `regress` fits targets, and gives the values of the states and of the next states."""
    targets = rows.rewards
    for _ in range(1, horizon):
        targets = next_targets(rows, targets, *regress(targets), gamma=gamma, trace=trace)
    return targets
