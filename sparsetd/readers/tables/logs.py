"""A log, one row a step, as transitions.

`log_transitions` puts the times on the scale of any period, joins episodes to those of earlier
batches, resamples them to even periods, and pairs each step with the next.
"""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Data, Reading
from sparsetd.errors import InputError
from sparsetd.readers.tables.appending import continue_log
from sparsetd.readers.tables.censoring import (
    censoring_at_last_rows,
    censoring_at_stops,
    censoring_times,
)
from sparsetd.readers.tables.conversion import Conversion, Timing
from sparsetd.readers.tables.intervals import require_declared_stop, with_interval_ends
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.ordering import require_distinct_times
from sparsetd.readers.tables.period_states import period_sums, summed_features, with_period_features
from sparsetd.readers.tables.periods import Period
from sparsetd.readers.tables.resampling import Resampled, carry_forward, resample
from sparsetd.readers.tables.roles import Roles
from sparsetd.readers.tables.scan import Scan
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.silences import require_no_stray_silence
from sparsetd.readers.tables.spacing import even_gap_range
from sparsetd.readers.tables.step_pairs import count_rows, pair_steps
from sparsetd.readers.tables.steps import Log
from sparsetd.readers.tables.time_units import require_clear_unit
from sparsetd.readers.tables.timeline import dataset_timeline
from sparsetd.readers.tables.until import (
    UntilKind,
    kind_of_until,
    read_shared_until,
    read_until_column,
)
from sparsetd.readers.tables.zones import make_monotone, to_period_scale


def require_log_roles(roles: Roles, options: TableOptions) -> None:
    """Refuse, before any row is read, a log whose meaning would be a guess."""
    columns = roles.columns
    if "episode" not in columns and options.episode is None:
        raise InputError(
            f"No column is named episode; {roles.header.describe()}. Name the one that says whose "
            "row it is with episode=COLUMN. Use episode=none if all rows are one trajectory, "
            "episode=row if each stands alone, or episode=endings if a new episode follows each "
            "terminated or truncated row."
        )
    require_declared_stop(roles, options)
    if not ("terminated" in columns or "truncated" in columns or options.ending):
        raise _unknown_ending_error("The log does not say how its episodes end")
    if options.resamples and "time" not in columns:
        raise InputError(
            f"period needs times; {roles.header.describe()}. Name one with time=COLUMN."
        )
    if options.stop and (options.until or options.arriving or not options.resamples):
        raise InputError(
            "stop says how long each row holds, so it goes with neither until, period=row nor "
            "reward_timing=arriving."
        )
    if options.summed and not options.resamples:
        raise InputError(
            "summed adds up the rows of each period, so it needs one, as period=month."
        )
    if options.until and not options.resamples:
        raise InputError("until needs a period, such as period=month or period=30, to count up to.")
    if options.timezone and not options.resamples:
        raise InputError("timezone says where periods start, so it needs one, such as period=day.")


def log_transitions(
    log: Log,
    scan: Scan,
    roles: Roles,
    options: TableOptions,
    earlier: Data | None,
    scratch: Scratch,
) -> Conversion:
    """Convert a log, as the next batch after the `earlier` ones if there are any."""
    previous = earlier.layout.reading if earlier else None
    until_kind = kind_of_until(options, is_column="until" in roles.columns)
    period = None
    if options.period is None:
        require_distinct_times(
            log, "Remove one, or sum the rows of each period with period=LENGTH, such as day or 1"
        )
    elif options.resamples:
        period = Period.parse(options.period, log.dated)
        log = _on_period_scale(log, period, previous)
        require_clear_unit(log, period, previous)
        log = _with_until(log, scan, options, period, until_kind)

    states = scan.states
    _require_appendable(previous)
    # Episodes that only their endings divide have no ids by which a later batch could find them.
    is_resumable = log.has_ids or not (options.splits_at_endings or options.splits_every_row)
    if earlier and is_resumable:
        resume_all = period is not None and until_kind in ("time", "end", "unstated")
        log, states = continue_log(log, states, earlier.batches, period, resume_all, scratch)

    by_default = terminated_by_default(log, roles, options)
    if period:
        summed = summed_features(scan, roles)
        carry_forward(states, log.steps, np.setdiff1d(np.flatnonzero(scan.has_blanks), summed))
        resampled, timing = _periods_as_steps(log, period, by_default, roles, options, earlier)
        log = resampled.log
        sums = period_sums(states, summed, resampled.rows, resampled.bins, len(log.steps))
        log, states = with_period_features(log, states, roles, sums, scratch)
    else:
        timing = _timing_of_rows(log, options, previous)
    log = replace(log, terminated=log.terminated | by_default)
    if roles.fixed_reward is not None:  # It is paid once a step, however many rows that has.
        rewards = np.full(len(log.steps), roles.fixed_reward)
        log = replace(log, steps=replace(log.steps, reward=rewards))

    batch, used_steps = pair_steps(log, states, roles, options.arriving, earlier, is_resumable)
    return Conversion(batch, rows=count_rows(log.steps, used_steps, scan), timing=timing)


def terminated_by_default(log: Log, roles: Roles, options: TableOptions) -> Mask:
    """The episodes whose ending no column gives, and that `ending=terminated` therefore ends.

    Without the option `ending`, such episodes are refused.
    """
    no_episodes = np.zeros(log.n_episodes, bool)
    if "terminated" in roles.columns:  # Any episode that it does not mark is cut off.
        return no_episodes
    is_unstated: Mask = ~log.terminated & ~log.truncated
    if is_unstated.any() and not options.ending:
        episode = int(is_unstated.argmax())
        row_number = log.steps.row_number[log.steps.is_last][episode]
        raise _unknown_ending_error(
            f"Row {row_number}, the last of {log.describe_episode(episode)}, does not say how it "
            "ends"
        )
    return is_unstated if options.ending == "terminated" else no_episodes


def _unknown_ending_error(finding: str) -> InputError:
    return InputError(
        f"{finding}, and the values depend on it. Use ending=terminated if nothing follows the "
        "last row (a death, a closed account), ending=truncated if the record merely stops "
        "there, or terminated=COLUMN (or COLUMN:VALUE) if a column tells the two apart."
    )


def _require_appendable(previous: Reading | None) -> None:
    if previous and previous.partial_period:
        raise InputError(
            "The dataset's until fell inside a period, whose rows were left out, so it cannot be "
            "continued. Upload it again with an until that ends a period."
        )


def _on_period_scale(log: Log, period: Period, previous: Reading | None) -> Log:
    """The log with any times that carry a zone moved from UTC to the period scale of `zones`."""
    steps = log.steps
    is_zoned = log.zoned_times is not None
    if log.clock.zone and not is_zoned and not previous:
        raise InputError(
            "timezone converts times that carry a zone, and that of row "
            f"{steps.row_number[0]} has none. Leave it out if the times are local already, or add "
            "Z to them if they are in UTC."
        )
    was_zoned = previous.zoned if previous else None
    if was_zoned is not None and was_zoned != is_zoned and not period.whole_days:
        raise InputError(
            f"The dataset's times carry {'a' if was_zoned else 'no'} zone, so with a period "
            "this short every batch must write them so."
        )
    if log.zoned_times is None or log.zoned_times.utc_offsets is None:
        return log
    offsets = log.zoned_times.utc_offsets[steps.state_index]
    times = to_period_scale(steps.time, offsets, period.whole_days)
    times = make_monotone(times, utc_times=steps.time, episode=steps.episode)
    return replace(log, steps=replace(steps, time=times))


def _with_until(
    log: Log, scan: Scan, options: TableOptions, period: Period, until_kind: UntilKind
) -> Log:
    """The log with any stated ends of observation."""
    if options.stop:
        return with_interval_ends(log, scan, options, period)
    if until_kind == "column":
        return replace(log, until=read_until_column(scan, options, log, period))
    if until_kind == "time":
        return replace(log, until=np.full(log.n_episodes, read_shared_until(options, log, period)))
    return log


def _timing_of_rows(log: Log, options: TableOptions, previous: Reading | None) -> Timing:
    """The timing of a log whose rows are its steps. Only `period=row` allows uneven times."""
    gaps = None
    if log.has_times and options.period is None:
        gaps = even_gap_range(log, previous.gaps if previous else None)
    return Timing(dated=log.dated, date_order=log.date_order, gaps=gaps)


def _periods_as_steps(
    log: Log,
    period: Period,
    by_default: Mask,
    roles: Roles,
    options: TableOptions,
    earlier: Data | None,
) -> tuple[Resampled, Timing]:
    """Resample the log up to each episode's censoring time.

    `by_default` marks the episodes that the option `ending` terminates, and no column.
    """
    previous = earlier.layout.reading if earlier else None
    last_time = float(log.steps.time.max())
    if previous and previous.last_time is not None:
        last_time = max(last_time, previous.last_time)
    until_kind = kind_of_until(options, is_column="until" in roles.columns)
    with_default_endings = replace(log, terminated=log.terminated | by_default)
    if options.stop:
        censoring = censoring_at_stops(log)
    else:
        censoring = censoring_times(
            with_default_endings, until_kind, period, last_time, options.arriving
        )
    if until_kind == "unstated" and by_default.any():  # Each ends with its last row, whenever.
        censoring = censoring_at_last_rows(log)
    # Under one `until` for all, those episodes run up to it and end there, not at their last row.
    if not censoring.is_administrative:
        log = with_default_endings
    timeline = dataset_timeline(log, censoring, previous)
    # A few episodes that are read to be scored may well be silent up to their stated end.
    if not (earlier and not earlier.batches and until_kind in ("time", "column")):
        require_no_stray_silence(timeline, log, censoring, period, _count_steps(earlier))
    resampled = resample(log, period, censoring, options.arriving)
    log = resampled.log
    if censoring.is_administrative:
        assert log.fully_observed is not None
        log = replace(log, fully_observed=log.fully_observed | by_default)
    is_silent = (log.steps.n_rows == 0) & ~log.steps.is_first
    timing = Timing(
        dated=log.dated,
        date_order=log.date_order,
        last_time=last_time,
        partial_period=resampled.lost_rows,
        n_filled=int(np.count_nonzero(is_silent)),
        spells=timeline.spells(),
    )
    return replace(resampled, log=log), timing


def _count_steps(earlier: Data | None) -> int:
    batches = earlier.batches if earlier else ()
    return sum(batch_metadata(batches, index).n for index in range(len(batches)))
