"""Numbers as a reader expects them."""

import math
from collections.abc import Mapping
from typing import Any

_MIN_GROUPED = 10_000
"""Smaller numbers have no comma, as in the SI, so that a year reads 2020."""
_SUFFIXES = {1e12: "T", 1e9: "B", 1e6: "M", 1e3: "k"}
_MAX_ABBREVIATED = 1e15


def format_number(value: float | None, digits: int = 4) -> str:
    """A number to `digits` significant digits, with an exponent only if it is tiny or huge."""
    if value is None:
        return "–"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0:.{digits - 1}g}"  # Adding 0 turns −0.0 into 0.0.
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = _fixed(value, decimals)
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_change(value: float) -> str:
    """A difference, with its sign."""
    return f"{'+' if value > 0 else ''}{format_number(value, 3)}"


def format_short(value: float, digits: int, largest: float) -> str:
    """One of some numbers of which `largest` sets the scale for all, as in 0.5M and 2M."""
    if not value or not _MIN_GROUPED <= largest < _MAX_ABBREVIATED:
        return format_number(value, digits)
    scale = next(scale for scale in _SUFFIXES if largest >= scale)
    return format_number(value / scale, digits) + _SUFFIXES[scale]


def format_level(level: object) -> str:
    """A value of a column: a label, a flag, a number, or None for a blank."""
    if isinstance(level, bool):
        return "yes" if level else "no"
    if isinstance(level, float):
        return format_number(level, 6)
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
    return [_fixed(round(value, decimals) + 0.0, decimals) for value in values]


def _fixed(value: float, decimals: int) -> str:
    separator = "," if abs(round(value, decimals)) >= _MIN_GROUPED else ""
    return f"{value:{separator}.{decimals}f}"
