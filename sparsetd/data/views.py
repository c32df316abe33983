"""Dense matrices whose rows are made when they are asked for, so that none is held whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, row_slices


class LazyMatrix(ABC):
    """An n × k matrix of floats that can be indexed by rows only."""

    ndim = 2
    dtype = np.dtype(float)

    def __init__(self, n: int, k: int) -> None:
        self.shape = (n, k)
        self.size = n * k

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __getitem__(self, rows: slice | Indices) -> Floats: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        array = np.empty(self.shape, dtype or float)
        for rows in row_slices(*self.shape):
            array[rows] = self[rows]
        return array


class RowView(LazyMatrix):
    """`states[rows]`, uncopied. A log's φ and φ′ are two views of states that are stored once."""

    def __init__(self, states: Floats, rows: Indices) -> None:
        super().__init__(len(rows), states.shape[1])
        self.states = states
        self.rows = rows

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return self.states.take(self.rows[rows], axis=0)


class Patched(LazyMatrix):
    """`source` with its `rows` replaced by those of `patch`."""

    def __init__(self, source: Matrix, rows: Indices, patch: Floats) -> None:
        super().__init__(*source.shape)
        self._source = source
        self._patch = patch
        self._patch_row = np.full(len(self), -1, np.int32)
        self._patch_row[rows] = np.arange(len(rows))

    def __getitem__(self, rows: slice | Indices) -> Floats:
        values = np.array(self._source[rows], float)
        patch_rows = self._patch_row[rows]
        is_patched = patch_rows >= 0
        values[is_patched] = self._patch[patch_rows[is_patched]]
        return values


class Mapped(LazyMatrix):
    """The `k` features that `function` gives each row of `source`."""

    def __init__(self, source: Matrix, function: Callable[[Matrix], Floats], k: int) -> None:
        super().__init__(source.shape[0], k)
        self._source = source
        self._function = function

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return self._function(self._source[rows])


class Joined(LazyMatrix):
    """The columns of `left` and then those of `right`."""

    def __init__(self, left: Matrix, right: Matrix) -> None:
        super().__init__(left.shape[0], left.shape[1] + right.shape[1])
        self._left = left
        self._right = right

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return np.hstack([dense(self._left[rows]), self._right[rows]])
