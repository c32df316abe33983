"""Telling a quoted note of several lines from a stray quote that takes in the rows after it."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Indices
from sparsetd.data.scalars import BLANKS, casefolded, number
from sparsetd.errors import InputError
from sparsetd.readers.tables.files.csv_dialect import Dialect, split_rows


def require_closed_quotes(last_column: pa.Array, row_numbers: Indices, dialect: Dialect) -> None:
    """Refuse a cell with a later line that is a row of the table.

    Such a line has a row's number of cells, with numbers and text where the first rows have them.
    In any other column than the last, a stray quote leaves its row with too few cells.
    """
    is_multiline = pc.match_substring(last_column, "\n")
    if not pc.any(is_multiline).as_py():
        return
    width = len(dialect.names)
    n_separators = pc.count_substring(last_column, dialect.separator)
    may_hold_a_row = pc.and_(is_multiline, pc.greater_equal(n_separators, width - 1))
    first_rows = [row[:-1] for row in dialect.first_rows if len(row) == width]
    kinds = [set(map(_kind, column)) - {"blank"} for column in zip(*first_rows, strict=True)]
    for i in np.flatnonzero(may_hold_a_row.fill_null(False)).tolist():
        _, _, later_lines = last_column[i].as_py().replace('"', "").partition("\n")
        rows = split_rows(io.StringIO(later_lines, newline=None), dialect.separator)
        if any(len(cells) == width and _is_like_data(cells[:-1], kinds) for _, cells in rows):
            raise InputError(
                f"Row {row_numbers[i]} opens a quote that takes in the rows after it; close or "
                "remove it."
            )


def _is_like_data(cells: list[str], kinds: list[set[str]]) -> bool:
    """Whether some cell is filled, and each that is has a kind that its column is known to hold."""
    filled = {j: kind for j, kind in enumerate(map(_kind, cells)) if kind != "blank"}
    conflicts = (known and j in filled and filled[j] not in known for j, known in enumerate(kinds))
    return bool(filled) and not any(conflicts)


def _kind(cell: str) -> str:
    if casefolded(cell) in BLANKS:
        return "blank"
    return "text" if number(cell, "point") is None and number(cell, "comma") is None else "number"
