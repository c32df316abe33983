"""64-bit hashes of rows of numbers, the same on every machine and in every release."""

import numpy as np

from sparsetd._utils.arrays import Array, Floats, row_slices

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_INCREMENT = 0x9E3779B97F4A7C15
_MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


def row_hashes(values: Floats) -> Array:
    """An unsigned 64-bit hash of each row: the sum of its entries' bits, salted and scrambled.

    Fractions are rounded to float32 first, so that a row has one hash in either precision. Saved
    one-hot models hold these hashes, so they must never change.
    """
    hashes = np.empty(len(values), np.uint64)
    for rows in row_slices(len(values), values.shape[1], cells=1 << 15):
        hashes[rows] = _hash_block(values[rows])
    return hashes


def _hash_block(values: Floats) -> Array:
    with np.errstate(over="ignore"):
        canonical = np.where(values == np.floor(values), values, values.astype(np.float32))
        canonical = canonical + 0.0  # −0.0 becomes 0.0, whose bits differ.
    canonical[np.isnan(canonical)] = np.inf  # NaN has many bit patterns.
    salts = np.arange(1, canonical.shape[1] + 1, dtype=np.uint64) * np.uint64(_INCREMENT)
    return np.asarray(scrambled(canonical.view(np.uint64) + salts).sum(axis=1, dtype=np.uint64))


def scrambled(bits: Array) -> Array:
    """A one-to-one mix of unsigned 64-bit integers. It overwrites `bits`.

    This is the finalizer of SplitMix64, except that every shift is by 31 bits.
    """
    for multiplier in _MULTIPLIERS:
        bits ^= bits >> np.uint64(31)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return bits
