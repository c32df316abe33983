"""Signs, in the rows below it, that a row which looks like a header is none. Our own heuristic."""

import re
from collections.abc import Iterable

from sparsetd.data.scalars import BLANKS, casefolded

_NUMBER_START = re.compile(r"[-+(.,$€£¥ ]*\d")

_COMPARED_ROWS = 16
_COMPARED_COLUMNS = 50
"""Enough to hold a few notes, a header, and a majority of rows of data."""


def has_header_below(rows_below: list[list[str]]) -> bool:
    """Whether a row of names comes before the first row of data.

    Such a row has words in at least half the columns that hold numbers or dates further down. It
    leaves none of these blank, and names no two columns alike.
    """
    rows = [row[:_COMPARED_COLUMNS] for row in rows_below[:_COMPARED_ROWS]]
    numbers = [{j for j, cell in enumerate(row) if _NUMBER_START.match(cell)} for row in rows]
    numeric = {j for j in set().union(*numbers) if 2 * sum(j in row for row in numbers) > len(rows)}
    for row, row_numbers in zip(rows, numbers, strict=True):
        if 2 * len(numeric & row_numbers) > len(numeric) or not numeric:
            return False
        names = {j: name for j, name in enumerate(map(casefolded, row)) if name not in BLANKS}
        if numeric <= names.keys() and len(set(names.values())) == len(names):
            return True
    return False


def has_likelier_separator(
    cells: list[str], rows_below: list[list[str]], others: Iterable[str]
) -> bool:
    """Whether one of the `others` would split a row and those below into more columns, all alike.

    A decimal comma in each row of a semicolon file makes two even columns too.
    """
    is_cut_off = bool(rows_below) and len(rows_below[0]) == 1
    rows = rows_below if is_cut_off else [cells, *rows_below]
    for other in others:
        counts = {"".join(row).count(other) for row in rows}
        if len(counts) == 1 and counts.pop() >= len(cells):
            return True
    return False
