"""Array types, and the helpers that treat dense and sparse matrices alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Indices = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Matrix = Any
"""A two-dimensional NumPy array of any real type, a SciPy CSR array, or a `LazyMatrix`."""

CSR_PARTS = ("data", "indices", "indptr", "shape")
"""A CSR matrix `phi` is saved as `phi_data`, `phi_indices` and so on."""

EPSILON = float(np.finfo(float).eps)

_FAST_ROW_LENGTH = 2048
"""NumPy reduces over rows of this length several times faster than over short ones."""


def row_slices(n: int, width: int, cells: int = 1 << 17) -> Iterator[slice]:
    """Cover `n` rows in pieces of about `cells` entries, so that temporaries stay small."""
    step = max(1, cells // max(width, 1))
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


def stored_width(matrix: Matrix) -> int:
    """How many entries a row holds in memory, on average and rounded up."""
    return int(-(-matrix.size // matrix.shape[0]))


def dense(matrix: Matrix) -> Floats:
    """`matrix` as a float64 array, without a copy if it is one already."""
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=float)


def stack(matrices: list[Matrix]) -> Matrix:
    """The matrices one above another; sparse if any of them is."""
    if len(matrices) == 1:
        return matrices[0]
    if not any(map(sp.issparse, matrices)):
        return np.concatenate(matrices)
    return sp.vstack([sp.csr_array(matrix, dtype=float) for matrix in matrices], format="csr")


def tiles(matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """Blocks of rows that are ready for float64 products, each with the rows that it covers.

    A matrix that needs converting is converted block by block, and never held twice.
    """
    blas_ready = (
        isinstance(matrix, np.ndarray) and matrix.dtype == float and matrix.flags.c_contiguous
    )
    if blas_ready or sp.issparse(matrix):
        yield slice(0, matrix.shape[0]), matrix
    else:
        for rows in row_slices(matrix.shape[0], matrix.shape[1], cells=1 << 20):
            yield rows, dense(matrix[rows])


def times(matrix: Matrix, weights: Floats) -> Floats:
    """`matrix @ weights` in float64."""
    return np.concatenate([block @ weights for _, block in tiles(matrix)])


def submatrix(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    """`matrix[np.ix_(rows, columns)]` of a contiguous array, several times faster."""
    if len(rows) > 100 and rows is columns and (np.diff(rows) == 1).all():
        span = slice(rows[0], rows[-1] + 1)
        return matrix[span, span].copy()
    if len(columns) * 8 < len(rows):  # Copying whole rows would be wasted on so few columns.
        return np.asarray(matrix.take(rows[:, None] * matrix.shape[1] + columns))
    return matrix.take(rows, axis=0).take(columns, axis=1)


def reciprocal(values: Floats) -> Floats:
    """1/x, with 0 for 0."""
    result = np.zeros(np.shape(values))
    np.divide(1.0, values, out=result, where=values != 0)
    return result


def extremes(matrix: Floats) -> tuple[Floats, Floats]:
    """The minimum and the maximum of each column of a dense matrix; NaN where it has a NaN."""
    n, k = matrix.shape
    rows_joined = _FAST_ROW_LENGTH // k
    if rows_joined > 1 and n > 4 * rows_joined and matrix.flags.c_contiguous:
        # Lay rows end to end and reduce those, which leaves a short matrix of the same extremes.
        n_even = n - n % rows_joined
        long_rows = matrix[:n_even].reshape(-1, rows_joined * k)
        minima = long_rows.min(axis=0).reshape(-1, k)
        maxima = long_rows.max(axis=0).reshape(-1, k)
        matrix = np.concatenate([minima, maxima, matrix[n_even:]])
    return matrix.min(axis=0).astype(float), matrix.max(axis=0).astype(float)
