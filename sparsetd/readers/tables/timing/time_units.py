"""Checks of a period given as a bare number, where the times leave its unit in doubt."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array
from sparsetd.data.layout import Reading, Spell
from sparsetd.errors import InputError
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.periods import Period

_SHORTEST_MONTH = 28 * DAY

_MIN_DISTINCT_TIMES = 3
"""Fewer different times may all be Mondays, or all look like calendar codes, by chance."""

_LONG_YEARS = range(1900, 2101)
_SHORT_YEARS = range(10, 100)
"""Other numbers are not taken for years."""


@dataclass(frozen=True)
class _CalendarCode:
    """A number that joins a year and a part of it, as year · `year_factor` + part."""

    unit: str
    years: range
    year_factor: int
    parts_per_year: int
    min_distinct_times: int = _MIN_DISTINCT_TIMES


_CALENDAR_CODES = (
    _CalendarCode("week", _LONG_YEARS, year_factor=100, parts_per_year=53),
    _CalendarCode("quarter", _LONG_YEARS, year_factor=10, parts_per_year=4),
    _CalendarCode("month", _SHORT_YEARS, year_factor=100, parts_per_year=12),
    # Half of all four-digit numbers look like these, so it takes more of them.
    _CalendarCode("week", _SHORT_YEARS, year_factor=100, parts_per_year=53, min_distinct_times=12),
)
"""202352, 20234, 2311 and 2352. A number such as 202311 is read as a date."""

_CLEAR_SPELLINGS = {"week": "2024-W05", "month": "2024-01", "quarter": "2024Q1"}


def require_clear_unit(log: Log, period: Period, previous: Reading | None) -> None:
    """Refuse days for times that count months or weeks, and codes that skip at New Year.

    The first batch settles what dates count, but New Year may come in any.
    """
    is_named_period = period.origin is not None
    if is_named_period:
        return
    if not log.dated:
        _require_no_calendar_codes(log, previous.spells if previous else [])
    elif not previous:
        _require_no_coarser_dates(log, period)


def _require_no_coarser_dates(log: Log, period: Period) -> None:
    """Refuse a period of a few days where the dates are those of whole months or weeks."""
    times = log.steps.time
    if period.length >= _SHORTEST_MONTH or (times % DAY).any():
        return
    days = np.unique(times // DAY).astype(int).astype("datetime64[D]")
    next_days = days + np.timedelta64(1, "D")
    if len(days) > 1 and (_all_start_a_month(days) or _all_start_a_month(next_days)):
        raise _unit_error(log, period, "month", "period=month (or quarter, or year)")
    all_mondays = len(days) >= _MIN_DISTINCT_TIMES and np.is_busday(days, weekmask="Mon").all()
    if all_mondays and period.length < 7 * DAY:
        raise _unit_error(log, period, "week", "period=week")


def _all_start_a_month(days: Array) -> bool:
    return bool((days == days.astype("datetime64[M]")).all())


def _unit_error(log: Log, period: Period, unit: str, choice: str) -> InputError:
    return InputError(
        f"The times count {unit}s (row {log.steps.row_number[0]} is "
        f"{describe_time(log.steps.time[0], dated=True)}), but period={period.length / DAY:g} is "
        f"in days. Use {choice}, or period=day if each day is a step.",
        cause=f"The times count {unit}s, but the length of a step counts days.",
        questions=[questions.named_period(unit, "day")],
    )


def _require_no_calendar_codes(log: Log, earlier_spells: list[Spell]) -> None:
    """Refuse numbers such as 202352 and 202401, which look like parts of two years."""
    steps = log.steps
    earlier_times = [time for spell in earlier_spells for time in (spell.start, spell.end)]
    times = np.append(steps.time, earlier_times)
    earliest = times.min()
    latest = times.max()
    for code in _CALENDAR_CODES:
        first_year = earliest // code.year_factor
        last_year = latest // code.year_factor
        if not code.years.start <= first_year < last_year < code.years.stop:
            continue
        parts = np.unique(times) % code.year_factor
        valid_parts = range(1, code.parts_per_year + 1)
        if len(parts) >= code.min_distinct_times and np.isin(parts, valid_parts).all():
            i = steps.time.argmax()
            raise InputError.of(
                f"Row {steps.row_number[i]}: the time {steps.time[i]:.0f} looks like a year and a "
                f"{code.unit}, and as a number it jumps at each new year",
                f"Write it as {_CLEAR_SPELLINGS[code.unit]} and use period={code.unit}; if the "
                "times are plain numbers, count them from 0",
            )
