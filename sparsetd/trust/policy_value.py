"""The policy's value: the mean of V over the population of first states, with an interval.

With m the mean of φ over the E first states, group g contributes

    m·(its move of the weights) + Σ over its episodes (V(s₀) − mean V(s₀)) / E

and the variance is the sum of the squares. The interval is centred on the estimate as the jackknife
corrects it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from sparsetd.arrays import Floats, Indices, reciprocal
from sparsetd.data.groups import MIN_GROUPS
from sparsetd.data.summary import Summary
from sparsetd.errors import FitError
from sparsetd.trust.influence import Influence, Influences

_ROUNDS = 8


@dataclass(frozen=True)
class PolicyValue:
    estimate: float
    over: Literal["first_states", "visited_states"]
    """One trajectory, or loose transitions, have no population of first states."""
    interval: tuple[float, float] | None = None
    reason: str | None = None
    """Why there is no interval."""
    standard_error: float | None = None
    mean_return: float | None = None
    """The mean discounted return, where every episode is complete."""


def measure_policy_value(influences: Influences, x: Floats, penalised: bool) -> PolicyValue:
    """For the model `x`, in the coordinates of the centred system."""
    problem, frame = influences.problem, influences.system.frame
    summary, options = problem.summary, problem.options
    episodes, complete = summary.n_episodes, summary.n_terminated == summary.n_episodes
    visited = summary.n > 1 and (episodes == 1 or (episodes == summary.n and not complete))
    sums = influences.sums.states(first_only=not visited)
    counts, states = sums[:, -1] / sums[:, -1].sum(), frame.products(sums) / sums[:, -1].sum()
    mean = states.sum(axis=0)
    plain = PolicyValue(
        float(mean @ x) * frame.reward_norm,
        "visited_states" if visited else "first_states",
        mean_return=summary.returns.total(options.gamma) / episodes if complete else None,
    )
    try:
        if not visited and episodes < MIN_GROUPS:
            raise FitError(
                f"It takes {MIN_GROUPS} episodes to tell how first states vary, and the data has "
                f"{episodes}."
            )
        if penalised and not influences.plenty:
            narrow = _reference(influences, x).solution
            unusual = np.intersect1d(_unusual(summary, sums.sum(axis=0)), frame.live)
            influence = influences.on(np.union1d(narrow.columns, unusual))
            sway = float(mean @ (influence.solution.x - narrow.x))
        else:
            influence, sway = influences.on(frame.live), 0
    except FitError as obstacle:
        return replace(plain, reason=str(obstacle))
    values = states @ influence.solution.x
    parts = (influence.moves @ mean + values - counts * values.sum()) * influence.widening
    parts = np.append(parts, sway)  # The choice of features is a source of error too.
    estimate, error = float(values.sum()), float(np.linalg.norm(parts))
    if error <= 1e-9 * max(abs(estimate), 1 / math.sqrt(summary.n)):
        reason = "All episodes agree exactly, so the data cannot show how much others might differ."
        return replace(plain, estimate=estimate * frame.reward_norm, reason=reason)
    # Where a few groups make up the variance, as with rare rewards, it is itself less certain.
    freedom = min(influence.n_groups - 1, 3 / float(np.sum((parts / error) ** 4)))
    estimate, error = estimate * frame.reward_norm, error * frame.reward_norm
    reach = -error * float(stdtrit(freedom, options.delta / 2))
    centre = estimate + float(mean @ influences.correction(influence)) * frame.reward_norm
    interval = min(centre - reach, estimate), max(centre + reach, estimate)
    return replace(plain, estimate=estimate, interval=interval, standard_error=error)


def _unusual(summary: Summary, first_sums: Floats) -> Indices:
    """The features in which first states differ most from the rest.

    The value leans on these so much that even a weight too small to be selected would bias it.
    """
    features, count = summary.features, first_sums[-1]
    scores = np.abs(first_sums[:-1] / count - features.mean) * reciprocal(features.deviation)
    columns = np.flatnonzero(scores * np.sqrt(count) > 2)
    return columns[np.argsort(-scores[columns], kind="stable")[: summary.n // 100]]


def _reference(influences: Influences, x: Floats) -> Influence:
    """LSTD on enough features to be free of the penalty's bias, and few enough not to fit noise."""
    frame, n = influences.system.frame, influences.problem.summary.n
    size = np.abs(x)
    size[frame.constants[:1]] = np.inf
    count = int(np.count_nonzero(size))
    while count > 1 and 4 * influences.cost(count) > n:
        count = count * 9 // 10
    columns = np.sort(np.argsort(-size, kind="stable")[:count])
    threshold = math.sqrt(2 * math.log(len(frame.live) or 1)) + 1
    for _ in range(_ROUNDS):
        influence = influences.on(columns)
        pull = influence.scores.sum(axis=0)
        spread = np.sqrt(
            np.var(influence.scores[:, frame.live], axis=0, ddof=1).mean() * len(influence.scores)
        )
        missing = np.flatnonzero(np.abs(pull) > max(threshold * spread, 1e-8))
        if not len(missing):
            return influence
        columns = np.union1d(
            columns, missing[np.argsort(-np.abs(pull[missing]))[: 5 + len(columns)]]
        )
    raise FitError("The rows are too few for the many features that bear on the value.")
