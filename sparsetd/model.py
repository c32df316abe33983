"""The result of a fit."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats, Matrix
from sparsetd.errors import Diagnostic, InputError
from sparsetd.selection.choice import PathPoint
from sparsetd.trust.empirical import Empirical
from sparsetd.trust.policy_value import PolicyValue
from sparsetd.trust.theorem import Theorem
from sparsetd.value import ValueFunction


class Feature(NamedTuple):
    """A selected feature. Its importance is |weight| times its standard deviation.

    Its stability is the share of the folds that selected it, or None if λ was not chosen on folds.
    """

    index: int  # type: ignore[assignment]
    name: str
    weight: float
    importance: float
    stability: float | None


class Selection(NamedTuple):
    """The fields of `Feature` as one list each, which is far cheaper for many features."""

    indices: list[int]
    names: list[str]
    weights: list[float]
    importance: list[float]
    stability: list[float | None]


@dataclass(frozen=True)
class Bounds:
    """The ingredients of both bounds, which give them at any δ."""

    theorem: Theorem
    empirical: Empirical

    def report(self, delta: float) -> dict[str, Any]:
        if not 1e-12 <= delta < 1:
            raise InputError(
                f"delta is {delta:g}; use a probability of at least 1e-12 and below 1."
            )
        return {
            "delta": delta,
            "theorem": self.theorem.report(delta),
            "empirical": self.empirical.report(delta),
        }


@dataclass(frozen=True)
class Model:
    function: ValueFunction
    settings: dict[str, Any]
    """Every option as it was resolved; fitting with these again gives the same weights."""
    kkt_residual: float
    selection: Selection
    policy_value: PolicyValue
    bounds: Bounds
    path: list[PathPoint]
    """Every candidate that was tried."""
    diagnostics: list[Diagnostic]

    @property
    def weights(self) -> Floats:
        return self.function.weights

    @functools.cached_property
    def features(self) -> list[Feature]:
        """The selected features, most important first."""
        return list(map(Feature, *self.selection))

    @property
    def n_selected(self) -> int:
        return len(self.selection.indices)

    def value(self, phi: Any) -> Any:
        """The value of one state as a float, or of each row of a matrix as an array."""
        values = self.function.values(self._states(phi))
        return float(values[0]) if _is_one_state(phi) else values

    def sampling_error(self, phi: Any) -> Any:
        """The standard error of `value(phi)` between datasets; None if the data cannot tell."""
        errors = self.function.sampling_errors(self._states(phi))
        return float(errors[0]) if errors is not None and _is_one_state(phi) else errors

    def check(self, phi: Any) -> list[Diagnostic]:
        """What a value query would flag: states far outside the data, or features never seen."""
        return self.function.diagnostics(self._states(phi))

    def bound(self, delta: float | None = None) -> dict[str, Any]:
        """What `GET /models/{id}/bound` answers."""
        return self.bounds.report(self.settings["delta"] if delta is None else delta)

    def _states(self, phi: Any) -> Matrix:
        if _is_one_state(phi):
            phi = phi.reshape(1, -1) if sp.issparse(phi) else [phi]
        return self.function.states(phi)


def _is_one_state(phi: Any) -> bool:
    return np.ndim(phi[:1] if isinstance(phi, list) else phi) == 1
