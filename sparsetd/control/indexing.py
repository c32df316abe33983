"""Consecutive numbers for integer keys."""

import numpy as np

from sparsetd._utils.arrays import Indices

_MAX_RANGE_PER_KEY = 40
"""Keys that are spread more thinly than this are quicker to sort than to count."""


def unique_inverse(keys: Indices) -> tuple[Indices, Indices]:
    """`np.unique(keys, return_inverse=True)` for keys from 0 up, in linear time if they are low."""
    key_range = int(keys.max(initial=0)) + 1
    if key_range > _MAX_RANGE_PER_KEY * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(key_range, bool)
    present[keys] = True
    distinct = np.flatnonzero(present)
    positions = np.empty(key_range, np.int32)
    positions[distinct] = np.arange(len(distinct))
    return distinct, positions.take(keys).astype(np.intp)
