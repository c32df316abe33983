"""Fits that come with their problem and background, and logs whose values are known."""

import numpy as np
import pandas as pd

from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.fitting.background import find_background
from sparsetd.fitting.fit import fit_problem
from sparsetd.options.fit import FitOptions
from sparsetd.readers.arrays import read_arrays

EXACT = {"gamma": 0.9, "method": "lstd"}


def fitted(data, **options):
    """The value function, and the problem that it solves."""
    problem = prepare(data, FitOptions.parse(**options), Cache(), lambda done: None)
    return fit_problem(problem).function, problem


def with_background(data, **options):
    function, problem = fitted(data, **options)
    return function, find_background(function, problem)


def one_step(states, rewards, as_phi=False, **arrays):
    """Episodes of one row, so that a state's value is its mean reward."""
    names = ("phi", "phi_next") if as_phi else ("observations", "next_observations")
    ends = {"rewards": np.asarray(rewards, float), "terminated": np.ones(len(rewards), bool)}
    return read_arrays(dict.fromkeys(names, states) | ends | arrays)


def customers(n=1500, seed=0):
    """Columns of each kind, and what each adds to the reward."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", None], n, p=[0.6, 0.3, 0.1]),
            "age": rng.uniform(20, 60, n),
            "active": rng.random(n) < 0.5,
        }
    )
    parts = pd.DataFrame(
        {
            "plan": frame["plan"].map({"basic": 0, "plus": 30}).fillna(-10).astype(float),
            "age": 0.5 * frame["age"],
            "active": 4.0 * frame["active"],
        }
    )
    return frame, parts


def habits(n=150, seed=0):
    """A log in which only earlier rewards show how much an episode pays."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "episode": np.repeat(np.arange(n), 8),
            "time": np.tile(np.arange(8), n),
            "past rewards": rng.normal(size=8 * n),
            "reward": np.repeat(rng.gamma(2, 5, n), 8) + rng.normal(size=8 * n),
        }
    )
