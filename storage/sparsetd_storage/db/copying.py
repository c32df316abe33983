"""Copying every table from SQLite into PostgreSQL, and comparing the two."""

from collections.abc import Iterator, Sequence
from typing import Any

import xxhash
from sqlalchemy import Connection, LargeBinary, Row, Table, func, insert, select, text

from sparsetd_storage.db.tables import metadata
from sparsetd_storage.errors import StoreError

_CHUNK_ROWS = 2000
_CHUNK_ROWS_WITH_ARRAYS = 16
"""An array can take many megabytes."""


def copy_tables(source: Connection, target: Connection) -> None:
    """Fill the empty tables of `target`, and raise `StoreError` unless they read back the same."""
    for table in metadata.sorted_tables:
        # A pass over `source` alone would leave `target` idle, and PostgreSQL would time it out.
        checksum = 0
        for rows in _chunks(source, table):
            target.execute(insert(table), [row._asdict() for row in rows])
            checksum += sum(map(_row_hash, rows))
        if checksum != _checksum(target, table):
            raise StoreError(f"The copy of the table {table.name} differs, so no row was kept.")
    # SQLite's counters include deleted rows, whose numbers a client may still hold as a cursor.
    for name, last in source.execute(text("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")):
        target.execute(select(func.setval(func.pg_get_serial_sequence(name, "sequence"), last)))


def _chunks(connection: Connection, table: Table) -> Iterator[Sequence[Row[Any]]]:
    has_arrays = any(isinstance(column.type, LargeBinary) for column in table.c)
    n_rows = _CHUNK_ROWS_WITH_ARRAYS if has_arrays else _CHUNK_ROWS
    return connection.execute(select(table).execution_options(yield_per=n_rows)).partitions()


def _checksum(connection: Connection, table: Table) -> int:
    """The sum of the rows' hashes. It needs no order, which the two databases differ on."""
    return sum(_row_hash(row) for rows in _chunks(connection, table) for row in rows)


def _row_hash(row: Row[Any]) -> int:
    values = [xxhash.xxh3_128_digest(each) if isinstance(each, bytes) else each for each in row]
    return xxhash.xxh3_128_intdigest(ascii(values).encode())
