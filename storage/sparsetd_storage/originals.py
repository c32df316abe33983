"""What a backup and a copy to PostgreSQL both ask of the data folder that they read."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from sparsetd_storage.errors import StoreError
from sparsetd_storage.store import DATABASE_FILE, refuse_unfinished_backup


class Counts(NamedTuple):
    """How much a copy holds."""

    n_datasets: int
    n_models: int

    @classmethod
    def of(cls, database: sqlite3.Connection) -> Counts:
        query = "SELECT (SELECT count(*) FROM datasets), (SELECT count(*) FROM models)"
        return cls(*database.execute(query).fetchone())

    def __str__(self) -> str:
        return f"Datasets: {self.n_datasets:,}. Models: {self.n_models:,}."


def data_folder(path: Path) -> Path:
    """The absolute path of a folder, which must hold a SQLite store."""
    folder = path.expanduser().resolve()
    refuse_unfinished_backup(folder)
    if not (folder / DATABASE_FILE).is_file():
        raise StoreError(f"{folder} holds no {DATABASE_FILE}; name the server's --data-dir.")
    return folder


def batch_digests(snapshot: sqlite3.Connection) -> dict[str, dict[str, str]]:
    """The digest of each batch file, by dataset and name, from a database that must be sound."""
    if snapshot.execute("PRAGMA quick_check").fetchone() != ("ok",):
        raise StoreError(f"{DATABASE_FILE} is damaged, so no copy was made.")
    digests: dict[str, dict[str, str]] = {}
    for dataset_id, file, digest in snapshot.execute(
        "SELECT dataset_id, file, digest FROM batches"
    ):
        digests.setdefault(dataset_id, {})[file] = digest
    return digests


def damaged_batch_error(dataset_id: str, file: str) -> StoreError:
    return StoreError(
        f"arrays/{dataset_id}/{file} is damaged or missing, so no copy was made; restore it, or "
        "delete that dataset."
    )
