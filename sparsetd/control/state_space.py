"""The distinct states of a dataset, with their standardized features x(s)."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    dense,
    row_slices,
    stack,
    stored_width,
)
from sparsetd._utils.threads import thread_map
from sparsetd.control.indexing import unique_inverse
from sparsetd.data.shape import is_sparse
from sparsetd.estimation.problem import Problem
from sparsetd.systems.standardizer import Standardizer

_MIN_ROWS_PER_TABULAR_STATE = 5
"""With fewer rows for each state, as many features as states only means wide data."""

_MAX_RANKED_STATES = 2000
"""The rank of more states' features costs too much, so they count as approximate."""

_MIN_THREADED_TILES = 16
"""Fewer do not repay starting threads."""

_ROUNDING = 1e-12
"""Numbers that agree to this relative tolerance are taken to be equal."""


@dataclass(frozen=True)
class StateSpace:
    """The distinct feature vectors among Φ and Φ′, numbered in order of first occurrence."""

    features: Matrix
    """x(s) of each state: the standardizer's live columns, then a constant if `feature_sum`."""
    current: Indices
    """The state of each row."""
    next: Indices
    """The next state of each row; for a terminated row, its own state."""
    standardizer: Standardizer
    one_hot: bool
    """Whether each live column is the indicator of one state."""
    feature_sum: float
    """Σ_j φ_j(s) if it is the same in all states and φ has no constant column; otherwise 0.

    Such features span a constant, which is appended to `features` so that it can go unpenalised.
    """

    @classmethod
    def of(cls, problem: Problem, terminated: Mask, next_row: Indices) -> StateSpace:
        standardizer = problem.standardizer
        n_rows = problem.statistics.n
        n_live = len(standardizer.live)
        matrices = [batch.phi for batch in problem.batches]
        matrices += [batch.phi_next for batch in problem.batches]

        projections = _random_projections(matrices, standardizer)
        projections[:, n_rows:][:, terminated] = projections[:, :n_rows][:, terminated]
        first_rows, state_of_row = _number_states(projections, next_row)
        features = _standardized_rows(matrices, first_rows, standardizer)
        if n_live < features.shape[1]:
            features = features[:, standardizer.live]
        n_nonzero = (features != 0).sum(axis=1)
        if sp.issparse(features) or is_sparse(len(features), n_live, int(n_nonzero.sum())):
            features = sp.csr_array(features)

        has_features = n_nonzero > 0
        feature_sum = 0.0
        if problem.options.standardize and n_live and not len(standardizer.constants):
            sums = (features @ (1 / standardizer.scale[standardizer.live]))[has_features]
            if np.allclose(sums, sums[0], rtol=_ROUNDING, atol=0):
                feature_sum = float(sums[0])
                features = _with_column(features, has_features[:, None] / math.sqrt(n_rows))
        return cls(
            features=features,
            current=state_of_row[:n_rows],
            next=state_of_row[n_rows:],
            standardizer=standardizer,
            one_hot=bool(n_nonzero.max() == 1 and np.count_nonzero(n_nonzero) == n_live),
            feature_sum=feature_sum,
        )

    def __len__(self) -> int:
        return int(self.features.shape[0])

    @property
    def n_features(self) -> int:
        return int(self.features.shape[1])

    @functools.cached_property
    def tabular(self) -> bool:
        """Whether the features can give each state a value of its own, and the states recur.

        One-hot features always count. So do others whose rank is the number of visited states.
        """
        if self.one_hot:
            return True
        visited = np.flatnonzero(np.bincount(self.current))
        recur = len(self.current) >= _MIN_ROWS_PER_TABULAR_STATE * len(visited)
        if not recur or len(visited) > min(self.n_features, _MAX_RANKED_STATES):
            return False
        features = self.features[visited]
        eigenvalues = np.linalg.eigvalsh(dense(features @ features.T))
        return bool(eigenvalues[0] > _ROUNDING * eigenvalues[-1])

    @functools.cached_property
    def constant_columns(self) -> Indices:
        """The column of `features` that is an unpenalised constant; empty if there is none."""
        if self.feature_sum:
            return np.array([self.n_features - 1])
        return np.searchsorted(self.standardizer.live, self.standardizer.constants[:1])

    def separating_direction(self) -> Floats:
        """Coefficients c such that x(s)·c differs from state to state, almost surely."""
        if not self.one_hot:
            return np.random.default_rng(0).standard_normal(self.n_features)
        # Indicators can be mapped to 1, 2, 3, …, which stay apart however many they are.
        n_live = len(self.standardizer.live)
        heights = dense(self.features.sum(axis=0))[:n_live]
        coefficients = np.zeros(self.n_features)
        coefficients[:n_live] = np.arange(1, n_live + 1) / heights
        return coefficients

    def to_weights(self, coefficients: Floats) -> Floats:
        """The weights w with φ(s)·w = x(s)·coefficients, for a vector or each row of a matrix."""
        standardizer = self.standardizer
        live = standardizer.live
        coordinates = np.zeros((*coefficients.shape[:-1], len(standardizer.scale)))
        coordinates[..., live] = coefficients[..., : len(live)] / standardizer.reward_norm
        weights = standardizer.weights(coordinates)
        if self.feature_sum:
            root_n = math.sqrt(len(self.current))
            weights[..., live] += coefficients[..., -1:] / (self.feature_sum * root_n)
        return weights


def _random_projections(matrices: Sequence[Matrix], standardizer: Standardizer) -> Floats:
    """Two random projections of each standardized row, which almost surely identify it."""
    directions = np.random.default_rng(0).standard_normal((len(standardizer.scale), 2))
    tiles = [
        (matrix, rows)
        for matrix in matrices
        for rows in row_slices(matrix.shape[0], stored_width(matrix), _tile_entries(matrix))
    ]
    is_large = len(tiles) >= _MIN_THREADED_TILES

    def project(tile: tuple[Matrix, slice]) -> Floats:
        matrix, rows = tile
        return dense(standardizer.columns(matrix[rows]) @ directions).T

    return np.ascontiguousarray(np.hstack(thread_map(project, tiles, is_large)))


def _tile_entries(matrix: Matrix) -> int:
    return 1 << 21 if sp.issparse(matrix) else 1 << 17


def _number_states(projections: Floats, next_row: Indices) -> tuple[Indices, Indices]:
    """Where each state first occurs, in rising order, and the state of each occurrence.

    `projections` has a column for each row's state, and then for each next state. The comparison
    has a tolerance because BLAS may round the projections of equal rows differently.
    """
    n_rows = len(next_row)
    tolerance = _ROUNDING * float(np.abs(projections).mean())
    # Most next states are the next row's state, and need not be sorted.
    gaps = np.abs(projections[:, n_rows:] - projections.take(next_row, axis=1))
    is_other = gaps.max(axis=0) > tolerance
    order = np.append(np.arange(n_rows), n_rows + np.flatnonzero(is_other))
    order = order[np.argsort(projections[0, order])]
    gaps = np.abs(np.diff(projections.take(order, axis=1)))
    starts_state = np.append(True, gaps.max(axis=0) > tolerance)
    first, rank = unique_inverse(np.minimum.reduceat(order, np.flatnonzero(starts_state)))
    states = np.zeros(2 * n_rows, np.intp)
    states[order] = rank[np.cumsum(starts_state) - 1]
    states[n_rows:] = np.where(is_other, states[n_rows:], states[next_row])
    return first, states


def _standardized_rows(
    matrices: Sequence[Matrix], rows: Indices, standardizer: Standardizer
) -> Matrix:
    """Some rows, given in rising order, of the matrices stacked and standardized."""
    offsets = np.cumsum([0, *(matrix.shape[0] for matrix in matrices)])
    rows_by_matrix = np.split(rows, np.searchsorted(rows, offsets[1:-1]))
    pieces = (
        standardizer.columns(matrix[matrix_rows[span] - offset])
        for matrix, offset, matrix_rows in zip(matrices, offsets[:-1], rows_by_matrix, strict=True)
        for span in row_slices(len(matrix_rows), stored_width(matrix), _tile_entries(matrix))
    )
    if any(map(sp.issparse, matrices)):
        return stack(list(pieces))
    features = np.empty((len(rows), len(standardizer.scale)))
    start = 0
    for piece in pieces:
        features[start : start + len(piece)] = dense(piece)
        start += len(piece)
    return features


def _with_column(matrix: Matrix, column: Floats) -> Matrix:
    return sp.hstack([matrix, column], "csr") if sp.issparse(matrix) else np.c_[matrix, column]
