"""Dates as people write them, as seconds since 1970.

The set of spellings is fixed; docs/files.md lists it.
"""

import datetime
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Floats
from sparsetd.data.scalars import BLANKS, casefolded
from sparsetd.readers.tables.parsing.cells import Cells

HOUR = 3600.0
DAY = 24 * HOUR

_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)? ?(?P<am_pm>[ap]m)?"
)
"""A fraction is cut at microseconds. As a float, 23:59:59.9999999 would be the next day."""
_ZONE = (
    r"(?P<utc>z|utc|gmt)?"
    r"(?:(?P<offset>[-+](?:[01]?\d|2[0-3])(?::?[0-5]\d)?)(?: [a-z]{3,5}| ?[(\[].*[)\]])?)?"
)
"""Go, JavaScript and Java add the zone's name to its offset."""
_DATE_AND_CLOCK = rf"(?i)^(?P<date>.*?)[ t,]*(?::?{_CLOCK} ?{_ZONE})?$"
_CLOCK_BEFORE_YEAR = r"^(\pL{3} \pL{3}) +(\d\d?)( \d\d:[\d:.]+(?: \S+)?) (\d{4})\b"
"""As git and C write times: Mon Jan 15 10:00:00 2024."""

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年] ?(\d{1,2})(?:[-/.月] ?(?:(\d{1,2})日?)?)?")
_THREE_NUMBERS = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d\d)")
_SHORT_YEAR_FIRST = re.compile(r"(\d\d)[-/.](\d{1,2})[-/.](\d)")
_NAMED_MONTH = re.compile(
    r"(?:(\d{1,2})[-/. ]*)?([a-z]{3,9})[-/., ]*(?:(\d{1,2})[-/, ]+)?(\d{4}|\d\d)"
)
_QUARTER_OR_WEEK = re.compile(r"(\d{4})[- ]?([qw])(\d{1,2})")

_LAST_SHORT_YEAR_OF_2000S = 68
"""As in POSIX `strptime`, 68 is 2068 and 69 is 1969."""

_COMPACT_MONTHS = (1900_01, 2100_12)
_COMPACT_DAYS = (1900_01_01, 2100_12_31)
"""The first and the last number that is taken for YYYYMM, and for YYYYMMDD."""

_N_PROBED_VALUES = 20


class DateReadings(NamedTuple):
    """The date that a text spells under each order of its parts; NaN where that gives none."""

    day_first: float
    month_first: float
    year_first: float

    @classmethod
    def unambiguous(cls, date: float) -> DateReadings:
        return cls(date, date, date)


def split_times(text: pa.Array) -> pa.StructArray:
    """The text of each time's date, clock and zone, in fields that may be empty."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.replace_substring_regex(pc.fill_null(text, ""), _CLOCK_BEFORE_YEAR, r"\1 \2 \4\3")
    return pc.extract_regex(text, _DATE_AND_CLOCK)


def read_date(text: str) -> DateReadings:
    """Parse one case-folded date. A month, a quarter or a week gives its first day."""
    text = _WEEKDAY.sub("", text)
    for pattern, read in _SPELLINGS:
        match = pattern.fullmatch(text)
        if match:
            return read(match)
    return DateReadings.unambiguous(np.nan)


def _read_three_numbers(match: re.Match[str]) -> DateReadings:
    """01/02/2024, 31.01.2024 or 24-01-15. Between points the month never comes first."""
    first, separator, second, third = match.groups()
    day_first = _date(year=third, month=second, day=first)
    month_first = day_first if separator == "." else _date(year=third, month=first, day=second)
    may_start_with_year = len(first) == 2 and len(third) == 2
    year_first = _date(year=first, month=second, day=third) if may_start_with_year else np.nan
    return DateReadings(day_first, month_first, year_first)


def _read_short_year_first(match: re.Match[str]) -> DateReadings:
    """24/1/5, whose last part is too short to be a year."""
    year, month, day = match.groups()
    return DateReadings(day_first=np.nan, month_first=np.nan, year_first=_date(year, month, day))


def _read_year_first(match: re.Match[str]) -> DateReadings:
    """2024-01-31, 2024/1 or 2024年1月31日."""
    year, month, day = match.groups()
    return DateReadings.unambiguous(_date(year, month, day or 1))


def _read_named_month(match: re.Match[str]) -> DateReadings:
    """31 Jan 2024, January 31, 2024, Jan 2024 or 24-Jan-15."""
    leading, name, middle, trailing = match.groups()
    day = leading or middle
    has_short_year = len(trailing) == 2
    if name[:3] not in _MONTHS or (has_short_year and not day):  # Jan-24 may be a day or a year.
        return DateReadings.unambiguous(np.nan)
    month = _MONTHS.index(name[:3]) + 1
    date = _date(year=trailing, month=month, day=day or 1)
    if has_short_year and leading and len(leading) == 2:
        year_first = _date(year=leading, month=month, day=trailing)
        return DateReadings(day_first=date, month_first=date, year_first=year_first)
    return DateReadings.unambiguous(date)


def _read_quarter_or_week(match: re.Match[str]) -> DateReadings:
    """2024Q1, or the ISO week 2024-W05."""
    year, unit, count = match.groups()
    if unit == "q":
        return DateReadings.unambiguous(_date(year, month=3 * int(count) - 2, day=1))
    try:
        monday = datetime.date.fromisocalendar(int(year), int(count), 1)
    except ValueError:
        return DateReadings.unambiguous(np.nan)
    return DateReadings.unambiguous(_date(str(monday.year), monday.month, monday.day))


_SPELLINGS = (
    (_THREE_NUMBERS, _read_three_numbers),
    (_SHORT_YEAR_FIRST, _read_short_year_first),
    (_YEAR_FIRST, _read_year_first),
    (_NAMED_MONTH, _read_named_month),
    (_QUARTER_OR_WEEK, _read_quarter_or_week),
)


def _date(year: str, month: str | int, day: str | int) -> float:
    """The start of that day in seconds since 1970; NaN if the calendar has no such day."""
    full_year = int(year)
    if len(year) <= 2:
        full_year += 2000 if full_year <= _LAST_SHORT_YEAR_OF_2000S else 1900
    try:
        date = datetime.date(full_year, int(month), int(day))
    except ValueError:
        return np.nan
    return (date - datetime.date(1970, 1, 1)).days * DAY


def compact_dates(values: Floats) -> Floats | None:
    """Numbers of the form YYYYMMDD or YYYYMM as dates; None unless all but NaN are such."""
    if np.fmin.reduce(values, initial=np.inf) < _COMPACT_MONTHS[0]:  # As most times are.
        return None
    codes = values[~np.isnan(values)]
    if not len(codes) or (codes != np.floor(codes)).any():
        return None
    if _all_within(codes, _COMPACT_MONTHS):
        codes = codes * 100 + 1
    if not _all_within(codes, _COMPACT_DAYS):
        return None
    year, month_and_day = np.divmod(codes.astype(int), 10_000)
    month, day = np.divmod(month_and_day, 100)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    # A day that its month does not have spills into another month.
    if month.min() < 1 or month.max() > 12 or (dates.astype("datetime64[M]") != months).any():
        return None
    seconds = values.copy()
    seconds[~np.isnan(values)] = dates.astype(int) * DAY
    return seconds


def _all_within(values: Floats, bounds: tuple[int, int]) -> bool:
    low, high = bounds
    return bool(values.min() >= low and values.max() <= high)


def looks_dated(cells: Cells) -> bool:
    """Whether most of a column's first few values are dates or times of day."""
    if not cells.is_text:
        return cells.is_temporal
    first_values = cells.values.drop_null()[:_N_PROBED_VALUES].to_pylist()
    texts = [text for text in map(casefolded, first_values) if text not in BLANKS]
    times = split_times(pa.array(texts, pa.string())).drop_null().to_pylist()
    return 2 * sum(map(_is_date_or_time_of_day, times)) > len(texts)


def _is_date_or_time_of_day(fields: dict[str, str]) -> bool:
    date = fields["date"]
    if not date:  # 10:00-11:00 is more likely a slot of time than a time with an offset.
        return bool(fields["hour"]) and not fields["offset"]
    is_decimal_number = re.fullmatch(r"\d+\.\d+", date)  # 2024.01 is more likely an amount.
    return not is_decimal_number and not np.isnan(read_date(date)).all()
