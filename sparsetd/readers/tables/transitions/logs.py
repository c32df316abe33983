"""A log, one row a step, as transitions.

`log_transitions` puts the times on the scale of any period, and leaves the rest to `feeds` or, for
a dataset without a ledger, to `appending`.
"""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd.data.layout import Data, Reading
from sparsetd.errors import InputError
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.zones import make_monotone, to_period_scale
from sparsetd.readers.tables.rows.ordering import require_distinct_times
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.timing import time_questions
from sparsetd.readers.tables.timing.intervals import require_declared_stop, with_interval_ends
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.time_units import require_clear_unit
from sparsetd.readers.tables.timing.until import (
    UntilKind,
    kind_of_until,
    read_shared_until,
    read_until_column,
)
from sparsetd.readers.tables.transitions.appending import appended_transitions
from sparsetd.readers.tables.transitions.conversion import Conversion
from sparsetd.readers.tables.transitions.feeds import feed_transitions
from sparsetd.readers.tables.transitions.stages import Stages
from sparsetd.readers.tables.transitions.stored_log import StoredLog


def require_log_roles(roles: Roles, options: TableOptions) -> None:
    """Refuse, before any row is read, a log whose meaning would be a guess."""
    columns = roles.columns
    if "episode" not in columns and options.episode is None:
        raise InputError(
            f"No column is named episode; {roles.header.describe()}. Name the one that says whose "
            "row it is with episode=COLUMN. Use episode=none if all rows are one trajectory, "
            "episode=row if each stands alone, or episode=endings if a new episode follows each "
            "terminated or truncated row.",
            cause="The table does not say whose each row is.",
            questions=[roles.ask_for("episode")],
        )
    require_declared_stop(roles, options)
    if not ("terminated" in columns or "truncated" in columns or options.ending):
        raise _unknown_ending_error("The log does not say how its episodes end", roles)
    if options.resamples and "time" not in columns:
        raise InputError(
            f"period needs times; {roles.header.describe()}. Name one with time=COLUMN.",
            cause="Steps of a set length need a column of times.",
            questions=[roles.ask_for("time", may_be_none=False)],
        )
    if options.stop and (options.until or options.arriving or not options.resamples):
        raise InputError(
            "stop says how long each row holds, so it goes with neither until, period=row nor "
            "reward_timing=arriving.",
            cause="Rows that say when they stop cannot also have an end of observation, count "
            "as one step each, or bring their reward with them.",
        )
    if options.summed and not options.resamples:
        raise InputError(
            "summed adds up the rows of each period, so it needs one, as period=month.",
            cause="Columns can be added up only over steps of a set length.",
            questions=[questions.any_period()],
        )
    if options.until and not options.resamples:
        raise InputError(
            "until needs a period, such as period=month or period=30, to count up to.",
            cause="An end of observation needs steps of a set length.",
            questions=[questions.any_period()],
        )
    if options.timezone and not options.resamples:
        raise InputError(
            "timezone says where periods start, so it needs one, such as period=day.",
            cause="A time zone matters only to steps of a set length.",
            questions=[questions.named_period("day", "week", "month")],
        )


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
            log,
            "Remove one, or sum the rows of each period with period=LENGTH, such as day or 1",
            ask=lambda: [] if earlier else time_questions.about_steps(log, roles, options),
        )
    elif options.resamples:
        period = Period.parse(options.period, log.dated)
        log = _on_period_scale(log, period, previous)
        require_clear_unit(log, period, previous)
        log = _with_until(log, scan, options, period, until_kind)

    stages = Stages(scan, roles, options, period, earlier, scratch)
    # Episodes that only their endings divide have no ids by which a later batch could find them.
    is_resumable = log.has_ids or not (options.splits_at_endings or options.splits_every_row)
    by_default = terminated_by_default(log, roles, options)
    earlier_batches = earlier.batches if earlier else ()
    stored = StoredLog.of(earlier_batches)
    if stored and not is_resumable:
        raise InputError(
            "The dataset's episodes have ids, or are one trajectory, so this table's must too."
        )
    if is_resumable and (stored or not earlier_batches):
        return feed_transitions(log, by_default, stages, stored)
    return appended_transitions(log, by_default, stages, is_resumable)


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
            "ends",
            roles,
        )
    return is_unstated if options.ending == "terminated" else no_episodes


def _unknown_ending_error(finding: str, roles: Roles) -> InputError:
    return InputError.of(
        f"{finding}, and the values depend on it",
        "Use ending=terminated if nothing follows the last row (a death, a closed account), "
        "ending=truncated if the record merely stops there, or terminated=COLUMN (or "
        "COLUMN:VALUE) if a column tells the two apart",
        questions.ENDING,
        roles.ask_for("terminated", may_be_none=False),
    )


def _on_period_scale(log: Log, period: Period, previous: Reading | None) -> Log:
    """The log with any times that carry a zone moved from UTC to the period scale of `zones`."""
    steps = log.steps
    is_zoned = log.zoned_times is not None
    if log.clock.zone and not is_zoned and not previous:
        raise InputError(
            "timezone converts times that carry a zone, and that of row "
            f"{steps.row_number[0]} has none. Leave it out if the times are local already, or add "
            "Z to them if they are in UTC.",
            cause=f"A time zone was chosen, but the time in row {steps.row_number[0]} carries "
            "none to convert from.",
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
