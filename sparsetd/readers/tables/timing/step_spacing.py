"""The time between a log's steps. With each episode's last time, it gives all the others."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices
from sparsetd.data.layout import Reading
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.timing.periods import Period

_TOLERANCE = 1e-6
"""Times such as 0.1, 0.2, 0.3 miss a whole number of steps by rounding alone."""
_SHORTEST_MONTH = 28 * DAY
_LONGEST_MONTH = 31 * DAY
_MEAN_MONTH = 365.25 / 12 * DAY
ROUNDING = 1e-5
"""In seconds: more than the rounding error of a date, and far less than `INSTANT`."""
MAX_STEPS = 2**52
"""Keeps a count of steps an integer, however far off a time is."""


@dataclass(frozen=True)
class Spacing:
    """The time from one step to the next."""

    length: float = 1
    """In months if `monthly`, and else in the units of the times."""
    monthly: bool = False
    tolerance: float = _TOLERANCE
    """By how much rounding may make a time late."""
    is_period: bool = False
    """Whether a step lasts this long, and is not a row at one moment."""

    @classmethod
    def of(cls, reading: Reading) -> Spacing | None:
        """None if the log has neither a period nor evenly spaced times."""
        options = TableOptions.parse(period=reading.options.get("period"))
        if not (options.period and options.resamples):
            return _even_spacing(reading) if reading.gaps else None
        period = Period.parse(options.period, reading.dated)
        tolerance = ROUNDING if reading.dated else _TOLERANCE * min(period.length, 1)
        return cls(period.length, period.monthly, tolerance, is_period=True)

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
            return np.asarray(quotients.clip(-MAX_STEPS, MAX_STEPS), int)
        n_steps = (_month(np.array(end)) - _month(times)) // int(self.length)
        return np.asarray(n_steps - (self.shift(times, n_steps) > end))


def _even_spacing(reading: Reading) -> Spacing:
    """The one gap that the range of a log's gaps stands for."""
    assert reading.gaps is not None
    shortest, longest = reading.gaps
    middle = (shortest + longest) / 2
    if not reading.dated:
        return Spacing(middle, tolerance=longest - shortest + _TOLERANCE * middle)
    n_months = round(middle / _MEAN_MONTH)
    fits_months = n_months * _SHORTEST_MONTH <= middle <= n_months * _LONGEST_MONTH
    if fits_months and longest - shortest > DAY / 2:  # Daylight saving alone makes less.
        return Spacing(n_months, monthly=True, tolerance=ROUNDING)
    whole_days = round(middle / DAY) * DAY
    return Spacing(whole_days if shortest <= whole_days <= longest else middle, tolerance=ROUNDING)


def _month(times: Array) -> Indices:
    """Months since 1970."""
    seconds = np.floor(times).astype(int).astype("datetime64[s]")
    return np.asarray(seconds.astype("datetime64[M]").astype(int))


def _start(months: Indices) -> Floats:
    return np.asarray(months).astype("datetime64[M]").astype("datetime64[s]").astype(float)
