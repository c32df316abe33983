"""Start/stop rows: the counting-process form of survival data (Andersen and Gill, 1982).

A row holds from its time up to, but not including, its `stop`. So an episode is watched until just
before its last stop, and one that ends at time 3 has lived three periods.
"""

import re
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, Question, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.parsing.times import describe_time, read_times
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.until import read_time_column

_START_WORD = re.compile(r"start|begin|entry|(?<=time)1$|(?<=^t)[01]$")
_STOP_WORDS = ("stop", "end", "exit", "1", "2")
"""A column of starts is named as that of its stops, but for such a word: tstart and tstop."""

JOIN_TOLERANCE = 1e-9
"""In periods: the rounding by which an interval may miss the start of the next."""


def require_declared_stop(roles: Roles, options: TableOptions) -> None:
    """Refuse a log of start/stop rows whose roles would put its steps or rewards at wrong times."""
    if "stop" in roles.columns:
        _require_start(roles)
        _require_reward_at_start(roles)
        return
    for start, stop in _named_pairs(roles):
        if _is_mistimed(roles, options, start, stop):
            raise _undeclared_error(roles, start, stop)


def require_equal_lengths(scan: Scan, roles: Roles, options: TableOptions) -> None:
    """Refuse to count rows as steps, in a log with no time, if they are unequal intervals."""
    if roles.fixed_reward is None or options.period is not None:
        return
    for start, stop in _named_pairs(roles):
        if start in roles.features and stop in roles.features:
            pair = [roles.features.index(start), roles.features.index(stop)]
            lengths = np.diff(scan.states[:, pair], axis=1)
            are_numbers = all(scan.columns[feature].kind == "number" for feature in pair)
            if are_numbers and (lengths > 0).all() and not np.allclose(lengths, lengths[0]):
                raise _undeclared_error(roles, start, stop)


def _undeclared_error(roles: Roles, start: int, stop: int) -> InputError:
    start_name, stop_name = (roles.header.names[j][:60] for j in (start, stop))
    return InputError.of(
        f"Columns {quoted(start_name)} and {quoted(stop_name)} look like the two ends of each "
        "row's interval",
        f"Use time={start_name} with stop={stop_name}. If a row is one step, use period=row; "
        "if it is a moment, remove or rename the other column",
        questions.column_for("time", [roles.header.names[start]]),
        questions.column_for("stop", [roles.header.names[stop]]),
    )


def with_interval_ends(log: Log, scan: Scan, options: TableOptions, period: Period) -> Log:
    """The log, in which each episode is watched until just before its last stop."""
    steps = log.steps
    stops = read_time_column(scan.cells["stop"], scan, options, log, period)[steps.state_index]
    remedy = "Fill it in, or leave such rows out with drop_incomplete=true"
    _require_rows(
        log, scan, ~np.isnan(stops), f"every row needs a stop. {remedy}", questions.DROP_INCOMPLETE
    )
    _require_rows(log, scan, stops > steps.time, "a row needs a stop that is later than its time")
    misses = np.abs(np.roll(steps.time, -1) - stops) > JOIN_TOLERANCE * period.duration
    if (breaks := np.flatnonzero(misses & ~steps.is_last)).size:
        i = breaks[0]
        raise InputError(
            f"Row {steps.row_number[i]} stops at {describe_time(stops[i], log.dated)}, but row "
            f"{steps.row_number[i + 1]}, the next of {log.describe_episode(steps.episode[i])}, "
            f"starts at {describe_time(steps.time[i + 1], log.dated)}. Each interval must start "
            "where the one before stops; fill the gap, or give the later rows an id of their own."
        )
    return replace(log, until=period.just_before(stops[steps.is_last]))


def require_whole_steps(log: Log, scan: Scan, options: TableOptions) -> None:
    """Refuse to count periods of 1, which is the default with `stop`, among fractional times."""
    unit = DAY if log.dated else 1
    stops = read_times(scan.cells["stop"], scan.numbers, options.dates, log.date_order).local
    if (log.steps.time % unit).any() or np.nan_to_num(stops % unit).any():
        raise InputError(
            "The intervals are not whole numbers or days, so say with period how long a step is.",
            cause="The intervals are not whole numbers or days, so a step's length is unclear.",
            questions=[questions.any_period()],
        )


def _require_rows(
    log: Log, scan: Scan, is_valid_step: Mask, problem: str, *asked: Question
) -> None:
    is_valid = np.empty(len(is_valid_step), bool)  # In the order of the file.
    is_valid[log.steps.state_index] = is_valid_step
    scan.cells["stop"].require(is_valid, problem, *asked)


def _is_mistimed(roles: Roles, options: TableOptions, start: int, stop: int) -> bool:
    """Whether it is wrong to take each row from `start` to `stop` for a moment.

    With a period it is, if the reward counts steps or endings, or if the rows are timed by their
    ends and their starts pass for a measurement. Without one, uneven rows are refused anyway and
    even ones are steps. Only both signs together count then, since lone rows show no spacing.
    """
    time = roles.columns.get("time")
    if options.period == "row" or time not in (start, stop):
        return False
    if stop == roles.columns.get("until") and "end" in casefolded(roles.header.names[stop]):
        return False  # An end_date is usually the last day, which is what until means.
    pays_by_time = roles.fixed_reward is not None or _pays_for_ending(roles)
    is_timed_by_end = time == stop and start in roles.features
    if options.resamples:
        return pays_by_time or is_timed_by_end
    return pays_by_time and is_timed_by_end


def _require_start(roles: Roles) -> None:
    if "time" not in roles.columns:
        raise InputError(
            f"stop needs the time at which each row starts; {roles.header.describe()}. Name it "
            "with time=COLUMN.",
            cause="No column says when each row starts.",
            questions=[roles.ask_for("time", may_be_none=False)],
        )


def _require_reward_at_start(roles: Roles) -> None:
    """Refuse to pay for an ending, which comes at a row's stop, in the row's first period."""
    if _pays_for_ending(roles):
        name = roles.header.names[roles.columns["reward"]]
        raise InputError.of(
            f"Column {quoted(name)} marks an ending at each row's stop, but a row's reward is "
            "paid at its start, which would be too early",
            "Use reward=1 for the time survived, or give each period a row and leave out stop",
            questions.column_for("reward", []),
        )


def _pays_for_ending(roles: Roles) -> bool:
    return "reward" in roles.columns and roles.columns["reward"] == roles.columns.get("terminated")


def _named_pairs(roles: Roles) -> list[tuple[int, int]]:
    positions = {casefolded(name): j for j, name in enumerate(roles.header.names)}
    return [
        (start, positions[stop_name])
        for name, start in positions.items()
        for word in _STOP_WORDS
        if (stop_name := _START_WORD.sub(word, name)) != name and stop_name in positions
    ]
