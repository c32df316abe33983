"""Simulating a cohort step by step, as a log with cut-offs or as complete episodes."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd

ROLLOUTS = 1_000_000
NEGLIGIBLE = 1e-4  # The discount weight at which a simulated return stops.
JUDGED_STEPS = 100  # Without a horizon, `complete` returns this many steps of an episode at most.


class Cohort(SimpleNamespace):
    """The episodes still running. Each attribute is an array with one entry per episode."""

    def __len__(self) -> int:
        return len(self.episode)

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            rows = np.flatnonzero(mask)
            vars(self).update({name: values[rows] for name, values in vars(self).items()})


# A process yields (logged columns, reward, terminated) for a cohort, once per period. Ended
# episodes leave the cohort at the yield. Logged arrays must be replaced, never changed in place.
Steps = Iterator[tuple[dict, np.ndarray, np.ndarray]]


@dataclass(eq=False)
class Scenario:
    """A process and the way it is observed."""

    process: Callable[[np.random.Generator, Cohort], Steps]
    fit: dict
    episodes: int
    follow_up: tuple[int, int]  # Least and most whole steps observed, drawn uniformly.
    state_only_end: bool = False  # Whether a cut-off episode ends in a row with a blank reward.
    dropout: Callable[[pd.DataFrame], pd.Series] | None = None  # Chance of a cut-off at a row.
    labels: dict[str, list[str]] | None = None  # Columns logged as text, and the text by code.
    noise_columns: int = 0
    exact: Callable[[float], float] | None = None  # The truth as a function of gamma.

    @property
    def gamma(self) -> float:
        return self.fit.get("gamma", 1.0)

    @property
    def reach(self) -> int:
        """The number of steps that count towards a return."""
        return self.fit.get("horizon") or math.ceil(math.log(NEGLIGIBLE, self.gamma))

    @functools.cached_property
    def truth(self) -> float:
        if self.exact:
            return self.exact(self.gamma)
        steps = self._run(np.random.default_rng([2, 0]), ROLLOUTS, self.reach)
        total = sum(self.gamma**t * step["reward"].sum() for t, step in enumerate(steps))
        return float(total / ROLLOUTS)

    def log(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng([0, seed])
        least, most = self.follow_up
        rows = self._table(rng, list(self._run(rng, self.episodes, most + 1)))
        limit = rng.integers(least, most + 1, self.episodes)
        if self.dropout:
            lost = rows[(rng.random(len(rows)) < self.dropout(rows)) & (rows["time"] > 0)]
            np.minimum.at(limit, lost["episode"].to_numpy(), lost["time"].to_numpy())
        left = limit[rows["episode"]] - rows["time"]
        rows["reward"] = rows["reward"].where(left > 0)
        rows["terminated"] &= left > 0
        return rows[left >= 0 if self.state_only_end else left > 0].reset_index(drop=True)

    def complete(self, seed: int, n: int) -> pd.DataFrame:
        """`n` episodes with no cut-off, and in `ret` each row's return up to any horizon's end."""
        rng = np.random.default_rng([1, seed])
        shown = self.fit.get("horizon") or min(self.follow_up[1], JUDGED_STEPS)
        length = self.fit.get("horizon") or shown + self.reach
        run = self._run(rng, n, length)
        steps, ret = list(itertools.islice(run, shown)), np.zeros(n)
        for t, step in enumerate(run):
            ret[step["episode"]] += self.gamma**t * step["reward"]
        for step in reversed(steps):
            step["ret"] = step["reward"] + self.gamma * ret[step["episode"]]
            ret[step["episode"]] = step["ret"]
        return self._table(rng, steps)

    def _run(self, rng: np.random.Generator, n: int, length: int) -> Iterator[dict]:
        cohort = Cohort(episode=np.arange(n))
        for t, (columns, reward, done) in zip(
            range(length), self.process(rng, cohort), strict=False
        ):
            keys = {"episode": cohort.episode, "time": np.full(len(cohort), t)}
            yield keys | columns | {"reward": reward, "terminated": done}
            cohort.keep(~done)
            if not len(cohort):
                return

    def _table(self, rng: np.random.Generator, steps: list[dict]) -> pd.DataFrame:
        rows = pd.DataFrame({name: np.concatenate([s[name] for s in steps]) for name in steps[0]})
        rows = rows.sort_values(["episode", "time"], ignore_index=True)
        for name, texts in (self.labels or {}).items():
            rows[name] = np.array(texts, dtype=object)[rows[name]]
        for i in range(self.noise_columns):
            noise = rng.normal(size=len(rows))
            if i % 2:  # Every other column is constant within an episode.
                noise = noise[rows["episode"]]
            rows.insert(rows.columns.get_loc("reward"), f"metric_{i}", noise.round(3))
        return rows
