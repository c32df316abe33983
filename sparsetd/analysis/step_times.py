"""When each step of a dataset became known.

A log stores only each episode's last time. Its period, or its even gaps, give the other times. A
row is known at its time, and a period at its end. Data with no such times is timed by its steps.
"""

import contextlib
import re
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices
from sparsetd.data.layout import Reading
from sparsetd.data.panel import Panel, log_reading
from sparsetd.data.scalars import number
from sparsetd.errors import InputError, quoted
from sparsetd.predict.steps import STEP_TOLERANCE
from sparsetd.readers.tables.dates import DAY
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.periods import INSTANT, Period
from sparsetd.readers.tables.until import inclusive_end

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?")
_SHORTEST_MONTH = 28 * DAY
_LONGEST_MONTH = 31 * DAY
_MEAN_MONTH = 365.25 / 12 * DAY
_ROUNDING = 1e-5
"""In seconds: more than the rounding error of a date, and far less than `INSTANT`."""
_MAX_STEPS = 2**52
"""Keeps a count of steps an integer, however far off a time is."""


@dataclass(frozen=True)
class Spacing:
    """The time from one step to the next."""

    length: float = 1
    """In months if `monthly`, and else in the units of the times."""
    monthly: bool = False
    tolerance: float = STEP_TOLERANCE
    """By how much rounding may make a time late."""

    def shift(self, times: Array, n_steps: Indices | int) -> Floats:
        """The times so many steps later. The last day of a month stays the last."""
        if not self.monthly:
            return np.asarray(times + n_steps * self.length)
        month = _month(times)
        target = month + np.asarray(n_steps * self.length).astype(int)
        day, time_of_day = np.divmod(times - _start(month), DAY)
        last_day = (_start(target + 1) - _start(target)) / DAY - 1
        is_month_end = _month(times + DAY) > month
        day = np.where(is_month_end, last_day, np.minimum(day, last_day))
        return np.asarray(_start(target) + day * DAY + time_of_day)

    def count(self, times: Array, end: float) -> Indices:
        """The most steps by which each time can be shifted without passing `end`."""
        end += self.tolerance
        if not self.monthly:
            quotients = np.floor((end - times) / self.length)
            return np.asarray(quotients.clip(-_MAX_STEPS, _MAX_STEPS), int)
        n_steps = (_month(np.array(end)) - _month(times)) // int(self.length)
        return np.asarray(n_steps - (self.shift(times, n_steps) > end))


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
        if reading and np.isfinite(stamps).all():
            options = TableOptions.parse(period=reading.options.get("period"))
            if options.period and options.resamples:
                period = Period.parse(options.period, reading.dated)
                return cls._of_periods(period, steps, stamps, reading.dated)
            if reading.gaps:
                return cls(_even_spacing(reading), steps, stamps, stamps, reading.dated)
        return cls(Spacing(), steps, 1.0 * steps, 1.0 * steps, counts_steps=True)

    @classmethod
    def _of_periods(cls, period: Period, steps: Indices, starts: Floats, dated: bool) -> StepTimes:
        tolerance = _ROUNDING if dated else STEP_TOLERANCE * min(period.length, 1)
        spacing = Spacing(period.length, period.monthly, tolerance)
        is_whole = not dated and period.length % 1 == 0 and not (starts % 1).any()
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
            return int(time) if time.is_integer() and abs(time) < _MAX_STEPS else time
        moment = np.datetime64(int(np.floor(time + _ROUNDING)), "s")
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


def _even_spacing(reading: Reading) -> Spacing:
    """The one gap that the range of a log's gaps stands for."""
    assert reading.gaps is not None
    shortest, longest = reading.gaps
    middle = (shortest + longest) / 2
    if not reading.dated:
        return Spacing(middle, tolerance=longest - shortest + STEP_TOLERANCE * middle)
    n_months = round(middle / _MEAN_MONTH)
    fits_months = n_months * _SHORTEST_MONTH <= middle <= n_months * _LONGEST_MONTH
    if fits_months and longest - shortest > DAY / 2:  # Daylight saving alone makes less.
        return Spacing(n_months, monthly=True, tolerance=_ROUNDING)
    whole_days = round(middle / DAY) * DAY
    return Spacing(whole_days if shortest <= whole_days <= longest else middle, tolerance=_ROUNDING)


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


def _month(times: Array) -> Indices:
    """Months since 1970."""
    seconds = np.floor(times).astype(int).astype("datetime64[s]")
    return np.asarray(seconds.astype("datetime64[M]").astype(int))


def _start(months: Indices) -> Floats:
    return np.asarray(months).astype("datetime64[M]").astype("datetime64[s]").astype(float)
