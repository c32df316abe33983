"""The RMSE of state values against the true ones, over the steps of a held-out log."""

import functools
import itertools

import numpy as np

import sparsetd
from benchmarks.peers.outside import run_peer
from benchmarks.values import linear, nonlinear
from benchmarks.values.scoring import rmse, step_values

SCENARIOS = nonlinear.SCENARIOS | linear.SCENARIOS
_HELD_OUT_SEED = 10_000
_ROLES = ["episode", "time", "action", "reward", "terminated"]

TREES = list(itertools.product((4, 16), (20, 200), (False, True)))
"""LightGBM's grid: the leaves of a tree, the fewest rows in a leaf, and random splits or not."""


@functools.cache
def held_out(name):
    """A log that no fit sees, its steps that have a reward, and their true values."""
    scenario = SCENARIOS[name]
    log = scenario.log(_HELD_OUT_SEED)
    steps = log[log["reward"].notna()]
    return log, steps, scenario.values({column: steps[column].to_numpy() for column in steps})


def fit(name, seed, **options):
    scenario = SCENARIOS[name]
    return sparsetd.fit(sparsetd.read_table(scenario.log(seed)), gamma=scenario.gamma, **options)


def error(name, seed, **options):
    log, steps, truth = held_out(name)
    model = fit(name, seed, **options)
    return rmse(step_values(model, log, steps["episode"], steps["time"]), truth)


def lightgbm_errors(name, seeds):
    """The error for each seed of the trees that are best in hindsight, and those trees."""
    errors = np.array([_lightgbm_errors(name, seed) for seed in seeds])
    best = errors.mean(axis=0).argmin()
    return errors[:, best], TREES[best]


def _lightgbm_errors(name, seed):
    scenario = SCENARIOS[name]
    _, steps, truth = held_out(name)
    log = scenario.log(seed)
    columns = log.columns.difference(_ROLES)
    states = log[columns].to_numpy(float)
    rows = np.flatnonzero(log["reward"].notna())
    terminated = log["terminated"].to_numpy()[rows]
    result = run_peer(
        "value_iteration",
        states=states[rows],
        next_states=states[rows + ~terminated],
        rewards=log["reward"].to_numpy()[rows],
        terminated=terminated,
        gamma=scenario.gamma,
        labels=np.flatnonzero(columns.isin(scenario.labels)),
        trees=TREES,
        queries=steps[columns].to_numpy(float),
    )
    return [rmse(values, truth) for values in result["values"]]
