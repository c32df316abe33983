"""The result of a fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats
from sparsetd.errors import Diagnostic, InputError
from sparsetd.trust.theorem import Theorem
from sparsetd.value import ValueFunction


class Feature(NamedTuple):
    """A selected feature. Its importance is |weight| times its standard deviation."""

    index: int  # type: ignore[assignment]
    name: str
    weight: float
    importance: float


@dataclass(frozen=True)
class Model:
    function: ValueFunction
    settings: dict[str, Any]
    """Every option as it was resolved; fitting with these again gives the same weights."""
    kkt_residual: float
    features: list[Feature]
    """The selected features, most important first."""
    theorem: Theorem
    diagnostics: list[Diagnostic]

    @property
    def weights(self) -> Floats:
        return self.function.weights

    @property
    def n_selected(self) -> int:
        return len(self.features)

    def value(self, phi: Any) -> Any:
        """The value of one state as a float, or of each row of a matrix as an array."""
        if np.ndim(phi[:1] if isinstance(phi, list) else phi) == 1:
            return float(self.function.values(phi.reshape(1, -1) if sp.issparse(phi) else [phi])[0])
        return self.function.values(phi)

    def bound(self, delta: float | None = None) -> dict[str, Any]:
        """What `GET /models/{id}/bound` answers."""
        return report_bound(self.theorem, self.settings["delta"] if delta is None else delta)


def report_bound(theorem: Theorem, delta: float) -> dict[str, Any]:
    if not 1e-12 <= delta < 1:
        raise InputError(f"delta is {delta:g}; use a probability of at least 1e-12 and below 1.")
    return {"delta": delta, "theorem": theorem.report(delta)}
