"""The rows of a dataset that come after those already summed."""

import bisect
import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Matrix
from sparsetd.data.batches import converted_each, row_counts
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import LazyMatrix, Mapped


def rows_after(batches: Sequence[Transitions], n_rows: int) -> Sequence[Transitions]:
    """All but the first `n_rows` rows, as batches without actions. None is read for its states."""
    starts = [0, *itertools.accumulate(row_counts(batches))]
    first = bisect.bisect_right(starts, n_rows) - 1
    skips = [max(n_rows - start, 0) for start in starts[first:-1]]
    return converted_each(batches[first:], [functools.partial(_without_first, n) for n in skips])


def _without_first(n: int, batch: Transitions) -> Transitions:
    episodes = batch.episodes
    return Transitions(
        phi=_from_row(batch.phi, n),
        phi_next=_from_row(batch.phi_next, n),
        rewards=batch.rewards[n:],
        terminated=batch.terminated[n:],
        episodes=replace(
            episodes,
            number=episodes.number[n:],
            step=episodes.step[n:],
            starts=episodes.starts[episodes.starts >= n] - n,
            ends=episodes.ends[episodes.ends >= n] - n,
            ids=episodes.ids[:0],
        ),
    )


def _from_row(matrix: Matrix, start: int) -> Matrix:
    if not start:
        return matrix
    if isinstance(matrix, LazyMatrix):
        return Mapped(np.arange(start, len(matrix)), matrix.__getitem__, matrix.shape[1])
    return matrix[start:]
