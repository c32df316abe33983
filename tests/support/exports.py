"""Random logs, the exports that their source would have written day by day, and what they give."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sparsetd.api.records import dataset_record
from sparsetd.data.layout import Data
from sparsetd.data.open_steps import open_steps_of_log
from sparsetd.data.settling import settled
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.reading import read_next
from sparsetd.readers.tables.scratch import Scratch

N_DAYS = 100
FIRST_DAY = pd.Timestamp("2024-01-01")


def append(data, table, **options):
    added = read_next(table, TableOptions.parse(**options), data, Scratch())
    return Data([*(data.batches if data else ()), *added.batches], added.layout)


@dataclass
class Source:
    """A log with a column `day`, of which `export` gives what was known at the end of any day."""

    log: pd.DataFrame
    options: dict
    until: str | None
    has_outcome: bool
    is_dated: bool

    @classmethod
    def random(cls, rng, n_episodes=12):
        period = rng.choice(["even", "row", "month", "week", "7", "2.5", "stop"])
        until = None
        if period not in ("even", "row", "stop"):
            until = str(rng.choice(["end", "time", "column", "last_row"]))
        parts = []
        for episode in range(n_episodes):
            first = rng.integers(N_DAYS // 2) * (episode > 1)
            gaps = rng.integers(0 if until else 1, 15, rng.integers(0, 12))
            days = first + np.cumsum([0, *(np.full(len(gaps), 9) if period == "even" else gaps)])
            days = days[days < N_DAYS]
            ends = rng.random() < 0.5
            closes = days[-1] + rng.integers(1, 20)
            part = {"episode": f"e{episode}", "day": days, "closes": closes, "ends": ends}
            part |= {"is_last": np.arange(len(days)) == len(days) - 1, "stop": [*days[1:], closes]}
            parts.append(pd.DataFrame(part))
        log = pd.concat(parts, ignore_index=True)
        n = len(log)
        log["x"] = np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n).round(2))
        log["units"] = np.where(rng.random(n) < 0.1, np.nan, rng.integers(1, 3, n))
        log["shop"] = rng.choice(["north", "south", None], n)
        log["reward"] = rng.integers(0, 3, n).astype(float)
        log["action"] = rng.choice(["call", "wait", None], n, p=[0.4, 0.4, 0.2])
        log.loc[0, "action"] = "call"
        log["propensity"] = rng.uniform(0.2, 0.8, n).round(2)
        options = {"reward_timing": str(rng.choice(["leaving", "arriving"]))}
        if period == "stop":
            options = {"stop": "stop", "period": str(rng.choice([1, 7]))}
        elif period != "even":
            options["period"] = str(period)
        if (until or period == "stop") and rng.random() < 0.5:
            options["summed"] = ["units"]
        has_outcome = bool(rng.random() < 0.5)
        if has_outcome:
            options |= {"terminated": "status:gone", "ending": "truncated"}
        is_dated = bool(period in ("month", "week") or rng.random() < 0.3)
        return cls(log.sort_values("day", kind="stable"), options, until, has_outcome, is_dated)

    def export(self, today, since=0):
        """The rows from day `since`, and the last row of any episode whose end has news."""
        log = self.log[self.log.day <= today]
        has_own_end = self.until == "column" or "stop" in self.options
        known_on = log.closes if has_own_end else log.day.groupby(log.episode).transform("max")
        is_over = log.is_last.groupby(log.episode).transform("any") & (known_on <= today)
        has_ended = log.ends & is_over
        table = log[["episode", "x", "units", "shop", "reward", "action", "propensity"]]
        table = table.assign(time=self._time(log.day))
        if self.has_outcome:
            table["status"] = np.where(has_ended, "gone", "here")
        else:
            table["terminated"] = has_ended & log.is_last
        if self.until == "column":
            table["seen"] = self._time(log.closes.where(is_over, today))
        if "stop" in self.options:
            table["stop"] = self._time(np.minimum(log.stop, today + 1))
        is_sent = log.day >= since
        if has_own_end:
            last_day = log.day.where(~is_sent).groupby(log.episode).transform("max")
            is_sent |= (log.day == last_day) & (~is_over | (log.closes >= since))
        return table[is_sent].reset_index(drop=True)

    def options_on(self, today):
        until = {"time": str(self._time(today)).removesuffix(" 00:00:00"), "column": "seen"}
        if self.until is None:
            return self.options
        return self.options | {"until": until.get(self.until, self.until)}

    def _time(self, days):
        return FIRST_DAY + pd.to_timedelta(days, "D") if self.is_dated else days


def counts(data):
    """All that a dataset's answer says, but for what depends on its uploads."""
    record = dataset_record(data)
    del record["n_batches"], record["rows"]["repeated"]
    return record | {"blanks": {column.name: column.n_missing for column in data.layout.columns}}


def transitions(data):
    """Each transition and open step by its episode's id and its step, with labels spelled out."""
    data = settled(data)
    layout = data.layout
    open_steps = open_steps_of_log(data.batches, layout.reading, with_action=False)

    def spelled(state):
        return [
            None if np.isnan(x) else column.categories[int(x)] if column.categories else x
            for column, x in zip(layout.columns, state, strict=True)
        ]

    found = {}
    for batch in [*data.batches, *([open_steps] if open_steps else [])]:
        episodes, decisions = batch.episodes, batch.decisions
        ids = dict(zip(episodes.number[episodes.ends], episodes.ids, strict=True))
        labels = [*layout.actions, None]
        chances = decisions.propensities
        for i, key in enumerate(zip(map(ids.get, episodes.number), episodes.step, strict=True)):
            assert key not in found
            found[key] = (
                spelled(batch.phi[np.array([i])][0]),
                spelled(batch.phi_next[np.array([i])][0]),
                batch.rewards[i],
                batch.terminated[i],
                labels[decisions.actions[i]],
                labels[decisions.next_actions[i]],
                0 if chances is None else np.nan_to_num(chances[i]),
            )
    return found
