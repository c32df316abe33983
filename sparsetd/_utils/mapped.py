"""Matrices that grow with the rows, kept where the system can page them out."""

import tempfile

import numpy as np

from sparsetd._utils.arrays import Floats

_MAX_BYTES_IN_MEMORY = 1 << 28
_WRITTEN_BYTES = 1 << 20


def scratch_matrix(n: int, k: int) -> Floats:
    """An n × k matrix to be filled. A large one is mapped from a temporary file, if one fits."""
    n_bytes = n * k * np.dtype(float).itemsize
    if n_bytes <= _MAX_BYTES_IN_MEMORY:
        return np.empty((n, k))
    try:
        with tempfile.TemporaryFile() as file:
            # A full disk fails a write with an error, but a store into the map with a crash.
            zeros = bytes(_WRITTEN_BYTES)
            file.writelines(zeros for _ in range(0, n_bytes, _WRITTEN_BYTES))
            file.flush()
            return np.asarray(np.memmap(file, float, "r+", shape=(n, k)))
    except OSError:
        return np.empty((n, k))
