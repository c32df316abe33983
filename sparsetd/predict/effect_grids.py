"""The settings of a driver at which its effect is measured, and how common each is."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.inputs import Input
from sparsetd.predict.background import Background
from sparsetd.predict.drivers import Driver, input_of, variable_name
from sparsetd.predict.value_function import ValueFunction

type Level = str | float | bool | None

_MAX_CURVE_POINTS = 25
_MAX_MEASURED_LABELS = 1000
_MAX_JOINT_SETTINGS = 128
_MAX_LOST_VARIANCE = 0.1
"""Quantiles that miss more of a column's variance have lost a tail, and not just rounded."""


@dataclass(frozen=True)
class Grid:
    """Settings of a driver's variables, one to a row."""

    values: Floats
    shares: Floats
    """In proportion to the logged states that each setting stands for."""


def grid_of(function: ValueFunction, driver: Driver, background: Background) -> Grid:
    """A category's labels, a number's quantiles, or several variables as the states pair them."""
    states = background.states
    if len(driver.variables) > 1:
        settings = states[:_MAX_JOINT_SETTINGS, driver.variables]
        return Grid(settings, np.ones(len(settings)))
    (variable,) = driver.variables
    column = input_of(function, variable)
    if column and column.is_category:
        values, shares = _labels(column)
    else:
        values, shares = _numbers(column, states[:, variable])
        if column and column.has_blanks:
            blank = _blank_share(function, background, variable)
            values = np.append(values, np.nan)
            shares = np.append(shares * (1 - blank), blank)
    return Grid(values[:, None], shares)


def level_of(column: Input | None, value: float) -> Level:
    """A variable's value as the user wrote it: a label, a flag or a number; None for a blank."""
    if np.isnan(value):
        return None
    if column and column.is_category:
        return column.codes[int(value)] if column.numbered else column.labels[int(value)]
    return bool(value) if column and column.is_flag and value in (0, 1) else value


def _labels(column: Input) -> tuple[Floats, Floats]:
    shares = np.array(column.shares)
    commonest = np.sort(np.argsort(-shares, kind="stable")[:_MAX_MEASURED_LABELS])
    return np.where(commonest < len(column.labels), commonest, np.nan), shares[commonest]


def _numbers(column: Input | None, sample: Floats) -> tuple[Floats, Floats]:
    """Some of a variable's numbers, and the share of all its numbers that each stands for."""
    numbers = np.sort(sample[~np.isnan(sample)])
    if column and column.two_valued:  # One of the two may be too rare for the sample.
        values = np.array([column.low, column.high])
        high_share = (column.mean - column.low) / (column.high - column.low)
        return values, np.array([1 - high_share, high_share])
    values = np.unique(numbers)
    if len(values) > _MAX_CURVE_POINTS:
        # Chebyshev spacing puts more points in the tails, where quantiles lie far apart.
        levels = (1 - np.cos(np.linspace(0, np.pi, _MAX_CURVE_POINTS))) / 2
        values = np.unique(np.quantile(numbers, levels, method="nearest"))
    nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, numbers)
    shares = np.bincount(nearest, minlength=len(values)) / max(len(numbers), 1)
    return _with_tail(column, values, shares) if column and len(values) else (values, shares)


def _with_tail(column: Input, values: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The grid with the column's farthest number, at the share that restores its variance.

    A few huge numbers can hold most of a column's variance, and lie beyond every quantile.
    """
    variance = column.deviation**2
    kept = shares @ (values - column.mean) ** 2
    farthest = max(column.low, column.high, key=lambda end: abs(end - column.mean))
    if kept >= (1 - _MAX_LOST_VARIANCE) * variance or values[0] <= farthest <= values[-1]:
        return values, shares
    share = (variance - kept) / ((farthest - column.mean) ** 2 - kept)
    place = np.searchsorted(values, farthest)
    return np.insert(values, place, farthest), np.insert(shares * (1 - share), place, share)


def _blank_share(function: ValueFunction, background: Background, variable: int) -> float:
    """The mean of the column's indicator of blanks, which counts those too rare for the states."""
    indicator = f"{variable_name(function, variable)} missing"
    is_table = function.basis and function.basis.tabular
    if not is_table and indicator in function.names:
        return float(background.means[function.names.index(indicator)])
    return float(np.isnan(background.states[:, variable]).mean())
