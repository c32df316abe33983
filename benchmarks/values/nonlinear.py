"""Markov logs whose values are curved in the columns. Truths are solved on fine grids."""

import functools
from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.interpolate import RegularGridInterpolator

from benchmarks.values.world import Scenario, chain_values, normal_moves, sigmoid

_GRID = np.linspace(-8, 8, 801)


def _never(action):
    return np.zeros(len(action), bool)


def _machines():
    """Output drops off an S-shaped cliff as a machine wears, faster under more load."""
    gamma = 0.95

    def output(wear):
        return 10 * sigmoid(8 * (1 - wear))

    def hazard(wear):
        return 0.05 * sigmoid(6 * (wear - 1.5))

    def start(rng, n):
        return {"wear": rng.uniform(0, 0.2, n), "load": rng.uniform(0.5, 1.5, n)}

    def step(rng, s, a):
        following = s | {"wear": s["wear"] + rng.gamma(2, 0.02 * s["load"])}
        reward = output(s["wear"]) + rng.normal(0, 1, len(a))
        return following, reward, rng.random(len(a)) < hazard(s["wear"])

    @functools.cache
    def table():
        wear, spacing = np.linspace(0, 2.5, 626, retstep=True)  # Beyond it, nothing is made.
        loads = np.linspace(0.5, 1.5, 41)
        edges = np.append(wear - spacing / 2, np.inf)
        rows = []
        for load in loads:
            moves = np.diff(stats.gamma.cdf(edges - wear[:, None], 2, scale=0.02 * load))
            rows.append(chain_values((1 - hazard(wear))[:, None] * moves, output(wear), gamma))
        return RegularGridInterpolator((loads, wear), np.array(rows))

    def values(s):
        return table()((s["load"], np.minimum(s["wear"], 2.5)))

    return Scenario(start, step, values, gamma, n_episodes=200)


def _illness():
    """Severity drifts and kills; the reward is 1 a step. The visibly sick leave the study."""
    gamma = 0.95

    def hazard(severity):
        return sigmoid(-4 + 1.5 * severity)

    def start(rng, n):
        return {"severity": rng.normal(0, 0.5, n)}

    def step(rng, s, a):
        following = {"severity": 0.9 * s["severity"] + rng.normal(0, 0.4, len(a))}
        return following, np.ones(len(a)), rng.random(len(a)) < hazard(s["severity"])

    def values(s):
        moves = (1 - hazard(_GRID))[:, None] * normal_moves(_GRID, 0.9 * _GRID, 0.4)
        return np.interp(s["severity"], _GRID, chain_values(moves, np.ones(len(_GRID)), gamma))

    def dropout(s):
        return sigmoid(-3 + 2 * s["severity"])

    return Scenario(start, step, values, gamma, 1200, (60, 60), dropout=dropout)


def _queue():
    """A queue that starts empty, and costs its length at each step."""
    gamma = 0.99

    def start(rng, n):
        return {"length": np.zeros(n, int)}

    def step(rng, s, a):
        change = rng.choice([-1, 0, 1], len(a), p=[0.4, 0.25, 0.35])
        return {"length": np.maximum(s["length"] + change, 0)}, -1.0 * s["length"], _never(a)

    def values(s):
        moves = 0.35 * np.eye(200, k=1) + 0.4 * np.eye(200, k=-1)
        moves += np.diag(1 - moves.sum(axis=1))
        return chain_values(moves, -np.arange(200.0), gamma)[s["length"]]

    return Scenario(start, step, values, gamma, 150, (100, 100))


def _glucose():
    """The reward is an inverted U in glucose. Doctors dose when it is high. Weight is idle."""
    gamma = 0.9

    def chance(s):
        return sigmoid(1.5 * s["glucose"])

    def start(rng, n):
        return {"glucose": rng.normal(0, 1, n), "weight": rng.normal(0, 1, n)}

    def step(rng, s, a):
        glucose = 0.8 * s["glucose"] + 0.6 * (0.5 - a) + rng.normal(0, 0.5, len(a))
        reward = 1 - s["glucose"] ** 2 + rng.normal(0, 0.5, len(a))
        return s | {"glucose": glucose}, reward, _never(a)

    def values(s):
        dosed = chance({"glucose": _GRID})[:, None]
        moves = dosed * normal_moves(_GRID, 0.8 * _GRID - 0.3, 0.5)
        moves += (1 - dosed) * normal_moves(_GRID, 0.8 * _GRID + 0.3, 0.5)
        return np.interp(s["glucose"], _GRID, chain_values(moves, 1 - _GRID**2, gamma))

    return Scenario(start, step, values, gamma, 300, (25, 25), chance=chance)


def _ward(width):
    """A costly event is logistic in the sum of up to three vital signs. Treatment is idle."""
    gamma = 0.9
    n_relevant = min(width, 3)

    def severity(s):
        return sum(s[f"vital{j}"] for j in range(n_relevant)) / np.sqrt(n_relevant)

    def risk(level):
        return sigmoid(-3 + 1.5 * level)

    def chance(s):
        return sigmoid(severity(s) - 1)

    def start(rng, n):
        return {f"vital{j}": rng.normal(0, 1, n) for j in range(width)}

    def step(rng, s, a):
        following = {name: 0.8 * x + rng.normal(0, 0.6, len(a)) for name, x in s.items()}
        return following, -10.0 * (rng.random(len(a)) < risk(severity(s))), _never(a)

    def values(s):
        moves = normal_moves(_GRID, 0.8 * _GRID, 0.6)  # The severity moves as one sign does.
        return np.interp(severity(s), _GRID, chain_values(moves, -10 * risk(_GRID), gamma))

    return Scenario(start, step, values, gamma, 600, (25, 25), chance=chance)


def _products(n_products=40):
    """Each product has its own margin and churn, in no order of its id. Usage pays too."""
    gamma = 0.9
    switching = 0.1
    catalogue = np.random.default_rng(40)
    ids = np.sort(catalogue.choice(np.arange(1000, 10_000), n_products, replace=False))
    margins = catalogue.lognormal(2, 0.5, n_products)
    hazards = catalogue.uniform(0.03, 0.2, n_products)
    shares = catalogue.dirichlet(np.full(n_products, 2))

    def start(rng, n):
        return {"product_id": rng.choice(ids, n, p=shares), "usage": rng.normal(0, 1, n)}

    def step(rng, s, a):
        n = len(a)
        product = np.searchsorted(ids, s["product_id"])
        switches = rng.random(n) < switching
        following = {
            "product_id": np.where(switches, rng.choice(ids, n, p=shares), s["product_id"]),
            "usage": 0.8 * s["usage"] + rng.normal(0, 0.6, n),
        }
        reward = margins[product] + 2 * s["usage"] + rng.normal(0, 3, n)
        return following, reward, rng.random(n) < hazards[product]

    def values(s):
        moves = (1 - hazards)[:, None] * ((1 - switching) * np.eye(n_products) + switching * shares)
        levels = chain_values(moves, margins, gamma)
        slopes = chain_values(0.8 * moves, np.full(n_products, 2.0), gamma)
        product = np.searchsorted(ids, s["product_id"])
        return levels[product] + slopes[product] * s["usage"]

    return Scenario(start, step, values, gamma, 2000, (6, 24), labels=("product_id",))


_MACHINES = _machines()
SCENARIOS = {
    "wear_cut_off": replace(_MACHINES, n_episodes=300, observed=(10, 80)),
    "wear_complete": _MACHINES,
    "illness": _illness(),
    "queue": _queue(),
    "glucose": _glucose(),
    "ward": _ward(1),
    "ward_wide": _ward(8),
    "product_id": _products(),
}
