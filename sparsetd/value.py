"""A fitted value function: all that a value query needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sparsetd.arrays import Floats
from sparsetd.data.checks import feature_matrix
from sparsetd.errors import InputError


@dataclass(frozen=True)
class ValueFunction:
    weights: Floats

    def values(self, phi: Any) -> Floats:
        """V = φ·w for each row of `phi`, dense or sparse."""
        matrix = feature_matrix("phi", phi)
        if matrix.shape[1] != len(self.weights):
            raise InputError(
                f"phi has {matrix.shape[1]} values in a row but the model has {len(self.weights)} "
                "features; send one value for each, in the order of the dataset's feature_names."
            )
        values: Floats = matrix @ self.weights
        return values
