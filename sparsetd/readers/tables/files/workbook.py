"""A sheet of an .xlsx workbook as a stream of text cells, which are then read like a CSV file's.

A cell gives its value and not its display: a date as ISO 8601, and a number with all its digits.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from sparsetd.data.scalars import Decimal, casefolded, decimal_mark
from sparsetd.errors import InputError, MalformedError, listing, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.role_assignment import expected_role_names
from sparsetd.readers.tables.files.csv_dialect import SAMPLED_ROWS, Dialect, find_header
from sparsetd.readers.tables.files.sources import Chunk, Source
from sparsetd.readers.tables.options import TableOptions

_CHUNK_CELLS = 1 << 17
_EXACT_DIGITS = 15
"""A spreadsheet keeps this many digits of a number."""

_MAX_LISTED_SHEETS = 20


@dataclass(frozen=True)
class _Table:
    """What the first rows of a sheet that is not empty show."""

    sheet_name: str
    header: Dialect | None
    decimal: Decimal
    """The mark in numbers that were typed as text. True numbers are spelled with it too."""

    @property
    def casefolded_names(self) -> set[str]:
        return set(map(casefolded, self.header.names if self.header else ()))


def open_workbook(path: Path, options: TableOptions) -> Source:
    """Open the sheet that `options` name, or else the only one that holds the table."""
    with _reporting_damage(), path.open("rb") as file, calamine.load_workbook(file) as workbook:
        tables = []
        sheet = None
        for name in _candidate_names(workbook, options.sheet):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.height:
                tables.append(_inspect(sheet, options))
        table = _choose(tables, options)
        if sheet is None or sheet.name != table.sheet_name:  # They are not all kept in memory.
            sheet = workbook.get_sheet_by_name(table.sheet_name, load_merged_cells=False)
        other_names = [name for name in _candidate_names(workbook, None) if name != sheet.name]
    header = table.header
    if header is None:
        place = f" in row {options.header_row}" if options.header_row else ""
        cause = (
            f"The sheet {quoted(table.sheet_name)} has no header with two or more columns{place}."
        )
        asked = [questions.HEADER_ROW] if options.header_row else []
        if other_names:
            asked.append(questions.sheet(other_names))
        raise InputError(cause, cause=cause, questions=asked)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        body = _numbered_rows(sheet, after=header.header_end)
        for batch in itertools.batched(body, max(1, _CHUNK_CELLS // sheet.width), strict=False):
            columns = {
                j: pa.array([_text(row[j], table.decimal) or None for _, row in batch], pa.string())
                for j in positions
            }
            yield Chunk(columns, np.array([number for number, _ in batch]))

    return Source(header.names, chunks, decimal=table.decimal, separator=header.separator)


def _candidate_names(workbook: calamine.CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheet that is asked for, in any letter case, or else all the visible ones."""
    sheets = [
        sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    if wanted is None:
        return [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    matches = [name for name in names if casefolded(name) == casefolded(wanted)]
    if not matches:
        raise InputError(
            f"sheet names {quoted(wanted)}, but the workbook's sheets are {_listed(names)}.",
            cause=f"The workbook has no sheet {quoted(wanted)}.",
            questions=[questions.sheet(names)],
        )
    return [wanted] if wanted in matches else matches


def _inspect(sheet: calamine.CalamineSheet, options: TableOptions) -> _Table:
    n_skipped = (options.header_row or 1) - 1
    filled = (
        (number, row)
        for number, row in _numbered_rows(sheet, after=n_skipped)
        if any(cell != "" for cell in row)
    )
    head = list(itertools.islice(filled, SAMPLED_ROWS))
    typed_texts = (cell for _, row in head for cell in row if isinstance(cell, str))
    decimal = options.decimal or decimal_mark(typed_texts) or "point"
    rows = [(number, [_text(cell, decimal) for cell in row]) for number, row in head]
    header = find_header([(",", rows)], expected_role_names(options), options.header_row)
    return _Table(sheet.name, header, decimal)


def _choose(tables: list[_Table], options: TableOptions) -> _Table:
    """The only sheet with a header, or else with the episode, the reward and the named columns."""
    if not tables:
        subject = f"The sheet {quoted(options.sheet)}" if options.sheet else "The workbook"
        raise InputError(f"{subject} is empty.")
    headed = [table for table in tables if table.header] or tables
    if len(headed) == 1:
        return headed[0]
    optional = expected_role_names(TableOptions()) - {"episode", "reward"}
    needed = set(map(casefolded, expected_role_names(options) - optional))
    needed &= set().union(*(table.casefolded_names for table in tables))
    holders = [table for table in tables if needed and needed <= table.casefolded_names]
    if len(holders) == 1:
        return holders[0]
    names = [table.sheet_name for table in tables]
    raise InputError.of(
        f"The workbook has the sheets {_listed(names)}",
        "choose one with sheet",
        questions.sheet(names),
    )


def _listed(names: list[str]) -> str:
    return listing(map(quoted, names), _MAX_LISTED_SHEETS)


def _numbered_rows(sheet: calamine.CalamineSheet, after: int) -> Iterator[tuple[int, list[Any]]]:
    """The rows below row `after`, with the numbers that a spreadsheet shows."""
    rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    return ((number, row) for number, row in enumerate(rows, 1) if number > after)


def _text(cell: Any, decimal: Decimal) -> str:
    if isinstance(cell, float):
        if abs(cell) >= 10**_EXACT_DIGITS:  # As an id, it must be seen to have lost digits.
            text = np.format_float_scientific(cell)
        else:
            text = repr(cell).removesuffix(".0")
        return text.replace(".", ",") if decimal == "comma" else text
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except calamine.CalamineError as error:
        raise MalformedError(
            f"The file cannot be read as a workbook: {str(error)[:200]}. Save it again as .xlsx, "
            "or as CSV."
        ) from None
