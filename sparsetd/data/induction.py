"""The λ-returns of a finite horizon, by backward induction on rows that are in memory."""

from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.data.trajectories import Trajectories

MAX_SEARCHED_HORIZON = 200
"""A search repeats the induction, so beyond this it goes by the equivalent discount alone."""


def bootstraps(
    rows: Trajectories, values: Floats, next_values: Floats, *, gamma: float, trace: float
) -> Floats:
    """γ·V(s′) − γλ·V at the next row, along the last axis: the part of a λ-return that V supplies.

    It is linear in V, so that of the features gives that of any weights by one product.
    """
    supplied = next_values * (gamma * ~rows.terminated)
    supplied[..., :-1] -= values[..., 1:] * (gamma * trace * ~rows.is_last[:-1])
    return np.asarray(supplied)


def next_targets(rows: Trajectories, targets: Floats, bootstrap: Floats, decay: float) -> Floats:
    """G_h = r + `bootstrap` + γλ·G_{h−1} at the next row, for `decay` γλ.

    It overwrites `bootstrap`.
    """
    bootstrap += rows.rewards
    if decay:
        bootstrap[..., :-1] += targets[..., 1:] * (decay * ~rows.is_last[:-1])
    return bootstrap


def horizon_returns(
    rows: Trajectories, regress: Callable[[Floats], Floats], *, decay: float, horizon: int
) -> Floats:
    """G_H. `regress` fits targets, and gives the `bootstraps` of the fitted values."""
    targets = rows.rewards
    for _ in range(1, horizon):
        targets = next_targets(rows, targets, regress(targets), decay)
    return targets
