"""The cross-products of tall data, from which the TD system follows for every γ, λ and α."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, extremes
from sparsetd._utils.threads import map_spans, thread_map
from sparsetd.data.transitions import Transitions
from sparsetd.statistics.columns import ColumnStatistics


@dataclass(frozen=True)
class Moments:
    """The cross-products of the augmented features L = [Φ − origin, 1].

    L′ is [Φ′ − origin, 1], but 0 in a terminated row. The moments of several groups of rows have a
    leading axis for the group.
    """

    gram: Floats
    """LᵀL."""
    cross: Floats
    """LᵀL′."""
    target: Floats
    """LᵀR."""
    first: Floats
    """The sum of L over the first rows of episodes."""

    @classmethod
    def zeros(cls, k: int, *groups: int) -> Moments:
        """The moments of no rows of `k` features, with leading axes of the sizes `groups`."""
        matrix_shape = (*groups, k + 1, k + 1)
        vector_shape = (*groups, k + 1)
        return cls(
            gram=np.zeros(matrix_shape),
            cross=np.zeros(matrix_shape),
            target=np.zeros(vector_shape),
            first=np.zeros(vector_shape),
        )

    def __add__(self, other: Moments) -> Moments:
        return Moments(*map(operator.add, self._arrays, other._arrays, strict=True))

    def __sub__(self, other: Moments) -> Moments:
        return Moments(*map(operator.sub, self._arrays, other._arrays, strict=True))

    def __getitem__(self, group: int) -> Moments:
        """The moments of one group, as views."""
        return Moments(*(array[group] for array in self._arrays))

    def combined(self, shares: Floats) -> Moments:
        """The sum over groups weighted by `shares`, or one such sum for each row of `shares`."""
        return Moments(*(np.tensordot(shares, array, axes=1) for array in self._arrays))

    def td_error_sums(self, weights: Floats, gamma: float) -> Floats:
        """Lᵀ(R + γL′w − Lw), where w is `weights` on the columns of L."""
        return np.asarray(self.target - self.gram @ weights + gamma * (self.cross @ weights))

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        return self.gram, self.cross, self.target, self.first


def moments_of(batch: Transitions, origin: Floats) -> tuple[Moments, ColumnStatistics]:
    """A batch's moments and the statistics of Φ, in one pass over its rows."""

    def of_span(span: slice) -> tuple[Moments, ColumnStatistics]:
        moments = Moments.zeros(batch.k)
        statistics = _accumulate(moments, batch, origin, np.arange(span.start, span.stop))
        return moments, statistics

    moments, statistics = zip(*map_spans(of_span, batch.n, batch.k), strict=True)
    return functools.reduce(operator.add, moments), functools.reduce(operator.add, statistics)


def group_moments_of(
    batch: Transitions, origin: Floats, labels: Indices, n_groups: int
) -> tuple[Moments, ColumnStatistics]:
    """The moments of each group of a batch's rows, and the statistics of all of Φ, in one pass.

    `labels` holds the group of each row.
    """
    moments = Moments.zeros(batch.k, n_groups)
    group_ends = np.cumsum(np.bincount(labels, minlength=n_groups))
    group_rows = np.split(np.argsort(labels, kind="stable"), group_ends)
    statistics = thread_map(
        lambda group: _accumulate(moments[group], batch, origin, group_rows[group]),
        [group for group in range(n_groups) if len(group_rows[group])],
        # Products of many columns keep all cores busy by themselves.
        worthwhile=batch.n * batch.k > 1 << 18 and batch.k <= 512,
    )
    return moments, functools.reduce(operator.add, statistics)


def _accumulate(
    moments: Moments, batch: Transitions, origin: Floats, rows: Indices
) -> ColumnStatistics:
    """Add the ascending `rows` to `moments`, which start at zero; returns the statistics of Φ."""
    n = len(rows)
    k = batch.k
    # A tile fits the cache, unless it would then be too short for an efficient matrix product.
    tile_height = min(n, max((1 << 16) // k, 4 * min(k, 512)))
    gram, cross, target, first = moments._arrays
    low = np.full(k, np.inf)
    high = np.full(k, -np.inf)
    buffers = np.ones((2, tile_height, k + 1))
    for start in range(0, n, tile_height):
        tile_rows = rows[start : start + tile_height]
        augmented, augmented_next = buffers[:, : len(tile_rows)]
        phi = _take_rows(batch.phi, tile_rows)
        tile_low, tile_high = extremes(phi)
        low = np.minimum(low, tile_low)
        high = np.maximum(high, tile_high)
        np.subtract(phi, origin, out=augmented[:, :k])
        np.subtract(_take_rows(batch.phi_next, tile_rows), origin, out=augmented_next[:, :k])
        augmented_next[:, k] = 1
        augmented_next[batch.terminated.take(tile_rows)] = 0
        gram += augmented.T @ augmented
        cross += augmented.T @ augmented_next
        target += batch.rewards.take(tile_rows) @ augmented
        first += (batch.episodes.step.take(tile_rows) == 0) @ augmented
    return ColumnStatistics(
        n=n,
        origin=origin,
        sums=gram[k, :k].copy(),
        squares=gram.diagonal()[:k].copy(),
        low=low,
        high=high,
    )


def _take_rows(matrix: Matrix, rows: Indices) -> Floats:
    """The ascending `rows` as a dense array, without a copy where they are consecutive."""
    if rows[-1] - rows[0] == len(rows) - 1:
        return dense(matrix[rows[0] : rows[-1] + 1])
    if isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous and matrix.flags.aligned:
        return dense(matrix.take(rows, axis=0))  # On any other array it would copy all rows first.
    return dense(matrix[rows])
