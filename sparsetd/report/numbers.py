"""Numbers as a reader expects them."""

import math
from collections.abc import Mapping
from typing import Any

_FIRST_YEAR = 1900
_LAST_YEAR = 2100
"""A column whose levels lie between these is taken to hold years, which have no comma."""
_SUFFIXES = {1e12: "T", 1e9: "B", 1e6: "M", 1e3: "k"}
_MIN_ABBREVIATED = 10_000
_MAX_ABBREVIATED = 1e15


def format_number(value: float | None, digits: int = 4) -> str:
    """A number to `digits` significant digits, with an exponent only if it is tiny or huge."""
    if value is None:
        return "–"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0:.{digits - 1}g}"  # Adding 0 turns −0.0 into 0.0.
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_change(value: float) -> str:
    """A difference, with its sign."""
    return f"{'+' if value > 0 else ''}{format_number(value, 3)}"


def format_short(value: float, digits: int, largest: float) -> str:
    """One of some numbers of which `largest` sets the scale for all, as in 0.5M and 2M."""
    if not value or not _MIN_ABBREVIATED <= largest < _MAX_ABBREVIATED:
        return format_number(value, digits)
    scale = next(scale for scale in _SUFFIXES if largest >= scale)
    return format_number(value / scale, digits) + _SUFFIXES[scale]


def are_years(*levels: float) -> bool:
    """Whether these values of a column could all be years."""
    return all(_FIRST_YEAR <= level <= _LAST_YEAR for level in levels)


def format_range(low: float, high: float) -> str:
    """The least and the greatest value of a column, as in "2015 to 2022" or "2,000 to 9,000"."""
    write = "{:g}".format if are_years(low, high) else format_number
    return f"{write(low)} to {write(high)}"


def format_level(level: object) -> str:
    """A value of a column: a label, a flag, a number, or None for a blank."""
    if isinstance(level, bool):
        return "yes" if level else "no"
    if isinstance(level, float):
        return f"{level:g}" if are_years(level) else format_number(level, 6)
    return "(blank)" if level is None else str(level)


def format_estimate(estimate: Mapping[str, Any]) -> list[str]:
    """An estimate and the ends of any interval, to the second digit of the interval's width."""
    if not estimate["interval"]:
        return [format_number(estimate["estimate"])]
    low, high = estimate["interval"]
    values = [estimate["estimate"], low, high]
    width = high - low
    if not 1e-7 < width < 1e12:
        return [format_number(value) for value in values]
    decimals = max(1 - math.floor(math.log10(width)), 0)
    return [f"{round(value, decimals) + 0.0:,.{decimals}f}" for value in values]
