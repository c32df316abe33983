"""When each step of a dataset became known.

A log stores only each episode's last time. Its period, or its even gaps, give the other times. A
row is known at its time, and a period at its end. Data with no such times is timed by its steps.
"""

import contextlib
import re
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.panel import Panel, log_reading
from sparsetd.data.scalars import number
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.timing.periods import INSTANT
from sparsetd.readers.tables.timing.step_spacing import MAX_STEPS, ROUNDING, Spacing
from sparsetd.readers.tables.timing.until import inclusive_end

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?")


@dataclass(frozen=True)
class StepTimes:
    """Step `steps[e]` of episode e is stamped `stamps[e]`, and was known at `known_at[e]`."""

    spacing: Spacing
    steps: Indices
    stamps: Floats
    known_at: Floats
    dated: bool = False
    counts_steps: bool = False
    """Whether the times are the numbers of the steps, for want of any others."""
    whole_periods: bool = False
    """Whether periods start at whole numbers, so that a time n stands for all before n + 1."""

    @classmethod
    def of(cls, panel: Panel) -> StepTimes:
        reading = log_reading(panel.data)
        steps = np.zeros(panel.n_episodes, int)
        stamps = np.full(panel.n_episodes, np.nan)
        for places in panel.places:
            steps[places.episode] = places.step
            stamps[places.episode] = places.time
        spacing = Spacing.of(reading) if reading and np.isfinite(stamps).all() else None
        if not (reading and spacing):
            return cls(Spacing(), steps, 1.0 * steps, 1.0 * steps, counts_steps=True)
        if spacing.is_period:
            return cls._of_periods(spacing, steps, stamps, reading.dated)
        return cls(spacing, steps, stamps, stamps, reading.dated)

    @classmethod
    def _of_periods(
        cls, spacing: Spacing, steps: Indices, starts: Floats, dated: bool
    ) -> StepTimes:
        is_whole = not dated and spacing.length % 1 == 0 and not (starts % 1).any()
        ends = spacing.shift(starts, 1) - (INSTANT if dated or is_whole else 0)
        return cls(spacing, steps, starts, ends, dated, whole_periods=is_whole)

    def n_known(self, time: float) -> Indices:
        """How many steps each episode had taken by then, had it never stopped; ≤ 0 before it."""
        return self.steps + 1 + self.spacing.count(self.known_at, time)

    def known(self, steps: Indices) -> Floats:
        """When one step of each episode became known."""
        return self.spacing.shift(self.known_at, steps - self.steps)

    def stamp(self, steps: Indices) -> Floats:
        """The time that the log gives to one step of each episode."""
        return self.spacing.shift(self.stamps, steps - self.steps)

    def write(self, time: float) -> str | float:
        """A time in the user's terms, which `read` turns into one with the same steps known."""
        if not self.dated:
            time = float(np.floor(time)) if self.whole_periods else float(f"{time:.15g}")
            return int(time) if time.is_integer() and abs(time) < MAX_STEPS else time
        moment = np.datetime64(int(np.floor(time + ROUNDING)), "s")
        return str(moment).removesuffix("T23:59:59")

    def rounded_up(self, time: float) -> float:
        """The end of the time's day, if the steps are dates that lie a day or more apart."""
        if self.dated and (self.spacing.monthly or self.spacing.length >= DAY):
            return (time // DAY + 1) * DAY - INSTANT
        return time

    def read(self, cutoff: str | float) -> float:
        """The last moment that a user's time stands for: `2024-06` runs to the end of June 30."""
        if self.dated:
            return _end_of_date(str(cutoff))
        time = number(str(cutoff))
        if time is None or not np.isfinite(time):
            wanted = "a step, since the data has no even times" if self.counts_steps else "a time"
            raise InputError(f"cutoff is {quoted(cutoff)}; use a number, for {wanted}.")
        return float(inclusive_end(np.array(time), dated=False, whole_numbers=self.whole_periods))


def _end_of_date(text: str) -> float:
    with contextlib.suppress(ValueError):
        if _ISO_DATE.fullmatch(text):
            start = np.datetime64(text)
            following = (start.astype(int) + 1).astype(start.dtype)  # In the unit it is written in.
            return float(following.astype("datetime64[s]").astype(int)) - INSTANT
    raise InputError(
        f"cutoff is {quoted(text)} but the times are dates; write it as 2024-01-31, 2024-01 or "
        "2024-01-31T12:00."
    )
