"""Sums over each group of rows, from its moments where they are kept and else from the rows."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats, Indices, Matrix, dense, tiles
from sparsetd.data.episodes import one_entry_a_row
from sparsetd.data.groups import N_GROUPS
from sparsetd.data.summary import Summary
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class GroupSums:
    """Each result has a row for each of `n_groups` groups: sums of v·φ, then the sum of v.

    Fewer groups than the dataset has are made by merging neighbours.
    """

    batches: Sequence[Transitions]
    summary: Summary
    n_groups: int = N_GROUPS

    @functools.cached_property
    def merged(self) -> Indices:
        """The group here of each of the dataset's groups."""
        used = np.cumsum(self.summary.group_rows > 0)
        count = min(self.n_groups, used[-1])
        return np.asarray(np.maximum(used - 1, 0) * count // used[-1], np.int8)

    @functools.cached_property
    def sizes(self) -> Floats:
        return np.bincount(self.merged, self.summary.group_rows).astype(float)

    def td_errors(self, weights: Floats, gamma: float) -> Floats:
        """The sums for v the TD error of `weights`."""
        if moments := self.summary.group_moments:
            lifted = np.append(weights, weights @ self.summary.features.origin)
            return self._from_moments(moments.td_sums(lifted, gamma))
        return self.of_rows([batch.td_errors(weights, gamma) for batch in self.batches])

    def drifts(self, weights: Floats, gamma: float) -> Floats:
        """The sums for v = V(s) − γV(s′), where each group has its own row of `weights`."""
        pairs = zip(self.batches, self._labels, strict=True)
        return self.of_rows([np.subtract(*b.own_values(weights, own, gamma)) for b, own in pairs])

    def states(self, first_only: bool) -> Floats:
        """The sums for v = 1 on every row, or on the first row of each episode."""
        if moments := self.summary.group_moments:
            return self._from_moments(moments.first if first_only else moments.gram[:, -1])
        counted = (b.episodes.step == 0 if first_only else np.ones(b.n) for b in self.batches)
        return self.of_rows([dense(each) for each in counted])

    def _from_moments(self, sums: Floats) -> Floats:
        sums = sums + np.outer(sums[:, -1], np.append(self.summary.features.origin, 0))
        return dense((self.merged == np.arange(len(self.sizes))[:, None]) @ sums)

    def of_rows(self, values: Sequence[Floats]) -> Floats:
        """The sums for any v, given for each batch."""
        total = np.zeros((len(self.sizes), self.summary.k + 1))
        for batch, labels, v in zip(self.batches, self._labels, values, strict=True):
            total[:, -1] += np.bincount(labels, v, len(total))
            for rows, phi in tiles(batch.phi):
                total[:, :-1] += _by_label(phi, v[rows], labels[rows], len(total))
        return total

    @functools.cached_property
    def _labels(self) -> list[Indices]:
        return [self.merged.take(each) for each in group_labels(self.batches, self.summary)]


def group_labels(batches: Sequence[Transitions], summary: Summary) -> Iterator[Indices]:
    """For each batch, the group of each row."""
    grouping, start = summary.grouping, 0
    for batch in batches:
        yield grouping.labels(batch.episodes, start)
        start += batch.n


def _by_label(phi: Matrix, values: Floats, labels: Indices, count: int) -> Floats:
    n, k = phi.shape
    if not sp.issparse(phi):
        return dense(sp.csc_array((values, labels, np.arange(n + 1)), (count, n)) @ phi)
    if not one_entry_a_row(phi):
        counts = np.diff(phi.indptr)
        values, labels = np.repeat(values, counts), np.repeat(labels, counts)
    cells = labels.astype(np.intp) * k + phi.indices
    return (
        np.bincount(cells, values * phi.data, count * k).reshape(count, k).astype(float, copy=False)
    )
