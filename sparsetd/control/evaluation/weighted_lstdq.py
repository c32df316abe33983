"""LSTDQ on the rows that a policy agrees with, weighted by ρ = π(a | s)/μ(a | s).

Q is a correction to reference values V₀, whose TD errors are δ₀:

    Q(s, a) = V₀(s) + x(s, a)·w        A = Σ ρ·x·(x − γx′)ᵀ        A·w = Σ ρ·x·δ₀

So V₀ stands in wherever the rows say nothing. The estimate is the mean of V over the initial
states, whose mean features are m. Row i enters it with the weight h_i = ρ_i·x_iᵀA⁻ᵀm, which
estimates how often the policy would meet that row, discounted. The estimate is right if either Q or
h/ρ lies in the span of the features (Uehara, Huang and Jiang, 2020).
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, reciprocal, row_slices
from sparsetd._utils.threads import map_spans
from sparsetd.control.evaluation.designs import Blocks, Design, Steps, expectation
from sparsetd.systems.iterative import IterativeSolver

_MAX_DENSE_SIZE = 1200
"""A sparse system with more unknowns is solved by iteration."""

_TILE_ENTRIES = 1 << 18


@dataclass(frozen=True)
class Reference:
    """V₀ at each row's state, and the row's TD error δ₀."""

    values: Floats
    td_errors: Floats


@dataclass(frozen=True)
class Solution:
    """Each array but the last has an entry for each of the steps."""

    weights: Floats
    """h."""
    td_errors: Floats
    q: Floats
    initial_values: Floats
    """V at each initial state."""


class WeightedLstdq:
    """With rows √ρ·x in X and √ρ·(x − γx′) in D, the matrix A is XᵀD."""

    def __init__(self, design: Design, steps: Steps, ratios: Floats) -> None:
        """`ratios` are the steps' ρ."""
        self._design = design
        self._steps = steps
        self._ratios = ratios / ratios.mean()
        self._roots = np.sqrt(self._ratios)

    def solve(self, reference: Reference, initial: Indices, probabilities: Matrix) -> Solution:
        """`reference` covers all rows. `probabilities` are π at the `initial` ones."""
        design = self._design
        steps = self._steps
        rows = steps.rows
        errors = reference.td_errors[rows]
        sums = map_spans(functools.partial(self._sums, errors), len(rows), design.width)
        matrix, b = map(sum, zip(*sums, strict=True))

        first = design.features(initial, probabilities)
        solve, solve_adjoint = _solvers(matrix, design.ridge)
        w = solve(dense(b))
        u = solve_adjoint(np.concatenate([block.mean(axis=0) for block in first]))

        q, adjoint = design.q_functions(np.array([w, u]))
        corrections = q(rows, steps.actions)
        next_corrections = expectation(q, steps.following, steps.next_probabilities)
        return Solution(
            weights=self._ratios * adjoint(rows, steps.actions),
            td_errors=errors + steps.discounts * next_corrections - corrections,
            q=reference.values[rows] + corrections,
            initial_values=reference.values[initial] + expectation(q, initial, probabilities),
        )

    def _sums(self, errors: Floats, span: slice) -> tuple[Matrix, Floats]:
        """What some of the steps add to A and to Σ ρ·x·δ₀."""
        matrix: Matrix = 0
        b = np.zeros(self._design.size)
        for part in row_slices(span.stop - span.start, self._design.width, _TILE_ENTRIES):
            tile = slice(span.start + part.start, span.start + part.stop)
            features, differences = self._blocks(tile)
            transposed = [block.T for block in features]
            matrix = matrix + _block_products(transposed, differences)
            targets = self._roots[tile] * errors[tile]
            b += np.concatenate([block @ targets for block in transposed])
        return matrix, b

    def _blocks(self, tile: slice) -> tuple[Blocks, Blocks]:
        """Some rows of X and D. Features are linear in π, so it is π that takes √ρ and −γ."""
        steps = self._steps
        roots = self._roots[tile]
        entries = roots, steps.actions[tile], np.arange(len(roots) + 1)
        taken = sp.csr_array(entries, (len(roots), steps.n_actions))
        ahead = steps.next_probabilities[tile]
        ahead.data = ahead.data * np.repeat(-roots * steps.discounts[tile], np.diff(ahead.indptr))
        features = self._design.features(steps.rows[tile], taken)
        differences = self._design.features(steps.following[tile], ahead)
        for index, block in enumerate(features):
            differences[index] += block
        return features, differences


def _block_products(left: Blocks, right: Blocks) -> Matrix:
    products = [[rows @ columns for columns in right] for rows in left]
    if len(products) == 1:
        return products[0][0]
    return sp.block_array([list(map(sp.csr_array, row)) for row in products], format="csr")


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
