"""One of a dataset's own columns, in the first state of each episode."""

import functools

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Matrix
from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Column, Data
from sparsetd.errors import InputError, listing, quoted
from sparsetd.estimation.problem import Problem
from sparsetd.statistics.follow_up import Rows
from sparsetd.statistics.row_reading import map_rows

_MAX_LISTED_COLUMNS = 50


def find_column(data: Data, name: str) -> tuple[int, Column]:
    """The position of a column of the states and its description, or else an `InputError`."""
    layout = data.layout
    if layout.columns is None:
        names = layout.names(batch_metadata(data.batches, 0).k)
    else:
        names = [column.name for column in layout.columns]
    if name in names:
        position = names.index(name)
        return position, layout.columns[position] if layout.columns else Column(name=name)
    problem = "is not a column"
    if layout.reading and name in layout.reading.roles:
        problem = f"was read with the role {layout.reading.roles[name]}, so it is no column"
    remedy = f"use one of {listing(names, _MAX_LISTED_COLUMNS)}" if names else "they have none"
    raise InputError(f"by is {quoted(name)}, which {problem} of the states; {remedy}.")


def first_values(problem: Problem, position: int) -> Floats:
    """The uploaded column at `position` in the first state of each episode, by its number."""
    n_episodes = problem.statistics.n_episodes
    first_rows = Rows(batches=np.zeros(n_episodes, int), rows=np.zeros(n_episodes, int))
    for index in range(len(problem.uploaded)):
        episodes = batch_metadata(problem.uploaded, index).episodes
        numbers = episodes.number[episodes.starts]
        first_rows.batches[numbers] = index
        first_rows.rows[numbers] = episodes.starts
    return map_rows(problem.uploaded, first_rows, "phi", functools.partial(_column, position))


def _column(position: int, states: Matrix) -> Floats:
    """In its stored precision, so that a single-precision 0.1 is labelled 0.1."""
    column = states[:, [position]]
    return np.asarray(column.toarray() if sp.issparse(column) else column)[:, 0]
