"""Products with the standardized features and TD features of dense data, which are never formed.

The rows stay where they are, in memory or in mapped files. Only the columns that a solver works
on are copied out, once.
"""

from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, dense, row_slices
from sparsetd.data.transitions import TdRows
from sparsetd.systems.standardizer import Standardizer

_CACHE_CELLS = 1 << 24
"""The cached columns of X, and those of D, hold at most this many numbers."""

_TILE_CELLS = 1 << 22

_MAX_LATE_SHIFT = 100
"""A column whose mean is more standard deviations than this from 0 is centred before a product,
at the price of a copy. Centring the result, as for the others, would cancel too many digits."""


class DesignMatrices:
    """X, which is Φ, and D, which is Φ − γΦ′, in the coordinates of `standardizer`.

    A method with the flag `td` uses D where it is set and X where it is not. Rows that are
    `left_out` are zero in both. Up to `max_cached` columns are copied out as blocks need them.
    """

    def __init__(
        self,
        batches: list[TdRows],
        standardizer: Standardizer,
        gamma: float,
        *,
        left_out: Mask,
        max_cached: int,
    ) -> None:
        n = len(left_out)
        k = len(standardizer.scale)
        self._n = n
        self._batches = batches
        self._standardizer = standardizer
        self._left_out = left_out
        self._symmetric = gamma == 0
        self._has_intercept = len(standardizer.constants) > 0
        terminated = np.concatenate([batch.terminated for batch in batches])
        self._discount = np.where(terminated, 0.0, gamma)
        self._td_intercept = 1 - self._discount
        """The intercept's TD feature in each row: 1 − discount·(its value in Φ′)."""
        if self._has_intercept:
            next_constants = [dense(batch.phi_next[:, standardizer.constants]) for batch in batches]
            next_intercept = np.vstack(next_constants) @ standardizer.intercept_weights
            self._td_intercept = 1 - self._discount * next_intercept

        far = np.abs(standardizer.shift) * standardizer.scale * np.sqrt(n) > _MAX_LATE_SHIFT
        self._early_shift = standardizer.shift * far
        self._late_shift = standardizer.shift * ~far

        # The caches are transposed: a column of X or D is one contiguous row, its slot.
        capacity = min(k, max_cached, _CACHE_CELLS // n)
        self._cached_x = np.empty((capacity, n))
        self._cached_d = self._cached_x if self._symmetric else np.empty((capacity, n))
        self._n_cached = 0
        self._slots = np.full(k, -1)

    def product(self, x: Floats, *, td: bool) -> Floats:
        """D·x or X·x, for a vector or for each row of a matrix."""
        support = np.flatnonzero(x.any(axis=0) if x.ndim > 1 else x)
        if (self._slots[support] < 0).any():
            return self._product_from_rows(x, td=td)
        x_by_slot = np.zeros((*x.shape[:-1], self._n_cached))
        x_by_slot[..., self._slots[support]] = x[..., support]
        cached = self._cached_d if td else self._cached_x
        return np.asarray(x_by_slot @ cached[: self._n_cached])

    def transposed_product(self, values: Floats) -> Floats:
        """Xᵀ·values, for a vector or for each row of a matrix. Left-out rows must hold 0."""
        total = sum(values[..., rows] @ tile for rows, tile in self._tiles(next_state=False))
        if self._has_intercept:
            total = total - np.multiply.outer(values.sum(axis=-1), self._late_shift)
        return np.asarray(total * self._standardizer.scale)

    def cross_product(self, rows: Indices, columns: Indices, *, td: bool) -> Floats:
        """The block [rows, columns] of XᵀD or of XᵀX."""
        if self._try_to_cache(np.concatenate([rows, columns])):
            cached = self._cached_d if td else self._cached_x
            left = _take_rows(self._cached_x, self._slots[rows])
            right = _take_rows(cached, self._slots[columns])
            return np.asarray(left @ right.T)
        total = np.zeros((len(rows), len(columns)))
        for span in row_slices(self._n, max(len(rows), len(columns)), _TILE_CELLS):
            left, right = self._submatrices(span, columns, td=td)
            if rows is not columns:
                left = self._submatrices(span, rows, td=False)[0]
            total += left.T @ right
        return total

    def kernel(self, column_weights: Floats, *, td: bool) -> Floats:
        """The n × n matrix DWXᵀ or XWXᵀ, where W = diag(column_weights) is not negative."""
        support = np.flatnonzero(column_weights)
        total = np.zeros((self._n, self._n))
        for span in row_slices(len(support), self._n, _TILE_CELLS):
            columns = support[span]
            features, td_features = self._submatrices(slice(0, self._n), columns, td=td)
            sqrt_weights = np.sqrt(column_weights[columns])
            features *= sqrt_weights
            if td_features is not features:
                td_features *= sqrt_weights
            total += td_features @ features.T
        return total

    def _product_from_rows(self, x: Floats, *, td: bool) -> Floats:
        """`product` by a pass over the raw rows, with the standardization moved onto `x`."""
        standardizer = self._standardizer
        weights = x * standardizer.scale
        intercept = -(weights @ self._late_shift)
        if self._has_intercept:
            constant = standardizer.constants[0]
            intercept += weights[..., constant] * standardizer.levels[0]
            weights[..., constant] = 0
        values = self._raw_values(weights, next_state=False)
        if td and not self._symmetric:
            next_values = self._raw_values(weights, next_state=True)
            early_offset = weights @ self._early_shift
            excess = self._intercept_excess(slice(None))
            values -= self._discount * next_values + np.multiply.outer(early_offset, excess)
            values += np.multiply.outer(intercept, self._td_intercept)
        else:
            values += intercept[..., None]
        values[..., self._left_out] = 0
        return values

    def _raw_values(self, weights: Floats, *, next_state: bool) -> Floats:
        """(Φ − early shift)·weights, or with Φ′ for the `next_state`."""
        tiles = self._tiles(next_state=next_state)
        return np.concatenate([weights @ tile.T for _, tile in tiles], axis=-1)

    def _intercept_excess(self, span: slice) -> Floats:
        """How far the intercept's TD feature exceeds 1 − discount in each of the rows `span`.

        Centring subtracts multiples of the constant column, which need not be constant in Φ′.
        Where it is, this is 0.
        """
        return np.asarray(self._td_intercept[span] - (1 - self._discount[span]))

    def _tiles(self, *, next_state: bool) -> Iterator[tuple[slice, Floats]]:
        """Runs of rows of Φ or Φ′ less the early shift, each after its place in the dataset."""
        shifted = self._early_shift.any()
        start = 0
        for batch in self._batches:
            matrix = batch.phi_next if next_state else batch.phi
            if isinstance(matrix, np.ndarray) and matrix.dtype == float and not shifted:
                yield slice(start, start + batch.n), dense(matrix)
            else:
                for rows in row_slices(batch.n, batch.k, 1 << 20):
                    tile = dense(matrix[rows])
                    if shifted:
                        tile = tile - self._early_shift
                    yield slice(start + rows.start, start + rows.stop), tile
            start += batch.n

    def _try_to_cache(self, columns: Indices) -> bool:
        """Copy out those of `columns` that are new. Returns False if they would not all fit."""
        new = np.unique(columns[self._slots[columns] < 0])
        start = self._n_cached
        stop = start + len(new)
        if stop > len(self._cached_x):
            return False
        if len(new):
            for span in row_slices(self._n, len(new), 1 << 16):
                features, td_features = self._submatrices(span, new, td=True)
                self._cached_x[start:stop, span] = features.T
                if td_features is not features:
                    self._cached_d[start:stop, span] = td_features.T
            self._slots[new] = np.arange(start, stop)
            self._n_cached = stop
        return True

    def _submatrices(self, span: slice, columns: Indices, *, td: bool) -> tuple[Floats, Floats]:
        """X[span, columns] and D[span, columns]. Without `td`, or at γ = 0, X's array twice."""
        scale = self._standardizer.scale[columns]
        features = self._read(span, columns, next_state=False)
        if self._has_intercept:
            features -= self._standardizer.shift[columns]
        td_features = features
        if td and not self._symmetric:
            td_features = self._centred_td_features(span, columns, features)
            td_features *= scale
        features *= scale
        features[self._left_out[span]] = 0
        td_features[self._left_out[span]] = 0
        return features, td_features

    def _centred_td_features(self, span: slice, columns: Indices, features: Floats) -> Floats:
        """D[span, columns] before scaling, given the centred `features` of the same cells."""
        standardizer = self._standardizer
        shift = standardizer.shift[columns]
        td_features = self._read(span, columns, next_state=True)
        if self._has_intercept:
            td_features -= shift
        td_features *= -self._discount[span, None]
        td_features += features
        if self._has_intercept:
            excess = self._intercept_excess(span)
            if excess.any():
                td_features -= np.outer(excess, shift)
            is_constant = columns == standardizer.constants[0]
            td_features[:, is_constant] = standardizer.levels[0] * self._td_intercept[span, None]
        return td_features

    def _read(self, span: slice, columns: Indices, *, next_state: bool) -> Floats:
        """A copy of Φ[span, columns] or Φ′[span, columns], from the batches that hold it."""
        blocks = []
        start = 0
        for batch in self._batches:
            if start < span.stop and span.start < start + batch.n:
                matrix = batch.phi_next if next_state else batch.phi
                rows = slice(max(span.start - start, 0), span.stop - start)
                blocks.append(dense(matrix[rows, columns]))
            start += batch.n
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _take_rows(matrix: Floats, rows: Indices) -> Floats:
    """`matrix[rows]`, without a copy where the rows are consecutive."""
    if len(rows) and (np.diff(rows) == 1).all():
        return matrix[rows[0] : rows[-1] + 1]
    return matrix[rows]
