"""Simulated patients with log-normal labs, idle columns and uneven visits.

The log of the hazard is linear in age, in sex and in the logs of three labs, which drift. The score
is Harrell's C-index of the next five years, over all the visits of 2,000 held-out patients.
"""

import functools

import numpy as np
import pandas as pd

import sparsetd
from benchmarks.peers.outside import run_peer
from benchmarks.values.scoring import step_values

SIZES = (300, 1000)
_PERIOD = 30
_HORIZON = 60
_MAX_PERIODS = 120

_LABS = ["bilirubin", "creatinine", "albumin", "cholesterol", "platelets"]
_MEDIANS = np.array([1.5, 1.0, 3.5, 300, 250])
_SPREADS = np.array([1.0, 0.5, 0.15, 0.45, 0.4])
"""The standard deviation of each lab's log among new patients."""
_EFFECTS = np.array([0.9, 0.45, -0.45, 0, 0])
"""On the log of the hazard, for each such deviation."""
_TRENDS = np.array([0.01, 0.004, -0.006, 0, 0])
_OTHERS = ["age", "male", "height", "smoker"]


def patients(seed, n, fewest_periods=24):
    """A row for each visit. Visits are 2 to 14 months apart, and follow-up is up to ten years."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"patient": np.arange(n), "age": rng.normal(55, 10, n).round()})
    people["male"] = rng.integers(2, size=n)
    people["height"] = rng.normal(170, 9, n).round()
    people["smoker"] = rng.integers(2, size=n)

    drift = rng.normal(_TRENDS, 0.08, (n, _MAX_PERIODS, len(_LABS)))
    levels = rng.normal(0, 1, (n, 1, len(_LABS))) + drift.cumsum(axis=1)
    fixed = (0.04 * (people["age"] - 55) + 0.3 * people["male"]).to_numpy()
    hazards = 0.003 * np.exp(fixed[:, None] + levels @ _EFFECTS)
    dies = rng.exponential(size=hazards.shape) < hazards
    death = np.where(dies.any(axis=1), dies.argmax(axis=1) * _PERIOD, np.inf)
    death += rng.integers(1, _PERIOD, n)
    watched = rng.integers(fewest_periods * _PERIOD - 1, _MAX_PERIODS * _PERIOD, n)
    people["last_day"] = np.minimum(death, watched).astype(int)
    people["died"] = 1 * (death <= watched)

    gaps = rng.integers(2 * _PERIOD, 14 * _PERIOD, (n, _MAX_PERIODS // 2))
    days = gaps.cumsum(axis=1) - gaps
    patient, visit = np.nonzero(days < people["last_day"].to_numpy()[:, None])
    log = people.iloc[patient].reset_index(drop=True)
    log["day"] = days[patient, visit]
    measured = levels[patient, log["day"] // _PERIOD] + rng.normal(0, 0.15, (len(log), len(_LABS)))
    log[_LABS] = _MEDIANS * np.exp(_SPREADS * measured)
    return log


@functools.cache
def held_out():
    return patients(10_000, 2000, fewest_periods=_MAX_PERIODS)


def concordance(risks):
    """Of the pairs of visits in which one patient is known to die sooner, the share in order."""
    log = held_out()
    remaining = (log["last_day"] - log["day"]).to_numpy()
    deaths = (log["died"] == 1).to_numpy() & (remaining < _HORIZON * _PERIOD)
    n_pairs = 0
    balance = 0.0
    for days in np.unique(remaining[deaths]):
        dying = risks[deaths & (remaining == days)]
        surviving = risks[remaining > days]
        n_pairs += len(dying) * len(surviving)
        balance += np.sign(dying[:, None] - surviving).sum()
    return 0.5 + 0.5 * balance / n_pairs


def fit(n, seed, **options):
    data = sparsetd.read_table(
        patients(seed, n),
        episode="patient",
        time="day",
        reward=1,
        terminated="died:1",
        period=_PERIOD,
        until="last_day",
    )
    return sparsetd.fit(data, horizon=_HORIZON, **options)


def c_index(n, seed, **options):
    log = held_out()
    model = fit(n, seed, **options)
    return concordance(-step_values(model, log, log["patient"], log["day"] // _PERIOD))


def cox_c_index(n, seed):
    """Of a Cox model on each patient's latest visit, given the logs of the labs."""
    log = patients(seed, n)
    next_visit = log.groupby("patient")["day"].shift(-1)
    result = run_peer(
        "cox",
        covariates=_transformed(log),
        patient=log["patient"].to_numpy(),
        start=log["day"].to_numpy(),
        stop=next_visit.fillna(log["last_day"]).to_numpy(),
        event=(next_visit.isna() & (log["died"] == 1)).to_numpy(),
    )
    return concordance(_transformed(held_out()) @ result["coefficients"])


def _transformed(log):
    return np.column_stack([np.log(log[_LABS]), log[_OTHERS]])
