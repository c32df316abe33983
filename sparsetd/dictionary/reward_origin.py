"""Rewards from an origin of their own, so that a constant added to all changes no search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsetd.data.transitions import Transitions

_MIN_ATOM = 0.05
"""An extreme reward that this share of the rows have stands for "nothing happened"."""


def from_own_origin(batches: Sequence[Transitions]) -> Sequence[Transitions]:
    """The batches with a common extreme, or else the median, taken off their rewards.

    If any episode terminates they stay as they are, since 0 is then what an ended one earns.
    """
    if any(batch.terminated.any() for batch in batches):
        return batches
    rewards = np.concatenate([batch.rewards for batch in batches])
    extreme = max(rewards.min(), rewards.max(), key=lambda value: np.mean(rewards == value))
    origin = extreme if np.mean(rewards == extreme) >= _MIN_ATOM else np.median(rewards)
    return [replace(batch, rewards=batch.rewards - origin) for batch in batches]
