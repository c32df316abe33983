"""The questions about a log's period and its end of observation, with choices from its times."""

import math

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd.data.step_durations import SECONDS_IN, unit_named
from sparsetd.errors import Question
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.periods import Period

_N_PERIODS = 3
"""The best length, and usually one on each side of it."""

_MIN_PERIODS_IN_SPAN = 3
"""A log of fewer periods shows little of what follows a state."""

_ROUND_DIGITS = (1, 2, 5)
_ROUND_DAYS = (1, 7, 30, 90, 365)
_MAX_POWER = 90
"""Keeps a round length within what `period` accepts."""

_MONTH = Period.parse("month", dated=True)


def about_steps(log: Log, roles: Roles, options: TableOptions) -> list[Question]:
    """What to ask of a log whose rows are not even steps: the period, and `until` if it matters."""
    if not log.has_times:
        return []
    labels = _suitable_periods(log, unit_named(roles.column_name("time")))
    asked = [questions.period(labels | {"row": "One row, however long it took"})]
    ends_by_default = options.ending == "terminated" and "terminated" not in roles.columns
    is_cut_off = log.truncated if ends_by_default else ~log.terminated
    last_time = float(log.steps.time.max())
    periods = [Period.parse(text, log.dated) for text in labels]
    if any((stops_early(log, period, last_time) & is_cut_off).any() for period in periods):
        asked.append(until(log, periods[0], last_time))
    return asked


def stops_early(log: Log, period: Period, last_time: float) -> Mask:
    """Whether each episode's last row lies in an earlier period than `last_time`."""
    origins = period.origins(log.steps)
    last_period_of_log = period.index(np.full(len(origins), last_time), origins)
    return period.index(log.steps.time[log.steps.is_last], origins) < last_period_of_log


def until(log: Log, period: Period, last_time: float) -> Question:
    """How far the episodes were watched. `last_time` is the latest time of any row."""
    noun = "date" if log.dated else "time"
    end = f"To {describe_time(last_time, log.dated)}, the file's last {noun}"
    if not (log.dated and period.whole_days):
        return questions.until({"end": end})
    dates = {}
    # A year's end may be months past the last row, and would count them all as silent.
    is_week = period.origin is not None and period.duration == 7 * DAY
    grid, unit = (period, "week") if is_week else (_MONTH, "month")
    origin = np.array([grid.origin])
    index = grid.index(np.array([last_time]), origin)
    for next_index, which in (index + 1, "last"), (index, "last whole"):
        last_day = float(grid.start(next_index, origin)[0]) - DAY
        if last_day <= log.steps.time.min() or last_day == last_time // DAY * DAY:
            break
        date = describe_time(last_day, dated=True)
        dates[date] = f"To {date}, the end of the file's {which} {unit}"
    return questions.until({"end": end} | dates)


def _suitable_periods(log: Log, unit: str | None) -> dict[str, str]:
    """The labels of the periods nearest in ratio to the median gap between an episode's rows.

    Those that are too long for the log's span come last. `unit` is that of numeric times.
    """
    times = log.steps.time
    span = float(np.ptp(times))
    gaps = np.diff(times)[~log.steps.is_last[:-1]]
    gaps = gaps[gaps > 0]
    usual_gap = float(np.median(gaps)) if len(gaps) else span or 1.0
    if log.dated:
        lengths = {name: seconds for name, seconds in SECONDS_IN.items() if name != "second"}
    else:
        lengths = {f"{length:g}": length for length in _round_lengths(usual_gap, unit)}
    resolution = DAY if log.dated else 1
    if not (times % resolution).any():
        lengths = {text: length for text, length in lengths.items() if length >= resolution}

    def misfit(text: str) -> tuple[bool, float]:
        length = lengths[text]
        return _MIN_PERIODS_IN_SPAN * length > span, abs(math.log(length / usual_gap))

    best = sorted(lengths, key=misfit)[:_N_PERIODS]
    return {text: f"One {text}" if log.dated else _length_label(text, unit) for text in best}


def _round_lengths(gap: float, unit: str | None) -> list[float]:
    if unit == "day" and gap >= 1:
        return list(_ROUND_DAYS)
    power = min(max(math.floor(math.log10(gap)), -_MAX_POWER), _MAX_POWER)
    return [digit * 10.0**each for each in range(power - 1, power + 2) for digit in _ROUND_DIGITS]


def _length_label(length: str, unit: str | None) -> str:
    if unit is None:
        return f"{length}, in the unit of the times"
    return f"1 {unit}" if length == "1" else f"{length} {unit}s"
