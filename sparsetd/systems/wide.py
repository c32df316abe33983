"""The system of dense data with many columns: only the parts of A that are asked for are formed.

With more columns than rows, linear systems are solved in their n × n dual (kernel) form.
"""

from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.transitions import TdRows
from sparsetd.errors import FitError
from sparsetd.systems.base import Solve, System
from sparsetd.systems.design import DesignMatrices
from sparsetd.systems.linear import LinearSolution, lu_solver, solve_singular
from sparsetd.systems.standardizer import Standardizer

_MAX_LSTD_SIZE = 12_000
"""The order of the largest matrix that LSTD may factor. One copy of it takes 1.2 GB."""

_STAND_IN_RIDGE = 1e-6
"""The dual form divides by the ridge, so this stands in for 0. Refinement undoes it."""

_RANK_TOLERANCE = 1e-13
"""Eigenvalues of the kernel below this share of the largest are rounding, and count as 0."""


class WideSystem(System):
    """A `System` that computes what it is asked from the rows, and never forms a k × k matrix.

    Rows that are `left_out` count as zero throughout X, which spares a fold copying the rest.
    """

    def __init__(
        self,
        batches: Sequence[TdRows],
        standardizer: Standardizer,
        gamma: float,
        left_out: Mask | None = None,
    ) -> None:
        batches = list(batches)
        self._rewards = np.concatenate([batch.rewards for batch in batches])
        n = len(self._rewards)
        super().__init__(standardizer, n, gamma)
        if left_out is None:
            left_out = np.zeros(n, bool)
        self.max_rank = n - int(np.count_nonzero(left_out))
        self._rewards *= np.where(left_out, 0, 1 / standardizer.reward_norm)
        self.block_limit = min(max(2000, 2 * n), 5000)
        self._design = DesignMatrices(
            batches, standardizer, gamma, left_out=left_out, max_cached=self.block_limit
        )
        self.b = self._b_of_rewards = self._design.transposed_product(self._rewards)
        # The dual form of `root` finds the spectrum on its way, and leaves it here.
        self._spectrum_columns: Indices = np.empty(0, int)
        self._spectrum: Floats = np.empty(0)

    def product(self, x: Floats) -> Floats:
        return self._design.transposed_product(self._design.product(x, td=True))

    def value_inner_products(self, xs: Floats) -> Floats:
        values = self._design.product(xs, td=False)
        return np.asarray(values @ values.T)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self._design.cross_product(rows, columns, td=True)

    def gram(self, columns: Indices) -> Floats:
        return self._design.cross_product(columns, columns, td=False)

    def approximate_solver(self, columns: Indices, ridge: Floats) -> Solve:
        if len(columns) <= self.n:
            return super().approximate_solver(columns, ridge)
        return self._dual_factor(columns, ridge)

    def solve_rows(self, columns: Indices, ridge: Floats, rows: Floats) -> Floats:
        if len(columns) <= self.n:
            return super().solve_rows(columns, ridge, rows)
        solve = self._dual_factor(columns, ridge)
        return np.array([solve(row) for row in rows])

    def solve_unpenalised(self, columns: Indices) -> LinearSolution:
        size = min(self.n, len(columns))
        if size > _MAX_LSTD_SIZE:
            raise FitError(
                f"LSTD on this dense data needs a {size:,} × {size:,} matrix, and the limit is "
                f"{_MAX_LSTD_SIZE:,}; use lasso_td or elastic_net_td, or fewer features."
            )
        if len(columns) <= self.n:
            return super().solve_unpenalised(columns)
        return self._dual_root(columns)

    def gram_eigenvalues(self, columns: Indices) -> Floats | None:
        if len(columns) <= self.n:
            return super().gram_eigenvalues(columns)
        if not np.array_equal(columns, self._spectrum_columns):
            self.solve_unpenalised(columns)
        return self._spectrum

    def _dual_factor(self, columns: Indices, ridge: Floats) -> Solve:
        """A solver of A + diag(ridge) on `columns` by the Woodbury identity.

        With W = diag(ridge)⁻¹, the inverse is W − WXᵀ(I + DWXᵀ)⁻¹DW.
        """
        design = self._design
        inverse_ridge = self._zero_padded(columns, 1 / np.where(ridge > 0, ridge, _STAND_IN_RIDGE))
        solve_dual = lu_solver(design.kernel(inverse_ridge, td=True) + np.eye(self.n))

        def solve(rhs: Floats) -> Floats:
            scaled_rhs = inverse_ridge * self._zero_padded(columns, rhs)
            dual = solve_dual(design.product(scaled_rhs, td=True))
            return (scaled_rhs - inverse_ridge * design.transposed_product(dual))[columns]

        return solve

    def _dual_root(self, columns: Indices) -> LinearSolution:
        """LSTD on more columns than rows, as the limit of a vanishing ridge.

        With W the inverse of the penalty's metric, that limit has the form x = WXᵀa. Let
        XWXᵀ = UΛUᵀ, less its zero eigenvalues. Then a = UΛ⁻¹y, where Uᵀ(DWXᵀ)UΛ⁻¹·y = UᵀR.
        """
        design = self._design
        # The constant is orthogonal to the centred columns, so its being penalised changes nothing.
        to_penalty_units = self.standardizer.to_penalty_units[columns]
        inverse_metric = self._zero_padded(columns, to_penalty_units**2)
        eigenvalues, eigenvectors = np.linalg.eigh(design.kernel(inverse_metric, td=False))
        self._spectrum_columns = columns
        self._spectrum = eigenvalues
        nonzero = eigenvalues > _RANK_TOLERANCE * eigenvalues[-1]
        eigenvectors = eigenvectors[:, nonzero]
        eigenvalues = eigenvalues[nonzero]
        reduced = (
            eigenvectors.T @ design.kernel(inverse_metric, td=True) @ (eigenvectors / eigenvalues)
        )
        x = np.zeros(len(inverse_metric))
        targets = self._rewards
        if self.b is not self._b_of_rewards:
            # Only a target's part in the span of X matters, and that follows from b.
            kernel_targets = design.product(inverse_metric * self.b, td=False)
            targets = eigenvectors @ (kernel_targets @ eigenvectors / eigenvalues)
        td_errors = targets
        for _ in range(2):  # The second round recovers the digits that the kernel squared away.
            step = solve_singular(reduced, td_errors @ eigenvectors, metric=1 / eigenvalues)
            dual = eigenvectors @ (step.x / eigenvalues)
            x += inverse_metric * design.transposed_product(dual)
            td_errors = targets - design.product(x, td=True)
        return LinearSolution(x[columns], rank=step.rank)

    def _zero_padded(self, columns: Indices, values: Floats) -> Floats:
        """A vector over all columns, with `values` at `columns` and 0 elsewhere."""
        padded = np.zeros(len(self.b))
        padded[columns] = values
        return padded
