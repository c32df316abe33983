"""The result of a fit: a `Model`, with its selected features and its bounds."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.errors import Diagnostic, InputError
from sparsetd.inference.error_limit import ErrorLimit
from sparsetd.inference.policy_value import PolicyValue
from sparsetd.inference.theorem import MIN_DELTA, Theorem
from sparsetd.predict.predictor import Predictor
from sparsetd.selection.tuning import PathPoint


class Feature(NamedTuple):
    """A selected feature. Its importance is |weight| times its standard deviation.

    Its stability is the share of the folds that selected it, or None if λ was not chosen on folds.
    """

    index: int  # type: ignore[assignment]
    name: str
    weight: float
    importance: float
    stability: float | None
    action: Any
    """The action whose value it is part of; None for state values."""


class Selection(NamedTuple):
    """The selected features as one list for each field of `Feature`, which is far cheaper."""

    indices: list[int]
    names: list[str]
    weights: list[float]
    importance: list[float]
    stability: list[float | None]
    actions: list[Any]

    @classmethod
    def of(
        cls,
        weights: Floats,
        deviation: Floats,
        names: Sequence[str],
        stability: Floats | None,
        labels: list[Any],
    ) -> Selection:
        """The nonzero weights, most important first.

        `weights` and `stability` have a row for each action in `labels`, which is [None] for state
        values. `deviation` holds the standard deviation of each feature.
        """
        importance = (np.abs(weights) * deviation).ravel()
        selected = np.flatnonzero(weights)
        selected = selected[np.argsort(-importance[selected], kind="stable")]
        rows, columns = np.unravel_index(selected, weights.shape)
        indices = columns.tolist()
        stabilities: list[Any] = (
            [None] * len(indices) if stability is None else stability.take(selected).tolist()
        )
        return cls(
            indices=indices,
            names=[names[j] for j in indices],
            weights=weights.take(selected).tolist(),
            importance=importance[selected].tolist(),
            stability=stabilities,
            actions=[labels[row] for row in rows.tolist()],
        )


@dataclass(frozen=True)
class Bounds:
    """The published bound and the empirical limit on the error of the values, at any δ."""

    theorem: Theorem
    empirical: ErrorLimit

    def report(self, delta: float) -> dict[str, Any]:
        """Both bounds at level 1 − δ."""
        if not MIN_DELTA <= delta < 1:
            raise InputError(
                f"delta is {delta:g}; use a probability of at least {MIN_DELTA:g} and below 1."
            )
        return {
            "delta": delta,
            "theorem": self.theorem.report(delta),
            "empirical": self.empirical.report(delta),
        }


@dataclass(frozen=True)
class Model(Predictor):
    """A fitted value function, with how it was chosen and how far it can be trusted."""

    settings: dict[str, Any]
    """Every option as it was resolved; fitting with these again gives the same weights."""
    kkt_residual: float | None
    """The certificate: the largest violation of the fixed-point conditions. None for a network."""
    selection: Selection
    policy_value: PolicyValue
    bounds: Bounds
    path: list[PathPoint]
    """Every candidate that was tried."""
    diagnostics: list[Diagnostic]

    @functools.cached_property
    def features(self) -> list[Feature]:
        """The selected features, most important first."""
        return list(map(Feature, *self.selection, strict=True))

    @property
    def n_selected(self) -> int:
        return len(self.selection.indices)

    def bound(self, delta: float | None = None) -> dict[str, Any]:
        """The error bounds at level 1 − `delta`, by default the fit's own.

        The result is what `GET /models/{id}/bound` answers.
        """
        return self.bounds.report(self.settings["delta"] if delta is None else delta)
