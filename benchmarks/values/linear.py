"""Markov logs whose values are exactly linear in the columns and in the labels' indicators."""

import numpy as np

from benchmarks.values.world import Scenario, chain_values

_GAMMA = 0.9
_HAZARD = 0.05
_PLANS = np.array(["basic", "family", "plus", "pro", "student"])  # In sorted order.
_PRICES = np.array([5.0, 14, 9, 20, 3])


def _measurements(slopes, n_episodes, plans=False):
    """Columns that revert to 0, each at its own pace, and pay `slopes`; a plan pays its price."""
    names = [f"x{j}" for j in range(len(slopes))]
    persistence = np.resize([0.9, 0.5, 0.7], len(slopes))
    going_on = _GAMMA * (1 - _HAZARD)

    def columns(s):
        return np.column_stack([s[name] for name in names])

    def start(rng, n):
        state = {name: rng.normal(0, 1, n) for name in names}
        if plans:
            state["plan"] = rng.choice(_PLANS, n)
        return state

    def step(rng, s, a):
        n = len(a)
        x = columns(s)
        moved = persistence * x + np.sqrt(1 - persistence**2) * rng.normal(size=x.shape)
        following = dict(zip(names, moved.T, strict=True))
        reward = 5 + x @ slopes + rng.normal(0, 2, n)
        if plans:
            following["plan"] = np.where(rng.random(n) < 0.15, rng.choice(_PLANS, n), s["plan"])
            reward += _PRICES[np.searchsorted(_PLANS, s["plan"])]
        return following, reward, rng.random(n) < _HAZARD

    def values(s):
        total = 5 / (1 - going_on) + columns(s) @ (slopes / (1 - going_on * persistence))
        if plans:
            moves = 0.85 * np.eye(len(_PLANS)) + 0.15 / len(_PLANS)
            total += chain_values(moves, _PRICES, going_on)[np.searchsorted(_PLANS, s["plan"])]
        return total

    return Scenario(start, step, values, _GAMMA, n_episodes, (5, 30))


SCENARIOS = {
    "3_columns": _measurements(np.array([2.0, -1, 1]), 500),
    "5_of_50_columns": _measurements(np.append([2.0, -1, 1, -1.5, 1], np.zeros(45)), 500),
    "20_columns": _measurements(np.linspace(-1, 1, 20), 1000),
    "category_and_2_columns": _measurements(np.array([2.0, -1]), 800, plans=True),
}
