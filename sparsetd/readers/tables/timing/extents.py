"""How many steps each episode of a log has, and how its last one ends."""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.entries import Entries, constant
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.censoring import Censoring
from sparsetd.readers.tables.timing.fill_limit import FillLimit
from sparsetd.readers.tables.timing.partial_periods import uncounted_endings
from sparsetd.readers.tables.timing.periods import Period


@dataclass(frozen=True)
class Extents(Entries):
    """Arrays with an entry for each episode."""

    n_steps: Indices
    ends: Mask
    """Whether it ends in its last step."""
    whole: Mask
    """Whether that step counts as observed to its end."""
    origin: Floats
    """The time that its periods count from."""
    first_period: Floats
    until: Floats
    stated: Floats
    """These two are as in `Censoring`."""


def extents_of_rows(n_rows: Indices, terminated: Mask) -> Extents:
    """The extents where each row is a step."""
    n = len(n_rows)
    unknown = constant(np.nan, n)
    return Extents(n_rows, terminated, np.ones(n, bool), unknown, unknown, unknown, unknown)


def extents_of_periods(
    log: Log,
    period: Period,
    censoring: Censoring,
    by_default: Mask,
    arriving: bool,
    limit: FillLimit,
) -> Extents:
    """The extents up to each episode's censoring time. Only its first and last row matter.

    `by_default` marks the episodes that the option `ending` terminates. Under one `until` for all,
    they run up to it and end there, not at their last row.
    """
    first_times = log.steps.time[log.steps.is_first]
    last_times = log.steps.time[log.steps.is_last]
    origins = period.origins(log.steps)
    if censoring.is_administrative:  # An episode that ends later is cut off.
        terminated = log.terminated & (last_times <= censoring.until)
    else:
        terminated = log.terminated | by_default
    last_period, whole = _last_periods(
        replace(log, terminated=terminated), period, censoring, period.index(last_times, origins)
    )
    if arriving:  # The reward of a period that was seen only in part would count as a whole one's.
        last_period = np.where(whole, last_period, last_period - 1)
        terminated = terminated & whole
        whole = np.ones(log.n_episodes, bool)
    first_period = period.index(first_times, origins)
    has_steps = (first_times <= censoring.until) & (first_period <= last_period)
    return Extents(
        n_steps=limit.checked(np.where(has_steps, last_period - first_period + 1, 0)),
        ends=terminated | by_default,
        whole=whole | (by_default & censoring.is_administrative),
        origin=origins,
        first_period=first_period,
        until=censoring.until,
        stated=censoring.stated,
    )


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
