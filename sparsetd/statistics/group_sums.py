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


def labelled_sums(batch: TdRows, values: Floats, labels: Indices, count: int) -> Floats:
    """[Σ v·φ, Σ v] of one batch for each of `count` labels, where v is `values`."""
    total = np.zeros((count, batch.k + 1))
    total[:, -1] = np.bincount(labels, values, count)
    for rows, phi in tiles(batch.phi):
        total[:, :-1] += _feature_sums(phi, values[rows], labels[rows], count)
    return total


def _feature_sums(phi: Matrix, values: Floats, labels: Indices, count: int) -> Floats:
    """Σ v·φ of dense or CSR rows for each of `count` labels, where v is `values`."""
    n, k = phi.shape
    if not sp.issparse(phi):
        return dense(sp.csc_array((values, labels, np.arange(n + 1)), (count, n)) @ phi)
    if not one_entry_a_row(phi):
        counts = np.diff(phi.indptr)
        values = np.repeat(values, counts)
        labels = np.repeat(labels, counts)
    cells = labels.astype(np.intp) * k + phi.indices
    sums = np.bincount(cells, values * phi.data, count * k)
    return sums.reshape(count, k).astype(float, copy=False)
