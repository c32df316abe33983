"""Columns that are not what they seem: row counters, and times that were not named as such.

The tests here are our own heuristics.
"""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.data.layout import Column
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.cells import NumberParser
from sparsetd.readers.tables.parsing.dates import compact_dates
from sparsetd.readers.tables.parsing.times import Times, read_times
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.spacing import is_even
from sparsetd.readers.tables.rows.steps import Steps
from sparsetd.readers.tables.time_names import is_date_name, is_time_name

_COUNTER_NAME = re.compile(
    r"#|no\.?|nr\.?|id|idx|index|level_0|row(_?(id|no|num|number|names?))?|番号"
)

_MIN_COUNTER_ROWS = 20
"""In fewer rows, a measurement may be distinct whole numbers by chance."""

_MIN_DISTINCT_SHARE = 0.8
"""A time differs between most rows of an episode, where a measurement such as `month` repeats."""

_MIN_GAPS = 20
"""With this many gaps, no measurement falls on an even grid without repeats by chance."""

_SMALLEST_EIGHT_DIGITS = 1e7
"""Numbers are taken for dates by their values alone if they are YYYYMMDD, but not if YYYYMM."""

_PROBED_COUNTER_ROWS = 50
_PROBED_DATE_ROWS = 100
_PROBED_STEPS = 200
"""A look at the first rows rules out most columns, and spares them a pass over all rows."""


def find_row_counters(states: Floats, columns: Sequence[Column], n_episodes: int) -> list[int]:
    """The columns of `states` that number the rows: in some order, they count up by 1.

    A state may count up by itself, so one with an ordinary name must do so across episodes. One
    that is named like a counter may skip numbers, as it does after rows were filtered out.
    """
    head = states[:_PROBED_COUNTER_ROWS]
    is_integer = (head == np.floor(head)).all(axis=0)
    is_distinct = (np.diff(np.sort(head, axis=0), axis=0) != 0).all(axis=0)
    has_many_rows = len(states) >= _MIN_COUNTER_ROWS
    counters = []
    for j in np.flatnonzero(is_integer & is_distinct).tolist():
        if columns[j].kind != "number" or len(states) < 2:
            continue
        has_counter_name = _COUNTER_NAME.fullmatch(casefolded(columns[j].name))
        if has_counter_name or (n_episodes > 1 and has_many_rows):
            gaps = np.diff(np.sort(states[:, j]))
            may_skip = has_counter_name and has_many_rows
            if (gaps >= 1 if may_skip else gaps == 1).all():
                counters.append(j)
    return counters


def require_no_hidden_time(
    scan: Scan, steps: Steps, counter_names: Collection[str], assumes_even: bool
) -> None:
    """Refuse a log without a time column if a column that looks like one contradicts its rows.

    The rows are assumed to be in order and, with `assumes_even`, to be evenly spaced.
    """
    gap_starts = np.flatnonzero(~steps.is_last)
    for name, times in _possible_times(scan, steps, counter_names):
        values = times.values[steps.state_index]
        gaps = np.diff(values)[gap_starts]
        if (
            not gaps.any()
            or np.isnan(gaps).all()
            or is_even(float(gaps.min()), float(gaps.max()), times.dated)
        ):
            continue
        goes_back = gaps < 0
        is_out_of_order = goes_back.any()
        if not is_out_of_order and (not assumes_even or name in counter_names):
            continue
        if times.dated or np.mean(_sorted_gaps(values, steps) > 0) > _MIN_DISTINCT_SHARE:
            is_irregular = goes_back if is_out_of_order else gaps != np.median(gaps)
            i = gap_starts[is_irregular.argmax()]
            problem = "out of order" if is_out_of_order else "unevenly spaced"
            raise InputError.of(
                f"Column {quoted(name)} looks like the time, and by it rows {steps.row_number[i]} "
                f"and {steps.row_number[i + 1]} are {problem}",
                f"Use time={name[:60]}, or time=none to take each row as one step, in the order "
                "of the file",
                questions.column_for("time", [name]),
            )


def _possible_times(
    scan: Scan, steps: Steps, counter_names: Collection[str]
) -> Iterator[tuple[str, Times]]:
    """Each column whose name or values look like a time, as its name and those times."""
    shuffled = _shuffled_step_counts(scan.states, steps)
    for j, column in enumerate(scan.columns):
        if column.kind != "number":
            continue
        values = scan.states[:, j]
        dated = _starts_with_dates(values) or is_date_name(column.name)
        counts_steps = j in shuffled and column.name not in counter_names
        if dated or is_time_name(column.name) or counts_steps:
            dates = compact_dates(values)
            yield column.name, Times(values, dated) if dates is None else Times(dates, dated=True)
    for cells in scan.time_candidates:
        with contextlib.suppress(InputError):  # It is no time then, and has no other use.
            times = read_times(cells, NumberParser(), date_order=None, fallback_order="day_first")
            yield cells.name, times


def _starts_with_dates(values: Floats) -> bool:
    has_eight_digits = bool(values[0] > _SMALLEST_EIGHT_DIGITS)
    return has_eight_digits and compact_dates(values[:_PROBED_DATE_ROWS]) is not None


def _shuffled_step_counts(states: Floats, steps: Steps) -> set[int]:
    """The columns, of any name, that would count each episode's steps if it were sorted by them."""
    starts = np.flatnonzero(steps.is_first)
    boundaries = np.append(starts, len(steps))
    head = steps[np.arange(boundaries[np.searchsorted(starts, _PROBED_STEPS)])]  # Whole episodes.
    if np.count_nonzero(~head.is_last) < _MIN_GAPS or len(starts) < 2:
        return set()
    probe = states[head.state_index[:_PROBED_STEPS]]
    changes = np.diff(probe, axis=0)[~head.is_last[: len(probe) - 1]]
    moves_by_integers = (changes % 1 == 0).all(axis=0) & changes.all(axis=0)
    moves_both_ways = (changes > 0).any(axis=0) & (changes < 0).any(axis=0)
    return {
        j
        for j in np.flatnonzero(moves_by_integers & moves_both_ways).tolist()
        if _is_even_once_sorted(states, j, head) and _is_even_once_sorted(states, j, steps)
    }


def _is_even_once_sorted(states: Floats, j: int, steps: Steps) -> bool:
    gaps = _sorted_gaps(states[steps.state_index, j], steps)
    return is_even(float(gaps.min()), float(gaps.max()), dated=False)


def _sorted_gaps(values: Floats, steps: Steps) -> Floats:
    """The differences between neighbours, once the steps' values are sorted within each episode."""
    return np.diff(values[np.lexsort((values, steps.episode))])[~steps.is_last[:-1]]
