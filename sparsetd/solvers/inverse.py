"""The inverse of the active block of a matrix, kept up to date as columns come and go.

Only NumPy's BLAS is called here. SciPy ships another, and where calls alternate between the two,
each one's idle threads spin on the cores that the other needs.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from sparsetd.arrays import Floats, Indices, Mask, row_slices, submatrix

_PANEL = 64
"""Columns join in panels of this width, which turns inversion into matrix products."""

_SMALLEST_PIVOT = 1e-11


class ActiveInverse:
    """(matrix + diag(ridge))⁻¹ on the rows and columns `members`."""

    def __init__(self, matrix: Floats, ridge: Floats, dtype: DTypeLike = np.float64) -> None:
        self.matrix, self.ridge = matrix, ridge
        self.members: Indices = np.empty(0, np.intp)
        self._buffer: Floats = np.empty((0, 0), dtype)
        self.inverse = self._buffer

    def add(self, columns: Indices) -> None:
        """Let `columns` join, in order, but for those that would make the block singular."""
        self._reserve(len(self.members) + len(columns))
        for start in range(0, len(columns), _PANEL):
            self._border(columns[start : start + _PANEL])

    def remove(self, leaving: Mask) -> None:
        """Drop the members marked in `leaving`. Raises LinAlgError if the rest is singular."""
        gone = leaving.nonzero()[0]
        size, buffer = len(leaving) - len(gone), self._buffer
        rows = self.inverse[gone]
        self._subtract(self.inverse[:, gone], _invert(rows[:, gone]) @ rows)
        # The last members move into the holes, so the block stays compact.
        holes, movers = gone[gone < size], size + (~leaving[size:]).nonzero()[0]
        self.inverse[holes] = self.inverse[movers]
        self.inverse[:size, holes] = self.inverse[:size, movers]
        members = self.members[:size].copy()
        members[holes] = self.members[movers]
        self.members, self.inverse = members, buffer[:size, :size]

    def apply(self, vector: Floats) -> Floats:
        return self.inverse @ vector.astype(self._buffer.dtype, copy=False)

    def _border(self, new: Indices) -> None:
        buffer, old, m = self._buffer, self.members, len(self.members)
        members = np.concatenate([old, new])
        below = submatrix(self.matrix, new, members).astype(buffer.dtype, copy=False)
        beside = self.apply(submatrix(self.matrix, old, new))
        schur = below[:, m:] - below[:, :m] @ beside
        schur.flat[:: len(new) + 1] += self.ridge[new]
        try:
            corner = _invert(schur)
            regular = np.abs(corner).max() < 1 / _SMALLEST_PIVOT
        except np.linalg.LinAlgError:
            regular = False
        if not regular:
            if len(new) > 1:
                self._border(new[: len(new) // 2])
                self._border(new[len(new) // 2 :])
            return
        size = len(members)
        lower = corner @ (below[:, :m] @ self.inverse)
        np.negative(lower, out=lower)
        self._subtract(beside, lower)
        buffer[m:size, :m] = lower
        buffer[:m, m:size] = beside @ -corner
        buffer[m:size, m:size] = corner
        self.members, self.inverse = members, buffer[:size, :size]

    def _subtract(self, left: Floats, right: Floats) -> None:
        # np.dot, unlike matmul, hands a product of one column and one row to BLAS too.
        for rows in row_slices(len(left), len(left), 1 << 18):
            self.inverse[rows] -= np.dot(left[rows], right)

    def _reserve(self, size: int) -> None:
        if size > len(self._buffer):
            m, capacity = len(self.members), size + size // 4 + 16
            self._buffer = np.empty((capacity, capacity), self._buffer.dtype)
            self._buffer[:m, :m] = self.inverse
            self.inverse = self._buffer[:m, :m]


def _invert(block: Floats) -> Floats:
    return 1 / block if len(block) == 1 and block[0, 0] else np.linalg.inv(block)
