"""Sums over each group of rows, from its moments where they are kept and else from the rows."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, tiles, times
from sparsetd.data.batches import map_reduce
from sparsetd.data.episodes import one_entry_a_row
from sparsetd.data.imputation import Imputed, donor_noise
from sparsetd.data.transitions import TdRows, Transitions
from sparsetd.statistics.groups import N_GROUPS, Grouping, episode_groups, merge_groups
from sparsetd.statistics.sufficient import SufficientStatistics


@dataclass(frozen=True)
class GroupSums:
    """The sums [Σ v·φ, Σ v] over each group's rows, for various quantities v of a row.

    Each result has k + 1 columns, and a row for each of at most `n_groups` groups.
    Fewer groups than the dataset has are made by merging neighbours.
    """

    batches: Sequence[Transitions]
    statistics: SufficientStatistics
    n_groups: int = N_GROUPS

    @functools.cached_property
    def _merged_groups(self) -> Indices:
        """For each of the dataset's groups, the row of the results that it adds to."""
        return merge_groups(self.statistics.group_rows, self.n_groups)

    @functools.cached_property
    def sizes(self) -> Floats:
        """The number of rows in each group."""
        return np.bincount(self._merged_groups, self.statistics.group_rows).astype(float)

    def td_errors(self, weights: Floats, gamma: float) -> Floats:
        """The sums for v = r + γV(s′) − V(s), the TD error of `weights`."""
        moments = self.statistics.group_moments
        if moments:
            augmented_weights = np.append(weights, weights @ self.statistics.features.origin)
            return self._from_moments(moments.td_error_sums(augmented_weights, gamma))
        return self._map_reduce(
            functools.partial(Transitions.td_errors, weights=weights, gamma=gamma)
        )

    def donor_correction(self, imputed: Imputed, weights: Floats, gamma: float) -> Floats:
        """The term to add to `td_errors` so that imputation noise counts in its donor's group."""
        batch = self.batches[imputed.batch]
        rows = batch.take(imputed.rows)
        count = len(self.sizes)
        if self.statistics.grouping.block:
            return np.zeros((count, batch.k + 1))
        noise = donor_noise(rows.td_errors(weights, gamma), times(rows.phi, weights), rows.rewards)
        donors = self._merged_groups[episode_groups(imputed.donors)]
        recipients = self._merged_groups[episode_groups(batch.episodes.number[imputed.rows])]
        return labelled_sums(rows, noise, donors, count) - labelled_sums(
            rows, noise, recipients, count
        )

    def states(self, first_only: bool) -> Floats:
        """The sums for v = 1 on every row, or on the first row of each episode."""
        moments = self.statistics.group_moments
        if moments:
            return self._from_moments(moments.first if first_only else moments.gram[:, -1])
        return self._map_reduce(functools.partial(_row_indicator, first_only))

    def merged(self, sums: Floats, finer: GroupSums) -> Floats:
        """The sums of these groups, from the `sums` of the `finer` ones that make them up."""
        if len(finer.sizes) == len(self.sizes):
            return sums
        membership = np.zeros((len(self.sizes), len(finer.sizes)))
        membership[self._merged_groups, finer._merged_groups] = 1
        merged: Floats = membership @ sums
        return merged

    def _map_reduce(self, values: Callable[[Transitions], Floats]) -> Floats:
        """The sums for v = `values(batch)`, computed in whichever process opens the batch."""
        batch_sums = functools.partial(
            _batch_sums, values, self.statistics.grouping, self._merged_groups
        )
        return map_reduce(self.batches, batch_sums)

    def _from_moments(self, sums: Floats) -> Floats:
        """The sums from [Σ v·(φ − origin), Σ v] of each of the dataset's groups."""
        sums = sums + np.outer(sums[:, -1], np.append(self.statistics.features.origin, 0))
        return dense((self._merged_groups == np.arange(len(self.sizes))[:, None]) @ sums)

    @functools.cached_property
    def labels(self) -> list[Indices]:
        """For each batch, the merged group of each row."""
        batch_labels = group_labels(self.batches, self.statistics)
        return [self._merged_groups.take(labels) for labels in batch_labels]


def group_labels(
    batches: Sequence[Transitions], statistics: SufficientStatistics
) -> Iterator[Indices]:
    """For each batch, the group of each row."""
    for batch in batches:
        yield statistics.grouping.labels(batch.episodes.number, batch.episodes.step)


def _row_indicator(first_only: bool, batch: Transitions) -> Floats:
    return dense(batch.episodes.step == 0) if first_only else np.ones(batch.n)


def _batch_sums(
    values: Callable[[Transitions], Floats],
    grouping: Grouping,
    merged: Indices,
    batch: Transitions,
) -> Floats:
    labels = merged.take(grouping.labels(batch.episodes.number, batch.episodes.step))
    return labelled_sums(batch, values(batch), labels, int(merged.max()) + 1)


def weighted_sum(batch: TdRows, values: Floats) -> Floats:
    """[Σ v·φ, Σ v] of one batch, where v is `values`."""
    return np.append(sum(values[rows] @ phi for rows, phi in tiles(batch.phi)), values.sum())


def labelled_sums(batch: TdRows, values: Floats, labels: Indices, count: int) -> Floats:
    """[Σ v·φ, Σ v] of one batch for each of `count` labels, where v is `values`."""
    if sp.issparse(batch.phi):
        total = _sparse_sums(batch.phi, values, labels, count)
    else:
        total = np.zeros((count, batch.k + 1))
        for rows, phi in tiles(batch.phi):
            total[:, :-1] += _spread(values[rows], labels[rows], count) @ phi
    total[:, -1] = np.bincount(labels, values, count)
    return total


def _spread(values: Floats, labels: Indices, count: int) -> Matrix:
    """The sparse matrix with a column for each of `values`, which lies in the row of its label."""
    return sp.csc_array((values, labels, np.arange(len(values) + 1)), (count, len(values)))


def _sparse_sums(phi: Matrix, values: Floats, labels: Indices, count: int) -> Floats:
    """[Σ v·φ, 0] of CSR rows for each of `count` labels, where v is `values`."""
    width = phi.shape[1] + 1
    cells = np.multiply(labels, width, dtype=np.intp)
    if not one_entry_a_row(phi):
        counts = np.diff(phi.indptr)
        values = np.repeat(values, counts)
        cells = np.repeat(cells, counts)
    cells += phi.indices
    sums = np.bincount(cells, values * phi.data, count * width)
    return sums.reshape(count, width).astype(float, copy=False)
