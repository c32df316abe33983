"""Large sparse linear systems: Krylov iteration first, sparse LU where that stalls.

The two complement each other. Chains that mix fast converge in a few dozen products but fill an
LU factor; long corridors converge slowly but factor with almost no fill.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

from sparsetd._utils.arrays import Floats, Matrix

_MAX_FILL = 200_000_000
"""Sparse LU is tried only if a band ordering promises no more entries than this."""

_LU_RIDGE = 1e-10
"""A ridge for an LU factor alone, so that a singular matrix has one. Refinement undoes it."""

_MAX_BICGSTAB_ITERATIONS = 300
"""Far more than a chain that mixes fast needs; a slower one is left to LU."""

_USEFUL_REDUCTION = 1e-4
"""A solve that shrinks the residual this much has not stalled, whatever was asked of it."""

_FULL_REDUCTION = 1e-12
"""The relative residual at which refinement stops, because rounding allows little better."""

_MAX_REFINEMENTS = 12


class IterativeSolver:
    """Solves (M + diag(ridge))·x = rhs, where M is the product of the sparse `factors`.

    It uses BiCGSTAB (van der Vorst, 1992) until that first stalls, and from then on sparse LU, or
    GCROT(m, k) (Hicken and Zingg, 2010) where no LU factor can be had. Iterates stay in the range
    of the matrix, so a singular one gives the limit of a vanishing ridge.

    `like` is a Gram matrix close to M, whose LU factor then preconditions BiCGSTAB. It should
    factor without fill when its sparsest rows go first.
    """

    def __init__(self, factors: list[Matrix], ridge: Floats, like: Matrix = None) -> None:
        self._factors = factors
        self._ridge = ridge if ridge.any() else None
        self._operator = sla.LinearOperator((len(ridge), len(ridge)), self._product, dtype=float)
        self._preconditioner = None if like is None else _lu_preconditioner(like, ridge)
        self._stalled = False

    def solve(self, rhs: Floats, reduction: float) -> Floats:
        """An x with a residual of at most `reduction`·‖rhs‖, or the best to be had."""
        rhs_norm = float(np.linalg.norm(rhs))
        if not rhs_norm:
            return rhs
        # SciPy's tests for breakdown are absolute, so it is given a vector of length 1.
        return np.asarray(rhs_norm * self._solve_normalized(rhs / rhs_norm, reduction))

    def solve_fully(self, rhs: Floats) -> Floats:
        """Solve by iterative refinement, until the residual is down to rounding or stalls."""
        x = np.zeros(len(rhs))
        residual = rhs
        tolerance = _FULL_REDUCTION * float(np.linalg.norm(rhs))
        for _ in range(_MAX_REFINEMENTS):
            residual_norm = float(np.linalg.norm(residual))
            if residual_norm <= tolerance:
                break
            refined = x + self.solve(residual, reduction=0.5 * tolerance / residual_norm)
            residual = rhs - self._product(refined)
            if not np.linalg.norm(residual) < 0.5 * residual_norm:
                break
            x = refined
        return x

    def _solve_normalized(self, rhs: Floats, reduction: float) -> Floats:
        x: Floats
        if not self._stalled:
            with np.errstate(all="ignore"):
                x, _ = sla.bicgstab(
                    self._operator,
                    rhs,
                    rtol=reduction,
                    maxiter=_MAX_BICGSTAB_ITERATIONS,
                    M=self._preconditioner,
                )
                if np.linalg.norm(rhs - self._product(x)) < max(10 * reduction, _USEFUL_REDUCTION):
                    return x
            self._stalled = True
        if self._lu is not None:
            x = self._lu.solve(rhs)
        else:
            x, _ = sla.gcrotmk(self._operator, rhs, rtol=reduction, maxiter=60, m=40, k=20)
        return x

    def _product(self, x: Floats) -> Floats:
        result = x
        for factor in reversed(self._factors):
            result = factor @ result
        return result if self._ridge is None else result + self._ridge * x

    @functools.cached_property
    def _lu(self) -> Any:
        """The sparse LU factor, or None if M is not formed, would fill in, or is singular."""
        if len(self._factors) > 1:
            return None
        ridge = np.full(self._operator.shape[0], _LU_RIDGE)
        if self._ridge is not None:
            ridge += self._ridge
        matrix = self._factors[0] + sp.diags_array(ridge)
        if _estimated_fill(matrix) > _MAX_FILL:
            return None
        try:
            return sla.splu(sp.csc_array(matrix))
        except RuntimeError:
            return None


def _lu_preconditioner(gram: Matrix, ridge: Floats) -> sla.LinearOperator:
    """(gram + diag(ridge))⁻¹, by sparse LU with the sparsest columns first and no pivoting."""
    matrix = sp.csc_array(gram + sp.diags_array(ridge + _LU_RIDGE))
    order = np.argsort(np.diff(matrix.indptr), kind="stable")
    inverse_order = np.argsort(order)
    lu = sla.splu(
        matrix[order][:, order], permc_spec="NATURAL", diag_pivot_thresh=0, relax=1, panel_size=1
    )
    return sla.LinearOperator(
        matrix.shape, lambda rhs: lu.solve(rhs[order])[inverse_order], dtype=float
    )


def _estimated_fill(matrix: Matrix) -> float:
    """The entries that an LU factor may need: those of the matrix's envelope.

    Sparse rows are put in reverse Cuthill–McKee order. Dense rows go last and count in full.
    """
    pattern = sp.csr_array(abs(matrix) + abs(matrix.T))
    size = int(pattern.shape[0])
    sparse_rows = np.flatnonzero(np.diff(pattern.indptr) <= 10 * np.sqrt(size))
    if not len(sparse_rows):
        return float(size) ** 2
    pattern = pattern[sparse_rows][:, sparse_rows]
    order = sp.csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
    pattern = pattern[order][:, order]
    first_columns = np.minimum.reduceat(pattern.indices, pattern.indptr[:-1])
    envelope = float((np.arange(len(sparse_rows)) - first_columns).sum())
    dense_entries = float(size - len(sparse_rows)) * size
    return 2.0 * (envelope + dense_entries)
