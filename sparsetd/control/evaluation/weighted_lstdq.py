"""LSTDQ on the rows that a policy agrees with, weighted by ρ = π(a | s)/μ(a | s).

Q is a correction to reference values V₀, whose TD errors are δ₀:

    Q(s, a) = V₀(s) + x(s, a)·w        A = Σ ρ·x·(x − γx′)ᵀ        A·w = Σ ρ·x·δ₀

So V₀ stands in wherever the rows say nothing. The estimate is the mean of V over the initial
states, whose mean features are m. Row i enters it with the weight h_i = ρ_i·x_iᵀA⁻ᵀm, which
estimates how often the policy would meet that row, discounted. The estimate is right if either Q or
h/ρ lies in the span of the features (Uehara, Huang and Jiang, 2020).
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, reciprocal, row_slices
from sparsetd.control.evaluation.designs import Blocks, Design, Steps
from sparsetd.systems.iterative import IterativeSolver

_MAX_DENSE_SIZE = 1200
"""A sparse system with more unknowns is solved by iteration."""

_TILE_ENTRIES = 1 << 19
_MAX_HELD_ENTRIES = 1 << 23
"""With more, the features are made again for the second pass."""


@dataclass(frozen=True)
class Reference:
    """V₀ at each row's state, and at its next state."""

    values: Floats
    next_values: Floats


@dataclass(frozen=True)
class Solution:
    """Each array but the last has an entry for each of the steps."""

    weights: Floats
    """h."""
    td_errors: Floats
    q: Floats
    next_values: Floats
    initial_values: Floats
    """V at each initial state."""


class WeightedLstdq:
    def __init__(self, design: Design, steps: Steps, ratios: Floats) -> None:
        """`ratios` are the steps' ρ."""
        self._design = design
        self._steps = steps
        self._ratios = ratios / ratios.mean()
        self._spans = list(row_slices(len(steps.rows), design.width, _TILE_ENTRIES))

    def solve(
        self, rewards: Floats, reference: Reference, initial: Indices, probabilities: Matrix
    ) -> Solution:
        """`rewards` and `reference` cover all rows. `probabilities` are π at the `initial` ones."""
        steps = self._steps
        values = reference.values[steps.rows]
        next_values = reference.next_values[steps.rows]
        errors = rewards[steps.rows] + steps.discounts * next_values - values
        matrix: Matrix = 0
        b = np.zeros(self._design.size)
        for span, features, next_features in self._tiles():
            weighted = [_scaled(block, self._ratios[span]).T for block in features]
            differences = [
                block - _scaled(next_block, steps.discounts[span])
                for block, next_block in zip(features, next_features, strict=True)
            ]
            matrix = matrix + _block_products(weighted, differences)
            b += np.concatenate([block @ errors[span] for block in weighted])

        first = self._design.features(initial, probabilities)
        solve, solve_adjoint = _solvers(matrix, self._design.ridge)
        w = solve(b)
        u = solve_adjoint(np.concatenate([block.mean(axis=0) for block in first]))

        weights, q_corrections, next_corrections = np.empty((3, len(steps.rows)))
        for span, features, next_features in self._tiles():
            weights[span] = self._ratios[span] * _times(features, u)
            q_corrections[span] = _times(features, w)
            next_corrections[span] = _times(next_features, w)
        return Solution(
            weights=weights,
            td_errors=errors + steps.discounts * next_corrections - q_corrections,
            q=values + q_corrections,
            next_values=next_values + next_corrections,
            initial_values=reference.values[initial] + _times(first, w),
        )

    def _tiles(self) -> Iterator[tuple[slice, Blocks, Blocks]]:
        """x and x′ of some steps at a time."""
        is_small = len(self._steps.rows) * self._design.width <= _MAX_HELD_ENTRIES
        return iter(self._held_tiles) if is_small else map(self._tile, self._spans)

    @functools.cached_property
    def _held_tiles(self) -> list[tuple[slice, Blocks, Blocks]]:
        return list(map(self._tile, self._spans))

    def _tile(self, span: slice) -> tuple[slice, Blocks, Blocks]:
        steps = self._steps
        actions = steps.actions[span]
        entries = np.ones(len(actions)), actions, np.arange(len(actions) + 1)
        taken = sp.csr_array(entries, (len(actions), steps.n_actions))
        return (
            span,
            self._design.features(steps.rows[span], taken),
            self._design.features(steps.following[span], steps.next_probabilities[span]),
        )


def _block_products(left: Blocks, right: Blocks) -> Matrix:
    products = [[rows @ columns for columns in right] for rows in left]
    if len(products) == 1:
        return products[0][0]
    return sp.block_array([list(map(sp.csr_array, row)) for row in products], format="csr")


def _times(blocks: Blocks, weights: Floats) -> Floats:
    parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])
    return dense(sum(block @ part for block, part in zip(blocks, parts, strict=True)))


def _scaled(rows: Matrix, factors: Floats) -> Matrix:
    return sp.diags_array(factors) @ rows if sp.issparse(rows) else rows * factors[:, None]


def _solvers(matrix: Matrix, ridge: Floats) -> tuple[Callable[[Floats], Floats], ...]:
    """Those of A and of Aᵀ, by two steps of iterated Tikhonov regularisation.

    The second step takes back most of the ridge's bias, except where the ridge alone sets a weight.
    """
    if sp.issparse(matrix) and len(ridge) > _MAX_DENSE_SIZE:
        scale = np.sqrt(reciprocal(np.abs(matrix.diagonal()) + ridge))
        scaled = sp.diags_array(scale) @ matrix @ sp.diags_array(scale)
        solvers = [
            IterativeSolver([sp.csr_array(each)], ridge * scale**2) for each in (scaled, scaled.T)
        ]

        def solve_once(rhs: Floats, adjoint: int) -> Floats:
            return scale * solvers[adjoint].solve_fully(scale * rhs)
    else:
        factor = la.lu_factor(dense(matrix) + np.diag(ridge), check_finite=False)

        def solve_once(rhs: Floats, adjoint: int) -> Floats:
            return dense(la.lu_solve(factor, rhs, adjoint, check_finite=False))

    def solve(adjoint: int, rhs: Floats) -> Floats:
        x = solve_once(rhs, adjoint)
        return x + solve_once(ridge * x, adjoint)

    return functools.partial(solve, 0), functools.partial(solve, 1)
