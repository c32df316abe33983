"""A consistent copy of a data folder, taken while a server may be using it."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sparsetd_storage.errors import StoreError
from sparsetd_storage.files.bundle import is_intact, sync_folder
from sparsetd_storage.store import DATABASE_FILE, EXTERNAL_ARRAYS_MARKER


class BackupCounts(NamedTuple):
    """How much a backup holds."""

    n_datasets: int
    n_models: int


def back_up(source: Path, target: Path) -> BackupCounts:
    """Copy the data folder `source` to `target`, which appears whole or not at all."""
    source = source.expanduser().resolve()
    target = target.expanduser().resolve()
    if (source / EXTERNAL_ARRAYS_MARKER).exists():
        raise StoreError(
            "backup copies a store that is all in its data folder; back up the database and then "
            "the arrays with their own tools."
        )
    if not (source / DATABASE_FILE).is_file():
        raise StoreError(f"{source} holds no {DATABASE_FILE}; name the server's --data-dir.")
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise StoreError(f"{target} is not empty; name a new folder.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            suffix=".partial", prefix=f"{target.name}.", dir=target.parent
        ) as partial:
            counts = _copy_store(source, Path(partial))
            os.replace(partial, target)
        sync_folder(target.parent)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"The backup failed, and nothing was kept: {error}.") from None
    return counts


def _copy_store(source: Path, target: Path) -> BackupCounts:
    """Copy the database, and then the batch files that the copy records.

    A batch file never changes, so the only race is with the deletion of its dataset. A dataset
    that is deleted meanwhile is dropped from the copy too.
    """
    read_only_uri = f"{(source / DATABASE_FILE).as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(read_only_uri, timeout=30, uri=True)) as live,
        closing(sqlite3.connect(target / DATABASE_FILE)) as copy,
    ):
        live.backup(copy)
        copy.execute("PRAGMA foreign_keys=ON")
        if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise StoreError(f"{source / DATABASE_FILE} is damaged, so no backup was made.")
        for (dataset_id,) in copy.execute("SELECT id FROM datasets").fetchall():
            query = "SELECT file, digest FROM batches WHERE dataset_id = ?"
            digests = dict(copy.execute(query, [dataset_id]).fetchall())
            folder = Path("arrays", dataset_id)
            bad_file = _copy_batches(source / folder, target / folder, digests)
            if bad_file is None:
                continue
            if live.execute("SELECT 1 FROM datasets WHERE id = ?", [dataset_id]).fetchall():
                raise StoreError(
                    f"arrays/{dataset_id}/{bad_file} is damaged or missing, so no backup was made; "
                    "restore it, or delete that dataset."
                )
            shutil.rmtree(target / folder)
            _drop_dataset(copy, dataset_id)
        copy.commit()
        for folder in (*target.glob("arrays/"), target):
            sync_folder(folder)
        query = "SELECT (SELECT count(*) FROM datasets), (SELECT count(*) FROM models)"
        return BackupCounts(*copy.execute(query).fetchone())


def _copy_batches(source: Path, target: Path, digests: dict[str, str]) -> str | None:
    """Copy and verify a dataset's files. Returns the first that is missing or damaged, if any."""
    target.mkdir(parents=True)
    for name, digest in digests.items():
        try:
            shutil.copyfile(source / name, target / name)
        except FileNotFoundError:
            return name
        with (target / name).open("rb") as file:
            os.fsync(file.fileno())
        if not is_intact(target / name, digest):
            return name
    sync_folder(target)
    return None


def _drop_dataset(database: sqlite3.Connection, dataset_id: str) -> None:
    """Delete a dataset's rows, and cancel the fits that would need them."""
    database.execute("DELETE FROM datasets WHERE id = ?", [dataset_id])
    database.execute(
        "UPDATE models SET status = 'cancelled', finished_at = created_at "
        "WHERE dataset_id = ? AND status IN ('queued', 'running')",
        [dataset_id],
    )
