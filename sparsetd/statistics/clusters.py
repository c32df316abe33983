"""The clusters of a cluster-robust variance: sets of rows that are independent of each other.

Each episode is a cluster. Beyond `MAX_ROWS_BY_EPISODE` rows the dataset's groups of episodes stand
in for them, since their sums are kept and a refit then reads no rows. Where the groups are blocks
of a few long episodes, so are the clusters, and they are only roughly independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix
from sparsetd.data.imputation import Imputed, donor_noise
from sparsetd.data.transitions import Transitions
from sparsetd.statistics.groups import N_GROUPS, N_MERGED_GROUPS, episode_groups, merge_groups
from sparsetd.statistics.sufficient import SufficientStatistics

MAX_ROWS_BY_EPISODE = 100_000


def episodes_are_clusters(statistics: SufficientStatistics) -> bool:
    return statistics.n <= MAX_ROWS_BY_EPISODE and not statistics.grouping.block


def n_group_clusters(statistics: SufficientStatistics) -> int:
    """The most clusters that the groups make. Long blocks are more nearly independent."""
    return N_MERGED_GROUPS if statistics.grouping.block else N_GROUPS


@dataclass(frozen=True)
class RowClusters:
    """The cluster of each of some rows."""

    labels: Indices
    donors: Indices
    """For a row whose next state is imputed, the cluster that it came from; otherwise −1."""
    count: int

    @classmethod
    def of(
        cls,
        batches: Sequence[Transitions],
        statistics: SufficientStatistics,
        imputed: Sequence[Imputed],
    ) -> RowClusters:
        """The clusters of all the rows of a dataset."""
        episodes = [batch.episodes for batch in batches]
        numbers = np.concatenate([each.number for each in episodes])
        if episodes_are_clusters(statistics):
            labels = numbers
        else:
            steps = np.concatenate([each.step for each in episodes])
            merged = merge_groups(statistics.group_rows, n_group_clusters(statistics))
            labels = merged.take(statistics.grouping.labels(numbers, steps))

        donors = np.full(len(labels), -1, labels.dtype)
        offsets = np.cumsum([0, *(len(each.number) for each in episodes)])
        for each in imputed:
            rows = offsets[each.batch] + each.rows
            if episodes_are_clusters(statistics):
                donors[rows] = each.donors
            elif statistics.grouping.block:  # A donor's episode does not tell its block.
                donors[rows] = labels[rows]
            else:
                donors[rows] = merged.take(episode_groups(each.donors))
        return cls(labels, donors, count=int(labels.max()) + 1)

    def __getitem__(self, rows: Indices) -> RowClusters:
        return RowClusters(self.labels[rows], self.donors[rows], self.count)

    def sums(self, values: Floats | None = None) -> Floats:
        """The sum of `values` over each cluster's rows, or by default the number of its rows."""
        return np.bincount(self.labels, values, self.count).astype(float, copy=False)

    def error_matrix(self, td_errors: Floats, values: Floats, rewards: Floats) -> Matrix:
        """The sparse matrix M whose entry (g, i) is the part of row i's TD error due to cluster g.

        That is all of it for the row's own cluster, but for the noise of an imputed next state,
        which recurs in its donor's and which we count there. M·x sums δ·x by cluster. `values` are
        the rows' V or Q.
        """
        n = len(td_errors)
        shape = (self.count, n)
        matrix = sp.csc_array((td_errors, self.labels, np.arange(n + 1)), shape)
        imputed = np.flatnonzero(self.donors >= 0)
        if not len(imputed):
            return matrix
        noise = donor_noise(td_errors[imputed], values[imputed], rewards[imputed])
        clusters = np.append(self.donors[imputed], self.labels[imputed])
        moved = sp.csc_array((np.append(noise, -noise), (clusters, np.tile(imputed, 2))), shape)
        return matrix + moved
