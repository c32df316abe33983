"""Statistics of each column, kept as sums that add up from batch to batch."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Mask, Matrix, dense, extremes, row_slices


@dataclass(frozen=True)
class ColumnStatistics:
    """For each column of `n` rows: Σ(value − origin), Σ(value − origin)², minimum and maximum.

    Taking the sums about a typical value keeps a large offset from cancelling the digits of the
    variance (the shifted-data algorithm; Chan, Golub and LeVeque, 1983). Statistics can be added
    only if they have the same `origin`.
    """

    n: int
    origin: Floats
    sums: Floats
    squares: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, matrix: Matrix, origin: Floats) -> ColumnStatistics:
        """The statistics of a dense or CSR `matrix`."""
        if sp.issparse(matrix):
            return _sparse_statistics(matrix, origin)
        sums, squares = np.zeros((2, len(origin)))
        for rows in row_slices(*matrix.shape):
            shifted = matrix[rows] - origin
            sums += np.ones(len(shifted)) @ shifted
            squares += np.einsum("ij,ij->j", shifted, shifted)
        low, high = extremes(matrix)
        return cls(n=len(matrix), origin=origin, sums=sums, squares=squares, low=low, high=high)

    def __add__(self, other: ColumnStatistics) -> ColumnStatistics:
        return ColumnStatistics(
            n=self.n + other.n,
            origin=self.origin,
            sums=self.sums + other.sums,
            squares=self.squares + other.squares,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
        )

    @property
    def mean(self) -> Floats:
        return self.origin + self.sums / self.n

    @property
    def deviation(self) -> Floats:
        """The standard deviation with divisor n; exactly 0 for a constant column."""
        variance = np.maximum(self.squares / self.n - (self.sums / self.n) ** 2, 0)
        return np.where(self.low < self.high, np.sqrt(variance), 0)

    @property
    def constant(self) -> Mask:
        """The columns that hold one value other than 0."""
        return np.asarray((self.low == self.high) & (self.low != 0))

    @property
    def rms(self) -> Floats:
        """The root mean square, about 0."""
        return np.asarray(np.hypot(self.mean, self.deviation))

    @property
    def largest(self) -> Floats:
        """The largest absolute value."""
        return np.asarray(np.maximum(-self.low, self.high))


def typical_row(matrix: Matrix) -> Floats:
    """An origin for sums: each column's median over five evenly spaced rows.

    It is a value that the column really takes, so the sums of a constant column are exactly 0.
    """
    n = matrix.shape[0]
    sample = dense(matrix[np.linspace(0, n - 1, 5).astype(int)])
    return np.array(np.sort(sample, axis=0)[2])


def _sparse_statistics(matrix: Matrix, origin: Floats) -> ColumnStatistics:
    """The statistics of a CSR matrix: those of its stored entries, then its implicit zeros."""
    n, k = matrix.shape
    columns = matrix.indices.astype(np.intp, copy=False)
    values = matrix.data
    n_stored = np.bincount(columns, minlength=k)
    if len(values) and values.min() == values.max():  # Indicators need only the counts.
        value = float(values[0])
        sums = n_stored * (value - origin)
        squares = n_stored * (value - origin) ** 2
        low = np.where(n_stored > 0, value, 0.0)
        high = low.copy()
    else:
        values = values.astype(float, copy=False)
        shifted = values - origin[columns]
        sums = np.bincount(columns, weights=shifted, minlength=k)
        squares = np.bincount(columns, weights=shifted**2, minlength=k)
        low = np.full(k, np.inf)
        high = np.full(k, -np.inf)
        np.minimum.at(low, columns, values)
        np.maximum.at(high, columns, values)
    n_zeros = n - n_stored
    np.minimum(low, 0, out=low, where=n_zeros > 0)
    np.maximum(high, 0, out=high, where=n_zeros > 0)
    return ColumnStatistics(
        n=n,
        origin=origin,
        sums=sums - n_zeros * origin,
        squares=squares + n_zeros * origin**2,
        low=low,
        high=high,
    )
