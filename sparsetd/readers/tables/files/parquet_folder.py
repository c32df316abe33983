"""A folder of Parquet files as one table, with a column for each Hive partition key."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.files.sources import (
    Chunk,
    Source,
    reporting_damage,
    rows_per_chunk,
    split_into_chunks,
    written_as_categorical,
)

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
"""With no leading zero, so that the keys 007 and 7 stay apart."""


class ParquetFolder:
    """The files under a folder, in the order of their names, with part-2 before part-10.

    A column that a file lacks is blank in its rows.
    """

    def __init__(self, folder: Path) -> None:
        import pyarrow.dataset as ds  # Slow to import.

        files = data_files(folder)
        if not files:
            raise InputError(f"The folder {quoted(folder)} holds no Parquet file or Minari data.")
        if (folder / "_delta_log").is_dir():
            raise InputError(
                "The folder is a Delta table, whose files include deleted rows; export it first."
            )
        self.n_rows = 0
        self._categorical: set[str] = set()
        schemas = []
        for path in files:
            name = quoted(path.relative_to(folder))
            with reporting_damage("Parquet", f"The file {name}"), pq.ParquetFile(path) as file:
                self.n_rows += file.metadata.num_rows
                self._categorical |= written_as_categorical(file)
                schemas.append(pa.schema(map(_decoded, file.schema_arrow)))
        if not self.n_rows:
            raise InputError(f"The files in {quoted(folder)} have no rows.")
        with reporting_damage("Parquet", "The folder"):
            stored = pa.unify_schemas(schemas, promote_options="permissive")
            keys = _partition_keys([path.relative_to(folder) for path in files], stored)
            self._dataset = ds.dataset(
                list(map(str, files)),
                schema=pa.unify_schemas([stored, keys]),
                format="parquet",
                partitioning=ds.partitioning(keys, flavor="hive"),
                partition_base_dir=str(folder),
            )
        self.names: list[str] = self._dataset.schema.names

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """The rows of the named columns."""
        with reporting_damage("Parquet", "The folder"):
            scanned = self._dataset.to_batches(
                columns=names,
                batch_size=rows_per_chunk(len(names)),
                batch_readahead=1,
                fragment_readahead=1,
            )
            for batch in _joined(scanned, rows_per_chunk(len(names))):
                columns = [
                    column.dictionary_encode() if name in self._categorical else column
                    for name, column in zip(names, batch.columns, strict=True)
                ]
                yield pa.record_batch(columns, names)

    def source(self) -> Source:
        def chunks(positions: Sequence[int]) -> Iterator[Chunk]:
            return split_into_chunks(self.batches([self.names[j] for j in positions]), positions)

        return Source(self.names, chunks)


def data_files(folder: Path) -> list[Path]:
    """The files under a folder in natural order, without those such as _SUCCESS and .part.crc."""

    def is_hidden(name: str) -> bool:
        return name.startswith(".") or (name.startswith("_") and "=" not in name)

    def natural_order(path: Path) -> list[str | int]:
        pieces = re.split(r"([0-9]+)", str(path))
        return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]

    files = (
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(is_hidden, path.relative_to(folder).parts))
    )
    return sorted(files, key=natural_order)


def _decoded(field: pa.Field) -> pa.Field:
    """The field with the type of its values, since each file has a dictionary of its own."""
    is_encoded = pa.types.is_dictionary(field.type)
    return pa.field(field.name, field.type.value_type if is_encoded else field.type)


def _partition_keys(files: list[Path], stored: pa.Schema) -> pa.Schema:
    """The keys in folder names such as year=2024. One that the files hold too has their type."""
    values = defaultdict[str, set[str]](set)
    for path in files:
        for key, is_pair, value in (part.partition("=") for part in path.parent.parts):
            if is_pair:
                values[unquote(key)].add(value)
    fields = []
    for key, texts in values.items():
        is_integer = all(map(_PLAIN_INTEGER.fullmatch, texts - {_NULL_KEY}))
        inferred = pa.field(key, pa.int64() if is_integer else pa.string())
        fields.append(stored.field(key) if key in stored.names else inferred)
    return pa.schema(fields)


def _joined(batches: Iterator[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
    """The batches joined up to about `n_rows`, since a partition may have only a few rows."""
    pending = []
    n_pending = 0
    for batch in batches:
        pending.append(batch)
        n_pending += len(batch)
        if n_pending >= n_rows:
            yield pa.concat_batches(pending)
            pending = []
            n_pending = 0
    if n_pending:
        yield pa.concat_batches(pending)
