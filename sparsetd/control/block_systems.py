"""Solving the unpenalised LSTDQ equation A·w = b, for dense, wide and sparse block features."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse.linalg as sla

from sparsetd._utils.arrays import Floats, Indices, submatrix
from sparsetd.control.lstdq_design import Design
from sparsetd.systems.base import System
from sparsetd.systems.dispatch import SystemTypes
from sparsetd.systems.iterative import IterativeSolver
from sparsetd.systems.linear import LinearSolution, solve_singular
from sparsetd.systems.penalty import KKT_TOLERANCE, kkt_residual
from sparsetd.systems.sparse import SparseSystem
from sparsetd.systems.tall import TallSystem
from sparsetd.systems.wide import WideSystem

_MAX_DIRECT_COLUMNS = 500
"""With more dense columns, iteration is tried before a factorisation."""

_MAX_KRYLOV_STEPS = 50
_KRYLOV_TOLERANCE = 1e-12
_ACCEPTED_RESIDUAL = KKT_TOLERANCE / 20
"""An iterate is accepted only with room to spare, since the direct solve can still be had."""


def block_system_types(design: Design) -> SystemTypes:
    return SystemTypes(
        tall=functools.partial(TallBlockSystem, design),
        wide=functools.partial(WideBlockSystem, design),
        sparse=functools.partial(SparseBlockSystem, design),
    )


class _BlockSystem(System):
    """A system of block features. Without a penalty, its redundant columns get the weight 0."""

    def __init__(self, design: Design, *arguments: Any) -> None:
        self._lstdq_design = design
        super().__init__(*arguments)

    def _solve_on_independent(
        self, solve: Callable[[Indices], LinearSolution], columns: Indices
    ) -> LinearSolution:
        kept = self._lstdq_design.independent_positions(columns)
        x = np.zeros(len(columns))
        if not len(kept):
            return LinearSolution(x, 0)
        solution = solve(columns[kept])
        x[kept] = solution.x
        return LinearSolution(x, solution.rank, kept[solution.dependent])


class SparseBlockSystem(_BlockSystem, SparseSystem):
    """LSTDQ on sparse features."""

    def solve_unpenalised(self, columns: Indices) -> LinearSolution:
        return self._solve_on_independent(self._solve, columns)

    def _solver(self, columns: Indices, ridge: Floats) -> IterativeSolver:
        preconditioner = self._lstdq_design.preconditioner(columns, ridge)
        return IterativeSolver(self._restrict(columns, columns), ridge, preconditioner)

    def _solve(self, columns: Indices) -> LinearSolution:
        if self._lstdq_design.vanishing_ridge is None:
            return super().solve_unpenalised(columns)
        solve, _ = self.exact_solvers(
            columns, np.full(len(columns), self._lstdq_design.vanishing_ridge)
        )
        return LinearSolution(solve(self.b[columns]), None)


class WideBlockSystem(_BlockSystem, WideSystem):
    """LSTDQ on dense features with too many weights to form A."""

    def solve_unpenalised(self, columns: Indices) -> LinearSolution:
        return self._solve_on_independent(super().solve_unpenalised, columns)


class TallBlockSystem(_BlockSystem, TallSystem):
    """LSTDQ with A as a dense matrix."""

    def solve_unpenalised(self, columns: Indices) -> LinearSolution:
        return self._solve_on_independent(self._solve, columns)

    def _solve(self, columns: Indices) -> LinearSolution:
        design = self._lstdq_design
        has_action_blocks = design.mdp.data.n_actions > 1
        is_complete = has_action_blocks and np.array_equal(columns, design.independent_columns())
        if is_complete and len(columns) > _MAX_DIRECT_COLUMNS:
            x = self._solve_iteratively()
            if x is not None:
                return LinearSolution(x[columns], None)
        matrix = self.block(columns, columns)
        if is_complete:
            self._add_null_projectors(matrix, columns)
        return solve_singular(matrix, self.b[columns], self.standardizer.lstd_metric[columns])

    def _add_null_projectors(self, matrix: Floats, columns: Indices) -> None:
        """Fill each action's null space in place, which spares a rank-revealing QR of all of A."""
        block_size = self._lstdq_design.mdp.data.states.n_features
        for block, projector in enumerate(
            self._lstdq_design.gram_inverses.null_projectors, start=1
        ):
            span = slice(*np.searchsorted(columns, [block * block_size, (block + 1) * block_size]))
            features = columns[span] % block_size
            matrix[span, span] += submatrix(projector, features, features)

    def _solve_iteratively(self) -> Floats | None:
        """BiCGSTAB (van der Vorst, 1992) on the actions' blocks; None if it does not converge.

        Preconditioned on the right by (XᵀX)⁺, A is about I − γP for a transition matrix P, which
        takes a few dozen products.
        """
        pseudo_inverses = self._lstdq_design.gram_inverses.pseudo_inverses
        block_size = pseudo_inverses.shape[1]

        def precondition(y: Floats) -> Floats:
            return np.append(np.zeros(block_size), pseudo_inverses @ y.reshape(-1, block_size, 1))

        def multiply(y: Floats) -> Floats:
            return self.product(precondition(y))[block_size:]

        b = self.b[block_size:]
        operator = sla.LinearOperator((len(b), len(b)), multiply, dtype=float)
        y, _ = sla.bicgstab(operator, b, rtol=0, atol=_KRYLOV_TOLERANCE, maxiter=_MAX_KRYLOV_STEPS)
        x = precondition(y)
        residual = kkt_residual(np.abs(self.b - self.product(x)), x)
        return x if residual < _ACCEPTED_RESIDUAL else None
