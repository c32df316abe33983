"""Logs on which a policy is hard to learn or to value: `SCENARIOS[name](seed)` is a `Case`.

Unless a scenario says otherwise, a cut-off episode ends in a row that only shows its last state.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from tests.support.truths import Case, Simulated, Tabular, learning
from tests.support.worlds import World, either

SCENARIOS: dict[str, Callable[[int], Case]] = {}


def _scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def _world(start, step, gamma, chance, value=None):
    """Two actions. `chance(state, t)` is that of logging the second."""
    return World(start, step, gamma, value, 2, lambda s, t: either(chance(s, t)))


def _coin(s, t):
    return 0.5


def _never(action):
    return np.zeros(len(action), bool)


def _given(world, log, policy, truth):
    return Case(log, {"gamma": world.gamma, "policy": policy}, world.value, lambda model: truth)


def _null(world, log):
    """The action does nothing, so every policy is worth the same."""
    return _given(world, log, "optimal", world.value)


# Randomised trials. All episodes end at the last stage, which only the time column shows.


def _trial_value(effects, shares):
    return float(10 + np.polyval(np.multiply(effects, shares), 0.7))


def _trial(effects):
    def start(rng, n):
        return {"score": rng.normal(0, 1, n)}

    def step(rng, s, a, t):
        score = 0.7 * s["score"] + effects[t] * a + rng.normal(0, 0.5, len(a))
        is_last = t == len(effects) - 1
        return {"score": score}, (10 + score) * is_last, np.full(len(a), is_last)

    return _world(start, step, 1.0, _coin, _trial_value(effects, 0.5))


def _always_treated(effects, seed):
    world = _trial(effects)
    return _given(world, world.log(1500, seed=seed), {"action": 1}, _trial_value(effects, 1))


_FADING = (1.0, 0.3, -0.6)
_TWICE = _trial_value(_FADING, (1, 1, 0))
_STAGES = Simulated(_trial(_FADING), 50_000, {lambda s, t: int(t < 2): _TWICE})


@_scenario
def trial_always_treat(seed):
    """Three stages with one and the same effect."""
    return _always_treated((0.5, 0.5, 0.5), seed)


@_scenario
def trial_early_good_late_bad(seed):
    return _always_treated(_FADING, seed)


@_scenario
def trial_learn(seed):
    """The best regime treats twice and then stops."""
    return learning(_STAGES.world.log(1500, seed=seed), _STAGES, _TWICE)


@_scenario
def trial_delayed_effect(seed):
    """Two stages. The final outcome is 10 times the first action."""

    def start(rng, n):
        return {"age": rng.integers(20, 80, n), "_first": np.zeros(n)}

    def step(rng, s, a, t):
        reward = (10 * s["_first"] + rng.normal(0, 1, len(a))) * t
        return s | {"_first": a}, reward, np.full(len(a), t == 1)

    world = _world(start, step, 1.0, _coin, 5.0)
    return _given(world, world.log(2000, seed=seed), {"action": 1}, 10.0)


# Few states, and logged propensities.


def _wearing(rng, s, a, t):
    wear = np.where(a, 0, s["wear"] + (rng.random(len(a)) < 0.65))
    return {"wear": wear}, np.where(a, -8000.0, -10.0 * s["wear"]), _never(a)


BUSES = _world(
    lambda rng, n: {"wear": np.zeros(n, int)},
    _wearing,
    0.98,
    lambda s, t: np.minimum(0.001 + 0.03 * (s["wear"] / 50) ** 3, 1),
)


@functools.cache
def _bus_table(n=400):
    wear, moves = np.arange(n), np.zeros((n, 2, n))
    moves[:, 0] = 0.35 * np.eye(n) + 0.65 * np.eye(n, k=1)
    moves[-1, 0, -1] = moves[:, 1, 0] = 1
    rewards = np.column_stack([-10.0 * wear, np.full(n, -8000)])
    logging = BUSES.chances({"wear": wear}, 0, n)
    return Tabular("wear", wear, 1.0 * (wear == 0), moves, rewards, logging, BUSES.gamma, steps=150)


@_scenario
def replacement(seed):
    """Every reward is a cost, and the logged rule is good. Never replacing leaves the data."""
    return learning(
        BUSES.log(160, (100, 100), seed, final_row=True), _bus_table(), _bus_table().best
    )


# By severity and action.
_TURNS_MILD = np.array([[0.8, 0.8], [0.05, 0.7]])
_DIES = np.array([[0.03, 0.03], [0.3, 0.05]])
_HEALTH = np.array([[1.0, 0.5], [0.2, -0.3]])


def _visit(rng, s, a, t):
    cell = s["severe"], a
    is_mild = rng.random(len(a)) < _TURNS_MILD[cell]
    return {"severe": 1 - is_mild}, _HEALTH[cell], rng.random(len(a)) < _DIES[cell]


CLINIC = _world(lambda rng, n: {"severe": rng.integers(2, size=n)}, _visit, 0.9, _coin)
_CLINIC_TABLE = Tabular(
    "severe",
    states=np.arange(2),
    start=np.full(2, 0.5),
    moves=either(1 - _TURNS_MILD) * (1 - _DIES[..., None]),
    rewards=_HEALTH,
    logging=np.full((2, 2), 0.5),
    gamma=CLINIC.gamma,
    steps=100,
)


@_scenario
def two_states(seed):
    """Treat the severe and leave the mild. Every row is a whole step."""
    return learning(CLINIC.log(600, (30, 30), seed), _CLINIC_TABLE, _CLINIC_TABLE.best)


@_scenario
def propensity_only(seed):
    """One step. Only the logged chance of the action taken records what the choice depended on."""

    def start(rng, n):
        return {"x": rng.integers(2, size=n), "_need": rng.random(n)}

    def step(rng, s, a, t):
        return s, 4 * s["_need"] - 0.5 * a + rng.normal(0, 0.3, len(a)), ~_never(a)

    world = _world(start, step, 0.0, lambda s, t: 0.1 + 0.8 * s["_need"], 1.75)
    log = world.log(20_000, seed=seed, propensity="propensity_score")
    return _given(world, log, {"action": 1}, 1.5)


# Dosing. The reward is an inverted U in a continuous state.


def _glucose_value(effect, chance):
    """Of dosing with `chance(state, t)`, by dynamic programming on a grid."""
    x = np.linspace(-7, 7, 700)
    moves = norm.pdf(x, 0.8 * x[:, None, None] + effect * np.array([[0.5], [-0.5]]), 0.5)
    moves = (either(chance({"glucose": x}, 0))[..., None] * moves).sum(axis=1)
    moves /= moves.sum(axis=1, keepdims=True)
    values = np.linalg.solve(np.eye(len(x)) - 0.9 * moves, 1 - x**2)
    return float(np.average(values, weights=norm.pdf(x)))


@functools.cache
def _glucose(effect, chance):
    def start(rng, n):
        return {"glucose": rng.normal(0, 1, n), "weight": rng.normal(0, 1, n)}

    def step(rng, s, a, t):
        x, n = s["glucose"], len(a)
        following = 0.8 * x + effect * (0.5 - a) + rng.normal(0, 0.5, n)
        return s | {"glucose": following}, 1 - x**2 + rng.normal(0, 0.5, n), _never(a)

    return _world(start, step, 0.9, chance, _glucose_value(effect, chance))


def _doctors(s, t):
    return expit(1.5 * s["glucose"])


def _wary_doctors(s, t):
    return expit(1.5 * s["glucose"] - 1)


def _if_high(s, t):
    """By symmetry, no policy is better."""
    return 1 * (s["glucose"] > 0)


def _always(s, t):
    return 1


def _visits(world, n, seed):
    return world.log(n, (25, 25), seed, final_row=True)


@functools.cache
def _dosing():
    return Simulated(_glucose(0.6, _doctors), 5000, {_if_high: _glucose(0.6, _if_high).value})


@_scenario
def dose_rule(seed):
    """Random logging, and the value of dosing when it is high."""
    world = _glucose(0.6, _coin)
    log = _visits(world, 300, seed)
    log["rule"] = _if_high(log, 0)
    return _given(world, log, {"column": "rule"}, _glucose(0.6, _if_high).value)


@_scenario
def dose_always(seed):
    """Doctors mostly dose when it is high. Always dosing is harmful."""
    world = _glucose(0.6, _doctors)
    return _given(world, _visits(world, 300, seed), {"action": 1}, _glucose(0.6, _always).value)


@_scenario
def dose_learn(seed, n_patients=300):
    log = _visits(_dosing().world, n_patients, seed)
    return learning(log, _dosing(), _glucose(0.6, _if_high).value)


# Actions that do nothing. No confounder goes unrecorded.


@_scenario
def null_randomised(seed):
    world = _glucose(0, _coin)
    return _null(world, _visits(world, 300, seed))


@_scenario
def null_by_state(seed):
    """The action is likelier when the recorded state is high."""
    world = _glucose(0, _wary_doctors)
    return _null(world, _visits(world, 300, seed))


def _ward(width):
    """Severity is the scaled sum of up to three vital signs, and is always standard normal."""
    n_telling = min(width, 3)

    def severity(s):
        return sum(s[f"vital{j}"] for j in range(n_telling)) / np.sqrt(n_telling)

    def start(rng, n):
        return {f"vital{j}": rng.normal(0, 1, n) for j in range(width)}

    def step(rng, s, a, t):
        following = {name: 0.8 * x + rng.normal(0, 0.6, len(a)) for name, x in s.items()}
        return following, -10.0 * (rng.random(len(a)) < expit(-3 + 1.5 * severity(s))), _never(a)

    z = np.linspace(-8, 8, 161)
    value = -10 * np.average(expit(-3 + 1.5 * z), weights=norm.pdf(z)) / (1 - 0.9)
    return _world(start, step, 0.9, lambda s, t: expit(severity(s) - 1), float(value))


@_scenario
def null_ward(seed):
    """Risk and treatment are both logistic in one recorded vital sign."""
    world = _ward(1)
    return _null(world, _visits(world, 600, seed))


@_scenario
def null_ward_wide(seed):
    """The same with eight vital signs, of which three make up the severity."""
    world = _ward(8)
    return _null(world, _visits(world, 600, seed))


@_scenario
def null_by_tenure(seed):
    """An offer goes mostly to new customers, who churn most. Tenure is the time column."""

    def start(rng, n):
        return {"premium": rng.integers(2, size=n), "_hazard": rng.beta(0.7, 3.5, n)}

    def step(rng, s, a, t):
        return s, 10.0 + 10 * s["premium"], rng.random(len(a)) < s["_hazard"]

    t = np.arange(600)
    value = 15 * 0.95**t @ np.append(1, np.cumprod((3.5 + t) / (4.2 + t))[:-1])
    world = _world(start, step, 0.95, lambda s, t: 0.6 if t < 3 else 0.2, float(value))
    return _null(world, world.log(1200, (1, 48), seed, final_row=True))
