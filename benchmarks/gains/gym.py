"""Policies to learn from logs of gymnasium's tasks.

A log is what `env.step` gave, up to the task's time limit. True values ignore that limit.
"""

import functools
import warnings
from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd

from benchmarks.gains import physics
from tests.support.truths import Simulated, Tabular, learning

_TABLE_NOISE = 0.5
CARTPOLE = Simulated(physics.CARTPOLE, 2000, n_precise=30_000, steps=physics.STEPS)
MOUNTAIN_CAR = Simulated(physics.MOUNTAIN_CAR, 600, n_precise=10_000, steps=physics.STEPS)
ACROBOT = Simulated(physics.ACROBOT, 500, n_precise=5000, steps=physics.STEPS)


def _log(task, n_episodes, good, noise, seed):
    """The action is `good(observation)`, or with chance `noise` a random one."""
    env, rng, rows = gymnasium.make(task), np.random.default_rng(seed), []
    for episode in range(n_episodes):
        (x, _), t, is_over = env.reset(seed=int(rng.integers(1 << 30))), 0, False
        while not is_over:
            action = int(rng.integers(env.action_space.n) if rng.random() < noise else good(x))
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((episode, t, *np.atleast_1d(x), action, reward, terminated))
            x, t, is_over = following, t + 1, terminated or truncated
    names = physics.named(np.atleast_1d(x))
    return pd.DataFrame(rows, columns=["episode", "time", *names, "action", "reward", "terminated"])


@functools.cache
def table(task):
    """A task with numbered states, whose logged actions are half optimal and half random."""
    env = gymnasium.make(task).unwrapped
    n, m = env.observation_space.n, env.action_space.n
    moves, rewards = np.zeros((n, m, n)), np.zeros((n, m))
    for state, action in np.ndindex(n, m):
        for chance, following, reward, terminated in env.P[state][action]:
            moves[state, action, following] += chance * (not terminated)
            rewards[state, action] += chance * reward
    start, uniform = env.initial_state_distrib, np.full((n, m), 1 / m)
    steps = gymnasium.spec(task).max_episode_steps + 20
    random = Tabular("obs0", np.arange(n), start, moves, rewards, uniform, physics.GAMMA, steps)
    optimal = np.eye(m)[random.best_actions]
    return replace(random, logging=_TABLE_NOISE * uniform + (1 - _TABLE_NOISE) * optimal)


def _numbered(task, n_episodes, seed):
    truth = table(task)
    log = _log(task, n_episodes, truth.best_actions.__getitem__, _TABLE_NOISE, seed)
    return learning(log, truth, truth.best)


def gym_taxi(seed):
    return _numbered("Taxi-v4", 400, seed)


def gym_frozen_lake(seed):
    return _numbered("FrozenLake-v1", 1000, seed)


def gym_cartpole(seed):
    """Random actions."""
    return learning(_log("CartPole-v1", 300, None, 1.0, seed), CARTPOLE)


def gym_mountain_car(seed):
    """Push with the velocity; 30% random."""
    return learning(_log("MountainCar-v0", 60, lambda x: 2 * (x[1] > 0), 0.3, seed), MOUNTAIN_CAR)


def gym_acrobot(seed):
    """Torque with the second joint's velocity; 50% random."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "np.append converted", FutureWarning)  # In gymnasium.
        return learning(_log("Acrobot-v1", 50, lambda x: 2 * (x[5] > 0), 0.5, seed), ACROBOT)


SCENARIOS = {
    each.__name__: each
    for each in (gym_taxi, gym_frozen_lake, gym_cartpole, gym_mountain_car, gym_acrobot)
}
