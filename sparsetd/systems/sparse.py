"""The system of sparse data, which stays sparse: large blocks are solved by iteration."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, row_slices, stack
from sparsetd._utils.threads import thread_map
from sparsetd.data.episodes import one_entry_a_row
from sparsetd.data.transitions import TdRows
from sparsetd.systems.base import Solve, System
from sparsetd.systems.iterative import IterativeSolver
from sparsetd.systems.linear import LinearSolution
from sparsetd.systems.standardizer import Standardizer

_MAX_DENSE_LSTD = 2000
"""Up to this many columns LSTD is solved densely, which also finds the dependent columns."""

_MAX_DENSE_LU = 400
"""Up to this many columns a dense LU factor is quicker than iterating to full accuracy."""

_MAX_ENTRIES = 30_000_000
"""A is left as the product of its two factors if it could have more entries than this."""

_REFINEMENT_REDUCTION = 1e-3
"""The relative residual of a solve whose caller goes on to correct what is left."""

_FEW_DIGITS_REDUCTION = 1e-4
"""The relative residual of `solve_rows`, whose results enter only statistical estimates."""


class _Restriction(NamedTuple):
    """The factors of A on `columns`."""

    columns: Indices
    factors: list[Matrix]


class SparseSystem(System):
    """A `System` that holds A as one sparse matrix or, if that is too full, as Xᵀ and D."""

    block_limit = 1000

    def __init__(self, batches: Sequence[TdRows], standardizer: Standardizer, gamma: float) -> None:
        batches = list(batches)
        rewards = np.concatenate([batch.rewards for batch in batches])
        super().__init__(standardizer, len(rewards), gamma)
        phi = _stack_csr([batch.phi for batch in batches])
        phi_next = _stack_csr([batch.phi_next for batch in batches])
        terminated = np.concatenate([batch.terminated for batch in batches])
        if terminated.any():
            phi_next = sp.diags_array(np.where(terminated, 0.0, 1.0)) @ phi_next
        self._phi = standardizer.centred(phi)
        """Φ centred but not yet scaled."""
        phi_next = standardizer.centred(phi_next)
        self.b = standardizer.scale * (rewards @ self._phi) / standardizer.reward_norm
        self._one_hot = one_entry_a_row(self._phi)
        self._gram_diagonal: Floats | None = None
        """The diagonal of ΦᵀΦ, where Φ is one-hot and so that is all of it."""
        if self._one_hot:
            squares = np.bincount(self._phi.indices, self._phi.data * self._phi.data, len(self.b))
            self._gram_diagonal = dense(squares)
            self._factors = [self._one_hot_matrix(phi_next)]
        else:
            self._factors = self._general_factors(phi_next)
        self._last_restriction = _Restriction(columns=np.array([-1]), factors=[])

    def product(self, x: Floats) -> Floats:
        result = x.T
        for factor in reversed(self._factors):
            result = factor @ result
        return result.T

    def value_inner_products(self, xs: Floats) -> Floats:
        weights = (xs * self.standardizer.scale).T
        if self._gram_diagonal is not None:
            return np.asarray(weights.T * self._gram_diagonal @ weights)
        weights = np.ascontiguousarray(weights)
        total = np.zeros((len(xs), len(xs)))
        for rows in row_slices(self.n, len(xs), 1 << 22):
            values = self._phi[rows] @ weights
            total += values.T @ values
        return total

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return dense(functools.reduce(operator.matmul, self._restrict(rows, columns)))

    def gram(self, columns: Indices) -> Floats:
        features = self._phi[:, columns] @ sp.diags_array(self.standardizer.scale[columns])
        return dense(features.T @ features)

    def approximate_solver(self, columns: Indices, ridge: Floats) -> Solve:
        solver = self._solver(columns, ridge)
        return functools.partial(solver.solve, reduction=_REFINEMENT_REDUCTION)

    def exact_solvers(self, columns: Indices, ridge: Floats) -> tuple[Solve, Solve]:
        if len(columns) <= _MAX_DENSE_LU:
            return super().exact_solvers(columns, ridge)
        factors = self._restrict(columns, columns)
        solver = IterativeSolver(factors, ridge)
        transposed_solver = IterativeSolver([factor.T for factor in reversed(factors)], ridge)
        return solver.solve_fully, transposed_solver.solve_fully

    def solve_transposed(self, columns: Indices, ridge: Floats, rhs: Floats) -> Floats:
        if len(columns) <= self.block_limit:
            return super().solve_transposed(columns, ridge, rhs)
        _, solve = self.exact_solvers(columns, ridge)
        return solve(rhs)

    def solve_rows(self, columns: Indices, ridge: Floats, rows: Floats) -> Floats:
        if len(columns) <= self.block_limit:
            return super().solve_rows(columns, ridge, rows)
        solver = self._solver(columns, ridge)
        solve = functools.partial(solver.solve, reduction=_FEW_DIGITS_REDUCTION)
        first = solve(rows[0])  # This settles the method before the threads share the solver.
        return np.array([first, *thread_map(solve, list(rows[1:]))])

    def solve_unpenalised(self, columns: Indices) -> LinearSolution:
        if len(columns) <= _MAX_DENSE_LSTD:
            return super().solve_unpenalised(columns)
        solver = IterativeSolver(self._restrict(columns, columns), ridge=np.zeros(len(columns)))
        rank = len(columns) if self._one_hot else None
        return LinearSolution(solver.solve_fully(self.b[columns]), rank=rank)

    def gram_eigenvalues(self, columns: Indices) -> Floats | None:
        if self._one_hot and not len(self.standardizer.constants):
            # The columns of X are orthonormal, so only the change of units is left.
            return np.sort(self.standardizer.to_penalty_units[columns] ** 2)
        return super().gram_eigenvalues(columns) if len(columns) <= _MAX_DENSE_LSTD else None

    def _solver(self, columns: Indices, ridge: Floats) -> IterativeSolver:
        """The solver of A + diag(ridge) on `columns`. A subclass may add a preconditioner."""
        return IterativeSolver(self._restrict(columns, columns), ridge)

    def _one_hot_matrix(self, phi_next: Matrix) -> Matrix:
        """A for one-hot Φ, with no matrix product: each row of Φ′ adds to one row of ΦᵀΦ′."""
        k = len(self.b)
        states = self._phi.indices
        values = self._phi.data
        if not one_entry_a_row(phi_next):
            counts = np.diff(phi_next.indptr)
            states = np.repeat(states, counts)
            values = np.repeat(values, counts)
        cross = sp.csr_array((values * phi_next.data, (states, phi_next.indices)), shape=(k, k))
        matrix = sp.diags_array(self._gram_diagonal, format="csr") - self.gamma * cross
        _scale_rows_and_columns(matrix, self.standardizer.scale)
        return matrix

    def _general_factors(self, phi_next: Matrix) -> list[Matrix]:
        """[A], or [Xᵀ, D] if their product could be too large to hold."""
        k = len(self.b)
        td_features = self._phi - self.gamma * phi_next
        n_products = np.diff(self._phi.indptr).astype(float) @ np.diff(td_features.indptr)
        if min(n_products, k * k) > _MAX_ENTRIES:
            scaling = sp.diags_array(self.standardizer.scale)
            return [sp.csr_array(scaling @ self._phi.T), sp.csc_array(td_features @ scaling)]
        matrix = sp.csr_array(self._phi.T) @ td_features
        _scale_rows_and_columns(matrix, self.standardizer.scale)
        return [matrix]

    def _restrict(self, rows: Indices, columns: Indices) -> list[Matrix]:
        """The sparse factors whose product is A[rows, columns]."""
        principal = rows is columns
        # Along a path the columns often stay while the ridge changes.
        if principal and np.array_equal(columns, self._last_restriction.columns):
            return self._last_restriction.factors
        factors = list(self._factors)
        is_whole = principal and len(rows) == len(self.b) and (np.diff(rows) == 1).all()
        if not is_whole:
            factors[0] = factors[0][rows]
            factors[-1] = factors[-1][:, columns]
        if principal:
            self._last_restriction = _Restriction(columns.copy(), factors)
        return factors


def _scale_rows_and_columns(matrix: Matrix, scale: Floats) -> None:
    """Turn a CSR matrix into diag(scale)·matrix·diag(scale), in place."""
    matrix.data *= scale[matrix.indices] * np.repeat(scale, np.diff(matrix.indptr))


def _stack_csr(matrices: list[Matrix]) -> Matrix:
    return stack([sp.csr_array(matrix, dtype=float) for matrix in matrices])
