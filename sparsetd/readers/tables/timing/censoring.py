"""Right censoring: the last moment at which each episode of a log was under observation."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.data.layout import Grain
from sparsetd.errors import InputError
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.timing import time_questions
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.until import UntilKind, inclusive_end


@dataclass(frozen=True)
class Censoring:
    """For each episode of a log, where its observation ends."""

    until: Floats
    """The last moment observed. Infinite for the end of the period of the episode's last row."""
    stated: Floats
    """That end as it was written, before a date is taken for its whole day; NaN if unstated."""
    is_administrative: bool
    """Whether it is one time for all, at which those that ended earlier would also have stopped."""


def censoring_at_last_rows(log: Log) -> Censoring:
    """Each episode is observed to the end of its last row's period."""
    return Censoring(
        until=np.full(log.n_episodes, np.inf),
        stated=np.full(log.n_episodes, np.nan),
        is_administrative=False,
    )


def censoring_at_stops(log: Log) -> Censoring:
    """Each episode is observed to exactly its `until`, which its last interval has given."""
    assert log.until is not None
    is_stated = ~np.isnan(log.until)
    return Censoring(np.where(is_stated, log.until, np.inf), log.until, is_administrative=False)


def grain_of(log: Log, rows: Steps, period: Period, earlier: Grain | None) -> Grain:
    """How finely the times are written in some `rows` of a log, and in `earlier` batches."""
    earlier = earlier or Grain()
    origins = period.origins(log.steps)[rows.episode]
    return Grain(
        has_fractions=earlier.has_fractions or bool((rows.time % 1).any()),
        has_times_of_day=earlier.has_times_of_day or (log.dated and bool((rows.time % DAY).any())),
        splits_periods=earlier.splits_periods or not period.is_start(rows.time, origins).all(),
    )


def censoring_times(
    log: Log, kind: UntilKind, period: Period, last_time: float, grain: Grain, arriving: bool
) -> Censoring:
    """The censoring that `until` implies. `last_time` is the latest time of any row.

    A log whose cut-off episodes stop early for no stated reason is refused.
    """
    steps = log.steps
    stated = np.full(log.n_episodes, np.nan) if log.until is None else log.until
    if kind in ("unstated", "column"):
        _require_stated(log, period, np.isnan(stated), last_time, kind)
    # Under `arriving` a last row brings its own reward, so nothing after it needs to be known.
    if kind == "unstated" and not arriving:
        kind = "end"
    if kind == "end":
        stated = np.full(log.n_episodes, last_time)
    until = np.where(np.isnan(stated), np.inf, stated)
    is_known = np.isfinite(until)
    origins = period.origins(steps)
    if not _is_exact_moment(log, kind, period, grain):
        until[is_known] = inclusive_end(until[is_known], log.dated, not grain.has_fractions)
    if not grain.splits_periods:
        # Rows such as 2024-03 each stand for a whole period, and so does an end written like them.
        is_period_start = period.is_start(np.nan_to_num(stated), origins)
        names_period = is_known & (stated <= last_time) & is_period_start
        until[names_period] = period.last_moment(until[names_period], origins[names_period])
    return Censoring(until=until, stated=stated, is_administrative=kind in ("time", "end"))


def _is_exact_moment(log: Log, kind: UntilKind, period: Period, grain: Grain) -> bool:
    """Whether an end that falls on a midnight is that moment, and not the whole day."""
    if log.zoned_times is not None and not period.whole_days:
        return True
    return kind == "end" and grain.has_times_of_day


def _require_stated(
    log: Log, period: Period, is_unstated: Mask, last_time: float, kind: UntilKind
) -> None:
    """Refuse cut-off episodes that have no `until` and stop before the log's last period."""
    last_steps = log.steps[log.steps.is_last]
    stops_early = time_questions.stops_early(log, period, last_time)
    unexplained = np.flatnonzero(stops_early & is_unstated & ~log.terminated)
    if not len(unexplained):
        return
    episode = int(unexplained[0])
    row_number = last_steps.row_number[episode]
    place = f"row {row_number}" if row_number >= 0 else "an earlier batch"
    finding = (
        f"{len(unexplained):,} cut-off episodes stop before the log does, at "
        f"{describe_time(last_time, log.dated)}; {log.describe_episode(episode)} stops at "
        f"{describe_time(last_steps.time[episode], log.dated)}, in {place}. The values depend on "
        "whether they were still watched after that"
    )
    asked = time_questions.until(log, period, last_time)
    if kind == "column":
        raise InputError.of(
            finding, "Their until is blank; fill in the end of their observation", asked
        )
    raise InputError.of(
        finding,
        "Use until=end if all were watched to the end of the log, as customers who stop buying "
        "are; until=TIME or until=COLUMN for another end of observation; or until=last_row if "
        "each record stops at its own last row",
        asked,
    )
