"""Customers who buy with chance 0.1 or 0.9 for good, so that one row is no Markov state."""

import numpy as np
import pandas as pd

import sparsetd
from benchmarks.values.world import Scenario

_GAMMA = 0.9
_HAZARD = 0.05
_LATER_STEPS = _GAMMA * (1 - _HAZARD) / (1 - _GAMMA * (1 - _HAZARD))

TRUTH = np.array([0, 1]) + np.array([0.18, 0.82]) * _LATER_STEPS
"""The mean returns after bought = 0 and 1, when the chances of buying are 0.18 and 0.82."""


def _start(rng, n):
    rate = rng.choice([0.1, 0.9], n)
    return {"bought": 1 * (rng.random(n) < rate), "rate": rate}


def _step(rng, s, a):
    bought = 1 * (rng.random(len(a)) < s["rate"])
    return s | {"bought": bought}, 1.0 * s["bought"], rng.random(len(a)) < _HAZARD


def _values(s):
    return s["bought"] + s["rate"] * _LATER_STEPS


def customers(seed):
    """The log, which does not show the rate."""
    return Scenario(_start, _step, _values, _GAMMA, 4000).log(seed).drop(columns="rate")


def from_log(seed, **options):
    model = sparsetd.fit(sparsetd.read_table(customers(seed)), gamma=_GAMMA, **options)
    return model.value(observations=pd.DataFrame({"bought": [0, 1]})).to_numpy()


def from_phi(seed, **options):
    log = customers(seed)
    phi = np.column_stack([np.ones(len(log)), log["bought"]])
    terminated = log["terminated"].to_numpy()
    model = sparsetd.fit(
        phi,
        phi[np.arange(len(log)) + ~terminated],
        log["reward"].to_numpy(),
        terminated=terminated,
        episode=log["episode"].to_numpy(),
        gamma=_GAMMA,
        **options,
    )
    return model.value([[1, 0], [1, 1]])
