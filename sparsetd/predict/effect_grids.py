"""The settings of a driver at which its effect is measured, and how common each is."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.inputs import Input
from sparsetd.predict.drivers import Driver, input_of
from sparsetd.predict.value_function import ValueFunction

type Level = str | float | bool | None

_MAX_CURVE_POINTS = 25
_MAX_MEASURED_LABELS = 1000
_MAX_JOINT_SETTINGS = 128


@dataclass(frozen=True)
class Grid:
    """Settings of a driver's variables, one to a row."""

    values: Floats
    shares: Floats
    """In proportion to the logged states that each setting stands for."""


def grid_of(function: ValueFunction, driver: Driver, states: Floats) -> Grid:
    """A category's labels, a number's quantiles, or several variables as `states` pair them."""
    if len(driver.variables) > 1:
        settings = states[:_MAX_JOINT_SETTINGS, driver.variables]
        return Grid(settings, np.ones(len(settings)))
    (variable,) = driver.variables
    column = input_of(function, variable)
    if column and column.is_category:
        values, shares = _labels(column)
    else:
        values, shares = _numbers(column, states[:, variable])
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
    numbers = np.sort(sample[~np.isnan(sample)])
    if column and column.two_valued:  # One of the two may be too rare for the sample.
        values = np.array([column.low, column.high])
        high_share = (column.mean - column.low) / (column.high - column.low)
        counts = np.array([1 - high_share, high_share]) * len(numbers)
    else:
        values = np.unique(numbers)
        if len(values) > _MAX_CURVE_POINTS:
            # Chebyshev spacing puts more points in the tails, where quantiles lie far apart.
            levels = (1 - np.cos(np.linspace(0, np.pi, _MAX_CURVE_POINTS))) / 2
            values = np.unique(np.quantile(numbers, levels, method="nearest"))
        nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, numbers)
        counts = np.bincount(nearest, minlength=len(values)).astype(float)
    if column and column.has_blanks:
        return np.append(values, np.nan), np.append(counts, len(sample) - len(numbers))
    return values, counts
