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

from sparsetd.arrays import Floats
from sparsetd.data.groups import MIN_GROUPS
from sparsetd.errors import FitError
from sparsetd.problem import Problem
from sparsetd.trust.influence import Influences
from sparsetd.trust.reference import sufficient_features, unusual_features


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


@dataclass(frozen=True)
class _Sum:
    """An estimate, and the independent contributions to its error."""

    estimate: float
    parts: Floats
    n_groups: float
    correction: float = 0


def measure_policy_value(influences: Influences, x: Floats, penalised: bool) -> PolicyValue:
    """For the model `x`, in the coordinates of the centred system."""
    problem, frame = influences.problem, influences.system.frame
    summary, options = problem.summary, problem.options
    episodes, complete = summary.n_episodes, summary.n_terminated == summary.n_episodes
    visited = summary.n > 1 and (episodes == 1 or (episodes == summary.n and not complete))
    sums = influences.sums.states(first_only=not visited)
    own = float(frame.products(sums.sum(axis=0)) @ x / sums[:, -1].sum()) * frame.reward_norm
    mean_return = summary.returns.total(options.gamma) / episodes if complete else None
    plain = PolicyValue(
        mean_return if mean_return is not None and penalised and not visited else own,
        "visited_states" if visited else "first_states",
        mean_return=mean_return,
    )
    if not visited and episodes < MIN_GROUPS:
        reason = (
            f"It takes {MIN_GROUPS} episodes to tell how they vary, and the data has {episodes}."
        )
        return replace(plain, reason=reason)
    try:
        if influences.enough or visited or not complete:
            found = _by_lstd(influences, sums, x if penalised and not influences.enough else None)
        else:
            found = _by_returns(problem)
    except FitError as obstacle:
        if visited or not complete:
            return replace(plain, reason=str(obstacle))
        found = _by_returns(problem)
    estimate, error = found.estimate, float(np.hypot.reduce(found.parts))
    if error <= max(1e-12 * abs(estimate), 1e-10 * frame.reward_norm / math.sqrt(summary.n)):
        reason = "All episodes agree exactly, so the data cannot show how much others might differ."
        return replace(plain, estimate=estimate, reason=reason)
    # Where a few groups make up the variance, as with rare rewards, it is itself less certain.
    freedom = min(found.n_groups - 1, 3 / float(np.sum((found.parts / error) ** 4)))
    centre, reach = estimate + found.correction, -error * float(stdtrit(freedom, options.delta / 2))
    interval = min(centre - reach, estimate), max(centre + reach, estimate)
    return replace(plain, estimate=estimate, interval=interval, standard_error=error)


def _by_lstd(influences: Influences, sums: Floats, guide: Floats | None) -> _Sum:
    """On all features, or on those that the penalised model `guide` leads to."""
    frame, total = influences.system.frame, sums.sum(axis=0)
    shares, states = sums[:, -1] / total[-1], frame.products(sums) * (frame.reward_norm / total[-1])
    mean = states.sum(axis=0)
    influence = narrow = (
        influences.on(frame.live) if guide is None else sufficient_features(influences, guide)
    )
    if guide is not None:
        unusual = np.intersect1d(unusual_features(influences.problem.summary, total), frame.live)
        influence = influences.on(np.union1d(narrow.solution.columns, unusual))
    values = states @ influence.solution.x
    parts = (influence.moves @ mean + values - shares * values.sum()) * influence.widening
    # The choice of features is a source of error too.
    sway = mean @ (influence.solution.x - narrow.solution.x)
    correction = float(mean @ influences.correction(influence))
    return _Sum(float(values.sum()), np.append(parts, sway), influence.n_groups, correction)


def _by_returns(problem: Problem) -> _Sum:
    """Complete episodes give the value with no model at all."""
    count, gamma = problem.summary.n_episodes, problem.options.gamma
    returns = np.zeros(count)
    for batch in problem.batches:
        np.add.at(returns, batch.episodes.number, batch.rewards * gamma**batch.episodes.step)
    parts = (returns - returns.mean()) / math.sqrt(count * (count - 1))
    return _Sum(float(returns.mean()), parts, count)
