"""A second estimate of a policy's value, which leans on the episodes more than on the features.

The weights h are carried forward along each episode, with ρ the importance ratio and λ a trace:

    g_t = γ·ρ_t·(λ·g_{t−1} + (1 − λ)·h_{t−1})        g_0 = h_0

The estimate is the mean of V(s₀) plus Σ g·δ. At λ = 1 that is the doubly robust estimate of Jiang
and Li (2016), whose variance grows exponentially with the horizon. So λ is as large as keeps the
weights' variance bounded.
"""

import math
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.measurement import Measurement
from sparsetd.selection.lambda_returns import discounted_cumsum

_VARIANCE_DECAY = 0.8
"""λ²·E[ρ²], the share of the variance of g that a step passes on."""


def traced_measurement(data: DecisionData, lean: Measurement, ratios: Floats) -> Measurement:
    """`ratios` cover all rows of the data."""
    rows = lean.rows
    everyone = np.arange(data.n_rows)
    is_linked = data.next_row != everyone
    previous = everyone.copy()
    previous[data.next_row[is_linked]] = everyone[is_linked]
    has_previous = np.isin(previous, rows) & (previous != everyone) & data.rows_are_linked

    weights = np.zeros(data.n_rows)
    weights[rows] = lean.weights
    trace = math.sqrt(_VARIANCE_DECAY / max(float(np.mean(ratios[rows] ** 2)), 1))
    carried = data.gamma * ratios * has_previous
    own = np.where(has_previous, (1 - trace) * carried * weights[previous], weights)
    traced = discounted_cumsum(own, previous, trace * carried)[rows]
    return replace(lean, weights=traced, estimate=lean.estimate + float(traced @ lean.td_errors))
