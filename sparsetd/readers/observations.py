"""Uploaded observations with text, blanks or names, read by the rules of a table's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsetd._utils.arrays import Floats
from sparsetd.data import checks
from sparsetd.data.labels import label
from sparsetd.data.layout import Column
from sparsetd.data.observations import Observations
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.columns.roles import Header
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser, require_bounded
from sparsetd.readers.tables.parsing.measurements import FeatureParser


def read_observations(
    observations: Observations,
    next_observations: Observations,
    names: Sequence[str] | None,
    categorical: Sequence[str],
    known: list[Column] | None,
) -> tuple[Floats, Floats, list[Column]]:
    """The states and the next states as matrices of numbers, and what their columns hold.

    `names` and `categorical` are the user's. `known` has the columns of any earlier batches.
    """
    n = len(observations)
    if not n or n != len(next_observations):
        raise InputError(
            f"observations has {n} rows and next_observations {len(next_observations)}; send the "
            "same number of each, and at least one."
        )
    if names is None:
        names = [column.name for column in known] if known else observations.column_names()
    k = len(known or names)
    names = checks.feature_names(names, k)
    # The next state of a terminated row may be a bare null.
    next_observations = next_observations.with_null_rows_blank(like=observations, width=k)
    state_cells = observations.columns(names, range(k))
    next_state_cells = next_observations.columns(names, range(k))
    listed = Header(names).positions("categorical", categorical) if categorical else []

    # The states stand above the next states, so that a column has one kind and one set of codes.
    stacked = np.empty((2 * n, k))
    columns = []
    for j, name in enumerate(names):
        parser = FeatureParser(name, NumberParser(), known[j] if known else None, j in listed)
        for rows, values in (slice(n), state_cells[j]), (slice(n, None), next_state_cells[j]):
            cells = Cells.of(name, _arrow_array(name, values), np.arange(n))
            stacked[rows, j] = parser.read(cells, rows)
            require_bounded(cells, stacked[rows, j])
        column, stacked[:, j] = parser.finish(stacked[:, j])
        columns.append(column)
    return stacked[:n], stacked[n:], columns


def _arrow_array(name: str, values: Any) -> pa.Array:
    """A column's cells as Arrow holds them: in one type if they have one, or else as text."""
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, UnicodeError:
        texts = [label(value) for value in values]
        checks.require_unicode_array(f"Column {quoted(name)}", np.array(texts, str))
        return pa.array(texts, pa.string())
