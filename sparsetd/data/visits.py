"""The raw states that a batch visits."""

from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, dense, row_slices
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import RowView


def departures(batch: Transitions) -> Iterator[Floats]:
    """The state s of every row, in dense blocks."""
    return (dense(batch.phi[rows]) for rows in row_slices(batch.n, batch.k))


def arrivals(batch: Transitions, excluded_rows: Indices | None = None) -> Iterator[Floats]:
    """The next states s′ of the rows that are not terminated, in dense blocks.

    In a log, those that are also some row's state are left to `departures`.
    """
    included = ~batch.terminated
    if excluded_rows is not None:
        included[excluded_rows] = False
    if isinstance(batch.phi, RowView) and isinstance(batch.phi_next, RowView):
        is_departure = np.zeros(len(batch.phi.states), bool)
        is_departure[batch.phi.rows] = True
        included &= ~is_departure[batch.phi_next.rows]
    rows = np.flatnonzero(included)
    return (dense(batch.phi_next[rows[block]]) for block in row_slices(len(rows), batch.k))


def unseen_successors(batch: Transitions) -> Indices:
    """The last rows of cut-off episodes whose next state is blank in every column."""
    last_rows = np.sort(batch.episodes.ends)
    cut_off_rows = last_rows[~batch.terminated[last_rows]]
    unseen = [cut_off_rows[:0]]
    for block in row_slices(len(cut_off_rows), batch.k):
        rows = cut_off_rows[block]
        unseen.append(rows[np.isnan(dense(batch.phi_next[rows])).all(axis=1)])
    return np.concatenate(unseen)


def with_missing(columns: list[Column], batch: Transitions) -> list[Column]:
    """The columns with the blanks of `batch` added to their `n_missing`.

    A column's blanks are counted in the rows' states or, if those have none, in the next states.
    """
    in_states = count_blanks(departures(batch), batch.k)
    next_states = arrivals(batch, excluded_rows=unseen_successors(batch))
    in_next_states = count_blanks(next_states, batch.k)
    return with_more_missing(columns, np.where(in_states > 0, in_states, in_next_states))


def blanks_of_steps(batch: Transitions, is_counted: Mask) -> Indices:
    """For each column of a log, the blanks in the rows' states and in the counted last steps."""
    assert batch.last_steps is not None
    rows = np.append(batch.phi.rows, batch.last_steps.states[is_counted])
    blocks = (batch.phi.states[rows[block]] for block in row_slices(len(rows), batch.k))
    return count_blanks(blocks, batch.k)


def with_more_missing(columns: list[Column], counts: Indices) -> list[Column]:
    """The columns with `counts` added to their `n_missing`."""
    return [
        column.model_copy(update={"n_missing": column.n_missing + count})
        for column, count in zip(columns, counts.tolist(), strict=True)
    ]


def count_blanks(blocks: Iterator[Floats], k: int) -> Indices:
    """The NaNs in each of the `k` columns of some blocks of states."""
    counts = np.zeros(k, int)
    for states in blocks:
        if np.isnan(states.min(initial=0)):  # A quick test for any NaN.
            counts += np.isnan(states).sum(axis=0)
    return counts
