"""A fitted value function: all that a value query needs."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats, Indices, Matrix, dense
from sparsetd.data.checks import feature_matrix
from sparsetd.data.columns import Columns, extremes
from sparsetd.errors import Diagnostic, InputError

_SHOWN = 10


@dataclass(frozen=True)
class ValueFunction:
    weights: Floats
    low: Floats
    """The least value of each feature in the data; infinite for one that the fit ignored."""
    high: Floats
    spread_columns: Indices
    spread: Floats
    """The sampling error of a value is ‖spread·φ[spread_columns]‖. No rows if it is unknown."""

    def states(self, phi: Any) -> Matrix:
        """`phi`, dense or sparse, as the checked matrix that the other methods take."""
        matrix = feature_matrix("phi", phi)
        if matrix.shape[1] != len(self.weights):
            raise InputError(
                f"phi has {matrix.shape[1]} values in a row but the model has {len(self.weights)} "
                "features; send one value for each, in the order of the dataset's feature_names."
            )
        return matrix

    def values(self, states: Matrix) -> Floats:
        values: Floats = states @ self.weights
        return values

    def sampling_errors(self, states: Matrix) -> Floats | None:
        """How much each value would vary between datasets like this one, or None if unknown."""
        if not len(self.spread):
            return None
        moves = dense(states[:, self.spread_columns] @ self.spread.T)
        return np.ascontiguousarray(np.hypot.reduce(moves, axis=1))

    def diagnostics(self, states: Matrix) -> list[Diagnostic]:
        """Which of the states are unlike any in the data."""
        floor, ceiling = self._limits
        if sp.issparse(states):
            columns = Columns.of(states, np.zeros(len(floor)))
            least, most = columns.low, columns.high
        else:
            least, most = extremes(states) if len(states) > 1 else (states[0], states[0])
        odd = (least < floor) | (most > ceiling)
        if not odd.any():
            return []
        unseen = (floor == 0) & (ceiling == 0)
        found = []
        for code, columns_of_kind, finding in (
            ("unseen_feature", odd & unseen, "are not 0, as they were in every row of the data"),
            ("outside_data", odd & ~unseen, "lie far outside their range in the data"),
        ):
            if len(shown := np.flatnonzero(columns_of_kind)[: _SHOWN + 1]):
                part = dense(states[:, shown])
                rows = np.flatnonzero(((part < floor[shown]) | (part > ceiling[shown])).any(axis=1))
                place = f" in rows {_listed(rows)}" if len(part) > 1 else ""
                message = f"Features {_listed(shown)}{place} {finding}, so the value is a guess."
                found.append(Diagnostic(code, message))
        return found

    @functools.cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        """Half the range beyond each end, and a little more for a constant rounded to float32."""
        size = np.maximum(np.abs(self.low), np.abs(self.high))
        margin = np.where(self.low < self.high, (self.high - self.low) / 2, 1e-6 * size)
        return self.low - margin, self.high + margin


def _listed(positions: Indices) -> str:
    shown = ", ".join(map(str, positions[:_SHOWN].tolist()))
    return f"{shown} and more" if len(positions) > _SHOWN else shown
