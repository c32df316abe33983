"""How the value changes with each of the user's columns.

An effect is the partial dependence (Friedman, 2001) less its mean: with the other columns z drawn
from the background, e(x) = E V(x, z) − E V(X, z). Its importance is the standard deviation of
e(X) over the logged states (Greenwell, Boehmke and McCarthy, 2018), in the units of the value.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, row_slices
from sparsetd.bases.inputs import Input
from sparsetd.predict.background import Background
from sparsetd.predict.drivers import (
    STEP_MEASURE,
    Driver,
    drivers_of,
    entries_per_state,
    input_of,
    known_mean,
    used_variables,
    values_of,
    variable_name,
)
from sparsetd.predict.effect_grids import Grid, Level, grid_of, level_of
from sparsetd.predict.value_function import ValueFunction

MAX_EFFECTS = 1000
"""Of more columns or features than this, only the most important are listed."""
MAX_LEVELS = 30
"""A category shows only its commonest levels, though rarer ones count in its importance."""

_HISTORY_BINS = 10
_RANK_TOLERANCE = 1e-9
"""An eigenvalue below this share of the largest is rounding error."""
_MAX_ENTRIES = 1 << 24
_MIN_AVERAGED_STATES = 2
"""A wide model averages over fewer states, to bound the work. One is exact if it is additive."""


@dataclass(frozen=True)
class Point:
    """How far the value lies above the average where a column is `at` a level; None is a blank."""

    at: Level
    """A number or a label of the column; None for a blank."""
    value: float
    """How far the value there lies above the average."""


@dataclass(frozen=True)
class Effect:
    """The curve or the levels of one column. A column that the model does not use has no points."""

    column: str
    """The name of the column, or of a part of the history."""
    importance: float
    """The standard deviation of the effect over the logged states, in the units of the value."""
    points: list[Point]
    """The effect at some of the column's values."""
    measure: str | None = None
    """For history, what `at` measures, such as "mean reward so far"."""


def find_effects(function: ValueFunction, background: Background) -> list[Effect]:
    """The effect of each column and of each signal's past, the most important first."""
    states = background.states
    if not len(states):
        return _linear_effects(function, background)
    is_used = used_variables(function)
    drivers = drivers_of(function)
    used = [driver for driver in drivers if is_used[driver.variables].any()]
    grids = [grid_of(function, driver, background) for driver in used]
    entries = sum(len(grid.values) for grid in grids) * entries_per_state(function)
    others = states[: max(_MAX_ENTRIES // max(entries, 1), _MIN_AVERAGED_STATES)]

    effects = {driver.name: Effect(driver.name, 0.0, []) for driver in drivers}
    for driver, grid in zip(used, grids, strict=True):
        dependence = _partial_dependence(function, driver, grid.values, others)
        effects[driver.name] = _effect(function, driver, grid, dependence)
    return sorted(effects.values(), key=lambda effect: -effect.importance)[:MAX_EFFECTS]


def _partial_dependence(
    function: ValueFunction, driver: Driver, settings: Floats, others: Floats
) -> Floats:
    """For each row of `settings`, the mean value of the `others` with the driver set to it."""
    values = np.empty((len(settings), len(others)))
    for rows in row_slices(len(settings), others.size, 1 << 20):
        states = np.tile(others, (len(settings[rows]), 1))
        states[:, driver.variables] = np.repeat(settings[rows], len(others), axis=0)
        values[rows] = values_of(function, states).reshape(-1, len(others))
    return _adjusted_means(values) if np.isnan(values).any() else values.mean(axis=1)


def _adjusted_means(values: Floats) -> Floats:
    """The mean of each row of a table with gaps, adjusted for the columns in which it has values.

    These are the least-squares means of the two-way layout (Yates, 1934). Plain means would credit
    a setting with the effect of whatever occurs beside it. Rows that share no column, even through
    others, keep the difference of their plain means.
    """
    means = known_mean(values)
    is_known = ~np.isnan(values)
    residuals = values - means[:, None]
    within_columns = np.nansum(residuals - known_mean(residuals.T), axis=1)
    overlaps = (is_known / np.maximum(is_known.sum(axis=0), 1)) @ is_known.T
    information = np.diag(is_known.sum(axis=1)) - overlaps
    inverse = np.linalg.pinv(information, rtol=_RANK_TOLERANCE, hermitian=True)
    return np.asarray(means + inverse @ within_columns)


def _effect(function: ValueFunction, driver: Driver, grid: Grid, dependence: Floats) -> Effect:
    is_known = ~np.isnan(dependence)
    settings = grid.values[is_known]
    shares = grid.shares[is_known]
    if not shares.any():
        return Effect(driver.name, 0.0, [])
    effects = dependence[is_known] - dependence[is_known][0]  # So that a flat curve is exactly 0.
    effects -= np.average(effects, weights=shares)
    importance = float(np.hypot.reduce(effects * np.sqrt(shares / shares.sum()), initial=0))

    lead = 0
    if len(driver.variables) > 1:
        if input_of(function, driver.variables[0]) is None:
            lead = _most_correlated(settings, effects)
        positions, effects = _binned(settings[:, lead], effects)
    else:
        shown = np.sort(np.argsort(-shares, kind="stable")[:MAX_LEVELS])
        positions = settings[shown, 0]
        effects = effects[shown]
    column = input_of(function, driver.variables[lead])
    return Effect(
        column=driver.name,
        importance=importance,
        points=_points(column, positions, effects),
        measure=_measure(function, driver.variables[lead]),
    )


def _points(column: Input | None, positions: Floats, effects: Floats) -> list[Point]:
    pairs = zip(positions.tolist(), effects.tolist(), strict=True)
    return [Point(level_of(column, position), effect) for position, effect in pairs]


def _measure(function: ValueFunction, variable: int) -> str | None:
    basis = function.basis
    if basis is None or variable < len(basis.inputs.used):
        return None
    if basis.history[variable - len(basis.inputs.used)].statistic == "step":
        return STEP_MEASURE
    return variable_name(function, variable)


def _most_correlated(summaries: Floats, effects: Floats) -> int:
    """The column of `summaries` that best tells their joint effect."""
    centred = summaries - summaries.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    return int(np.argmax(np.abs(effects @ centred) / np.where(norms > 0, norms, np.inf)))


def _binned(positions: Floats, effects: Floats) -> tuple[Floats, Floats]:
    """The mean position and effect within bins of about equal size. Ties share a bin."""
    below = np.searchsorted(np.sort(positions), positions)
    _, bins = np.unique(below * _HISTORY_BINS // len(positions), return_inverse=True)
    counts = np.bincount(bins)
    return np.bincount(bins, positions) / counts, np.bincount(bins, effects) / counts


def _linear_effects(function: ValueFunction, background: Background) -> list[Effect]:
    """e(x) = w·(x − mean), at both ends of each feature's range. A constant has no effect."""
    importance = np.abs(function.weights) * background.deviations
    varying = np.flatnonzero(background.deviations > 0)
    names = function.names
    effects = []
    for j in varying[np.argsort(-importance[varying], kind="stable")[:MAX_EFFECTS]]:
        ends = np.array([function.low[j], function.high[j]] if importance[j] else [])
        points = _points(None, ends, function.weights[j] * (ends - background.means[j]))
        effects.append(Effect(names[j], float(importance[j]), points))
    return effects
