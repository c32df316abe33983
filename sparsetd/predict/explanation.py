"""A state's value, split into a base and a contribution of each column."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, dense, reciprocal, stack
from sparsetd.data.observations import parse_observations
from sparsetd.predict.background import Background
from sparsetd.predict.drivers import (
    Driver,
    drivers_of,
    entries_per_state,
    used_variables,
    values_of,
)
from sparsetd.predict.observations import InputReader
from sparsetd.predict.shapley import Game, n_evaluations
from sparsetd.predict.value_function import ValueFunction

_ROUNDING = 1e-13
"""A contribution below this share of the value and the base is rounding error."""


@dataclass(frozen=True)
class Explanation:
    """`values` = `base` + the sum of each row of `contributions`, up to rounding."""

    values: Floats
    base: Floats
    """For each state, the value of the average state when it is asked about in the same way.

    It differs between states only with their allowed actions, and with whether they give the step.
    """
    columns: list[str]
    contributions: Floats
    """A row for each state, with an entry for each of `columns`."""


def explain(
    function: ValueFunction,
    background: Background,
    phi: Any = None,
    observations: Any = None,
    allowed: Any = None,
) -> Explanation:
    """The Shapley values of states that are given as `ValueFunction.answer` takes them.

    Observations are explained by their columns and step, and `phi` by its features. A query has
    no other history, so its value is a mean over histories and the past contributes nothing.
    """
    values = function.answer(phi, observations, allowed=allowed, sweeps_steps=False).values
    if _is_linear(function, background, phi is not None):
        columns = function.names
        base = np.full(len(values), background.means @ function.weights)
        contributions = (
            _features(function, phi, observations) - background.means
        ) * function.weights
    else:
        drivers = _queried_drivers(function)
        columns = [driver.name for driver in drivers]
        states = _variables(function, phi, observations)
        masks = None
        if function.actions and allowed is not None:
            masks = function.actions.read_mask(allowed, len(values))
        base, contributions = _shapley_values(function, background, drivers, states, values, masks)
    return _reconciled(values, base, columns, contributions)


def explanation_work(function: ValueFunction, background: Background, of_phi: bool = False) -> int:
    """About how many numbers it takes to explain one state, given as features if `of_phi`."""
    if _is_linear(function, background, of_phi):
        return len(function.weights)
    is_used = used_variables(function)
    n_players = sum(bool(is_used[each.variables].any()) for each in _queried_drivers(function))
    return n_evaluations(n_players) * len(background.states) * entries_per_state(function)


def _is_linear(function: ValueFunction, background: Background, of_phi: bool) -> bool:
    return not len(background.states) or (of_phi and function.basis is not None)


def _queried_drivers(function: ValueFunction) -> list[Driver]:
    drivers = drivers_of(function)
    if function.basis is None or function.query_steps:
        return drivers
    return drivers[: len(function.basis.inputs.used)]


def _features(function: ValueFunction, phi: Any, observations: Any) -> Floats:
    return dense(stack(list(function.read_states(phi, observations).blocks)))


def _variables(function: ValueFunction, phi: Any, rows: Any) -> Floats:
    """The inputs of each state and, if the model takes one, its step or NaN."""
    if function.basis is None:
        return _features(function, phi, rows)
    observations = parse_observations("observations", rows)
    inputs = InputReader(function.basis.inputs).read(observations)
    steps = function.query_steps
    return np.column_stack([inputs, steps.read(rows, observations)]) if steps else inputs


def _shapley_values(
    function: ValueFunction,
    background: Background,
    drivers: list[Driver],
    states: Floats,
    values: Floats,
    masks: Mask | None,
) -> tuple[Floats, Floats]:
    """The base of each state, and the contribution of each driver to it."""
    is_used = used_variables(function)
    driver_of = np.zeros(states.shape[1], int)
    for index, driver in enumerate(drivers):
        driver_of[driver.variables] = index
    base = np.empty(len(states))
    contributions = np.zeros((len(states), len(drivers)))
    for row, state in enumerate(states):
        lacks_step = function.query_steps is not None and np.isnan(state[-1])
        width = len(state) - int(lacks_step)
        others = background.states[:, :width]
        matters = is_used[:width] & (others != state[:width]).any(axis=0)
        players = np.unique(driver_of[:width][matters])
        mask = None if masks is None else masks[row]
        game = Game(
            f=functools.partial(values_of, function, allowed=mask),
            state=state[:width],
            background=others,
            player_of=np.where(matters, np.searchsorted(players, driver_of[:width]), 0),
            n_players=len(players),
            value=float(values[row]),
        )
        base[row], contributions[row, players] = game.solve()
    return base, contributions


def _reconciled(
    values: Floats, base: Floats, columns: list[str], contributions: Floats
) -> Explanation:
    """Share out what the contributions miss of each value, in proportion to their sizes.

    That is rounding error, unless a linear form stood in for a value that is clipped or greedy.
    """
    sizes = np.abs(contributions)
    is_rounding = sizes <= _ROUNDING * (np.abs(values) + np.abs(base))[:, None]
    contributions[is_rounding] = 0
    sizes[is_rounding] = 0
    totals = sizes.sum(axis=1)
    remainders = values - base - contributions.sum(axis=1)
    contributions += sizes * (remainders * reciprocal(totals))[:, None]
    return Explanation(values, np.where(totals > 0, base, values), columns, contributions)
