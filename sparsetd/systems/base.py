"""The interface between the data and the solvers."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.systems.linear import (
    LinearSolution,
    lu_solver,
    redundant_positions,
    solve_or_nan,
    solve_singular,
)
from sparsetd.systems.penalty import Penalty
from sparsetd.systems.standardizer import Standardizer

type Solve = Callable[[Floats], Floats]
"""Maps the right-hand side of a linear system to its solution."""


class System(ABC):
    """The LSTD equation Ax = b (Bradtke and Barto, 1996), with A = XᵀD and b = XᵀR.

    X is Φ, D is the TD features Φ − γΦ′, and R is the rewards, all in the coordinates of
    `standardizer`. A is symmetric only at γ = 0. "On `columns`" means on the principal submatrix
    with those rows and columns; a `ridge` then has one entry for each of them.
    """

    b: Floats
    block_limit: int
    """The most columns for which a dense block of A is the best way to solve."""

    def __init__(self, standardizer: Standardizer, n: int, gamma: float) -> None:
        self.standardizer = standardizer
        self.n = n
        self.max_rank = n
        """A bound on the rank of A."""
        self.gamma = gamma
        self.symmetric = gamma == 0
        self._penalties: dict[float, Penalty] = {}

    @abstractmethod
    def product(self, x: Floats) -> Floats:
        """A·x, of a vector or of each row of a matrix."""

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Floats:
        """A[rows, columns] as a new dense array."""

    @abstractmethod
    def gram(self, columns: Indices) -> Floats:
        """The Gram matrix XᵀX on `columns`, as a dense array."""

    @abstractmethod
    def value_inner_products(self, xs: Floats) -> Floats:
        """xs·XᵀX·xsᵀ: the inner products of the fitted values Xx of the rows x of `xs`."""

    @functools.cached_property
    def redundant(self) -> Indices:
        """Free columns that the other free ones span on these rows, as one label of a category."""
        features = self.standardizer.free_features
        if not len(features):
            return features
        free = self.standardizer.free
        return free[redundant_positions(self.gram(free), n_kept=len(free) - len(features))]

    def penalty(self, alpha: float) -> Penalty:
        """The penalty at λ = 1 for a solver, which keeps it on the `redundant` columns.

        Their equations follow from those of the other free columns, so it only holds their weights
        at 0. That leaves a solution of the same equation, and a block of A that is not singular.
        """
        if alpha not in self._penalties:
            free = self.standardizer.unpenalized
            if len(self.redundant):
                free = np.setdiff1d(free, self.redundant)
            self._penalties[alpha] = self.standardizer.penalty(alpha, free)
        return self._penalties[alpha]

    def norm(self, x: Floats) -> float:
        """‖Xx‖, the length of the fitted values."""
        squared_norm = float(self.value_inner_products(x[None])[0, 0])
        return math.sqrt(max(squared_norm, 0))

    def solve_rows(self, columns: Indices, ridge: Floats, rows: Floats) -> Floats:
        """(A + diag(ridge))⁻¹ on `columns`, applied to each of `rows`, to a few digits at least."""
        return solve_or_nan(self._ridged_block(columns, ridge), rows.T).T

    def solve_transposed(self, columns: Indices, ridge: Floats, rhs: Floats) -> Floats:
        """(A + diag(ridge))⁻ᵀ·rhs on `columns`, for a single use; not finite if it is singular."""
        return solve_or_nan(self._ridged_block(columns, ridge).T, rhs)

    def approximate_solver(self, columns: Indices, ridge: Floats) -> Solve:
        """A solver of A + diag(ridge) on `columns`, accurate enough for iterative refinement."""
        return lu_solver(self._ridged_block(columns, ridge))

    def exact_solvers(self, columns: Indices, ridge: Floats) -> tuple[Solve, Solve]:
        """Exact solvers of A + diag(ridge) on `columns`, and of its transpose."""
        solve = lu_solver(self._ridged_block(columns, ridge))
        return solve, functools.partial(solve, transposed=True)

    def solve_unpenalised(self, columns: Indices) -> LinearSolution:
        """Solve Ax = b on `columns`: the limit of a vanishing ridge where A is singular."""
        metric = self.standardizer.lstd_metric[columns]
        return solve_singular(self.block(columns, columns), self.b[columns], metric)

    def gram_eigenvalues(self, columns: Indices) -> Floats | None:
        """The eigenvalues of ΦᵀΦ on `columns`, ascending, with Φ in the units of the penalty.

        Φ is centred where a constant is free. Returns None where they would cost too much.
        """
        gram = self.gram(columns)
        constants = self.standardizer.constants
        if len(constants):
            # Sparse columns are not centred yet, so the constant is projected out of them here.
            intercept = int(np.searchsorted(columns, constants[0]))
            projections = np.where(columns == columns[intercept], 0, gram[intercept])
            gram = gram - np.outer(projections, projections)
            gram[intercept] = 0
            gram[:, intercept] = 0
            gram[intercept, intercept] = 1
        to_penalty_units = self.standardizer.to_penalty_units[columns]
        return np.linalg.eigvalsh(gram * to_penalty_units * to_penalty_units[:, None])

    def _ridged_block(self, columns: Indices, ridge: Floats) -> Floats:
        return self.block(columns, columns) + np.diag(ridge)
