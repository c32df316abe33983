"""Unevenly timed rows as one step for each period.

The rewards in a period add up. A *silent* period, which has no row, pays 0. Measurements and
actions are filled in by last observation carried forward. A propensity is not: it is the chance of
one decision, so only a period that has just that decision keeps it.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.entries import constant
from sparsetd.readers.tables.rows.steps import Steps, last_true_index
from sparsetd.readers.tables.timing.extents import Extents
from sparsetd.readers.tables.timing.periods import Period


@dataclass(frozen=True)
class Resampled:
    """A step for each period, and the rows that went into those."""

    periods: Steps
    rows: Steps
    bins: Indices
    """The step of each of `rows`."""


def resample(
    rows: Steps, period: Period, extents: Extents, n_skipped: Indices, arriving: bool
) -> Resampled:
    """Each episode's periods after the first `n_skipped`. Its first row lies in the next one."""
    period_index = period.index(rows.time, extents.origin[rows.episode])
    is_observed = rows.time <= extents.until[rows.episode]
    is_kept = is_observed & (period_index < (extents.first_period + extents.n_steps)[rows.episode])
    n_periods = extents.n_steps - n_skipped
    # All episodes' periods stand end to end in bins. Bin b of episode e is period b + shift[e].
    shift = extents.first_period + n_skipped - (np.cumsum(n_periods) - n_periods)
    rows = rows[is_kept]
    bins = (period_index[is_kept] - shift[rows.episode]).astype(int)
    episode = np.repeat(np.arange(len(n_periods)), n_periods)
    start_times = period.start(shift[episode] + np.arange(len(episode)), extents.origin[episode])
    return Resampled(_aggregate(rows, bins, episode, start_times, arriving), rows, bins)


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
    latest_index = rows.latest_index[latest_row]
    state_index = latest_index.copy()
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
        latest_index=latest_index,
        reward=np.bincount(bins, rows.reward, n_bins).astype(float, copy=False),
        action=actions[state_row],
        propensity=_sole_propensities(rows, bins, state_row),
        row_number=row_number,
        n_rows=np.bincount(bins, rows.n_rows, n_bins).astype(np.int32),
    )


def _sole_propensities(rows: Steps, bins: Indices, state_row: Indices) -> Floats:
    """For each bin, the propensity of its `state_row` if no other row has an action; else NaN."""
    if np.isnan(rows.propensity).all():
        return constant(np.nan, len(state_row))
    n_decisions = np.bincount(bins[rows.action >= 0], minlength=len(state_row))
    return np.where(n_decisions == 1, rows.propensity[state_row], np.nan)


def carry_forward(states: Floats, steps: Steps, columns: Indices) -> None:
    """Fill each blank in these columns of `states`, in place, with its episode's last value."""
    is_first = steps.is_first
    for j in columns:
        values = states[steps.latest_index, j]
        if (is_blank := np.isnan(values)).any():
            states[steps.latest_index, j] = values[last_true_index(is_first | ~is_blank)]
