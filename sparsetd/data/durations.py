"""Durations, which are numbers of days wherever they stand, since `period` counts days too."""

import datetime
import re

import numpy as np

from sparsetd._utils.arrays import Array
from sparsetd.data.scalars import casefolded

_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_AMOUNT = r"\d+(?:\.\d+)?"
_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
_DAYS_AND_CLOCK = re.compile(
    rf"(?=.)(?:(?P<days>[-+]?{_AMOUNT}) days?,? ?)?(?:(?P<sign>[-+])?{_CLOCK})?"
)
"""As pandas, Python, R and PostgreSQL write them. The days and the clock each have their sign."""
_ISO_8601 = re.compile(
    rf"(?P<sign>-)?p(?=.)(?:(?P<days>{_AMOUNT})d)?(?:t(?=.)(?:(?P<hours>{_AMOUNT})h)?"
    rf"(?:(?P<minutes>{_AMOUNT})m)?(?:(?P<seconds>{_AMOUNT})s)?)?"
)
"""Without months and years, which have no fixed length. One sign stands for the whole."""


def days(text: str) -> float | None:
    """The days that `3 days 12:00:00`, `84:00:00` or `P3DT12H` spells; None for other text."""
    text = casefolded(text)
    match = _DAYS_AND_CLOCK.fullmatch(text) or _ISO_8601.fullmatch(text)
    if not match:
        return None
    of_days, *of_clock = (float(match[unit] or 0) * length for unit, length in _SECONDS_IN.items())
    sign = -1 if match["sign"] == "-" else 1
    if match.re is _ISO_8601:
        of_days *= sign
    return (of_days + sign * sum(of_clock)) / _SECONDS_IN["days"]


def durations_as_days(array: Array) -> Array:
    """An array of NumPy's or Python's durations in days, NaN for a blank. Any other as it is."""
    if array.dtype.kind == "O" and array.size:
        is_duration = (cell is None or isinstance(cell, datetime.timedelta) for cell in array.flat)
        if all(is_duration):
            array = array.astype("timedelta64[us]")
    if array.dtype.kind != "m":
        return array
    return np.asarray(array / np.timedelta64(1, "D"))
