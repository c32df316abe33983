"""Simulated logs, as a database would export them, whose true values are known."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

DEFER = -1
"""What a policy answers to leave the choice to the logged policy."""


@dataclass(frozen=True)
class World:
    """A state is a dict of arrays, with an entry for each episode. Names with _ are not logged."""

    start: Callable  # (rng, n) -> state
    step: Callable  # (rng, state, action, t) -> next state, reward, terminated
    gamma: float
    value: float | None = None
    """Of the logged policy, where it is known exactly."""
    n_actions: int = 0
    logging: Callable | None = None
    """(state, t) -> each action's chance, in the last axis. Without it, all are as likely."""
    labels: tuple[str, ...] | None = None
    """What a log calls the actions. Everywhere else they are numbered from 0."""

    def log(self, n, observed=(999, 999), seed=0, dropout=None, final_row=False, propensity=None):
        """Each episode is cut off after a number of steps in the range `observed`.

        `dropout(state)` is the chance of being cut off sooner, on reaching a state. With
        `final_row`, a cut-off episode ends in a row that shows that state and no reward.
        `propensity` names a column for the chance of the action that was taken.
        """
        rng, frames, t = np.random.default_rng(seed), [], 0
        state, ids = self.start(rng, n), np.arange(n)
        limits = rng.integers(observed[0], observed[1] + 1, n)
        while len(ids):
            action = self._logged_action(rng, state, t, len(ids))
            cut = limits[ids] <= t
            if dropout and t:
                cut |= rng.random(len(ids)) < dropout(state)
            following, reward, ends = self.step(rng, state, action, t)
            row = {"episode": ids, "time": t} | _recorded(state)
            row["reward"] = np.where(cut, np.nan, reward) if final_row else reward
            row["terminated"] = ends & ~cut
            if self.n_actions:
                row["action"] = np.take(self.labels, action) if self.labels else action
            if propensity:
                row[propensity] = self.chances(state, t, len(ids))[np.arange(len(ids)), action]
            frame = pd.DataFrame(row)
            frames.append(frame if final_row else frame[~cut])
            t += 1
            on = ~ends & ~cut & (final_row | (limits[ids] > t))
            state, ids = {name: values[on] for name, values in following.items()}, ids[on]
        return pd.concat(frames).sort_values(["episode", "time"], ignore_index=True)

    @functools.cache  # noqa: B019 - worlds are constants
    def simulated_value(self, horizon=None, n=200_000):
        """The mean return of `n` episodes, followed until the discount leaves next to nothing."""
        rng, total, t, n_left = np.random.default_rng(987), 0.0, 0, n
        state = self.start(rng, n)
        while n_left and t != horizon and self.gamma**t > 2e-4:
            action = self._logged_action(rng, state, t, n_left)
            state, reward, ends = self.step(rng, state, action, t)
            total += self.gamma**t * np.sum(reward)
            state = {name: values[~ends] for name, values in state.items()}
            t, n_left = t + 1, np.count_nonzero(~ends)
        return float(total / n)

    def returns(self, policy, n, steps=None, seed=987):
        """The return of each of `n` episodes, which meet the same luck under every policy.

        `policy(recorded columns, t)` gives actions. The logged policy acts where it gives `DEFER`,
        or if it is None. An episode that outlasts `steps` is paid its last reward for ever.
        """
        state = self.start(np.random.default_rng(seed), n)
        totals, on, t = np.zeros(n), np.ones(n, bool), 0
        while on.any() and self.gamma**t > 2e-4:
            rng = np.random.default_rng([seed, t + 1])
            action = self._logged_action(rng, state, t, n)
            if policy:
                chosen = policy({name: values[on] for name, values in _recorded(state).items()}, t)
                action[on] = np.where(chosen == DEFER, action[on], chosen)
            following, reward, ends = self.step(rng, state, action, t)
            totals += self.gamma**t * reward * on
            on, t = on & ~ends, t + 1
            if t == steps:
                return totals + self.gamma**t / (1 - self.gamma) * reward * on
            # Episodes that are over stay in the arrays, so that the others keep their draws.
            state = {name: np.where(on, following[name], state[name]) for name in state}
        return totals

    def chances(self, state, t, n):
        """Of each action under the logged policy, with a row for each of the `n` episodes."""
        chances = self.logging(state, t) if self.logging else 1 / self.n_actions
        return np.broadcast_to(chances, (n, self.n_actions))

    def _logged_action(self, rng, state, t, n):
        if not self.logging:
            return rng.integers(self.n_actions or 1, size=n)
        luck, action, tail = rng.random(n), np.zeros(n, int), 0.0
        for chance in self.chances(state, t, n).T[:0:-1]:
            tail = tail + chance
            action += luck < tail
        return action


def either(chance):
    """The chances of two actions, from that of the second."""
    return np.stack([1 - chance, chance], axis=-1)


def _recorded(state):
    return {name: values for name, values in state.items() if not name.startswith("_")}


def _ends(rng, action, hazard):
    return rng.random(len(action)) < hazard


SUBSCRIBERS = World(
    lambda rng, n: {"premium": rng.integers(2, size=n)},
    lambda rng, s, a, t: (s, 10.0 + 10 * s["premium"], _ends(rng, a, 0.08)),
    gamma=0.95,
    value=15 / (1 - 0.95 * 0.92),
)

OFFERS = World(
    SUBSCRIBERS.start,
    lambda rng, s, a, t: (s, 10.0 + 10 * s["premium"] - a, _ends(rng, a, 0.2 - 0.1 * a)),
    gamma=0.9,
    value=14.5 / (1 - 0.9 * 0.85),
    n_actions=2,
)
"""An offer costs 1 and halves the churn."""
ALWAYS_OFFER = 14 / (1 - 0.9 * 0.9)

GROWING_SPEND = World(
    lambda rng, n: {"tenure": np.zeros(n, int)},
    lambda rng, s, a, t: ({"tenure": s["tenure"] + 1}, 1.0 * s["tenure"], _ends(rng, a, 0.1)),
    gamma=0.9,
    value=0.81 / (1 - 0.81) ** 2,
)


def recovering(width):
    """Measurements that start high and revert to 0. The reward is the square of the first."""

    def step(rng, s, a, t):
        following = {name: 0.8 * x + rng.normal(0, 0.6, len(a)) for name, x in s.items()}
        return following, s["x0"] ** 2, _ends(rng, a, 0.1)

    def start(rng, n):
        return {f"x{j}": rng.normal(2, 1, n) for j in range(width)}

    return World(start, step, gamma=0.9, value=1 / (1 - 0.81) + 4 / (1 - 0.81 * 0.64))


def symptoms(width):
    """Flags that persist with chance 0.8, and are otherwise drawn afresh. Each pays 1."""

    def step(rng, s, a, t):
        following = {
            name: np.where(rng.random(len(a)) < 0.8, x, rng.random(len(a)) < 0.2)
            for name, x in s.items()
        }
        return following, 1.0 * sum(s.values()), _ends(rng, a, 0.1)

    def start(rng, n):
        return {f"x{j}": rng.random(n) < 0.7 for j in range(width)}

    return World(start, step, gamma=0.9, value=width * (0.2 / 0.19 + 0.5 / (1 - 0.81 * 0.8)))


def stages(n_others, static):
    """A label that moves from a to b to c with chance ½, and pays 0, 0 and 10, beside numbers."""

    def step(rng, s, a, t):
        moves = rng.random(len(a)) < 0.5
        stage = np.where(moves, np.where(s["stage"] == "a", "b", "c"), s["stage"])
        others = {
            name: x if static else 0.9 * x + rng.normal(0, 0.4, len(a))
            for name, x in s.items()
            if name != "stage"
        }
        return {"stage": stage, **others}, 10.0 * (s["stage"] == "c"), _ends(rng, a, 0.1)

    def start(rng, n):
        return {"stage": np.full(n, "a"), **{f"x{j}": rng.normal(size=n) for j in range(n_others)}}

    return World(start, step, gamma=0.9, value=(0.405 / 0.595) ** 2 * 10 / 0.19)


def staged_trial(n_actions=0):
    """Six stages that the state does not show, and one outcome. No action does anything."""

    def step(rng, s, a, t):
        score = 0.7 * s["score"] + rng.normal(0, 0.5, len(a))
        return {"score": score}, (10 + score) * (t == 5), np.full(len(a), t == 5)

    return World(lambda rng, n: {"score": rng.normal(0, 1, n)}, step, 0.9, 10 * 0.9**5, n_actions)
