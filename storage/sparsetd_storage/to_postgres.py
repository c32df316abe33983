"""Copying a SQLite store into PostgreSQL and a shared array store, with a check of the copy.

The batches go first, marked as pending like any upload. The tables are then made, filled and
compared in one transaction. So an interrupted run leaves the database empty, and arrays that a
server refuses and the next run takes up.
"""

import fcntl
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, inspect

from sparsetd.errors import InputError
from sparsetd_storage.db.analyses import Analyses
from sparsetd_storage.db.copying import copy_tables
from sparsetd_storage.db.database import upgrade_tables
from sparsetd_storage.db.postgres import Postgres
from sparsetd_storage.db.queue import Queue
from sparsetd_storage.db.sqlite import Sqlite
from sparsetd_storage.errors import DiskFullError, StoreError
from sparsetd_storage.files.arrays import ArrayStore
from sparsetd_storage.originals import Counts, batch_digests, damaged_batch_error, data_folder
from sparsetd_storage.store import (
    DATABASE_FILE,
    EXTERNAL_ARRAYS_MARKER,
    LOCK_FILE,
    Store,
    array_store,
)

Digests = Mapping[str, Mapping[str, str]]


def copy_to_postgres(source: Path, database_url: str, array_url: str) -> Counts:
    """Copy the data folder `source`, which is only read, to an empty database and array store.

    If its arrays are at `array_url` already, they are checked where they are.
    """
    source = data_folder(source)
    try:
        with _without_server(source), tempfile.TemporaryDirectory(prefix="sparsetd-") as scratch:
            return _copy(source, Path(scratch), database_url, array_url)
    except DiskFullError:
        raise StoreError("The copy failed: the database's disk or this one is full.") from None
    except (OSError, sqlite3.Error, InputError) as error:
        raise StoreError(f"The copy failed: {str(error).rstrip('.')}.") from None


def _copy(source: Path, scratch: Path, database_url: str, array_url: str) -> Counts:
    arrays = array_store(scratch, array_url)
    if arrays.root != scratch and arrays.root.is_relative_to(source):
        raise StoreError(f"SPARSETD_ARRAY_URL must be outside {source}.")
    with (
        closing(Postgres(database_url)) as target,
        closing(Sqlite(scratch / DATABASE_FILE)) as rows,
    ):
        with target.read() as connection:
            _require_no_tables(connection)
        digests, counts = _take_snapshot(source, scratch, rows)
        if (source / EXTERNAL_ARRAYS_MARKER).exists():
            _check_arrays(arrays, digests)
        else:
            _copy_arrays(source / "arrays", arrays, digests)
        with rows.read() as reading, target.write() as writing:
            _require_no_tables(writing)
            upgrade_tables(writing)
            copy_tables(reading, writing)
    # Opening the copy as a server would also clears the marks of pending work.
    Store(scratch / "server", database_url, array_url).close()
    return counts


@contextmanager
def _without_server(folder: Path) -> Iterator[None]:
    """Keep servers out of a data folder. What one stored meanwhile would be left behind."""
    with ExitStack() as stack:
        try:
            with suppress(FileNotFoundError):
                lock_file = stack.enter_context((folder / LOCK_FILE).open())
                fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                f"A server is using {folder}; stop it first. For a trial, copy a backup instead."
            ) from None
        yield


def _require_no_tables(connection: Connection) -> None:
    if inspect(connection).get_table_names():
        raise StoreError(
            "The database at SPARSETD_DATABASE_URL is not empty; name a new one, on which no "
            "server has started."
        )


def _take_snapshot(source: Path, scratch: Path, snapshot: Sqlite) -> tuple[Digests, Counts]:
    """Copy the database to `scratch`, and do there what a server does at its start."""
    # Even a connection that only reads would leave files in the source.
    shutil.copyfile(source / DATABASE_FILE, scratch / DATABASE_FILE)
    with suppress(FileNotFoundError):
        shutil.copyfile(source / f"{DATABASE_FILE}-wal", scratch / f"{DATABASE_FILE}-wal")
    with closing(sqlite3.connect(scratch / DATABASE_FILE)) as connection:
        digests = batch_digests(connection)
        counts = Counts.of(connection)
    snapshot.migrate(before_upgrade=lambda is_new: None)
    Queue(snapshot).recover()
    Analyses(snapshot).remove_unfinished()
    return digests, counts


def _copy_arrays(source: Path, target: ArrayStore, digests: Digests) -> None:
    target.begin_copy()
    for dataset_id, files in digests.items():
        target.mark_pending(dataset_id, files)
        bad_file = target.copy_in(source, dataset_id, files)
        if bad_file:
            raise damaged_batch_error(dataset_id, bad_file)


def _check_arrays(arrays: ArrayStore, digests: Digests) -> None:
    arrays.attach(database_is_new=False, external=False, shared=True)
    for dataset_id, files in digests.items():
        for file, digest in files.items():
            if not arrays.holds(f"{dataset_id}/{file}", digest):
                raise damaged_batch_error(dataset_id, file)
