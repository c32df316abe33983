"""The cutoff of a backtest, and how many steps after it are predicted."""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.analysis.step_times import StepTimes
from sparsetd.data.panel import Panel
from sparsetd.options.fit import MAX_HORIZON, FitOptions

_MIN_ACTIVE_SHARE = 0.2
"""The data's span ends when it has thinned out to this share of its most episodes at one time."""

_HELD_OUT_PARTS = 3
"""A default window takes at most a third of the span, so the refit still resembles the model."""


@dataclass(frozen=True)
class Window:
    cutoff: str | float
    """In the user's terms."""
    steps: int


def choose_window(
    panel: Panel,
    times: StepTimes,
    options: FitOptions,
    cutoff: str | float | None,
    steps: int | None,
) -> Window:
    """Fill in what the user left out, so that the window ends no later than the data's span.

    It is as long as the model looks ahead: its horizon, or 1/(1 − γ). A default cutoff leaves two
    thirds of the span before it, or half if that makes room for a whole horizon.
    """
    rewards = panel.rewards
    last_steps = np.full(panel.n_episodes, -1)
    np.maximum.at(last_steps, rewards.episode, rewards.step)
    has_rewards = last_steps >= 0
    entries = times.known(np.full(panel.n_episodes, rewards.step.min()))[has_rewards]
    end = _end_of_span(entries, times.known(last_steps)[has_rewards], times.spacing.tolerance)

    if steps is None:
        if cutoff is None:
            span = int(times.spacing.count(entries, end).max()) + 1
            fits_horizon = options.horizon is not None and 2 * options.horizon <= span
            room = span if fits_horizon else span // _HELD_OUT_PARTS
        else:
            room = int((times.n_known(end) - times.n_known(times.read(cutoff))).min())
        steps = max(1, min(room, _steps_ahead(options), int(last_steps.max())))
    if cutoff is not None:
        return Window(times.write(times.read(cutoff)), steps)
    start_of_window = float(times.spacing.shift(np.array(end), -steps))
    return Window(times.write(times.rounded_up(start_of_window)), steps)


def _steps_ahead(options: FitOptions) -> int:
    if options.horizon:
        return options.horizon
    effective_horizon = 1 / (1 - options.gamma) if options.gamma < 1 else math.inf
    return round(min(effective_horizon, MAX_HORIZON))


def _end_of_span(entries: Floats, exits: Floats, tolerance: float) -> float:
    """The last time with enough episodes under way. A few stragglers would make a poor test."""
    exits = np.sort(exits)
    n_entered = np.searchsorted(np.sort(entries), exits + tolerance, "right")
    n_active = n_entered - np.searchsorted(exits, exits - tolerance)
    return float(exits[n_active >= _MIN_ACTIVE_SHARE * n_active.max()][-1])
