"""The geometry of an x–y chart. A template draws it as SVG, in the page's own colours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sparsetd.report.wording import format_number

Point = tuple[float, float]

# The edges of the plot, in the coordinates that the macro `chart` of figures.html draws in.
_LEFT = 60
_RIGHT = 428
_TOP = 26
_BOTTOM = 226

_TICKS_WANTED = 5


@dataclass(frozen=True)
class Series:
    """A line, or a set of dots. One without a name is left out of the legend."""

    name: str
    points: Sequence[Point]
    css_class: str
    dots: bool = False
    half_widths: Sequence[float] = ()
    """Half the length of each point's error bar."""


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto positions from `start` to `end`.

    On a `log` axis, `low` and `high` are logarithms to base 10.
    """

    title: str
    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def position(self, value: float) -> float:
        scaled = math.log10(value) if self.log else value
        fraction = (scaled - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The position and the label of each tick."""
        step = self._tick_step()
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        if self.log:
            values = [10 ** (multiple * step) for multiple in multiples]
            digits = 2
        else:
            values = [multiple * step for multiple in multiples]
            # Ticks that are close together but far from 0 need more digits to differ.
            digits = 3 + max(0, math.floor(math.log10(abs(self.high) / step + 1)) - 1)
        return [(self.position(value), format_number(value, digits)) for value in values]

    def _tick_step(self) -> float:
        """A step of 1, 2 or 5 times a power of ten; whole decades on a wide logarithmic axis."""
        ideal = (self.high - self.low) / _TICKS_WANTED
        unit = 10.0 ** math.floor(math.log10(ideal))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= ideal * 0.9)
        if self.log and self.high - self.low > 1.5:
            return max(step, 1)
        return step


@dataclass(frozen=True)
class Chart:
    """Series on two axes. The description is for screen readers."""

    description: str
    x: Axis
    y: Axis
    series: list[Series]
    chosen_lambda: float | None = None
    """Where a vertical line is drawn."""

    @classmethod
    def linear(cls, description: str, series: list[Series], *, x_title: str, y_title: str) -> Chart:
        """A chart with two linear axes that hold all its points."""
        low, high = _padded_range(_x_values(series))
        x_axis = Axis(x_title, low, high, start=_LEFT, end=_RIGHT)
        return cls(description=description, x=x_axis, y=_y_axis(y_title, series), series=series)

    @classmethod
    def along_path(
        cls, description: str, series: list[Series], *, y_title: str, chosen_lambda: float
    ) -> Chart:
        """A chart over λ, on a logarithmic axis that falls to the right and cannot show λ = 0."""
        lambdas = [*_x_values(series), chosen_lambda]
        low, high = _padded_range([math.log10(lam) for lam in lambdas if lam])
        x_axis = Axis(
            "Penalty λ, from strong to weak", low, high, start=_RIGHT, end=_LEFT, log=True
        )
        return cls(
            description=description,
            x=x_axis,
            y=_y_axis(y_title, series),
            series=series,
            chosen_lambda=chosen_lambda or None,
        )


def _x_values(all_series: list[Series]) -> list[float]:
    return [x for series in all_series for x, _ in series.points]


def _y_axis(title: str, all_series: list[Series]) -> Axis:
    """An axis that holds every point and every error bar."""
    values = [y for series in all_series for _, y in series.points]
    for series in all_series:
        for (_, y), half_width in zip(series.points, series.half_widths, strict=False):
            values += [y - half_width, y + half_width]
    low, high = _padded_range(values)
    return Axis(title, low, high, start=_BOTTOM, end=_TOP)


def _padded_range(values: list[float]) -> tuple[float, float]:
    """The range of the values with a margin, which keeps it from being empty if all are equal."""
    low = min(values)
    high = max(values)
    margin = max(0.04 * (high - low), 1e-6 * abs(high)) or 1
    return low - margin, high + margin
