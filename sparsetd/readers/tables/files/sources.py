"""A Parquet file, an Arrow file or a data frame as a stream of chunks of rows."""

import base64
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsetd._utils.arrays import Indices
from sparsetd.data.scalars import Decimal
from sparsetd.errors import InputError, MalformedError

_CHUNK_CELLS = 1 << 19
_MIN_CHUNK_ROWS = 256
_MAX_CHUNK_ROWS = 1 << 17


@dataclass(frozen=True)
class Chunk:
    """Some rows of the columns that were asked for."""

    columns: dict[int, pa.Array]
    """By their position in the header."""
    row_numbers: Indices
    """The number by which messages name each row."""


@dataclass(frozen=True)
class Source:
    """An open table, whatever its format."""

    names: list[str]
    chunks: Callable[[Sequence[int]], Iterator[Chunk]]
    """Reads the columns at the given positions. It may be called only once."""
    decimal: Decimal | None = "point"
    """The decimal mark; None where the first rows do not show it."""
    separator: str | None = None
    """What separates the cells of a CSV file. A sheet has a comma, and typed formats have None."""


def open_parquet(path: Path) -> Source:
    with reporting_damage("Parquet"):
        file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        names = file.schema_arrow.names
        categorical = written_as_categorical(file)

    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        selected_names = [names[j] for j in positions]
        with file, reporting_damage("Parquet"):
            batches = file.iter_batches(rows_per_chunk(len(positions)), columns=selected_names)
            selected = (batch.select(selected_names) for batch in batches)
            for chunk in split_into_chunks(selected, positions):
                for j in positions:
                    if names[j] in categorical:
                        chunk.columns[j] = chunk.columns[j].dictionary_encode()
                yield chunk

    return Source(names, chunks)


def written_as_categorical(file: pq.ParquetFile) -> set[str]:
    """The columns that were categorical when they were written, by the writer's metadata.

    Parquet has no such type, and Arrow restores it only for text.
    """
    metadata = file.metadata.metadata or {}
    if b"ARROW:schema" in metadata:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
        return {field.name for field in schema if pa.types.is_dictionary(field.type)}
    with contextlib.suppress(ValueError, LookupError, TypeError):  # The metadata may be anything.
        columns = file.schema_arrow.pandas_metadata["columns"]
        return {column["name"] for column in columns if column["pandas_type"] == "categorical"}
    return set()


def open_arrow(path: Path) -> Source:
    """Open an Arrow IPC stream, or an IPC file, which is also called Feather."""
    with reporting_damage("Arrow"):
        buffer = pa.memory_map(str(path)).read_buffer()
        if buffer[:6].to_pybytes() != b"ARROW1":
            stream = pa.ipc.open_stream(buffer)
            return _record_batch_source(stream.schema.names, stream)
        file = pa.ipc.open_file(buffer)
        batches = map(file.get_batch, range(file.num_record_batches))
        return _record_batch_source(file.schema.names, batches)


def open_frame(frame: Any) -> Source:
    table = arrow_table(frame)
    return _record_batch_source(table.schema.names, table.to_batches())


def arrow_table(frame: Any) -> pa.Table:
    """Convert a pandas or polars frame, an Arrow table, or a dict of columns."""
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(frame, pandas.DataFrame):
            return _from_pandas(frame)
        frame = frame.collect() if hasattr(frame, "collect") else frame
        polars = sys.modules.get("polars")
        if polars and isinstance(frame, polars.DataFrame):  # Objects would come as their addresses.
            objects = polars.col(polars.Object)
            frame = frame.with_columns(objects.map_elements(str, return_dtype=polars.String))
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"This cannot be read as a table: {str(error)[:300]}. Give a data frame whose columns "
            "each hold one type, a dict of columns, or the path of a file."
        ) from None


def _from_pandas(frame: Any) -> pa.Table:
    """The frame's columns, and its index too if that has a name of its own."""
    has_named_index = any(name is not None and name not in frame for name in frame.index.names)
    frame = frame.reset_index(drop=not has_named_index).rename(columns=str)
    arrays = [_from_pandas_column(column) for _, column in frame.items()]
    return pa.table(arrays, list(frame.columns))


def _from_pandas_column(column: Any) -> pa.Array:
    """The column as an array. One of mixed types, or of intervals, becomes its printed text."""
    if str(column.dtype).startswith("period["):
        column = column.dt.start_time
    with contextlib.suppress(pa.ArrowException):
        array = pa.array(column, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", None), pa.BaseExtensionType):
            return array
    return pa.array(list(map(str, column)), pa.large_string(), mask=column.isna().to_numpy())


@contextlib.contextmanager
def reporting_damage(format_name: str, subject: str = "The file") -> Iterator[None]:
    """Turn Arrow's errors about the contents of a file into a `MalformedError`."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise  # The machine's fault, not the file's.
        raise MalformedError.of(
            f"{subject} cannot be read as {format_name}: {str(error)[:200]}",
            "Check that it is whole; with curl, send it by --data-binary, not -d",
        ) from None


def _record_batch_source(names: list[str], batches: Iterable[pa.RecordBatch]) -> Source:
    def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
        with reporting_damage("Arrow"):
            yield from split_into_chunks((batch.select(positions) for batch in batches), positions)

    return Source(names, chunks)


def split_into_chunks(
    batches: Iterable[pa.RecordBatch], positions: Sequence[int]
) -> Iterator[Chunk]:
    """Record batches of the columns at `positions`, as chunks whose rows count from 0."""
    n_rows_read = 0
    n_rows = rows_per_chunk(len(positions))
    for batch in batches:
        batch.validate(full=True)  # A damaged offset must not make a later read go out of bounds.
        for start in range(0, len(batch), n_rows):
            rows = batch.slice(start, n_rows)
            row_numbers = np.arange(n_rows_read, n_rows_read + len(rows))
            yield Chunk(dict(zip(positions, rows.columns, strict=True)), row_numbers)
            n_rows_read += len(rows)


def rows_per_chunk(n_columns: int) -> int:
    return min(max(_CHUNK_CELLS // n_columns, _MIN_CHUNK_ROWS), _MAX_CHUNK_ROWS)
