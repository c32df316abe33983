"""The even periods into which the option `period` divides time."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.scalars import casefolded, number
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.dates import DAY, HOUR
from sparsetd.readers.tables.rows.steps import Steps

INSTANT = 1e-3
"""How long before the start of one day or period the last moment of the one before it lies."""

_SECONDS_IN = {"minute": 60.0, "hour": HOUR, "day": DAY, "week": 7 * DAY}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_FIRST_MONDAY = 4 * DAY
"""January 5, 1970. Counted from there, weeks start on Monday."""

_MAX_LENGTH = 1e100
"""Keeps the arithmetic on times finite."""

_RELATIVE_TOLERANCE = 1e-14
_BOUNDARY_TOLERANCE = 1e-9
"""The rounding error allowed in a count of periods. In floats 0.3 / 0.1 falls just short of 3."""


@dataclass(frozen=True)
class Period:
    """A grid of periods. Period i runs from origin + i·length up to origin + (i + 1)·length.

    A named period, such as `week`, follows the calendar. One given as a number counts from each
    episode's first row, so the methods take the `origins` that go with their times.
    """

    length: float
    """In months if `monthly`, and else in the units of the times."""
    monthly: bool = False
    origin: float | None = None
    """None where each episode has its own."""

    @classmethod
    def parse(cls, text: str, dated: bool) -> Period:
        """Read the option `period`. If the times are `dated`, a number counts days."""
        word = casefolded(text).removesuffix("s")
        if word in _SECONDS_IN or word in _MONTHS_IN:
            if not dated:
                raise InputError(
                    f"period={word} needs dates, but the times are numbers; give the period as a "
                    "number in their unit.",
                    cause=f"The times are numbers and not dates, so they have no {word}s.",
                    questions=[questions.any_period()],
                )
            if word in _MONTHS_IN:
                return cls(_MONTHS_IN[word], monthly=True, origin=0)
            return cls(_SECONDS_IN[word], origin=_FIRST_MONDAY)
        length = number(text)
        if length is None or not 0 < length < _MAX_LENGTH:
            asked = (
                questions.named_period("month", "week", "day") if dated else questions.any_period()
            )
            raise InputError(
                f"period is {quoted(text)}; use row, a length above 0, or one of "
                f"{', '.join([*_SECONDS_IN, *_MONTHS_IN])}.",
                cause=f"{quoted(text)} is not a length of time.",
                questions=[asked],
            )
        return cls(length * DAY if dated else length)

    @property
    def duration(self) -> float:
        """How long a period lasts in the units of the times, with 31 days to a month."""
        return self.length * 31 * DAY if self.monthly else self.length

    @property
    def whole_days(self) -> bool:
        """Whether a period is a whole number of days, given that the times are dates."""
        return self.monthly or self.length % DAY == 0

    @property
    def _instant(self) -> float:
        """`INSTANT`, or less if that is more than a thousandth of a period."""
        return min(INSTANT, 1e-3 * self.duration)

    def origins(self, steps: Steps) -> Floats:
        """For each episode, the time that its periods count from."""
        return self.origins_at(steps.time[steps.is_first])

    def origins_at(self, first_times: Floats) -> Floats:
        """`origins`, given the time of each episode's first row."""
        return first_times if self.origin is None else np.full(len(first_times), self.origin)

    def index(self, times: Floats, origins: Floats) -> Floats:
        """The number of the period that holds each time."""
        if self.monthly:
            days = np.floor(times).astype(int) // int(DAY)
            months = _converted(days, "datetime64[D]", "datetime64[M]")
            return np.asarray(months // self.length, float)
        n_periods = (times - origins) / self.length
        if self.origin is not None:  # The calendar's boundaries are whole seconds, and so exact.
            return np.asarray(np.floor(n_periods))
        return np.floor(n_periods * (1 + _RELATIVE_TOLERANCE) + _BOUNDARY_TOLERANCE)

    def start(self, index: Floats, origins: Floats) -> Floats:
        """The time at which the period of each `index` starts."""
        if self.monthly:
            months = (index * self.length).astype(int)
            return _converted(months, "datetime64[M]", "datetime64[s]").astype(float)
        return origins + index * self.length

    def is_start(self, times: Floats, origins: Floats) -> Mask:
        """Whether each time is the start of a period."""
        elapsed = times - self.start(self.index(times, origins), origins)
        return np.asarray(np.abs(elapsed) <= _BOUNDARY_TOLERANCE * self.duration)

    def last_moment(self, times: Floats, origins: Floats) -> Floats:
        """The last moment of the period that holds each time."""
        return self.start(self.index(times, origins) + 1, origins) - self._instant

    def just_before(self, times: Floats) -> Floats:
        """The last moment before each time."""
        return times - self._instant

    def position(self, times: Floats, origins: Floats) -> Floats:
        """Each time in periods: 3.5 in the middle of period 3, and 4 at its last moment."""
        return self.index(times, origins) + self.elapsed_share(times, origins)

    def elapsed_share(self, times: Floats, origins: Floats) -> Floats:
        """The share of its period that has passed at each time; exactly 1 at its last moment."""
        start = self.start(self.index(times, origins), origins)
        end = self.last_moment(times, origins)
        return np.where(times >= end - 0.5 * self._instant, 1.0, (times - start) / (end - start))


def _converted(counts: Indices, unit: str, new_unit: str) -> Indices:
    """Times counted in one unit since 1970, counted in another.

    The calendar is slow to work out, so it is tabulated if that has fewer entries than the times.
    """
    first = int(counts.min()) if len(counts) else 0
    last = int(counts.max()) if len(counts) else 0
    if last - first >= len(counts):
        return counts.astype(unit).astype(new_unit).astype(int)
    table = (first + np.arange(last - first + 1)).astype(unit).astype(new_unit).astype(int)
    return np.asarray(table[counts - first])
