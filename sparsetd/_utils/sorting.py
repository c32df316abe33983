"""Sorting whole numbers."""

import numpy as np

from sparsetd._utils.arrays import Indices

_VALUE_BITS = 63
"""Those of a signed 64-bit integer."""


def stable_order(keys: Indices) -> Indices:
    """The positions that sort non-negative whole `keys`, with equal ones in their given order.

    NumPy sorts values several times as fast as it finds a stable order. So where there is room,
    each key carries its position in its lowest bits.
    """
    position_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + position_bits > _VALUE_BITS:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64)
    packed <<= position_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << position_bits) - 1
    return packed
