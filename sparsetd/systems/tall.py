"""The system of data with few columns: all of A, from the moments."""

from __future__ import annotations

import functools
import math

import numpy as np

from sparsetd.arrays import Floats, Indices, submatrix
from sparsetd.data.moments import Moments
from sparsetd.systems.base import System
from sparsetd.systems.frame import Frame


class TallSystem(System):
    def __init__(self, moments: Moments, origin: Floats, frame: Frame, gamma: float) -> None:
        super().__init__(frame, round(moments.gram[-1, -1]), gamma)
        self._moments, self._offset = moments, origin - frame.shift
        self._matrix = self._in_frame(moments.gram - gamma * moments.cross)
        self.b = self._left(moments.target[:, None])[:, 0] / frame.reward_norm
        self.block_limit = len(self.b)

    def product(self, x: Floats) -> Floats:
        return x @ self._matrix.T

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return submatrix(self._matrix, rows, columns)

    def gram(self, columns: Indices) -> Floats:
        return submatrix(self._gram, columns, columns)

    def norm(self, x: Floats) -> float:
        return math.sqrt(max(float(x @ self._gram @ x), 0))

    @functools.cached_property
    def _gram(self) -> Floats:
        return self._in_frame(self._moments.gram)

    def _left(self, products: Floats) -> Floats:
        """Turn Lᵀ·anything into Xᵀ·anything."""
        moved = np.outer(self._offset, products[-1])
        moved += products[:-1]
        moved *= self.frame.scale[:, None]
        return moved

    def _in_frame(self, products: Floats) -> Floats:
        frame, half = self.frame, self._left(products)
        matrix = np.outer(half[:, -1], self._offset)
        matrix += half[:, :-1]
        if len(frame.constants):
            # Centring subtracts multiples of the constant column, which need not be constant in Φ′.
            excess = half[:, frame.constants] @ frame.constant_reader
            if excess.any():
                matrix -= np.outer(excess, frame.shift)
            matrix[:, frame.constants[0]] = frame.levels[0] * (half[:, -1] + excess)
        matrix *= frame.scale
        return matrix
