"""Stepping down λ: the values to solve at on the way, and a warm start for each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats

NEARBY_RATIO = 0.7
"""A λ of at least this share of the last one is near enough for a warm start from it."""

_MANTISSAS = (7.5, 5.6, 4.2, 3.2, 2.4, 1.8, 1.3, 1.0)
"""Eight round numbers a decade, about evenly spaced in log λ."""

_MAX_DECADES = 16
"""Waypoints span no more decades than a float has digits."""

_FINE_RATIO = 0.9
_COARSE_RATIO = 0.35
_COARSE_BELOW = 1e-3
"""A waypoint is below the fine ratio times the λ before it. Under this share of the top of the
path the active set changes little, and the coarse ratio applies."""

_MAX_EXTRAPOLATION = 2
"""Weights are extrapolated by at most this many times the last step, since the path bends."""


@dataclass(frozen=True)
class Step:
    """A λ to solve at: one that the caller `requested`, or else a waypoint on the way to one."""

    lam: float
    requested: bool


@dataclass(frozen=True)
class PathPoint:
    """The solution `x` at λ = `lam`."""

    lam: float
    x: Floats


def with_waypoints(lambdas: Iterable[float], start: float, top: float) -> Iterator[Step]:
    """Each of the decreasing `lambdas`, after the waypoints that bridge a wide gap before it.

    `start` is the last λ solved, and `top` the smallest that selects nothing. Waypoints are round
    numbers that depend only on these, so a fit at one λ always walks the same way.
    """
    previous = start
    for lam in lambdas:
        if lam < NEARBY_RATIO * previous < np.inf:
            for waypoint in _round_numbers(high=previous, low=lam):
                ratio = _FINE_RATIO if waypoint > _COARSE_BELOW * top else _COARSE_RATIO
                if lam < waypoint < ratio * previous:
                    previous = waypoint
                    yield Step(waypoint, requested=False)
        previous = min(previous, lam)
        yield Step(lam, requested=True)


def _round_numbers(high: float, low: float) -> Iterator[float]:
    """The round numbers of each decade from that of `high` down to that of `low`."""
    first_exponent = int(np.floor(np.log10(high)))
    last_exponent = max(int(np.floor(np.log10(low))), first_exponent - _MAX_DECADES)
    for exponent in range(first_exponent, last_exponent - 1, -1):
        for mantissa in _MANTISSAS:
            # Parsed, not multiplied, so that it equals the number that a user would type.
            yield float(f"{mantissa}e{exponent}")


def warm_start(previous: PathPoint, last: PathPoint, lam: float) -> Floats:
    """The weights at `lam` if the path went straight on; one that would cross zero stops there."""
    if not lam < last.lam < previous.lam < np.inf:
        return last.x
    step_ratio = min((last.lam - lam) / (previous.lam - last.lam), _MAX_EXTRAPOLATION)
    x = last.x + step_ratio * (last.x - previous.x)
    return x * (x * last.x > 0)
