"""Reading the option `until`, the end of observation.

Up to that time, an episode's silence means that nothing happened, and not that nobody looked.
"""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from sparsetd._utils.arrays import Floats
from sparsetd.data.layout import Reading
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser
from sparsetd.readers.tables.parsing.dates import DAY, looks_dated
from sparsetd.readers.tables.parsing.times import Times, read_times
from sparsetd.readers.tables.parsing.zones import (
    Clock,
    offsets_at_local_times,
    require_same_zone,
    to_period_scale,
)
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.periods import INSTANT, Period

UntilKind = Literal["time", "column", "end", "last_row", "unstated"]
"""One time for all, a column of times, the log's last time, each episode's last row, or none."""

_WEEK_MONTH_OR_QUARTER = re.compile(
    r"\d{4}([- ]?((?P<quarter>q\d)|(?P<week>w\d+))|[-/.年]?\d\d?月?)|[a-z]+\W*\d{4}"
)


def kind_of_until(options: TableOptions, is_column: bool) -> UntilKind:
    """What the option `until` gives. `is_column` says that the table has a column of that name."""
    if options.stop:
        return "column"
    if options.until is None:
        return "unstated"
    if is_column:
        return "column"
    word = casefolded(options.until)
    if word == "end":
        return "end"
    if word == "last_row":
        return "last_row"
    return "time"


def require_own_until(options: TableOptions, previous: Reading) -> None:
    """Refuse to take over a time as `until`: it says how far an earlier table ran, not this one."""
    earlier = TableOptions.parse(until=previous.options.get("until"))
    kind = kind_of_until(earlier, is_column="until" in previous.roles.values())
    if kind == "time" and not options.until:
        raise InputError.of(
            f"The dataset runs until {quoted(earlier.until)}",
            "say with until how far this table does",
            questions.until(),
        )


def read_shared_until(options: TableOptions, log: Log, period: Period) -> float:
    """The one time that `until` gives for all episodes, on the scale of the log's times."""
    until = _parse_until(options, log.dated, log.date_order)
    return float(_to_log_scale(until, log, period)[0])


def read_until_column(scan: Scan, options: TableOptions, log: Log, period: Period) -> Floats:
    """For each episode, the latest time in the `until` column; NaN if all its rows are blank."""
    until_of_row = read_time_column(scan.cells["until"], scan, options, log, period)
    until_of_step = until_of_row[log.steps.state_index]
    return np.asarray(np.fmax.reduceat(until_of_step, np.flatnonzero(log.steps.is_first)))


def read_time_column(
    cells: Cells, scan: Scan, options: TableOptions, log: Log, period: Period
) -> Floats:
    """A column of ends, in the order of the file and on the scale of the log's times."""
    times = read_times(cells, scan.numbers, options.dates, log.date_order)
    if not np.isnan(times.values).all():
        _require_same_form(times, log.dated, "stop" if options.stop else "until")
    return _to_log_scale(times, log, period)


def inclusive_end(times: Floats, dated: bool, whole_numbers: bool) -> Floats:
    """The last moment that each time stands for.

    A date stands for its whole day. Among `whole_numbers`, n stands for all before n + 1.
    """
    if not (dated or whole_numbers):
        return times
    unit = DAY if dated else 1.0
    return np.where(times % unit == 0, times + (unit - INSTANT), times)


def ends_a_period(options: TableOptions, dated: bool, date_order: str | None) -> bool:
    """Whether `until`, as release 0.2.0 read it, is the end of a period for every episode."""
    assert options.period is not None
    period = Period.parse(options.period, dated)
    if period.origin is None and period.length != (DAY if dated else 1):
        return False
    clock = Clock(zone=None, legacy_utc=True)
    times = clock.convert(_parse_until(options, dated, date_order or "day_first"))
    until = inclusive_end(times.values, dated, whole_numbers=True)
    return bool(period.elapsed_share(until, np.array([period.origin or 0.0]))[0] == 1)


def _parse_until(options: TableOptions, dated: bool, date_order: str | None) -> Times:
    """The one time that `until` spells, which must be a date if the log is `dated`."""
    text = options.until
    assert text is not None
    cells = Cells("until", pa.array([text]), row_numbers=np.zeros(1, int))
    try:
        times = read_times(cells, NumberParser(), options.dates, date_order)
    except InputError:
        if looks_dated(cells):  # The order of its parts is in doubt.
            raise InputError(
                f"until is {quoted(text)}; write it as 2024-01-31.",
                cause=f"{quoted(text)} may be more than one date.",
                questions=[questions.until()],
            ) from None
        times = None
    if times is None or np.isnan(times.values[0]):
        raise InputError(
            f"until is {quoted(text)}, which is neither a column, end, last_row nor a time such as "
            "365 or 2024-01-31.",
            cause=f"{quoted(text)} is neither a time nor a column.",
            questions=[questions.until()],
        )
    _require_same_form(times, dated)
    if not dated:
        return times
    return replace(times, values=np.array([_last_day(text, float(times.values[0]))]))


def _last_day(text: str, first_day: float) -> float:
    """The last day of the week, month or quarter that `text` names; `first_day` if it is none."""
    match = _WEEK_MONTH_OR_QUARTER.fullmatch(casefolded(text))
    if not match:
        return first_day
    if match["week"]:
        return first_day + 6 * DAY
    month = np.datetime64(round(first_day), "s").astype("datetime64[M]")
    next_month = month + np.timedelta64(3 if match["quarter"] else 1, "M")
    return float(next_month.astype("datetime64[s]").astype(int)) - DAY


def _to_log_scale(until: Times, log: Log, period: Period) -> Floats:
    """Ends of observation on the period scale. One without a zone is on the rows' clock."""
    until = log.clock.convert(until)
    if log.zoned_times is None:
        return until.local
    if period.whole_days:
        require_same_zone(until, log.zoned_times)
        return until.local
    if until.utc_offsets is not None:
        return to_period_scale(until.values, until.utc_offsets, whole_days=False)
    local_times = inclusive_end(until.values, dated=True, whole_numbers=False)
    offsets = offsets_at_local_times(local_times, log.zoned_times)
    return to_period_scale(local_times - offsets, offsets, whole_days=False)


def _require_same_form(until: Times, dated: bool, role: str = "until") -> None:
    if until.dated == dated:
        return
    forms = "a number but the times are dates" if dated else "a date but the times are numbers"
    is_until = role == "until"
    raise InputError(
        f"{role} is {forms}; give both in the same form.",
        cause=f"The end of {'observation' if is_until else 'a row'} is {forms}.",
        questions=[questions.until()] if is_until else [],
    )
