"""The cluster-robust sandwich variance of LSTD (Liang and Zeger, 1986), by influence functions.

LSTD is an instrumental-variables estimator: it solves Xᵀδ = b − Ax = 0, for δ the TD errors. A
cluster g, which is an episode or a group of episodes, has

    the score        s_g = X_gᵀδ_g
    the influence    z_g = A⁻¹s_g,  its first-order effect on the solution (DFBETA)

and Var(x) ≈ Σ c_g²·z_g·z_gᵀ = A⁻¹(Σ c_g²·s_g·s_gᵀ)A⁻ᵀ, with c_g a small-sample correction.

Shrunk weights have a bias that this cannot see, so the variance is always taken around LSTD, on all
features or on some.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import TdSolution
from sparsetd.estimation.problem import Problem
from sparsetd.inference.delta_method import effective_count
from sparsetd.inference.scores import ClusterScores, Scores
from sparsetd.solvers.lstd import LstdSolution
from sparsetd.statistics.group_sums import GroupSums
from sparsetd.statistics.groups import MIN_GROUPS, N_MERGED_GROUPS

AMPLE_ROWS_PER_FEATURE = 10
"""With this many rows for each feature, the bias of LSTD is small beside its noise."""

MIN_BLOCK_ROWS = 100
"""With fewer rows, the blocks of one trajectory are too short to pass for independent."""

_MIN_ROWS_PER_DOF = 2
"""With fewer rows for each degree of freedom, the residuals say too little about the errors."""

_MAX_FULL_RANK_COLUMNS = 128
"""A covariance by episode has a row for each column, and one by group a few dozen rows. Beyond this
many columns the smaller is kept, since every query multiplies by it."""

_NULL_EIGENVALUE = 1e-14
"""Eigenvalues below this share of the largest are rounding."""

_SINGULAR_RIDGE = 1e-10
"""Stands for the vanishing ridge by which LSTD is defined where A is singular."""

_MIN_VECTORS_PER_COLUMN = 3
_MAX_INVERSE_ENTRY = 1e4
"""For so many vectors, a product with A⁻¹ is quicker than solving. It loses more digits than a
solve does, so it serves only where A, of columns of unit length, is far from singular."""

_NEAR_ZERO = 1e-3
_MAX_LOCAL_MEAN_OVER_RMS = 0.45
"""A feature is local if one end of its range is near 0 and it is seldom far from there. An
indicator that is on in a share p of the rows has mean/rms = √p, so this is a fifth of the rows."""


@dataclass(frozen=True)
class Influence:
    """The terms of the sandwich around one LSTD solution. Each array has a row for each cluster."""

    lstd: LstdSolution
    dfbeta: Floats
    """z_g, which is 0 on the columns that LSTD left out."""
    small_sample_correction: Floats
    """c_g, which makes up for residuals being smaller than errors."""
    effective_n_groups: float

    @property
    def covariance_factor(self) -> Floats:
        """F, with the rows c_g·z_g, such that Var(x) ≈ FᵀF."""
        return self.dfbeta * self.small_sample_correction[:, None]


class SandwichEstimator:
    """The sandwich of one problem, on any set of columns of its centred system."""

    def __init__(self, problem: Problem) -> None:
        statistics = problem.statistics
        self.problem = problem
        self.system = problem.centred_system
        k = len(self.system.standardizer.live)
        self.has_ample_rows = statistics.n >= AMPLE_ROWS_PER_FEATURE * k
        """Whether LSTD on all features is nearly unbiased."""
        solvable = statistics.sparse or k <= self.system.block_limit
        self.can_use_all_features = solvable and statistics.n >= _MIN_ROWS_PER_DOF * k
        """Whether LSTD on all features has a sampling error that can be measured."""
        self.scores = Scores(problem)
        self.group_sums = self.scores.group_sums
        """The groups of an `Influence`. They are few where each costs an iterative solve."""
        if statistics.sparse and statistics.k > self.system.block_limit:
            self.group_sums = GroupSums(problem.batches, statistics, N_MERGED_GROUPS)
        self._last_two: dict[bytes, Influence] = {}

    @functools.cached_property
    def has_local_features(self) -> bool:
        """Whether most features are near 0 in most states, as one-hot states and tiles are.

        Leaving out such a feature changes what its states are worth, however little it correlates.
        """
        if self.problem.statistics.sparse:
            return True
        features = self.problem.statistics.features
        live = self.system.standardizer.live
        nearer_end = np.minimum(np.abs(features.low), np.abs(features.high))
        one_sided = nearer_end < _NEAR_ZERO * features.largest
        seldom_on = np.abs(features.mean) < _MAX_LOCAL_MEAN_OVER_RMS * features.rms
        return bool(np.count_nonzero((one_sided & seldom_on)[live]) > len(live) / 2)

    def centred(self, solution: TdSolution) -> Floats:
        """A fit's solution in the coordinates of `system`."""
        if solution.system is self.system:
            return solution.x
        return self.system.standardizer.from_weights(solution.weights)

    def lstd(self, columns: Indices) -> LstdSolution:
        """LSTD on `columns`. Raises `FitError` if its sampling error cannot be measured."""
        self.require_enough_rows(len(columns))
        lstd = self.problem.lstd(self.system, columns)
        if not lstd.certified:
            raise FitError(
                "LSTD has no solution here, and the sampling error is measured around it."
            )
        return lstd

    def influence(self, columns: Indices) -> Influence:
        """The groups' influence on LSTD on `columns`. Raises `FitError` if it is not estimable."""
        key = columns.tobytes()
        if key not in self._last_two:
            influence = self._estimate_influence(columns)
            # An influence is as large as a row of Φ for each group, so few are kept.
            self._last_two = dict([*self._last_two.items()][-1:])
            self._last_two[key] = influence
        return self._last_two[key]

    def episode_influence(self, lstd: LstdSolution) -> Influence:
        """The influence of single episodes, where `scores` are by episode."""
        scores = self.scores.by_cluster(lstd, lstd.columns)
        return self._influence_of(lstd, scores, self.scores.clusters.sums())

    def covariance_factor(self, columns: Indices) -> Floats:
        """F such that Var(x) ≈ FᵀF, for LSTD on `columns`. It may raise `FitError`."""
        if len(columns) > _MAX_FULL_RANK_COLUMNS or not self.scores.are_by_episode(columns):
            return self.influence(columns).covariance_factor
        lstd = self.lstd(columns)
        row_shares = self.scores.clusters.sums() / self.problem.statistics.n
        scores = self.scores.by_cluster(lstd, columns)
        scores *= self._small_sample_correction(row_shares, len(columns))[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(scores.T @ scores)
        kept = eigenvalues > _NULL_EIGENVALUE * eigenvalues.max(initial=0)
        root_of_meat = (eigenvectors[:, kept] * np.sqrt(eigenvalues[kept])).T
        return self.apply_bread(lstd, root_of_meat)

    def cluster_scores(self, lstd: LstdSolution, m: Floats) -> ClusterScores:
        """The terms of the delta method for mᵀx, where m is held fixed."""
        columns = lstd.columns
        solution = self.system.solve_transposed(columns, _ridge(lstd), m[columns])
        adjoint = _on_all_columns(lstd, solution)
        return self.scores.along(lstd, adjoint, self._leverage(len(lstd.columns)))

    def selection_dof(self, n_selected: int) -> float:
        """s·(1 + 2·log(k/s)): the degrees of freedom of s features picked from k for their fit.

        This is our own heuristic. It is of the order of the sum of the s largest of k χ²₁
        variables, which is what selection gains on pure noise.
        """
        if not n_selected:
            return 0
        k = len(self.system.standardizer.live)
        return n_selected * (1 + 2 * math.log(k / n_selected))

    def apply_bread(self, lstd: LstdSolution, vectors: Floats) -> Floats:
        """A⁻¹v for each row v of `vectors`, which are on the columns of `lstd`; 0 on the others."""
        solve = functools.partial(self.system.solve_rows, lstd.columns, _ridge(lstd))
        size = len(lstd.columns)
        if size <= self.system.block_limit and len(vectors) >= _MIN_VECTORS_PER_COLUMN * size:
            inverse = solve(np.eye(size))
            if np.abs(inverse).max(initial=0) < _MAX_INVERSE_ENTRY:
                solved: Floats = vectors @ _on_all_columns(lstd, inverse)
                return solved
        return _on_all_columns(lstd, solve(vectors))

    def _estimate_influence(self, columns: Indices) -> Influence:
        lstd = self.lstd(columns)
        scores = self.group_sums.merged(self.scores.by_group(lstd), self.scores.group_sums)
        return self._influence_of(lstd, scores.take(columns, axis=1), self.group_sums.sizes)

    def _influence_of(self, lstd: LstdSolution, scores: Floats, sizes: Floats) -> Influence:
        row_shares = sizes / self.problem.statistics.n
        return Influence(
            lstd=lstd,
            dfbeta=self.apply_bread(lstd, scores),
            small_sample_correction=self._small_sample_correction(row_shares, len(lstd.columns)),
            effective_n_groups=effective_count(sizes),
        )

    def require_enough_rows(self, n_columns: int) -> None:
        """Raise `FitError` if the rows cannot show the sampling error of so many features."""
        statistics = self.problem.statistics
        n = statistics.n
        if statistics.grouping.block and n < MIN_BLOCK_ROWS:
            raise FitError(
                f"It takes {MIN_GROUPS} episodes of like length, or {MIN_BLOCK_ROWS} rows, to "
                "measure the sampling error."
            )
        solvable = statistics.sparse or n_columns <= self.system.block_limit
        if n < _MIN_ROWS_PER_DOF * self.selection_dof(n_columns) or not solvable:
            raise FitError(
                f"{n:,} rows are too few to measure the sampling error of {n_columns:,} "
                "features; add rows, or select fewer features."
            )

    def _leverage(self, n_columns: int) -> float:
        """h, with 1 − h = (1 − (s − 1)/n)(1 − (d − 1)/n), for s columns and d `selection_dof`.

        The first factor is the usual one of CR1. The second is our own allowance for selection, and
        for the noise in A that a first-order variance leaves out.
        """
        n = self.problem.statistics.n
        dofs = n_columns, self.selection_dof(n_columns)
        return 1 - math.prod(1 - max(dof - 1, 0) / n for dof in dofs)

    def _small_sample_correction(self, row_shares: Floats, n_columns: int) -> Floats:
        """c_g = 1/√((1 − p_g)(1 − h)), for p_g a cluster's share of the rows and h `_leverage`.

        The first factor is CR2 (Bell and McCaffrey, 2002) for one degree of freedom.
        """
        return np.asarray(1 / np.sqrt((1 - row_shares) * (1 - self._leverage(n_columns))))


def _ridge(lstd: LstdSolution) -> Floats:
    return np.full(len(lstd.columns), 0 if lstd.rank == len(lstd.columns) else _SINGULAR_RIDGE)


def _on_all_columns(lstd: LstdSolution, solutions: Floats) -> Floats:
    """`solutions` on the columns of `lstd`, with 0 on the others, if they are finite."""
    if not np.isfinite(solutions).all():
        raise FitError("The system is too close to singular to measure the sampling error.")
    padded = np.zeros((*solutions.shape[:-1], len(lstd.x)))
    padded[..., lstd.columns] = solutions
    return padded
