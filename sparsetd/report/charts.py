"""The geometry of an x–y chart. A template draws it as SVG, in the page's own colours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sparsetd.report.numbers import are_years, format_short

Point = tuple[float, float]

# The edges of the plot, in the coordinates that the macro `chart` of figures.html draws in.
_RIGHT = 428
_TOP = 26
_BOTTOM = 226

_TICKS_WANTED = 5
_CHARACTER_WIDTH = 10
"""The width of a digit on a phone, where the labels are largest."""
_LABEL_GAP = 8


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
    whole: bool = False
    """Whether only whole numbers occur, as years do."""
    of_years: bool = False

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
            farthest = max(abs(self.low), abs(self.high))
            digits = 3 + max(0, math.floor(math.log10(farthest / step + 1)) - 1)
        if self.of_years:
            return [(self.position(value), f"{value:g}") for value in values]
        largest = max(map(abs, values), default=0)
        return [
            (self.position(value), format_short(value, digits, value if self.log else largest))
            for value in values
        ]

    @property
    def label_width(self) -> int:
        """The room that the longest label needs."""
        return _LABEL_GAP + _CHARACTER_WIDTH * max((len(text) for _, text in self.ticks), default=0)

    @property
    def spaced_ticks(self) -> list[tuple[float, str]]:
        """As many of the ticks as have room side by side."""
        ticks = self.ticks
        if len(ticks) < 2:
            return ticks
        gap = abs(ticks[1][0] - ticks[0][0])
        return ticks[:: math.ceil(self.label_width / gap)]

    def _tick_step(self) -> float:
        """A step of 1, 2 or 5 times a power of ten; whole decades on a wide logarithmic axis."""
        ideal = (self.high - self.low) / _TICKS_WANTED
        unit = 10.0 ** math.floor(math.log10(ideal))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= ideal * 0.9)
        if self.whole or (self.log and self.high - self.low > 1.5):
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
    def linear(
        cls,
        description: str,
        series: list[Series],
        *,
        x_title: str,
        y_title: str,
        y_range: Sequence[float] = (),
    ) -> Chart:
        """A chart with two linear axes that hold all its points, and any `y_range`."""
        y_axis = _y_axis(y_title, series, y_range)
        values = _x_values(series)
        low, high = _padded_range(values)
        whole = not any(value % 1 for value in values)
        start = y_axis.label_width
        x_axis = Axis(x_title, low, high, start, _RIGHT, whole=whole, of_years=are_years(*values))
        return cls(description=description, x=x_axis, y=y_axis, series=series)

    @classmethod
    def along_path(
        cls, description: str, series: list[Series], *, y_title: str, chosen_lambda: float
    ) -> Chart:
        """A chart over λ, on a logarithmic axis that falls to the right and cannot show λ = 0."""
        lambdas = [*_x_values(series), chosen_lambda]
        low, high = _padded_range([math.log10(lam) for lam in lambdas if lam])
        y_axis = _y_axis(y_title, series)
        title = "Penalty λ, from strong to weak"
        x_axis = Axis(title, low, high, start=_RIGHT, end=y_axis.label_width, log=True)
        return cls(
            description=description,
            x=x_axis,
            y=y_axis,
            series=series,
            chosen_lambda=chosen_lambda or None,
        )


def _x_values(all_series: list[Series]) -> list[float]:
    return [x for series in all_series for x, _ in series.points]


def _y_axis(title: str, all_series: list[Series], more: Sequence[float] = ()) -> Axis:
    """An axis that holds every point, every error bar, and `more`."""
    values = [*more, *(y for series in all_series for _, y in series.points)]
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
