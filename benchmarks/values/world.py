"""A simulated Markov process, whose log is fitted and whose true state values are known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Scenario:
    """A state is a dict of arrays, with an entry for each episode."""

    start: Callable  # (rng, n) -> state
    step: Callable  # (rng, state, action) -> next state, reward, terminated
    values: Callable  # (state) -> the true values under the logged policy
    gamma: float
    n_episodes: int
    observed: tuple[int, int] = (999, 999)
    """Each episode is cut off after a number of steps in this range."""
    chance: Callable | None = None  # (state) -> the logged chance of action 1
    dropout: Callable | None = None  # (state) -> the chance of being cut off there
    labels: tuple[str, ...] = ()
    """The columns of whole numbers that are no quantities. Only the peer is told."""

    def log(self, seed):
        """A cut-off episode ends in a row that only shows its last state, with a blank reward."""
        rng = np.random.default_rng(seed)
        state = self.start(rng, self.n_episodes)
        ids = np.arange(self.n_episodes)
        limits = rng.integers(self.observed[0], self.observed[1] + 1, self.n_episodes)
        frames = []
        while len(ids):
            t = len(frames)
            row = {"episode": ids, "time": t, **state}
            action = np.zeros(len(ids), int)
            if self.chance:
                action = row["action"] = 1 * (rng.random(len(ids)) < self.chance(state))
            cut = limits[ids] <= t
            if self.dropout and t:
                cut |= rng.random(len(ids)) < self.dropout(state)
            following, reward, ends = self.step(rng, state, action)
            row["reward"] = np.where(cut, np.nan, reward)
            row["terminated"] = ends & ~cut
            frames.append(pd.DataFrame(row))
            on = ~cut & ~ends
            state = {name: column[on] for name, column in following.items()}
            ids = ids[on]
        return pd.concat(frames).sort_values(["episode", "time"], ignore_index=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-np.clip(x, -40, 40)))


def chain_values(moves, rewards, gamma):
    """The values of a finite chain. A row of `moves` sums to the chance of going on."""
    return np.linalg.solve(np.eye(len(moves)) - gamma * moves, rewards)


def normal_moves(grid, means, deviation):
    """The chance of each point of an even `grid` after a normal step to each of `means`."""
    density = np.exp(-0.5 * ((grid - means[:, None]) / deviation) ** 2)
    return density / density.sum(axis=1, keepdims=True)
