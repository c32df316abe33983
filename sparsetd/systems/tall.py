"""The system of data with few columns, for which all of A is formed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, submatrix
from sparsetd.statistics.moments import Moments
from sparsetd.systems.base import System
from sparsetd.systems.standardizer import Standardizer


@dataclass(frozen=True)
class Products:
    """All that a tall system needs of n rows, in standardized coordinates."""

    n: int
    matrix: Floats
    """A."""
    b: Floats
    gram: Callable[[], Floats]
    """Computes XᵀX, which few callers need."""

    @classmethod
    def of_moments(
        cls, moments: Moments, origin: Floats, standardizer: Standardizer, gamma: float
    ) -> Products:
        """From `moments` taken about `origin`, with no pass over the rows.

        The moments are those of L = [Φ − origin, 1], so X = L·[I; offset]·diag(scale), where
        offset = origin − shift.
        """
        offset = origin - standardizer.shift
        matrix = _standardize_both_sides(moments.gram - gamma * moments.cross, offset, standardizer)
        reward_products = _standardize_left(moments.target[:, None], offset, standardizer)[:, 0]
        return cls(
            n=round(moments.gram[-1, -1]),
            matrix=matrix,
            b=reward_products / standardizer.reward_norm,
            gram=lambda: _standardize_both_sides(moments.gram, offset, standardizer),
        )


class TallSystem(System):
    """A `System` that holds A as a dense matrix."""

    def __init__(self, products: Products, standardizer: Standardizer, gamma: float) -> None:
        super().__init__(standardizer, products.n, gamma)
        self.b = products.b
        self.block_limit = len(products.b)
        self._matrix = products.matrix
        self._gram = functools.cache(products.gram)

    def product(self, x: Floats) -> Floats:
        return np.asarray(x @ self._matrix.T)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return submatrix(self._matrix, rows, columns)

    def gram(self, columns: Indices) -> Floats:
        return submatrix(self._gram(), columns, columns)

    def value_inner_products(self, xs: Floats) -> Floats:
        return np.asarray(xs @ self._gram() @ xs.T)


def _standardize_left(products: Floats, offset: Floats, standardizer: Standardizer) -> Floats:
    """XᵀM from `products` = LᵀM, for any matrix M."""
    standardized = np.outer(offset, products[-1])
    standardized += products[:-1]
    standardized *= standardizer.scale[:, None]
    return standardized


def _standardize_both_sides(products: Floats, offset: Floats, standardizer: Standardizer) -> Floats:
    """XᵀX from `products` = LᵀL, or XᵀD from Lᵀ(L − γL′)."""
    left_standardized = _standardize_left(products, offset, standardizer)
    ones_column = left_standardized[:, -1]
    matrix = np.outer(ones_column, offset)
    matrix += left_standardized[:, :-1]
    constants = standardizer.constants
    if len(constants):
        # Centring subtracts multiples of the constant column, which need not be constant in Φ′.
        intercept_excess = left_standardized[:, constants] @ standardizer.intercept_weights
        if intercept_excess.any():
            matrix -= np.outer(intercept_excess, standardizer.shift)
        matrix[:, constants[0]] = standardizer.levels[0] * (ones_column + intercept_excess)
    matrix *= standardizer.scale
    return matrix
