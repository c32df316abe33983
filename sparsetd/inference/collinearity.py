"""What the columns span: whether some are linearly dependent, and whether they make a constant.

Dependences are read from the eigenvectors of the scaled Gram matrix XᵀX whose eigenvalues vanish,
as in the collinearity diagnostics of Belsley, Kuh and Welsch (1980).
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, tiles, times
from sparsetd.estimation.problem import Problem

_MAX_GRAM_COLUMNS = 1500
"""Factoring a larger Gram matrix could cost more than the fit."""

# The tolerances are for columns of unit length.
_CHOLESKY_JITTER = 1e-13
_SOLVE_JITTER = 1e-12
"""Added to the diagonal, so that rounding does not make a singular Gram matrix indefinite."""

_CLEAR_PIVOT = 1e-4
"""If no Cholesky pivot is smaller, the columns count as independent with no eigendecomposition."""

_NULL_EIGENVALUE = 1e-11
_MIN_LOADING = 1e-4
"""A column is in a dependence if it has this loading on an eigenvector of a null eigenvalue."""

_SAME_FINGERPRINT = 1e-9
_MIN_FINGERPRINT_ROWS = 20
"""On fewer rows, discrete columns often coincide by chance."""

_SAME_ROW_SUM = 1e-6
"""Features that sum to a constant may have been rounded to single precision."""

_INDICATOR_TOLERANCE = 1e-9

_MIN_CONSTANT_R_SQUARED = 0.999
"""Smooth bases come close to a constant without holding one, which serves as well."""


def dependent_columns(problem: Problem) -> Indices:
    """The columns in a linear dependence; on wide data, only those that are duplicates."""
    system = problem.centred_system
    live = system.standardizer.live
    if len(live) >= problem.statistics.n or len(live) > _MAX_GRAM_COLUMNS:
        return _duplicate_columns(problem)
    gram = system.gram(live) + _CHOLESKY_JITTER * np.eye(len(live))
    if _is_clearly_regular(gram):
        return live[:0]
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    null_space = eigenvectors[:, eigenvalues < _NULL_EIGENVALUE]
    return np.asarray(live[(np.abs(null_space) > _MIN_LOADING).any(axis=1)])


def _is_clearly_regular(gram: Floats) -> bool:
    """A Cholesky pivot is the length of the part of a column that earlier ones do not explain."""
    try:
        pivots = np.linalg.cholesky(gram).diagonal()
    except np.linalg.LinAlgError:
        return False
    return bool(pivots.min(initial=1) > _CLEAR_PIVOT)


def _duplicate_columns(problem: Problem) -> Indices:
    """The columns that equal another but for unit, sign and offset, by random fingerprints.

    Once standardized, such columns have the same absolute product with any vector, and other
    columns almost surely differ on a random one (as in Freivalds, 1977).
    """
    statistics = problem.statistics
    features = statistics.features
    columns = np.flatnonzero((features.deviation > 0) & problem.used)
    one_entry_a_row = statistics.n_stored <= statistics.n
    if one_entry_a_row or statistics.n < _MIN_FINGERPRINT_ROWS:
        return columns[:0]
    rng = np.random.default_rng(0)
    projections = np.zeros((2, statistics.k))
    for batch in problem.batches:
        for _, phi in tiles(batch.phi):
            probes = rng.standard_normal((2, phi.shape[0]))
            projections += probes @ phi - np.outer(probes.sum(axis=1), features.mean)
    centred_norms = features.deviation[columns] * np.sqrt(statistics.n)
    fingerprints = np.abs(projections[:, columns]) / centred_norms
    order = np.argsort(fingerprints[0])
    gaps = np.abs(np.diff(fingerprints[:, order]))
    equals_next = np.flatnonzero((gaps < _SAME_FINGERPRINT).all(axis=0))
    return np.unique(columns[order[np.concatenate([equals_next, equals_next + 1])]])


def spans_constant(problem: Problem) -> bool | None:
    """Whether a combination of the columns is constant; None if that would cost too much to tell.

    The test is the uncentred R² of the regression of a column of ones on the features.
    """
    system = problem.centred_system
    standardizer = system.standardizer
    statistics = problem.statistics
    features = statistics.features
    if len(standardizer.constants) or _rows_have_one_sum(problem):
        return True
    columns = standardizer.live
    max_columns = min(statistics.n // 2, _MAX_GRAM_COLUMNS)
    if len(columns) > max_columns:
        # So many columns reproduce anything on these rows. Only indicators do it on new ones too.
        # A column that is either 0 or c has mean·c = rms².
        is_indicator = np.isclose(
            features.mean * features.high, features.rms**2, rtol=_INDICATOR_TOLERANCE, atol=0
        )
        columns = columns[is_indicator[columns]]
        if len(columns) > max_columns:
            return None
    # Xᵀu, for u the constant column of unit length.
    cosines = (features.mean * standardizer.scale)[columns] * np.sqrt(statistics.n)
    gram = system.gram(columns) + _SOLVE_JITTER * np.eye(len(columns))
    r_squared = cosines @ np.linalg.solve(gram, cosines)
    return bool(r_squared > _MIN_CONSTANT_R_SQUARED)


def _rows_have_one_sum(problem: Problem) -> bool:
    """Whether the features of every sampled row have the same nonzero sum, as one-hot ones do."""
    row_sums = times(problem.sample.phi, problem.used.astype(float))
    return bool(row_sums[0] and np.allclose(row_sums, row_sums[0], rtol=_SAME_ROW_SUM, atol=0))
