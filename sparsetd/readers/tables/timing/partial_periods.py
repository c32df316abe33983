"""Which endings count in periods that some episodes were watched for only in part.

A survivor's last period is no step unless it was watched to its end. Whether a period counts must
not depend on whether the episode ended in it, so an ending counts only if the episode would
otherwise have been watched to the end of that period. Every step is then a whole period, and
neither the rate of ending nor the rewards are biased.

One `until` for all says how long that would have been. A column of them does not, since it stops
at the ending, so here it is inferred from the episodes that were cut off.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.censoring import Censoring
from sparsetd.readers.tables.timing.periods import Period

_MIN_SURVIVAL = 1e-12
"""Stands in for a factor of 0 in a product that is taken as a sum of logarithms."""


@dataclass(frozen=True)
class _FollowUp:
    """For each episode, when it was at risk, in periods: 3.5 is the middle of period 3."""

    entry: Floats
    exit: Floats
    is_cut_short: Mask
    """Whether it was cut off inside a period."""


def uncounted_endings(
    log: Log, period: Period, censoring: Censoring, last_period: Floats, is_cut_short: Mask
) -> Mask:
    """The terminated episodes whose last period is no step, where each has its own `until`.

    `last_period` is the index of each episode's last period, and `is_cut_short` marks the survivors
    that were watched for only a part of it.
    """
    if not is_cut_short.any():
        return np.zeros(log.n_episodes, bool)
    is_unfinished = _outlasts_the_log(log, period, censoring, last_period, is_cut_short)
    exits = np.where(is_unfinished, last_period, _exits(log, period, censoring, last_period))
    origins = period.origins(log.steps)
    follow_up = _FollowUp(
        entry=period.position(log.steps.time[log.steps.is_first], origins),
        exit=exits,
        is_cut_short=is_cut_short & ~is_unfinished,
    )
    endings = np.flatnonzero(log.terminated & ~is_unfinished)
    endings = endings[np.argsort(exits[endings], kind="stable")]
    chances = _censoring_chances(follow_up, start=exits[endings], stop=last_period[endings] + 1)
    is_uncounted = log.terminated & is_unfinished
    is_uncounted[endings] = _systematic_sample(chances)
    return is_uncounted


def _outlasts_the_log(
    log: Log, period: Period, censoring: Censoring, last_period: Floats, is_cut_short: Mask
) -> Mask:
    """The episodes whose last period was still running when the log stopped for everybody.

    The latest cut-off is taken for that moment, unless some episode is seen to begin a period after
    it, or more end after it than share it. A few may, as cancellations with notice do.
    """
    origins = period.origins(log.steps)
    end_of_log = censoring.until[~log.terminated].max()
    is_cut_there = is_cut_short & (censoring.until == end_of_log)
    ends_later = log.terminated & (censoring.stated > end_of_log)
    goes_on = period.start(last_period, origins) > end_of_log
    if goes_on.any() or ends_later.sum() >= is_cut_there.sum():
        return np.zeros(log.n_episodes, bool)
    end_positions = period.position(np.full(log.n_episodes, end_of_log), origins)
    return np.asarray(end_positions < last_period + 1)


def _exits(log: Log, period: Period, censoring: Censoring, last_period: Floats) -> Floats:
    """The position in its last period at which each episode ended or was cut off."""
    last_steps = log.steps[log.steps.is_last]
    ending_times = np.where(np.isnan(censoring.stated), last_steps.time, censoring.stated)
    times = np.where(log.terminated, ending_times, censoring.until)
    # An ending that an earlier batch held back comes back only in order to count.
    fills_period = np.isinf(times) | (log.terminated & (last_steps.n_rows == 0))
    origins = period.origins(log.steps)
    positions = period.position(np.where(fills_period, origins, times), origins)
    return np.where(fills_period, last_period + 1, np.maximum(positions, last_period))


def _censoring_chances(follow_up: _FollowUp, start: Floats, stop: Floats) -> Floats:
    """The probability that an episode at risk at each `start` is cut short before its `stop`.

    It is 1 − ∏(1 − dⱼ/nⱼ) over the times tⱼ in [start, stop), where dⱼ of the nⱼ episodes at risk
    are cut short: the estimator of Kaplan and Meier (1958), with censoring as the event. It assumes
    that censoring tells nothing of an episode's future. Of ties, the others leave first.
    """
    times, n_cut = np.unique(follow_up.exit[follow_up.is_cut_short], return_counts=True)
    entries = np.sort(np.minimum(follow_up.entry, follow_up.exit))
    n_entered = np.searchsorted(entries, times, "right")
    n_left = np.searchsorted(np.sort(follow_up.exit), times, "right")
    n_staying = n_entered - n_left
    survival = np.maximum(n_staying / (n_staying + n_cut), _MIN_SURVIVAL)
    cumulative = np.append(0, np.cumsum(np.log(survival)))
    before_start = cumulative[np.searchsorted(times, start)]
    before_stop = cumulative[np.searchsorted(times, stop)]
    return np.asarray(-np.expm1(before_stop - before_start))


def _systematic_sample(chances: Floats) -> Mask:
    """Pick items at these rates, with no random draw: where their rounded running sum steps up."""
    return np.asarray(np.diff(np.round(np.cumsum(chances)), prepend=0) > 0)
