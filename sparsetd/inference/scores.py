"""The scores of LSTD's estimating equation, s_g = X_gᵀδ_g for cluster g and TD errors δ.

They are the meat of the sandwich (Liang and Zeger, 1986). Those of groups come from sums that the
dataset keeps, and those of single episodes from a pass over the rows.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense, stack, tiles, times
from sparsetd.estimation.problem import Problem
from sparsetd.solvers.lstd import LstdSolution
from sparsetd.statistics.clusters import RowClusters, episodes_are_clusters, n_group_clusters
from sparsetd.statistics.group_sums import GroupSums

_MAX_ENTRIES_BY_EPISODE = 1 << 24
"""Scores are taken by episode from up to this many entries of Φ, and otherwise by group."""


@dataclass(frozen=True)
class ClusterScores:
    """Sums over each cluster's rows, for the importance weights ω of one estimate."""

    scores: Floats
    """Σ ω·δ, with δ corrected for its leverage."""
    n_rows: Floats
    squared_weights: Floats
    """Σ ω², or anything proportional to it."""


class Scores:
    """The scores of one problem, for solutions of its centred system."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._standardizer = problem.centred_system.standardizer
        n_clusters = n_group_clusters(problem.statistics)
        self.group_sums = GroupSums(problem.batches, problem.statistics, n_clusters)
        """The sums over the groups that serve as clusters where episodes do not."""
        self._latest: tuple[LstdSolution, GroupSums, Floats] | None = None
        self._latest_rows: tuple[LstdSolution, Floats, Floats] | None = None

    @functools.cached_property
    def clusters(self) -> RowClusters:
        problem = self._problem
        return RowClusters.of(problem.batches, problem.statistics, problem.imputed)

    def by_group(self, lstd: LstdSolution, groups: GroupSums) -> Floats:
        """s_g on all columns. The noise of an imputed next state counts with its donor's group."""
        if self._latest and self._latest[0] is lstd and self._latest[1] is groups:
            return self._latest[2]
        weights = self._standardizer.weights(lstd.x)
        gamma = self._problem.options.gamma
        sums = groups.td_errors(weights, gamma)
        for imputed in self._problem.imputed:
            sums += groups.donor_correction(imputed, weights, gamma)
        scores = self._standardizer.products(sums) / self._standardizer.reward_norm
        self._latest = lstd, groups, scores
        return scores

    def are_by_episode(self, columns: Indices) -> bool:
        """Whether `by_cluster` has a row for each episode."""
        statistics = self._problem.statistics
        affordable = statistics.n * len(columns) <= _MAX_ENTRIES_BY_EPISODE
        return episodes_are_clusters(statistics) and affordable

    def by_cluster(self, lstd: LstdSolution, columns: Indices) -> Floats:
        """s_g on `columns`, which need not be those of `lstd`."""
        if not self.are_by_episode(columns):
            return self.by_group(lstd, self.group_sums)[:, columns]
        batches = self._problem.batches
        values, td_errors = self._values_and_errors(lstd)
        errors = self.clusters.error_matrix(td_errors, values, self._rewards)
        blocks = (block for batch in batches for _, block in tiles(batch.phi))
        is_all = len(columns) == self._problem.statistics.k
        phi = stack([block if is_all else block[:, columns] for block in blocks])
        sums = np.column_stack([dense(errors @ phi), errors.sum(axis=1)])
        return self._standardizer.products(sums, columns) / self._standardizer.reward_norm

    def along(self, lstd: LstdSolution, adjoint: Floats, leverage: float) -> ClusterScores:
        """The clusters' scores for mᵀx, given the `adjoint` A⁻ᵀm and the rows' mean `leverage`."""
        correction = 1 / math.sqrt(1 - leverage)
        if not episodes_are_clusters(self._problem.statistics):
            sizes = self.group_sums.sizes
            scores = self.by_group(lstd, self.group_sums) @ adjoint
            return ClusterScores(correction * scores, n_rows=sizes, squared_weights=sizes)
        reward_norm = self._standardizer.reward_norm
        importance_weights = self._values(adjoint / reward_norm) / reward_norm
        values, td_errors = self._values_and_errors(lstd)
        errors = self.clusters.error_matrix(td_errors, values, self._rewards)
        return ClusterScores(
            correction * dense(errors @ importance_weights),
            n_rows=self.clusters.sums(),
            squared_weights=self.clusters.sums(importance_weights**2),
        )

    @functools.cached_property
    def _rewards(self) -> Floats:
        return np.concatenate([batch.rewards for batch in self._problem.batches])

    def _values(self, x: Floats) -> Floats:
        weights = self._standardizer.weights(x)
        return np.concatenate([times(batch.phi, weights) for batch in self._problem.batches])

    def _values_and_errors(self, lstd: LstdSolution) -> tuple[Floats, Floats]:
        """V(s) and the TD error of each row."""
        if not self._latest_rows or self._latest_rows[0] is not lstd:
            weights = self._standardizer.weights(lstd.x)
            gamma = self._problem.options.gamma
            td_errors = [batch.td_errors(weights, gamma) for batch in self._problem.batches]
            self._latest_rows = lstd, self._values(lstd.x), np.concatenate(td_errors)
        return self._latest_rows[1:]
