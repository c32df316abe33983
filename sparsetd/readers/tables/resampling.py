"""Unevenly timed rows as one step for each period.

The rewards in a period add up. A *silent* period, which has no row, pays 0. Measurements and
actions are filled in by last observation carried forward. A propensity is not: it is the chance of
one decision, so only a period that has just that decision keeps it.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.errors import TooLargeError
from sparsetd.readers.tables.censoring import Censoring
from sparsetd.readers.tables.partial_periods import uncounted_endings
from sparsetd.readers.tables.periods import Period
from sparsetd.readers.tables.steps import Log, Steps, last_true_index

MAX_PERIODS = 50_000_000


@dataclass(frozen=True)
class Resampled:
    """A log with a step for each period, and the rows that went into those."""

    log: Log
    rows: Steps
    bins: Indices
    """The step of each of `rows`."""
    lost_rows: bool
    """Whether rows were left out because their period was observed only in part."""


def resample(log: Log, period: Period, censoring: Censoring, arriving: bool) -> Resampled:
    steps = log.steps
    origins = period.origins(steps)
    period_index = period.index(steps.time, origins[steps.episode])
    is_observed = steps.time <= censoring.until[steps.episode]
    terminated = log.terminated
    if censoring.is_administrative:  # An episode that ends later is cut off.
        terminated = terminated & is_observed[steps.is_last]
    last_period, fully_observed = _last_periods(
        replace(log, terminated=terminated), period, censoring, period_index[steps.is_last]
    )
    if arriving:  # The reward of a period that was seen only in part would count as a whole one's.
        last_period = np.where(fully_observed, last_period, last_period - 1)
        terminated = terminated & fully_observed
        fully_observed = np.ones(log.n_episodes, bool)

    is_kept = is_observed & (period_index <= last_period[steps.episode])
    lost_rows = bool((is_observed & ~is_kept & (steps.n_rows > 0)).any())
    first_period = period_index[steps.is_first]
    n_periods = _checked_counts(
        np.where(is_kept[steps.is_first], last_period - first_period + 1, 0)
    )
    # All episodes' periods stand end to end in bins. Bin b of episode e is period b + shift[e].
    shift = first_period - (np.cumsum(n_periods) - n_periods)
    steps = steps[is_kept]
    bins = (period_index[is_kept] - shift[steps.episode]).astype(int)
    episode = np.repeat(np.arange(len(n_periods)), n_periods)
    start_times = period.start(shift[episode] + np.arange(len(episode)), origins[episode])
    periods = _aggregate(steps, bins, episode, start_times, arriving)
    log = replace(log, steps=periods, terminated=terminated, fully_observed=fully_observed)
    return Resampled(log, steps, bins, lost_rows)


def _last_periods(
    log: Log, period: Period, censoring: Censoring, last_row_period: Floats
) -> tuple[Floats, Mask]:
    """The index of each episode's last period, and whether it counts as observed to its end.

    In a period that administrative censoring cuts into, nobody is seen to survive. Those who ended
    in it do not count either, or ending would look likelier than it is.
    """
    terminated = log.terminated
    origins = period.origins(log.steps)
    is_known = np.isfinite(censoring.until)
    until = np.where(is_known, censoring.until, origins)
    until_period = np.where(is_known, period.index(until, origins), last_row_period)
    is_partial = is_known & (period.elapsed_share(until, origins) < 1)
    if not censoring.is_administrative:
        is_cut_short = is_partial & ~terminated
        is_uncounted = uncounted_endings(log, period, censoring, until_period, is_cut_short)
        return until_period, ~is_cut_short & ~is_uncounted
    ending_counts = terminated & ((last_row_period < until_period) | terminated.all())
    last_period = np.where(ending_counts, last_row_period, until_period)
    return last_period, ending_counts | ~is_partial


def _checked_counts(n_periods: Floats) -> Indices:
    """Each episode's number of periods as an integer, unless there are too many in all."""
    if not n_periods.sum() <= MAX_PERIODS:  # Written so that NaN is refused too.
        raise TooLargeError(
            f"That period gives {n_periods.sum():.3g} steps, and the limit is {MAX_PERIODS:,}; use "
            "a longer period, or check until and the times."
        )
    return n_periods.astype(int)


def _aggregate(
    rows: Steps, bins: Indices, episode: Indices, start_times: Floats, arriving: bool
) -> Steps:
    """One step for each bin, given the bin of each row and the episode and start of each bin.

    Rewards that follow a state must not come before it, so under `leaving` a period's state is that
    at its first time. Under `arriving` it is the last, and in a silent period the last before it.
    """
    n_bins = len(episode)
    positions = np.arange(len(bins))
    # Of several assignments to one bin the last stands. A silent bin takes the row before it.
    latest_row = np.zeros(n_bins, int)
    latest_row[bins] = positions
    latest_row = np.maximum.accumulate(latest_row)

    state_row = latest_row.copy()
    if not arriving and n_bins:
        opens_bin = np.append(True, np.diff(bins) > 0)
        is_at_first_time = rows.time == rows.time[last_true_index(opens_bin)]
        state_row[bins[is_at_first_time]] = positions[is_at_first_time]
    state_index = rows.latest_index[latest_row]
    state_index[bins] = rows.state_index[state_row[bins]]
    actions = rows.action[last_true_index(rows.is_first | (rows.action >= 0))]

    # A blank reward makes its period's sum NaN, and the error should name the row that is blank.
    row_number = rows.row_number[latest_row]
    lacks_reward = np.isnan(rows.reward)
    row_number[bins[lacks_reward]] = rows.row_number[lacks_reward]
    return Steps(
        episode=episode,
        time=start_times,
        state_index=state_index,
        latest_index=rows.latest_index[latest_row],
        reward=np.bincount(bins, rows.reward, n_bins).astype(float),
        action=actions[state_row],
        propensity=_sole_propensities(rows, bins, state_row),
        row_number=row_number,
        n_rows=np.bincount(bins, rows.n_rows, n_bins).astype(np.int32),
    )


def _sole_propensities(rows: Steps, bins: Indices, state_row: Indices) -> Floats:
    """For each bin, the propensity of its `state_row` if no other row has an action; else NaN."""
    n_decisions = np.bincount(bins[rows.action >= 0], minlength=len(state_row))
    return np.where(n_decisions == 1, rows.propensity[state_row], np.nan)


def carry_forward(states: Floats, steps: Steps, columns: Indices) -> None:
    """Fill each blank in these columns of `states`, in place, with its episode's last value."""
    is_first = steps.is_first
    for j in columns:
        values = states[steps.latest_index, j]
        states[steps.latest_index, j] = values[last_true_index(is_first | ~np.isnan(values))]
