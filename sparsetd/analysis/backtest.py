"""A backtest: refit on what was known at an earlier time, and compare with what followed.

Each episode that was live at the cutoff gets a forecast of Σ γʲ·r_j over its next steps. This is
out-of-time validation, where cross-validation holds out episodes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from sparsetd.analysis.accuracy import Accuracy, ratio_interval
from sparsetd.analysis.drift import diagnose_total
from sparsetd.analysis.outcomes import Outcomes, naive_forecasts
from sparsetd.analysis.refit import forecast, refit_options
from sparsetd.analysis.step_times import StepTimes
from sparsetd.analysis.window import Window, choose_window
from sparsetd.data.cutting import cut
from sparsetd.data.layout import Data
from sparsetd.data.panel import Panel, log_reading
from sparsetd.data.settling import settled
from sparsetd.data.trajectories import Trajectories
from sparsetd.errors import Diagnostic, FitError, InputError, quoted
from sparsetd.estimation.preparation import first_batches
from sparsetd.options.fit import MAX_HORIZON, FitOptions

UNLINKED_REASON = "The rows do not follow one another in episodes, so nothing says what came next."
_STEPS_AS_TIME = Diagnostic(
    "steps_as_time",
    "The dataset keeps no evenly spaced times, so the cutoff is a step of each episode, counted "
    "from 0. This tests how early steps predict later ones, and cannot show drift.",
)


@dataclass(frozen=True)
class Baselines:
    """Two forecasts that need no model, from as many steps before the cutoff as are predicted."""

    constant: Accuracy
    """Every episode earns and ends at the average rates of those steps."""
    recent_past: Accuracy
    """Each episode goes on earning its own mean reward of those steps."""


@dataclass(frozen=True)
class Backtest:
    """How a refit predicted the steps after a cutoff, or the reason why that cannot be told."""

    cutoff: str | float | None = None
    """The last time that the refit knew: an ISO date or a number, as the log's times are."""
    steps: int | None = None
    """How many steps after the cutoff were predicted."""
    n_episodes: int = 0
    """Those that were live at the cutoff, and seen after it."""
    n_censored: int = 0
    """Those of them that were cut off inside the window, for which the others stand in."""
    rmse: float | None = None
    """The root mean squared error of the episodes' predicted rewards in those steps."""
    rank_correlation: float | None = None
    """Spearman's, between the episodes' predicted and actual rewards."""
    total_ratio: float | None = None
    """The predicted total over the actual one."""
    total_ratio_interval: list[float] | None = None
    """At level 1 − delta, for the luck of the outcomes and the sampling error of the refit."""
    baselines: Baselines | None = None
    """The same measures for forecasts that need no model."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """`drift` or `missed_total`, and `steps_as_time`."""
    reason: str | None = None
    """Why there is no backtest."""


def backtest(
    data: Data,
    options: FitOptions,
    cutoff: str | float | None = None,
    steps: int | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> Backtest:
    """Backtest the model that `options` fit on `data`, over `steps` steps after `cutoff`.

    `options` must be those that were asked for, with nothing that was tuned on the later data.
    Raises `InputError` for a `cutoff` or `steps` of the wrong form.
    """
    steps = int(steps) if isinstance(steps, np.integer) else steps
    if steps is not None and not (isinstance(steps, int) and 1 <= steps <= MAX_HORIZON):
        raise InputError(f"steps is {quoted(steps)}; use a whole number from 1 to {MAX_HORIZON:,}.")
    if options.policy not in (None, "logged"):
        return Backtest(
            reason="What followed shows only the logged policy, so another cannot be backtested."
        )
    if not options.follows_log:
        return Backtest(
            reason="What followed shows only the logged policy, so a backtest is for its values, "
            "fitted by Elastic-Net-TD, Lasso-TD or LSTD."
        )
    data = settled(Data(first_batches(data.batches, options), data.layout))
    if not has_episodes(data):
        return Backtest(reason=UNLINKED_REASON)
    panel = Panel.of(data)
    times = StepTimes.of(panel)
    window = choose_window(panel, times, options, cutoff, steps)
    result = _test(panel, times, window, options, progress)
    notes = [_STEPS_AS_TIME] if times.counts_steps else []
    return replace(
        result, cutoff=window.cutoff, steps=window.steps, diagnostics=result.diagnostics + notes
    )


def _test(
    panel: Panel,
    times: StepTimes,
    window: Window,
    options: FitOptions,
    progress: Callable[[float], None],
) -> Backtest:
    steps = window.steps
    n_known = times.n_known(times.read(window.cutoff))
    past = cut(panel, n_known, times.stamp(n_known - 1))
    outcomes = Outcomes.of(panel.rewards, n_known, steps, options.gamma)
    if reason := lack_of_data(past, outcomes):
        return Backtest(reason=reason)
    try:
        refit = forecast(
            past, refit_options(options, steps), panel.ids[outcomes.episodes], progress
        )
    except (FitError, InputError) as error:
        return Backtest(reason=f"The data up to the cutoff cannot be fitted. {error}")

    weights = outcomes.weights(refit.values)
    is_scored = outcomes.is_complete
    weights = weights[is_scored]
    actual = outcomes.returns[is_scored]
    predicted = refit.values[is_scored]
    constant, recent_past = naive_forecasts(panel.rewards, n_known, steps, options.gamma)
    accuracy = Accuracy.of(predicted, actual, weights)
    interval = ratio_interval(predicted, actual, weights, refit.error_of_mean, options.delta)
    return Backtest(
        n_episodes=len(is_scored),
        n_censored=int(np.count_nonzero(~is_scored)),
        rmse=accuracy.rmse,
        rank_correlation=accuracy.rank_correlation,
        total_ratio=accuracy.total_ratio,
        total_ratio_interval=interval,
        baselines=Baselines(
            constant=Accuracy.of(np.full(len(actual), constant), actual, weights),
            recent_past=Accuracy.of(recent_past[outcomes.episodes[is_scored]], actual, weights),
        ),
        diagnostics=diagnose_total(panel.rewards, n_known, steps, interval, options.delta),
    )


def has_episodes(data: Data) -> bool:
    """Whether the rows follow one another, as a backtest needs."""
    return bool(log_reading(data) or Trajectories.of(data.batches).are_linked)


def lack_of_data(past: Data, outcomes: Outcomes) -> str | None:
    """Why nothing can be tested at a cutoff, if that is so."""
    if not any(batch.n for batch in past.batches):
        return "The span is too short: no episode has two steps by the cutoff."
    if not len(outcomes.episodes):
        return "No episode that was live at the cutoff has a reward after it."
    if not outcomes.is_identified:
        return (
            "The window outlasts the data: no episode is followed beyond step "
            f"{outcomes.n_seen.max()} after the cutoff. Use fewer steps or an earlier cutoff."
        )
    return None
