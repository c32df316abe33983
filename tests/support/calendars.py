"""Simulated logs on a calendar, where episodes begin at different times and behaviour may drift."""

import numpy as np
import pandas as pd


def staggered(log, span, seed=0):
    """A log that is timed by age, with each episode begun at a random time and seen to `span`."""
    entries = np.random.default_rng([seed, 1]).integers(span, size=log.episode.max() + 1)
    log = log.assign(time=log.time + entries[log.episode])
    return log[log.time < span].reset_index(drop=True)


def subscribers(n=600, span=24, seed=0, change_at=16, price=1.0, churn=1.0):
    """From the time `change_at` on, payments are `price` times and churn `churn` times as high."""
    rng = np.random.default_rng(seed)
    time = rng.integers(span, size=(n, 1)) + np.arange(span)
    premium = rng.integers(2, size=(n, 1))
    is_later = time >= change_at
    paid = (10 + 10 * premium + rng.normal(0, 3, time.shape)) * np.where(is_later, price, 1)
    ends = rng.random(time.shape) < 0.06 * np.where(is_later, churn, 1)
    episode, age = np.nonzero((np.cumsum(ends, axis=1) - ends == 0) & (time < span))
    return pd.DataFrame(
        {
            "episode": episode,
            "time": time[episode, age],
            "premium": premium[episode, 0],
            "usage": rng.normal(size=len(age)).round(3),
            "reward": paid[episode, age].round(2),
            "terminated": ends[episode, age],
        }
    )
