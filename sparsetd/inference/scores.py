"""The scores of LSTD's estimating equation, s_g = X_gᵀδ_g for cluster g and TD errors δ.

They are the meat of the sandwich (Liang and Zeger, 1986). Those of groups come from sums that the
dataset keeps, and those of single episodes from a pass over the rows.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, row_slices, stack, tiles, times
from sparsetd.estimation.problem import Problem
from sparsetd.solvers.lstd import LstdSolution
from sparsetd.statistics.clusters import RowClusters, episodes_are_clusters, n_group_clusters
from sparsetd.statistics.group_sums import GroupSums

_MAX_ENTRIES_BY_EPISODE = 1 << 24
"""Scores are taken by episode from up to this many entries of Φ, and otherwise by group."""

_CACHED_ENTRIES = 1 << 14
"""A temporary of this size stays in the cache, and needs no fresh pages."""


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
        self._latest_groups: tuple[LstdSolution, Floats] | None = None
        self._latest_values: tuple[Floats, Floats] | None = None
        self._latest_errors: tuple[LstdSolution, Matrix] | None = None

    @functools.cached_property
    def clusters(self) -> RowClusters:
        problem = self._problem
        return RowClusters.of(problem.batches, problem.statistics, problem.imputed)

    def by_group(self, lstd: LstdSolution) -> Floats:
        """s_g on all columns. The noise of an imputed next state counts with its donor's group."""
        if self._latest_groups and self._latest_groups[0] is lstd:
            return self._latest_groups[1]
        weights = self._standardizer.weights(lstd.x)
        gamma = self._problem.options.gamma
        sums = self.group_sums.td_errors(weights, gamma)
        for imputed in self._problem.imputed:
            sums += self.group_sums.donor_correction(imputed, weights, gamma)
        scores = self._standardizer.products(sums)
        scores /= self._standardizer.reward_norm
        self._latest_groups = lstd, scores
        return scores

    def are_by_episode(self, columns: Indices) -> bool:
        """Whether `by_cluster` has a row for each episode."""
        statistics = self._problem.statistics
        affordable = statistics.n * len(columns) <= _MAX_ENTRIES_BY_EPISODE
        return episodes_are_clusters(statistics) and affordable

    def by_cluster(self, lstd: LstdSolution, columns: Indices) -> Floats:
        """s_g on `columns`, which need not be those of `lstd`."""
        if not self.are_by_episode(columns):
            return self.by_group(lstd).take(columns, axis=1)
        errors = self._errors(lstd)
        blocks = (block for batch in self._problem.batches for _, block in tiles(batch.phi))
        scores = dense(errors @ stack([_on_columns(block, columns) for block in blocks]))
        # There may be as many episodes as rows, so the sums are standardized in place.
        shift = self._standardizer.shift[columns]
        if shift.any():
            totals = errors @ np.ones(errors.shape[1])
            for rows in row_slices(len(scores), scores.shape[1], cells=_CACHED_ENTRIES):
                scores[rows] -= totals[rows, None] * shift
        scores *= self._standardizer.scale[columns]
        return scores

    def along(self, lstd: LstdSolution, adjoint: Floats, leverage: float) -> ClusterScores:
        """The clusters' scores for mᵀx, given the `adjoint` A⁻ᵀm and the rows' mean `leverage`."""
        correction = 1 / math.sqrt(1 - leverage)
        if not episodes_are_clusters(self._problem.statistics):
            sizes = self.group_sums.sizes
            scores = self.by_group(lstd) @ adjoint
            return ClusterScores(correction * scores, n_rows=sizes, squared_weights=sizes)
        importance_weights = self._products(
            self._standardizer.weights(adjoint / self._standardizer.reward_norm)
        )
        return ClusterScores(
            correction * dense(self._errors(lstd) @ importance_weights),
            n_rows=self.clusters.sums(),
            squared_weights=self.clusters.sums(importance_weights**2),
        )

    def values(self, weights: Floats) -> Floats:
        """V(s) of each row, for `weights` in the user's units. The latest are kept."""
        if not (self._latest_values and np.array_equal(self._latest_values[0], weights)):
            self._latest_values = weights, self._products(weights)
        return self._latest_values[1]

    def _products(self, weights: Floats) -> Floats:
        return np.concatenate([times(batch.phi, weights) for batch in self._problem.batches])

    def _errors(self, lstd: LstdSolution) -> Matrix:
        """The TD errors, for rewards of unit length, as a `RowClusters.error_matrix`."""
        if self._latest_errors and self._latest_errors[0] is lstd:
            return self._latest_errors[1]
        batches = self._problem.batches
        weights = self._standardizer.weights(lstd.x)
        gamma = self._problem.options.gamma
        values = self.values(weights)
        targets = np.concatenate([batch.td_targets(weights, gamma) for batch in batches])
        rewards = np.concatenate([batch.rewards for batch in batches])
        errors = self.clusters.error_matrix(targets - values, values, rewards)
        errors.data /= self._standardizer.reward_norm
        self._latest_errors = lstd, errors
        return errors


def _on_columns(block: Matrix, columns: Indices) -> Matrix:
    """Rows of Φ on the ascending `columns`. `take` keeps the row order that a product needs."""
    if len(columns) == block.shape[1]:
        return block
    return block.take(columns, axis=1) if isinstance(block, np.ndarray) else block[:, columns]
