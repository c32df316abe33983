"""The rows of a table as steps: sorted by episode and time, with how each episode ends."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask
from sparsetd._utils.sorting import stable_order
from sparsetd.data.entries import constant
from sparsetd.data.layout import Reading, Role
from sparsetd.errors import InputError, Question, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.episode_ids import read_episodes
from sparsetd.readers.tables.parsing.times import Times, describe_time, read_times
from sparsetd.readers.tables.parsing.zones import Clock
from sparsetd.readers.tables.rows.role_columns import (
    ask_for_ending_value,
    read_endings,
    read_propensities,
    read_rewards,
)
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log, Steps, last_true_index


def order_steps(
    scan: Scan, roles: Roles, options: TableOptions, actions: Indices, previous: Reading | None
) -> Log:
    """Make a step of each row, and sort them. A row that follows its episode's end is refused.

    `previous` is how the dataset's earlier batches were read, if it has any.
    """
    terminated, truncated = read_endings(scan, roles, require_match=False)
    is_ending = terminated | truncated
    episode, ids = _episode_numbers(scan, roles, options, is_ending)
    # Transitions without episode ids are loose: they have no order, and may end anywhere.
    is_ordered = roles.is_log or len(ids) > 0
    has_times = is_ordered and "time" in scan.cells
    clock = Clock.for_dataset(options.timezone, previous)
    times = _row_times(scan, options, clock, previous, has_times)
    steps = _sorted_steps(scan, roles, episode, times.values, actions, is_ending)
    last_rows = steps.state_index[steps.is_last]
    log = Log(
        steps=steps,
        ids=ids,
        terminated=terminated[_outcome_rows(steps, last_rows, scan, roles, "terminated")],
        truncated=truncated[_outcome_rows(steps, last_rows, scan, roles, "truncated")],
        has_times=has_times,
        dated=times.dated,
        date_order=times.date_order,
        clock=clock,
        zoned_times=None if times.utc_offsets is None else times,
    )
    if is_ordered:
        _require_no_step_after_the_end(log, scan, roles, terminated, truncated)
    return log


def require_distinct_times(log: Log, remedy: str, ask: Callable[[], list[Question]] = list) -> None:
    """Refuse two steps of one episode at the same time, with the questions that `ask` gives."""
    steps = log.steps
    ties = np.flatnonzero((steps.time[1:] == steps.time[:-1]) & ~steps.is_last[:-1])
    if len(ties):
        i = ties[0]
        raise InputError.of(
            f"Rows {steps.row_number[i]} and {steps.row_number[i + 1]} are both "
            f"{log.describe_episode(steps.episode[i])} at time "
            f"{describe_time(steps.time[i], log.dated)}",
            remedy,
            *ask(),
        )


def _episode_numbers(
    scan: Scan, roles: Roles, options: TableOptions, is_ending: Mask
) -> tuple[Indices, Array]:
    """The episode of each row, and the episodes' ids, which are empty if no column gives them."""
    if "episode" in scan.cells:
        literal_ids = roles.columns["episode"] in roles.categorical
        return read_episodes(scan.cells["episode"], literal_ids)
    no_ids = np.empty(0, str)
    if options.splits_at_endings:
        n_earlier_endings: Indices = np.cumsum(is_ending) - is_ending
        return n_earlier_endings, no_ids
    if options.splits_every_row:
        return np.arange(scan.n_rows), no_ids
    return np.zeros(scan.n_rows, int), no_ids


def _row_times(
    scan: Scan, options: TableOptions, clock: Clock, previous: Reading | None, has_times: bool
) -> Times:
    """The time of each row: from the time column if it `has_times`, and else its position."""
    dataset_order = previous.date_order if previous else None
    if not has_times:
        return Times(np.arange(scan.n_rows, dtype=float), dated=False, date_order=dataset_order)
    cells = scan.cells["time"]
    times = clock.convert(read_times(cells, scan.numbers, options.dates, dataset_order))
    cells.require(
        ~np.isnan(times.values),
        "every row needs a time. Fill it in, or leave such rows out with drop_incomplete=true",
        questions.DROP_INCOMPLETE,
    )
    if previous and previous.last_time is not None and times.dated != previous.dated:
        form = "dates" if previous.dated else "numbers"
        raise cells.error(0, f"the dataset's times are {form}. Give every batch in the same form")
    return times


def _sorted_steps(
    scan: Scan, roles: Roles, episode: Indices, time: Floats, actions: Indices, is_ending: Mask
) -> Steps:
    """By episode and then by time. Of rows at one time, those that end the episode come last."""
    row_index = np.arange(scan.n_rows)
    steps = Steps(
        episode=episode,
        time=time,
        state_index=row_index,
        latest_index=row_index,
        reward=read_rewards(scan, roles),
        action=actions,
        propensity=read_propensities(scan, actions),
        row_number=scan.row_numbers,
        n_rows=constant(np.int32(1), scan.n_rows),
    )
    is_tie_in_order = (time[1:] == time[:-1]) & (is_ending[1:] >= is_ending[:-1])
    follows = (episode[1:] == episode[:-1]) & ((time[1:] > time[:-1]) | is_tie_in_order)
    if (follows | (episode[1:] > episode[:-1])).all():
        return steps
    distinct_times, time_rank = np.unique(time, return_inverse=True)
    order = stable_order(2 * (episode * len(distinct_times) + time_rank) + is_ending)
    unindexed = constant(0, scan.n_rows)  # Sorted, the index of the rows is the order itself.
    steps = replace(steps, state_index=unindexed, latest_index=unindexed)
    return replace(steps[order], state_index=order, latest_index=order)


def _outcome_rows(
    steps: Steps, last_rows: Indices, scan: Scan, roles: Roles, role: Role
) -> Indices:
    """For each episode, the row that says whether it has the ending `role`.

    A flag is read on the last row. An outcome such as `status:2` may be written on one row only,
    so it is read on the last that is not blank.
    """
    if role not in roles.ending_values:
        return last_rows
    is_given = steps.is_first | ~scan.cells[role].is_blank()[steps.state_index]
    return steps.state_index[last_true_index(is_given)[steps.is_last]]


def _require_no_step_after_the_end(
    log: Log, scan: Scan, roles: Roles, terminated: Mask, truncated: Mask
) -> None:
    """Refuse a flag of ending before an episode's last row. An outcome may stand on every row."""
    steps = log.steps
    is_flagged = np.zeros(len(steps), bool)
    if "terminated" not in roles.ending_values:
        is_flagged |= terminated
    if "truncated" not in roles.ending_values:
        is_flagged |= truncated
    early_ends = np.flatnonzero(is_flagged[steps.state_index] & ~steps.is_last)
    if not len(early_ends):
        return
    i = early_ends[0]
    role: Role = "terminated" if terminated[steps.state_index[i]] else "truncated"
    name = roles.column_name(role)[:60]
    asked = [ask_for_ending_value(scan.cells[role], role)]
    if log.has_ids:
        remedy = "give the later rows an id of their own"
    else:
        remedy = "use episode=endings (with time=none, if times start again)"
        asked.append(roles.ask_for("episode"))
    raise InputError.of(
        f"Row {steps.row_number[i + 1]} follows row {steps.row_number[i]}, where "
        f"{log.describe_episode(steps.episode[i])} is {role}",
        f"Correct column {quoted(name)}, or {remedy}. If the column holds the outcome on every "
        f"row, use {role}={name}:VALUE, which reads only the last; if it is a measurement, "
        f"{role}=none",
        *asked,
    )
