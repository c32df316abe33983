"""Logs whose best policies are known by construction, for tests of queries."""

import numpy as np
import pandas as pd

import sparsetd

EFFECTS = np.array([2.0, 1.0, -2.0])
BEST = ["treat", "treat", "wait"]


def trial(n=400, seed=0):
    """Three stages that each pay the score, plus the stage's effect if treated, plus noise.

    Scores are independent draws around 0, and treatment is by a fair coin.
    """
    rng = np.random.default_rng(seed)
    time = np.tile(np.arange(3), n)
    score = rng.uniform(-1, 1, 3 * n)
    treated = rng.random(3 * n) < 0.5
    return pd.DataFrame(
        {
            "episode": np.repeat(np.arange(n), 3),
            "time": time,
            "score": score,
            "action": np.where(treated, "treat", "wait"),
            "reward": 3 + score + EFFECTS[time] * treated + rng.normal(0, 0.1, 3 * n),
            "terminated": time == 2,
        }
    )


def learn(log, table_options=None, **options):
    table = sparsetd.read_table(log, **table_options or {})
    return sparsetd.fit(table, **{"gamma": 1, "policy": "optimal"} | options)


def machine(n=100, seed=0):
    """Wear runs from 0 to 8, running pays 5 − wear, and a repair costs 4. At 8 it always runs."""
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(n):
        wear = 0
        for time in range(30):
            repairs = wear < 8 and rng.random() < 0.3
            action, reward = ("repair", -4) if repairs else ("run", 5 - wear)
            rows.append((episode, time, wear, "ab"[episode % 2], action, reward))
            wear = 0 if repairs else min(wear + rng.integers(3), 8)
    return pd.DataFrame(rows, columns=["episode", "time", "wear", "site", "action", "reward"])
