"""A CSV file as a stream of text cells. Their types are decided later, from all the rows.

Rows are numbered from 1, as in a spreadsheet.
"""

import codecs
import contextlib
import csv
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from sparsetd._utils.arrays import Indices
from sparsetd.data.scalars import decimal_mark
from sparsetd.errors import InputError, MalformedError
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.files.csv_dialect import Dialect, find_dialect, split_rows
from sparsetd.readers.tables.files.csv_quotes import require_closed_quotes
from sparsetd.readers.tables.files.sources import Chunk, Source
from sparsetd.readers.tables.options import TableOptions

_HEAD_CHARACTERS = 1 << 15
_MIN_HEAD_LINES = 6
"""The dialect is judged from the head of the file: a header and five rows, however long."""

_MAX_LINE_LENGTH = 32 << 20

_MIN_BLOCK_BYTES = 1 << 22
_MAX_BLOCK_BYTES = 1 << 28
_MIN_BLOCK_LINES = 64
"""Arrow parses a block at a time, and fails on a line that is longer than a block."""

_PYTHON_CHUNK_CELLS = 1 << 17


def open_csv(path: Path, options: TableOptions, role_names: Collection[str]) -> Source:
    """Open a CSV file. `role_names` are the column names by which its header is recognized."""
    encoding = _codec_name(options.encoding or "utf-8")
    head = _read_head(path, encoding, options.header_row)
    dialect = find_dialect(head, role_names, options.separator, options.header_row)
    # Arrow's parser takes one separator character, and a quote only right after it.
    is_padded = dialect.is_aligned or any(f'{dialect.separator} "' in line for line in head)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        try:
            if is_padded:
                with _open_text(path, encoding) as file:
                    yield from _parse_with_python(file, dialect, positions)
            else:
                yield from _parse_with_arrow(path, encoding, dialect, positions, _block_size(head))
        except UnicodeError:
            raise _encoding_error(path, encoding) from None
        except (pa.ArrowInvalid, csv.Error) as error:
            if "UTF8" in str(error):
                raise _encoding_error(path, encoding) from None
            raise MalformedError(
                f"The file cannot be read as CSV: {str(error)[:200]}. Look for a quote that is "
                "not closed."
            ) from None

    decimal = options.decimal or decimal_mark(itertools.chain.from_iterable(dialect.first_rows))
    return Source(dialect.names, chunks, decimal=decimal, separator=dialect.separator)


def _codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # Refuses the codecs that are not for text, such as base64.
        name = codecs.lookup(encoding).name
    except LookupError, ValueError:
        raise InputError.of(
            f"{encoding[:40]!r} is not an encoding",
            "use a name such as utf-8, utf-16 or cp932",
            questions.encoding(questions.ENCODINGS),
        ) from None
    # Windows writes supersets of these under their names.
    return {"shift_jis": "cp932", "utf-8-sig": "utf-8", "ascii": "utf-8"}.get(name, name)


def _open_text(path: Path, encoding: str) -> IO[str]:
    return path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def _read_head(path: Path, encoding: str, header_row: int | None) -> list[str]:
    """The first lines of the file, or those from `header_row` on. There are at least two."""
    try:
        with _open_text(path, encoding) as file:
            for _ in range(1, header_row or 1):
                if not file.readline(_MAX_LINE_LENGTH):
                    break
            head = _first_lines(file)
    except UnicodeError:
        raise _encoding_error(path, encoding) from None
    if head and "\0" in head[0]:  # UTF-16 that happens to be valid UTF-8.
        raise _encoding_error(path, encoding)
    if len(head) < 2 and header_row:
        raise InputError(
            f"header_row is {header_row}, but the file has no rows below that.",
            cause=f"The file has no rows below row {header_row}.",
            questions=[questions.HEADER_ROW],
        )
    if len(head) < 2:
        raise InputError.of(
            "The file has no rows of data",
            "With curl, send it by --data-binary; -d joins its lines",
        )
    return head


def _first_lines(file: IO[str]) -> list[str]:
    lines: list[str] = []
    n_characters = 0
    while n_characters < _HEAD_CHARACTERS or len(lines) < _MIN_HEAD_LINES:
        line = file.readline(_MAX_LINE_LENGTH)
        if not line:
            break
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(
                f"Row {len(lines) + 1} is longer than {_MAX_LINE_LENGTH:,} characters; send so "
                "many columns as npz."
            )
        lines.append(line)
        n_characters += len(line)
    return lines


def _block_size(head: list[str]) -> int:
    longest_line = max(map(len, head))
    return min(max(_MIN_BLOCK_BYTES, _MIN_BLOCK_LINES * longest_line), _MAX_BLOCK_BYTES)


class _RaggedRows:
    """Arrow's handler for rows with the wrong number of cells. It skips the blank ones.

    Arrow leaves those out of its batches, so this also works out the numbers of the other rows.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.skipped: list[int] = []
        self.invalid: list[arrow_csv.InvalidRow] = []
        self._separator = dialect.separator
        self._last_number = dialect.header_end
        self._n_skipped_so_far = 0

    def handle(self, row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(self._separator, "").strip():
            self.invalid.append(row)
            return "error"
        self.skipped.append(row.number)
        return "skip"

    def next_row_numbers(self, n_rows: int) -> Indices:
        """The numbers of the next `n_rows` rows that were not skipped."""
        skipped_later = np.array(self.skipped[self._n_skipped_so_far :], int)
        first = self._last_number + 1
        numbers = np.arange(first, first + n_rows + len(skipped_later))
        if len(skipped_later):
            numbers = numbers[~np.isin(numbers, skipped_later)][:n_rows]
        self._n_skipped_so_far += int(numbers[-1]) - self._last_number - len(numbers)
        self._last_number = int(numbers[-1])
        return numbers


def _parse_with_arrow(
    path: Path, encoding: str, dialect: Dialect, positions: Sequence[int], block_size: int
) -> Iterator[Chunk]:
    width = len(dialect.names)
    ragged = _RaggedRows(dialect)
    # An open quote in the last column swallows the rows after it, so that column is always read.
    parsed = sorted({*positions, width - 1})
    try:
        with _arrow_reader(path, encoding, dialect, parsed, block_size, ragged) as reader:
            for batch in filter(len, reader):
                row_numbers = ragged.next_row_numbers(len(batch))
                columns = dict(zip(parsed, batch.columns, strict=True))
                require_closed_quotes(columns[width - 1], row_numbers, dialect)
                yield Chunk({j: columns[j] for j in positions}, row_numbers)
    except pa.ArrowInvalid as error:
        if ragged.invalid:
            row = ragged.invalid[0]
            raise _width_error(row.number, row.actual_columns, width) from None
        if "Empty CSV" not in str(error):
            raise
    if ragged.skipped:  # They count as empty rows.
        blanks = pa.nulls(len(ragged.skipped), pa.string())
        yield Chunk(dict.fromkeys(positions, blanks), np.array(ragged.skipped))


def _arrow_reader(
    path: Path,
    encoding: str,
    dialect: Dialect,
    positions: Sequence[int],
    block_size: int,
    ragged: _RaggedRows,
) -> arrow_csv.CSVStreamingReader:
    """A reader of the columns at `positions`, as text in which an empty cell is null."""
    included = [str(j) for j in positions]
    return arrow_csv.open_csv(
        pa.OSFile(str(path)),
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=block_size,
            skip_rows=dialect.header_end,
            column_names=[str(j) for j in range(len(dialect.names))],
            encoding=encoding,
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=ragged.handle,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(included, pa.string()),
            include_columns=included,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _parse_with_python(
    file: IO[str], dialect: Dialect, positions: Sequence[int]
) -> Iterator[Chunk]:
    width = len(dialect.names)
    rows_per_chunk = max(1, _PYTHON_CHUNK_CELLS // width)
    body = itertools.islice(file, dialect.header_end, None)
    remaining_rows = split_rows(body, dialect.separator)
    while True:
        cells: list[str] = []
        line_numbers = []
        # Rows are dropped at once: a list of them would keep the garbage collector busy.
        for line_number, row in itertools.islice(remaining_rows, rows_per_chunk):
            line_numbers.append(line_number)
            if len(row) == width:
                cells += row
            elif any(map(str.strip, row)):
                raise _width_error(dialect.header_end + line_number, len(row), width)
            else:
                cells += [""] * width
        if not line_numbers:
            return
        row_numbers = dialect.header_end + np.array(line_numbers)
        columns = {j: pa.array(cells[j::width], pa.string()) for j in {*positions, width - 1}}
        require_closed_quotes(columns[width - 1], row_numbers, dialect)
        yield Chunk({j: columns[j] for j in positions}, row_numbers)


def _encoding_error(path: Path, encoding: str) -> MalformedError:
    return MalformedError.of(
        f"The file is not text in {encoding.upper()}",
        "Save it as UTF-8, or declare its charset, as in 'Content-Type: text/csv; "
        "charset=cp932' or encoding=cp932 (or cp1252, or utf-16)",
        questions.encoding(_possible_encodings(path, encoding)),
    )


def _possible_encodings(path: Path, refused: str) -> list[str]:
    """The usual encodings, other than the `refused` one, in which the file starts as a table."""
    with path.open("rb") as file:
        head = file.read(_MIN_BLOCK_BYTES)
    possible = []
    for codec in questions.ENCODINGS:
        with contextlib.suppress(UnicodeError):
            text = codecs.getincrementaldecoder(codec)().decode(head)
            if codec != refused and "\0" not in text and ("\n" in text or "\r" in text):
                possible.append(codec)
    return possible


def _width_error(row_number: int, n_cells: int, width: int) -> InputError:
    if n_cells > width:
        remedy = "put quotes around a value that holds the separator, such as a decimal comma"
    else:
        remedy = "give it a cell for each column, even an empty one, or remove it"
    return InputError(
        f"Row {row_number} has {n_cells} cells where the header has {width}; {remedy}."
    )
