"""The RMSE of state values against the true ones, over the steps of a held-out log."""

import functools

import numpy as np

import sparsetd
from benchmarks.peers.outside import run_peer
from benchmarks.values import linear, nonlinear
from benchmarks.values.scoring import rmse, step_values

SCENARIOS = nonlinear.SCENARIOS | linear.SCENARIOS
_HELD_OUT_SEED = 10_000
_ROLES = ["episode", "time", "action", "reward", "terminated"]

TREES = [(leaves, rows) for leaves in (4, 16) for rows in (20, 100, 400)]
"""LightGBM's grid: the leaves of a tree, and the fewest rows in a leaf."""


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
    """The error for each seed, and the trees, which are the best in hindsight on the first."""
    first = _lightgbm_errors(name, seeds[0], TREES)
    best = TREES[np.argmin(first)]
    others = [_lightgbm_errors(name, seed, [best])[0] for seed in seeds[1:]]
    return [min(first), *others], best


def _lightgbm_errors(name, seed, trees):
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
        trees=trees,
        queries=steps[columns].to_numpy(float),
    )
    return [rmse(values, truth) for values in result["values"]]
