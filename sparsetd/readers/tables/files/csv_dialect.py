"""Where the header of a CSV file is, and what separates its columns.

The search is our own heuristic: each of the first rows, split by each separator, is scored as a
candidate for the header.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.files.titles import has_header_below, has_likelier_separator

_SPACES = " "
_WIDE_SPACES = "  "
"""Columns aligned by spaces. With wide spaces, a single one may stand inside a name or value."""

_ALIGNED = (_SPACES, _WIDE_SPACES)
_DELIMITERS = (",", ";", "\t", "|")
_SEPARATORS = (*_DELIMITERS, *_ALIGNED)
_SEPARATORS_BY_NAME = {
    "comma": (",",),
    "semicolon": (";",),
    "tab": ("\t",),
    "\\t": ("\t",),
    "space": _ALIGNED,
    " ": _ALIGNED,
}
_WIDE_GAP = re.compile(r"\s{2,}|\t")

_MAX_HEADER_ROW = 100
"""Titles and notes above the header take fewer rows than this."""

SAMPLED_ROWS = 3 * _MAX_HEADER_ROW
"""Enough to leave a sample of data below any header."""

_FIRST_CELLS = 2000
_LAST_CELLS = 50
"""Only the two ends of a very wide row are searched for names of roles."""

_ROWS_OF_SIMILAR_WIDTH = 5
_ROWS_OF_EQUAL_WIDTH = 50
"""How many rows below a candidate are compared with it, loosely and exactly."""

_CONCLUSIVE_ROLES = 3
"""No title names so many roles, so the search can stop."""

Rows = list[tuple[int, list[str]]]
"""Rows that are not blank: the number of the line that each ends on, and its cells."""


@dataclass(frozen=True)
class Dialect:
    """The separator and the header of a CSV file."""

    separator: str
    names: list[str]
    """One for each cell of a row; "" where the header has none."""
    header_end: int
    """The number of lines up to and including the header."""
    first_rows: list[list[str]]
    """The cells of the first rows of data."""

    @property
    def is_aligned(self) -> bool:
        """Whether the columns are aligned by spaces, and not delimited by a character."""
        return self.separator in _ALIGNED


class _HeaderScore(NamedTuple):
    """The evidence that a row is the header. Scores compare field by field, in this order."""

    n_roles: int
    """How many of its cells name a role."""
    matches_data: bool
    """It is no title, has the right separator, and most rows below are about as wide."""
    is_delimited: bool
    has_names: bool
    """It names a role, or none of its cells starts with a digit."""
    is_rectangular: bool
    """It is delimited, or all rows below are exactly as wide."""
    names_every_column: bool
    """It has a name above each column with data, except the first, which may be an index."""
    adjoins_data: bool
    """The very next row is as wide, give or take a cell."""
    earliness: int

    @property
    def is_conclusive(self) -> bool:
        return self.n_roles >= _CONCLUSIVE_ROLES and self.matches_data and self.is_delimited


def split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """For each row, the number of the line that it ends on, and its cells."""
    if separator == _WIDE_SPACES:
        return enumerate((_WIDE_GAP.split(line.strip()) for line in lines), 1)
    if separator == _SPACES:
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def find_dialect(
    lines: list[str], role_names: Collection[str], separator: str | None, header_row: int | None
) -> Dialect:
    """The dialect of a file, given the options `separator` and `header_row`.

    `lines` start at `header_row` if that is given, and otherwise at the top.
    """
    n_skipped = (header_row or 1) - 1
    splits = ((each, _nonblank_rows(lines, each, n_skipped)) for each in _separators(separator))
    dialect = find_header(splits, role_names, header_row)
    if dialect is None:
        place = f" in row {header_row}" if header_row else ""
        choices = quoted(separator) if separator else "commas, semicolons, tabs or spaces"
        raise InputError.of(
            f"The file has no header with two or more columns{place}",
            f"It needs one row of names, separated by {choices}",
            questions.SEPARATOR,
            questions.HEADER_ROW,
        )
    return dialect


def find_header(
    splits: Iterable[tuple[str, Rows]], role_names: Collection[str], header_row: int | None
) -> Dialect | None:
    """The likeliest header among a table's first rows, as each separator splits them.

    It is the first row that names the most roles, and the rows below show its separator.
    """
    role_names = {casefolded(name) for name in role_names}
    best_dialect = None
    best_score = None
    for separator, rows in splits:
        for i, (line_number, cells) in enumerate(rows[: 1 if header_row else _MAX_HEADER_ROW]):
            first_line = line_number - sum(cell.count("\n") for cell in cells)
            if len(cells) < 2 or (header_row and first_line > header_row):
                continue
            searched_cells = cells[:_FIRST_CELLS] + cells[_FIRST_CELLS:][-_LAST_CELLS:]
            n_roles = len(role_names.intersection(map(casefolded, searched_cells)))
            if best_score is not None and n_roles < best_score.n_roles:
                continue
            rows_below = [row for _, row in rows[i + 1 :]]
            dialect = Dialect(
                separator=separator,
                names=_names_for_rows(cells, rows_below, separator),
                header_end=line_number,
                first_rows=rows_below,
            )
            score = _score_header(cells, n_roles, dialect)
            if score.is_conclusive:
                return dialect
            if best_score is None or score > best_score:
                best_score = score
                best_dialect = dialect
    return best_dialect


def _separators(option: str | None) -> tuple[str, ...]:
    """The separators that the option `separator` allows."""
    if option is None:
        return _SEPARATORS
    if option.lower() in _SEPARATORS_BY_NAME:
        return _SEPARATORS_BY_NAME[option.lower()]
    if len(option) != 1 or not option.isascii() or option in '"\r\n\0':
        raise InputError(
            f"separator is {quoted(option)}; give one ASCII character other than a quote, or "
            "comma, semicolon, tab or space.",
            cause=f"{quoted(option)} cannot separate columns.",
            questions=[questions.SEPARATOR],
        )
    return (option,)


def _nonblank_rows(lines: list[str], separator: str, n_skipped: int) -> Rows:
    """The first rows, below `n_skipped` lines; none if the separator cannot be the file's."""
    if separator not in _ALIGNED and not any(separator in line for line in lines[:_MAX_HEADER_ROW]):
        return []
    try:
        rows = islice(split_rows(lines, separator), SAMPLED_ROWS)
        return [(n_skipped + line, cells) for line, cells in rows if any(map(str.strip, cells))]
    except csv.Error:
        return []


def _score_header(cells: list[str], n_roles: int, dialect: Dialect) -> _HeaderScore:
    nearest_rows = dialect.first_rows[:_ROWS_OF_SIMILAR_WIDTH]
    is_similar = [len(row) > 1 and abs(len(row) - len(cells)) <= 1 for row in nearest_rows]
    named = _filled_columns([cells])
    used = _filled_columns(nearest_rows)
    # A spreadsheet pads a title with empty cells to the width of the table. Split by another
    # separator, the title has that padding in its last cell.
    others = [other for other in _DELIMITERS if other != dialect.separator]
    paddings = tuple(2 * other for other in others)
    is_title = 2 * len(named) <= len(used) or cells[-1].endswith(paddings)
    if n_roles < _CONCLUSIVE_ROLES and has_header_below(dialect.first_rows):
        is_title = True
        n_roles = 0
    is_missplit = has_likelier_separator(cells, nearest_rows, others)
    is_delimited = not dialect.is_aligned
    has_equal_width = (
        len(row) == len(dialect.names) for row in dialect.first_rows[:_ROWS_OF_EQUAL_WIDTH]
    )
    starts_with_digit = (cell.strip()[:1].isdigit() for cell in cells[:_FIRST_CELLS])
    return _HeaderScore(
        n_roles=0 if is_title and n_roles == 1 else n_roles,
        matches_data=2 * sum(is_similar) > len(nearest_rows) and not (is_title or is_missplit),
        is_delimited=is_delimited,
        has_names=n_roles > 0 or not any(starts_with_digit),
        is_rectangular=is_delimited or all(has_equal_width),
        names_every_column=used - {0} <= named,
        adjoins_data=any(is_similar[:1]),
        earliness=-dialect.header_end,
    )


def _filled_columns(rows: list[list[str]]) -> set[int]:
    return {j for row in rows for j, cell in enumerate(row[:_FIRST_CELLS]) if cell.strip()}


def _names_for_rows(header: list[str], rows: list[list[str]], separator: str) -> list[str]:
    """The header's cells, with a blank one added or dropped to match the usual width of the rows.

    This allows for a separator that ends only the header or only the rows, and for R's row names.
    """
    if not rows:
        return header
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width == len(header) - 1 and not header[-1].strip():
        return header[:-1]
    if width != len(header) + 1:
        return header
    if not any(row[-1].strip() for row in rows if len(row) >= width):
        return [*header, ""]
    if separator == _SPACES:
        row_names = [row[0] for row in rows]
        if all(map(str.isdigit, row_names)) and len(set(row_names)) == len(row_names):
            return ["", *header]
    return header
