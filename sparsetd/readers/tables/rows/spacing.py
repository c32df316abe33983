"""Whether the steps of a log are evenly spaced in time, as one discount factor assumes."""

from collections.abc import Callable

import numpy as np

from sparsetd.errors import InputError, Question
from sparsetd.readers.tables.parsing.times import describe_gap
from sparsetd.readers.tables.rows.steps import Log

_MAX_DATE_GAP_RATIO = 1.11
"""Months have 28 to 31 days, and a day may have 23 or 25 hours."""

_MAX_NUMBER_GAP_RATIO = 1.05
"""Printed numbers are rounded."""


def is_even(shortest_gap: float, longest_gap: float, dated: bool) -> bool:
    """Whether gaps in this range are positive and count as equal."""
    max_ratio = _MAX_DATE_GAP_RATIO if dated else _MAX_NUMBER_GAP_RATIO
    return 0 < longest_gap <= shortest_gap * max_ratio


def even_gap_range(
    log: Log, dataset_range: tuple[float, float] | None, ask: Callable[[], list[Question]]
) -> tuple[float, float] | None:
    """The shortest and the longest gap between steps, those of earlier batches included.

    Uneven gaps are refused, with the questions that `ask` gives.
    None if no episode has two steps so far.
    """
    steps = log.steps
    goes_on = ~steps.is_last[:-1]
    gaps = np.diff(steps.time)[goes_on]
    if not len(gaps):
        return dataset_range
    shortest = float(gaps.min())
    longest = float(gaps.max())
    if dataset_range:
        shortest = min(shortest, dataset_range[0])
        longest = max(longest, dataset_range[1])
    if is_even(shortest, longest, log.dated):
        return shortest, longest
    if dataset_range:
        usual_gap = dataset_range[0]
    else:
        usual_gap = float(np.sort(gaps)[(len(gaps) - 1) // 2])  # The lower median is a real gap.
    most_unusual = np.abs(np.log(gaps / usual_gap)).argmax()
    raise _uneven_error(log, int(np.flatnonzero(goes_on)[most_unusual]), usual_gap, ask())


def _uneven_error(log: Log, i: int, usual_gap: float, asked: list[Question]) -> InputError:
    """The error for the gap between steps `i` and `i + 1`."""
    steps = log.steps
    row, next_row = steps.row_number[i : i + 2]
    place = f"rows {row} and {next_row}" if row >= 0 else f"row {next_row} and the last earlier one"
    gap = steps.time[i + 1] - steps.time[i]
    choice = "period=month, or another" if log.dated else "period=LENGTH, a"
    return InputError.of(
        f"The times are uneven: {place}, of {log.describe_episode(steps.episode[i])}, are "
        f"{describe_gap(gap, log.dated)} apart, and others "
        f"{describe_gap(usual_gap, log.dated)}",
        f"Use {choice} length of time, to sum the rewards in each period and fill in the "
        "silent ones; or period=row if each row is one step however long it took. If a "
        "column says when each row stops, as in start/stop survival data, name it with "
        "stop=COLUMN",
        *asked,
    )
