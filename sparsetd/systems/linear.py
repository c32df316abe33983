"""Direct solutions of dense square systems, singular ones included."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy.linalg

from sparsetd._utils.arrays import Floats, Indices

_MAX_REGULAR_GAIN = 1e9
"""A matrix whose inverse magnifies a random vector by less than this is taken to have full rank."""

_RANK_TOLERANCES = (1e-13, 1e-15, 1e-11)
"""Pivots below these count as zero. The later ones serve columns that are almost dependent."""

_ACCEPTED_RESIDUAL = 1e-10
"""A rank whose solution is this accurate will be certified, so no other is tried."""

_NULL_VECTOR_NOISE = 1e-7
"""Smaller entries of a null vector are rounding, which a metric of mixed units would blow up."""

_MIN_UNEXPLAINED = 1e-11
"""A column of about unit length depends on others if they leave less of its square than this."""

_MIN_DEPENDENCE = 1e-5
"""An equation is reported as dependent if it has a larger entry than this in a null vector."""


@dataclass(frozen=True)
class LinearSolution:
    """A candidate solution of a linear system; the caller certifies it."""

    x: Floats
    rank: int | None
    """The numerical rank of the matrix; None where an iterative method cannot tell."""
    dependent: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The positions of the equations that take part in a linear dependence."""


def lu_solver(matrix: Floats) -> Callable[..., Floats]:
    """Factor `matrix`, overwriting it, and return `solve(rhs, transposed=False)`.

    A singular matrix gives non-finite solutions.
    """
    # The transpose is in LAPACK's memory order, so it is factored without a copy.
    with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
        factors = scipy.linalg.lu_factor(matrix.T, overwrite_a=True, check_finite=False)

    def solve(rhs: Floats, transposed: bool = False) -> Floats:
        trans = 0 if transposed else 1
        return np.asarray(scipy.linalg.lu_solve(factors, rhs, trans=trans, check_finite=False))

    return solve


def solve_or_nan(matrix: Floats, rhs: Floats) -> Floats:
    """matrix⁻¹·rhs, or NaN throughout if the matrix is exactly singular."""
    try:
        return np.linalg.solve(matrix, rhs)
    except np.linalg.LinAlgError:
        return np.full(rhs.shape, np.nan)


@functools.lru_cache(maxsize=256)
def probe_vector(size: int) -> Floats:
    """A fixed Gaussian vector. How much an inverse magnifies it estimates the inverse's norm."""
    probe = np.random.default_rng(0).standard_normal(size)
    probe.flags.writeable = False
    return probe


def solve_singular(matrix: Floats, b: Floats, metric: Floats) -> LinearSolution:
    """The limit of (matrix + ε·diag(metric))⁻¹b as ε vanishes, for entries of about unit size.

    With N spanning the left null space, that limit is the solution with Nᵀ·diag(metric)·x = 0.
    The rank and N come from QR with column pivoting (Businger and Golub, 1965).
    """
    size = len(b)
    x, probe_solution = solve_or_nan(matrix, np.column_stack([b, probe_vector(size)])).T
    if np.abs(probe_solution).max(initial=0) < _MAX_REGULAR_GAIN:
        return LinearSolution(x, rank=size)

    triangle, order = scipy.linalg.qr(matrix.T, mode="r", pivoting=True, check_finite=False)
    pivots = np.abs(triangle.diagonal())
    best = LinearSolution(np.zeros(size), rank=0)
    best_residual = np.inf
    for tolerance in _RANK_TOLERANCES:
        rank = int(np.count_nonzero(pivots > tolerance * max(pivots[0], 1)))
        null_basis = _null_basis(triangle, order, rank)
        x = _solve_with_null_basis(matrix, b, metric, null_basis)
        # Huge weights can cancel to a small residual, so it is never less than their rounding.
        residual = max(np.abs(b - matrix @ x).max(), 2e-16 * np.linalg.norm(x))
        if residual < best_residual:
            dependent = np.flatnonzero((np.abs(null_basis) > _MIN_DEPENDENCE).any(axis=1))
            best = LinearSolution(x, rank=rank, dependent=dependent)
            best_residual = residual
        if best_residual < _ACCEPTED_RESIDUAL:
            break
    return best


def redundant_positions(gram: Floats, n_kept: int) -> Indices:
    """Columns that the others span, found by pivoted Cholesky. The first `n_kept` are not taken."""
    kept = slice(n_kept)
    rest = slice(n_kept, None)
    explained = gram[rest, kept] @ np.linalg.pinv(gram[kept, kept]) @ gram[kept, rest]
    unexplained = gram[rest, rest] - explained
    if unexplained.diagonal().max() <= _MIN_UNEXPLAINED:  # LAPACK takes any first pivot above 0.
        return np.arange(n_kept, len(gram))
    _, order, rank, _ = scipy.linalg.lapack.dpstrf(unexplained, tol=_MIN_UNEXPLAINED)
    return np.asarray(np.sort(order[rank:] - 1 + n_kept).astype(np.intp))


def _null_basis(triangle: Floats, order: Indices, rank: int) -> Floats:
    """The null vectors [−R₁₁⁻¹R₁₂; I] of a matrix whose columns in `order` factor as QR."""
    size = len(order)
    basis = np.zeros((size, size - rank))
    basis[order[rank:]] = np.eye(size - rank)
    basis[order[:rank]] = -scipy.linalg.solve_triangular(
        triangle[:rank, :rank], triangle[:rank, rank:]
    )
    return basis


def _solve_with_null_basis(matrix: Floats, b: Floats, metric: Floats, null_basis: Floats) -> Floats:
    """The x with matrix·x = b and Nᵀ·diag(metric)·x = 0, where N is `null_basis`.

    With U and V orthonormal bases of N and of diag(metric)·N, it solves (matrix + UVᵀ)·x = b.
    """
    denoised = np.where(np.abs(null_basis) > _NULL_VECTOR_NOISE, null_basis, 0)
    u, _ = np.linalg.qr(null_basis)
    v, _ = np.linalg.qr(metric[:, None] * denoised)
    return solve_or_nan(matrix + u @ v.T, b)
