"""The distinct states of a sample. A term is a function of the state, so it is evaluated on those.

A sum over the rows is then one over the states, of the term times the total of their rows' weights.
Logs of labels and counts have few states, however many rows.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, dense, reciprocal, row_slices
from sparsetd._utils.hashing import scrambled
from sparsetd.bases.terms import Variables

_THINNED_ROWS = 4000
"""So many evenly spaced rows are enough for a rough variance."""


@dataclass(frozen=True)
class DistinctStates:
    variables: Variables
    """Those of each state, in the order of their first rows."""
    of_row: Indices
    """The state of each row."""
    cluster_starts: Indices

    @classmethod
    def of(cls, rows: Variables, cluster_starts: Indices) -> DistinctStates:
        """The states that the variables of the `rows` tell apart, by a hash of all their bits."""
        hashes = np.zeros(rows.n_states, np.uint64)
        for column in rows.columns:
            hashes += column.view(np.uint64)
            scrambled(hashes)
        order = np.argsort(hashes)
        starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
        first_rows = np.empty(len(order), int)
        sizes = np.diff(starts, append=len(order))
        first_rows[order] = np.repeat(np.minimum.reduceat(order, starts), sizes)
        is_first = first_rows == np.arange(len(order))
        numbers = np.cumsum(is_first) - 1
        return cls(rows.take(np.flatnonzero(is_first)), numbers[first_rows], cluster_starts)

    def only(self, kept: Indices) -> DistinctStates:
        """The `kept` states. The rows of the others, which must have no weight, go to the first."""
        if len(kept) == len(self):
            return self
        numbers = np.zeros(len(self), int)
        numbers[kept] = np.arange(len(kept))
        return DistinctStates(self.variables.take(kept), numbers[self.of_row], self.cluster_starts)

    def __len__(self) -> int:
        return self.variables.n_states

    @property
    def n_rows(self) -> int:
        return len(self.of_row)

    @functools.cached_property
    def counts(self) -> Floats:
        """The number of rows in each state."""
        return dense(np.bincount(self.of_row))

    def totals(self, by_row: Floats) -> Floats:
        """The sum of `by_row` in each state."""
        return dense(np.bincount(self.of_row, by_row))

    @property
    def stride(self) -> int:
        """The thinned sample has one row in so many."""
        return max(self.n_rows // _THINNED_ROWS, 1)

    @functools.cached_property
    def thinned(self) -> Indices:
        """The states of the thinned sample."""
        return np.flatnonzero(np.bincount(self.of_row[:: self.stride]))

    def thinned_totals(self, by_thinned_row: Floats) -> Floats:
        return dense(np.bincount(self.of_row[:: self.stride], by_thinned_row)[self.thinned])

    def cluster_sums(self, matrices: Sequence[Floats], by_row: Floats) -> Floats:
        """For each row of the `matrices`, its sum in each cluster with the weights `by_row`."""
        bounds = np.append(self.cluster_starts, self.n_rows)
        shape = (len(self.cluster_starts), len(self))
        weights = sp.csr_array((by_row, self.of_row, bounds), shape)
        if not by_row.all():
            weights = weights.copy()
            weights.eliminate_zeros()
        parts = (matrix[part] for matrix in matrices for part in row_slices(*matrix.shape))
        return np.concatenate([(weights @ part.T).T for part in parts])

    def standardize(self, columns: Floats, out: Floats) -> None:
        """Give `out` the `columns`, which it overwrites, at mean 0 and variance 1 in the rows."""
        columns -= np.vecdot(columns, self.counts)[:, None] / self.n_rows
        scales = reciprocal(np.sqrt(np.vecdot(np.square(columns), self.counts) / self.n_rows))
        np.multiply(columns, scales[:, None], out=out, casting="same_kind")
