"""How much a policy's value is overstated by the rows that it was learned on (Efron, 1986).

Each fold's policy is measured on all rows, and then corrected by the rows of its own fold, which
it has not seen. No fold need show by itself all that its policy would meet. Two corrections are
made, since each can fall short, and the larger counts:

- The weighted TD errors Σ h·δ of the held-out rows. This falls short where luck has bent h too, as
  when lucky actions seem to end episodes at once.
- The difference from one fit on all the held-out rows that agree with their folds' policies. This
  falls short where a policy steers to states that were lucky in another fold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Mask, reciprocal
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.measurement import Measurement
from sparsetd.inference.estimates import SamplingError

_INSTABILITY_FACTOR = 1.5
"""For a choice between two equal actions, this makes up the variance that the folds miss."""


@dataclass(frozen=True)
class HeldOut:
    fitted: float
    """The mean value of the folds' policies on all rows."""
    optimism: float
    """By how much that is too high."""
    error: SamplingError
    """Of their difference."""

    @classmethod
    def of(
        cls,
        data: DecisionData,
        parts: Sequence[Measurement],
        folds: Sequence[Mask],
        pooled: Measurement,
    ) -> HeldOut:
        """`parts` measure each fold's policy, and `pooled` the held-out rows together."""
        shares = [np.mean(fold) for fold in folds]
        fitted = float(np.average([part.estimate for part in parts], weights=shares))
        spliced = _spliced(parts, folds)
        # Each δ is taken as if its row had been left out of the fit (Allen, 1974).
        residual = float(spliced.weights @ (spliced.td_errors * reciprocal(1 - spliced.leverage)))
        optimism = -residual
        error = spliced.error(data)
        if fitted - pooled.estimate > optimism:
            optimism = fitted - pooled.estimate
            error = max(error, pooled.error(data), key=lambda each: each.standard_error)
        return cls(fitted, optimism, error.plus(_instability(data, parts)))


def _spliced(parts: Sequence[Measurement], folds: Sequence[Mask]) -> Measurement:
    """The rows of each fold from its own part."""
    return replace(
        parts[0],
        weights=np.select(folds, [part.weights for part in parts]),
        td_errors=np.select(folds, [part.td_errors for part in parts]),
        leverage=np.select(folds, [part.leverage for part in parts]),
        q=np.select(folds, [part.q for part in parts]),
        initial_values=np.select(folds, [part.initial_values for part in parts]),
    )


def _instability(data: DecisionData, parts: Sequence[Measurement]) -> float:
    """The standard error that cross-fitting adds where the folds' policies differ by luck.

    Each fold helps to learn the policies that the others measure, so their errors are correlated
    (Bengio and Grandvalet, 2004). Our own allowance is the variance of the scores between policies.
    """
    clusters = data.clusters[parts[0].rows]
    scores = np.array([clusters.sums(part.weights * part.td_errors) for part in parts])
    deviations = (scores - scores.mean(axis=0)).ravel()
    return float(np.hypot.reduce(deviations)) * math.sqrt(_INSTABILITY_FACTOR / (len(parts) - 1))
