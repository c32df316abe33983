"""When a policy's value is withheld, and what data would help. The limits are our own."""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd.control.evaluation.measurement import Measurement
from sparsetd.inference.estimates import SamplingError

_MIN_SUPPORT = 0.95
_MAX_EXIT_PROBABILITY = 0.1
"""Past either of these limits, the estimate would be that of another policy."""

_NEGLIGIBLE_RELATIVE_BIAS = 0.01
"""A bias under this fraction of the gain is accepted, however small the standard error."""

_EXTREME_QUANTILE = 0.999

_MAX_EXTRAPOLATION = 1.5
"""Of Σ|h|/Σh. At this limit a fifth of all the weight is negative."""

_MAX_DECISIONS_PER_ROW = 10
"""An episode this many times as long as the whole log shows that the equation is singular."""

_DISAGREEMENT = 2.5
_MIN_DISAGREEMENT = 1.0
"""Two estimates disagree if they are so many standard errors of their difference apart, and so
many of their own. Less is added to the interval instead."""
_ROUNDING = 1e-6

NEVER_TAKEN = (
    "The data lacks rows in which the policy's action was taken, and on which it can be measured. "
    "Add episodes in which it is."
)


def fallback_loss(measurement: Measurement, logged_value: float) -> float:
    """About how much a table's estimate loses where the logged policy stands in.

    The episodes that leave the table are assumed to forgo the gain of those that stay in it.
    """
    exits = min(measurement.exits, _MAX_EXIT_PROBABILITY)
    return exits * (measurement.estimate - logged_value) / (1 - exits)


def unsupported_margin(measurement: Measurement, logged: Measurement) -> float:
    """How far the decisions that the data lacks would move the value, if all were extreme."""
    return measurement.exits * float(np.quantile(np.abs(logged.td_errors), _EXTREME_QUANTILE))


def table_gaps(measurement: Measurement, logged_value: float, error: SamplingError) -> str | None:
    """Why a table lacks too much of what the policy would meet; None if it does not."""
    gain = measurement.estimate - logged_value
    # An allowance for unseen noise must not excuse a bias.
    tolerance = max(
        math.sqrt(error.influence @ error.influence), _NEGLIGIBLE_RELATIVE_BIAS * abs(gain)
    )
    is_material = abs(fallback_loss(measurement, logged_value)) > tolerance
    if measurement.support >= _MIN_SUPPORT and not (
        is_material or measurement.exits > _MAX_EXIT_PROBABILITY
    ):
        return None
    return _lacking(measurement, f", in {min(measurement.exits, 1):.0%} of its episodes,")


def poor_support(measurement: Measurement) -> str | None:
    """Why too many of the policy's decisions are unlike the logged ones; None if they are not."""
    return None if measurement.support >= _MIN_SUPPORT else _lacking(measurement, "")


def endlessness(measurement: Measurement, gamma: float) -> str | None:
    """Why an undiscounted episode would take more decisions than the data has; None if not."""
    if gamma < 1 or measurement.n_decisions <= _MAX_DECISIONS_PER_ROW * len(measurement.rows):
        return None
    return "The policy may never end an episode, so at gamma = 1 it has no value."


def extrapolation(measurement: Measurement) -> str | None:
    """Why the estimate rests on negative weights; None if it does not."""
    if measurement.extrapolation <= _MAX_EXTRAPOLATION:
        return None
    return (
        "The policy would act in states where the log seldom does as it does, so its value would "
        "be an extrapolation. The policy itself may be good or bad. Log some episodes under it, or "
        "under a policy between it and the logged one."
    )


@dataclass(frozen=True)
class Contrast:
    """The lean estimate beside one on richer features, as in Hausman's (1978) test."""

    lean: float
    rich: float
    lean_error: float
    difference_error: float
    """The standard errors of the lean estimate, and of the difference."""

    @classmethod
    def of(
        cls,
        lean: Measurement,
        lean_error: SamplingError,
        rich: Measurement,
        rich_error: SamplingError,
    ) -> Contrast:
        difference_error = float(np.hypot.reduce(lean_error.influence - rich_error.influence))
        return cls(lean.estimate, rich.estimate, lean_error.standard_error, difference_error)

    @property
    def likely_bias(self) -> float:
        """The difference, shrunk where it is noisier than the estimate that it is to check."""
        if not self.difference_error > self.lean_error:
            return self.rich - self.lean
        return (self.rich - self.lean) * (self.lean_error / self.difference_error) ** 2

    @property
    def disagreement(self) -> str | None:
        """Why the two cannot both be right; None if they can."""
        limit = max(
            _DISAGREEMENT * self.difference_error,
            _MIN_DISAGREEMENT * self.lean_error,
            _ROUNDING * abs(self.lean),
        )
        if abs(self.lean - self.rich) <= limit:
            return None
        return (
            f"Two estimates of the policy's value disagree: {self.lean:.4g}, and {self.rich:.4g} "
            "by another model. So the answer depends on the model and not on "
            "the data. Add episodes, above all ones in which the policy's actions are taken."
        )


def _lacking(measurement: Measurement, episodes: str) -> str:
    return (
        f"{100 * (1 - measurement.support):.3g}% of the policy's decisions{episodes} take an "
        "action that the data lacks in such a state, so any value would be a guess. Add episodes "
        "in which those actions are taken, and followed to their end."
    )
