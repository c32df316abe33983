"""A consistent copy of a data folder, taken while a server may be using it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sparsetd_storage.errors import StoreError
from sparsetd_storage.files.arrays import ArrayStore
from sparsetd_storage.files.bundle import sync_folder
from sparsetd_storage.originals import Counts, batch_digests, damaged_batch_error, data_folder
from sparsetd_storage.store import (
    DATABASE_FILE,
    EXTERNAL_ARRAYS_MARKER,
    UNFINISHED_BACKUP,
    refuse_unfinished_backup,
)

_FILE_SYSTEM_ENTRIES = {"lost+found", ".fseventsd", ".Spotlight-V100", ".Trashes", ".snapshot"}
"""What a freshly mounted disk or share may hold."""


def back_up(source: Path, target: Path) -> Counts:
    """Copy the data folder `source` to `target`, which holds a database only once it is whole."""
    target = target.expanduser().resolve()
    if (source.expanduser() / EXTERNAL_ARRAYS_MARKER).exists():
        raise StoreError(
            "backup copies a store that is all in its data folder; back up the database and then "
            "the arrays with their own tools."
        )
    source = data_folder(source)
    try:
        _require_empty(target)
        with _staging_folder(target) as staging:
            return _copy_store(source, staging)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"The backup failed, and nothing was kept: {error}.") from None


def _require_empty(target: Path) -> None:
    refuse_unfinished_backup(target)
    if target.is_file() or {path.name for path in target.glob("*")} - _FILE_SYSTEM_ENTRIES:
        raise StoreError(f"{target} is not empty; name a new folder.")


@contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    """A folder inside `target`, whose contents move up if the block succeeds.

    No rename can replace a mount point, or cross into one. While this folder exists, a server
    refuses `target`.
    """
    staging = target / UNFINISHED_BACKUP
    with ExitStack() as undo:
        if not target.exists():
            target.mkdir(mode=0o700, parents=True)
            sync_folder(target.parent)
            undo.callback(shutil.rmtree, target, ignore_errors=True)
        staging.mkdir(mode=0o700)
        for folder in staging, target / "arrays":
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
        undo.callback((target / DATABASE_FILE).unlink, missing_ok=True)
        yield staging
        for name in "arrays", DATABASE_FILE:
            (staging / name).rename(target / name)
            sync_folder(target)
        staging.rmdir()
        sync_folder(target)
        undo.pop_all()


def _copy_store(source: Path, target: Path) -> Counts:
    """Copy the database, and then the batch files that the copy records.

    A batch file never changes, so the only race is with the deletion of its dataset. A dataset
    that is deleted meanwhile is dropped from the copy too.
    """
    # Others may be able to read a mount point.
    (target / DATABASE_FILE).touch(mode=0o600)
    arrays = ArrayStore(target / "arrays")
    arrays.root.mkdir(mode=0o700)
    read_only_uri = f"{(source / DATABASE_FILE).as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(read_only_uri, timeout=30, uri=True)) as live,
        closing(sqlite3.connect(target / DATABASE_FILE)) as copy,
    ):
        live.backup(copy)
        copy.execute("PRAGMA foreign_keys=ON")
        for dataset_id, files in batch_digests(copy).items():
            bad_file = arrays.copy_in(source / "arrays", dataset_id, files)
            if bad_file is None:
                continue
            if live.execute("SELECT 1 FROM datasets WHERE id = ?", [dataset_id]).fetchall():
                raise damaged_batch_error(dataset_id, bad_file)
            shutil.rmtree(arrays.root / dataset_id, ignore_errors=True)
            _drop_dataset(copy, dataset_id)
        copy.commit()
        return Counts.of(copy)


def _drop_dataset(database: sqlite3.Connection, dataset_id: str) -> None:
    """Delete a dataset's rows, and cancel the fits that would need them."""
    database.execute("DELETE FROM datasets WHERE id = ?", [dataset_id])
    database.execute(
        "UPDATE models SET status = 'cancelled', finished_at = created_at "
        "WHERE dataset_id = ? AND status IN ('queued', 'running')",
        [dataset_id],
    )
