"""How long a step of a log lasts, in a unit of time that a person would name."""

import math

from sparsetd.data.scalars import name_words, number

_DAY = 86_400.0
_YEAR = 365.25 * _DAY
SECONDS_IN = {
    "year": _YEAR,
    "quarter": _YEAR / 4,
    "month": _YEAR / 12,
    "week": 7 * _DAY,
    "day": _DAY,
    "hour": 3600.0,
    "minute": 60.0,
    "second": 1.0,
}
"""The mean length of each unit of time, longest first."""


def step_duration(
    time_column: str, dated: bool, gaps: tuple[float, float] | None, period: str | None = None
) -> tuple[float, str | None]:
    """The length of a step and its unit; 1 and None where the data names no unit.

    `gaps` are the shortest and the longest of evenly spaced times. Times that are numbers take
    their column's name as the unit.
    """
    unit = "day" if dated else unit_named(time_column)
    if period is not None:
        length = number(period)
        if length is None:
            return 1, unit_named(period)
        return length if unit else 1, unit
    if gaps is None or unit is None:
        return 1, None
    if dated:
        return _calendar_duration(*gaps)
    return float(f"{sum(gaps) / 2:.6g}"), unit  # Gaps carry rounding errors.


def unit_named(text: str) -> str | None:
    """The unit of time that a name such as `Months` or `visit_day` holds, if it holds just one."""
    units = {word.removesuffix("s") for word in name_words(text)} & SECONDS_IN.keys()
    return units.pop() if len(units) == 1 else None


def _calendar_duration(shortest: float, longest: float) -> tuple[float, str]:
    """A whole number of the longest unit that lies between two gaps, which are in seconds."""
    for unit, seconds in SECONDS_IN.items():
        count = math.floor(longest / seconds)
        if count * seconds >= shortest:
            return count, unit
    return shortest, "second"
