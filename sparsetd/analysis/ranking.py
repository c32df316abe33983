"""Which of several fits' options predicts best: their backtests on one window, compared in pairs.

Every refit knows the same past and forecasts the same episodes. The test is that of Diebold and
Mariano (1995) for equal squared error, over independent episodes in place of times.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from sparsetd._utils.arrays import Floats
from sparsetd.analysis.accuracy import MIN_EPISODES, Accuracy
from sparsetd.analysis.backtest import UNLINKED_REASON, has_episodes, lack_of_data
from sparsetd.analysis.outcomes import Outcomes, naive_forecasts
from sparsetd.analysis.refit import forecast, refit_options
from sparsetd.analysis.step_times import StepTimes
from sparsetd.analysis.window import choose_window
from sparsetd.data.cutting import cut
from sparsetd.data.layout import Data
from sparsetd.data.panel import Panel
from sparsetd.data.settling import settled
from sparsetd.errors import FitError, InputError
from sparsetd.options.fit import FitOptions

_FALSE_WIN_CHANCE = 0.05
"""The chance of calling any winner among equals. The pairs share it, by Bonferroni's rule."""
_MIN_GAIN = 0.01
"""Nearly equal forecasts can differ consistently. Less than this share of the error is no win."""


@dataclass(frozen=True)
class Entry:
    """How one set of options predicted."""

    rmse: float
    """The root mean squared error of the episodes' predicted rewards."""
    is_beaten: bool
    """Whether the entry with the least error is better by more than chance explains."""


@dataclass(frozen=True)
class Ranking:
    """An entry for each set of options, or the reason why they cannot be ranked."""

    entries: list[Entry] = field(default_factory=list)
    constant_rmse: float | None = None
    """The error of one forecast for all episodes."""
    cutoff: str | float | None = None
    steps: int | None = None
    counts_steps: bool = False
    """Whether the cutoff is a step of each episode, since the data keeps no times."""
    n_episodes: int = 0
    reason: str | None = None


def rank(
    data: Data,
    contenders: Sequence[FitOptions],
    progress: Callable[[float], None] = lambda done: None,
) -> Ranking:
    """Rank options for the logged policy's values, which must share `gamma` and `horizon`."""
    data = settled(data)
    if not has_episodes(data):
        return Ranking(reason=UNLINKED_REASON)
    panel = Panel.of(data)
    times = StepTimes.of(panel)
    gamma = contenders[0].gamma
    window = choose_window(panel, times, contenders[0], None, None)
    n_known = times.n_known(times.read(window.cutoff))
    past = cut(panel, n_known, times.stamp(n_known - 1))
    outcomes = Outcomes.of(panel.rewards, n_known, window.steps, gamma)
    if reason := lack_of_data(past, outcomes):
        return Ranking(reason=reason)

    ids = panel.ids[outcomes.episodes]
    predicted = np.empty((len(contenders), len(ids)))

    def report(n_finished: int, done: float) -> None:
        progress((n_finished + done) / len(contenders))

    try:
        for i, options in enumerate(contenders):
            refit = refit_options(options, window.steps)
            predicted[i] = forecast(past, refit, ids, functools.partial(report, i)).values
    except (FitError, InputError) as error:
        return Ranking(reason=f"The earlier part of the data cannot be fitted alone. {error}")

    is_scored = outcomes.is_complete
    weights = outcomes.weights(predicted.mean(axis=0))[is_scored]
    actual = outcomes.returns[is_scored]
    constant, _ = naive_forecasts(panel.rewards, n_known, window.steps, gamma)
    return Ranking(
        entries=compare_forecasts(predicted[:, is_scored], actual, weights),
        constant_rmse=Accuracy.of(np.full(len(actual), constant), actual, weights).rmse,
        cutoff=window.cutoff,
        steps=window.steps,
        counts_steps=times.counts_steps,
        n_episodes=len(ids),
    )


def compare_forecasts(predicted: Floats, actual: Floats, weights: Floats) -> list[Entry]:
    """An entry for each row of `predicted`, by a paired t-test of its squared errors."""
    rmses = [Accuracy.of(row, actual, weights).rmse for row in predicted]
    best = int(np.argmin(rmses))
    shares = weights / weights.sum()
    n_effective = 1 / (shares @ shares)
    if round(n_effective) < MIN_EPISODES or not max(rmses):
        return [Entry(rmse, False) for rmse in rmses]

    squares = ((predicted - actual) / max(rmses)) ** 2
    excess = squares - squares[best]
    means = excess @ shares
    errors = np.linalg.norm((excess - means[:, None]) * shares, axis=1)
    errors *= np.sqrt(n_effective / (n_effective - 1))
    n_pairs = max(math.comb(len(rmses), 2), 1)
    quantile = -stdtrit(n_effective - 1, _FALSE_WIN_CHANCE / (2 * n_pairs))
    is_beaten = (means > quantile * errors) & (rmses[best] < (1 - _MIN_GAIN) * np.array(rmses))
    return [Entry(*pair) for pair in zip(rmses, is_beaten.tolist(), strict=True)]
