"""The effects of a model's columns as curves and bars, all on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass

from sparsetd.predict.effects import Effect, Point
from sparsetd.report.charts import Chart, Series

_N_DRAWN = 24
"""More figures than this are not read, and make the page heavy."""
_MIN_CURVE_POINTS = 3


@dataclass(frozen=True)
class Bar:
    """A point's bar, from 0 to its value. `start` and `length` are shares of the common scale."""

    point: Point
    start: float
    length: float


@dataclass(frozen=True)
class EffectFigure:
    """A curve through an effect's numbers, and bars for its labels or its blank."""

    effect: Effect
    curve: Chart | None
    bars: list[Bar]
    zero: float
    """Where the average lies, as a share of the common scale."""


def effect_figures(effects: Sequence[Effect], y_title: str) -> list[EffectFigure]:
    """A figure for each of the most important effects that move the value."""
    drawn = [effect for effect in effects if effect.importance][:_N_DRAWN]
    values = [0.0, *(point.value for effect in drawn for point in effect.points)]
    return [_figure(effect, min(values), max(values), y_title) for effect in drawn]


def _figure(effect: Effect, low: float, high: float, y_title: str) -> EffectFigure:
    width = high - low or 1
    numbers = [(point.at, point.value) for point in effect.points if isinstance(point.at, float)]
    curve = None
    points = effect.points
    if len(numbers) >= _MIN_CURVE_POINTS:
        average = Series("", [(numbers[0][0], 0), (numbers[-1][0], 0)], css_class="guide")
        curve = Chart.linear(
            f"The value against {effect.column}",
            [Series("", numbers, css_class="c0"), average],
            x_title=effect.measure or effect.column,
            y_title=y_title,
            y_range=(low, high),
        )
        points = [point for point in points if point.at is None]
    bars = [
        Bar(each, (min(each.value, 0) - low) / width, abs(each.value) / width) for each in points
    ]
    return EffectFigure(effect, curve, bars, zero=-low / width)
