"""A server's data folder, with its database and its store of arrays."""

import fcntl
import functools
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from sparsetd_storage.db.analyses import Analyses
from sparsetd_storage.db.datasets import Datasets
from sparsetd_storage.db.keys import Keys
from sparsetd_storage.db.models import Models
from sparsetd_storage.db.postgres import Postgres
from sparsetd_storage.db.queue import Queue
from sparsetd_storage.db.sqlite import Sqlite
from sparsetd_storage.db.tables import datasets, models
from sparsetd_storage.errors import DiskFullError, StoreError
from sparsetd_storage.files.arrays import WRONG_ARRAYS_MESSAGE, ArrayStore
from sparsetd_storage.files.remote import RemoteStore

DATABASE_FILE = "sparsetd.sqlite3"
LOCK_FILE = "sparsetd.lock"
UNFINISHED_BACKUP = "unfinished-backup"
"""The folder in which a backup is put together, inside its target."""
EXTERNAL_ARRAYS_MARKER = "arrays-are-elsewhere"
"""An empty file in the data folder, present if the store was last opened with an `array_url`."""


class Store:
    """Everything that a server keeps.

    By default that is a SQLite database and a folder of arrays, both inside `folder`. PostgreSQL
    at `database_url`, and a folder or bucket at `array_url`, can take their places.

    Opening a store locks the folder, migrates the database, and cleans up after a crash.
    """

    def __init__(
        self, folder: Path, database_url: str | None = None, array_url: str | None = None
    ) -> None:
        folder = folder.expanduser().resolve()
        self.incoming = folder / "arrays" / "incoming"
        """Where uploads wait to be checked, and scorings to be sent."""
        self.arrays = array_store(folder / "arrays", array_url)
        self.database = Postgres(database_url) if database_url else Sqlite(folder / DATABASE_FILE)
        self.datasets = Datasets(self.database)
        self.models = Models(self.database)
        self.queue = Queue(self.database)
        self.analyses = Analyses(self.database)
        self.keys = Keys(self.database)
        with ExitStack() as resources:
            try:
                self._open(folder, resources, external_arrays=array_url is not None)
            except BlockingIOError:
                raise StoreError(
                    f"Another sparsetd is using {folder}; stop it, or choose another --data-dir."
                ) from None
            except (OSError, DBAPIError, DiskFullError) as error:
                cause = error.orig if isinstance(error, DBAPIError) else error
                raise StoreError(f"The data folder {folder} cannot be used: {cause}.") from None
            self._resources = resources.pop_all()

    def sweep(self) -> int:
        """Resolve the interrupted changes of every dataset that no server has locked.

        Returns the number of batch files that remain although the database does not record them.
        """
        recorded_files = self.datasets.files()
        n_unrecorded = 0
        for dataset_id, files in self.arrays.contents().items():
            if files and files == recorded_files[dataset_id]:
                continue
            with self.database.lock(dataset_id, wait=False) as acquired:
                if acquired:
                    n_unrecorded += self.resolve_pending(dataset_id)
        return n_unrecorded

    def resolve_pending(self, dataset_id: str) -> int:
        """Finish a dataset's pending changes if the database has them, and otherwise undo them.

        The caller holds the dataset's lock. Returns the number of unrecorded batch files left.
        """
        recorded_files = self.datasets.files(dataset_id)[dataset_id]
        return self.arrays.resolve_pending(dataset_id, recorded_files)

    def delete_dataset(self, dataset_id: str) -> None:
        """Mark the files for deletion, delete the rows, and only then remove the files."""
        with self.database.lock(dataset_id):
            self.datasets.summary(dataset_id)  # Only a real id may become part of a path.
            try:
                self.arrays.mark_for_deletion(dataset_id)
                self.datasets.delete(dataset_id)
            finally:
                with suppress(StoreError):  # A later sweep does it.
                    self.resolve_pending(dataset_id)
        self.database.reclaim_space()

    def check_health(self) -> None:
        """Raise `StoreError` unless the database can be read."""
        if not self.database.exists():
            raise StoreError("The database is gone from the data folder; restore it.")
        with self.database.read() as connection:
            connection.execute(select(datasets.c.created_at).limit(1)).all()
            connection.execute(select(models.c.created_at).limit(1)).all()

    def close(self) -> None:
        self._resources.close()

    def _open(self, folder: Path, resources: ExitStack, external_arrays: bool) -> None:
        refuse_unfinished_backup(folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock_file = resources.enter_context((folder / LOCK_FILE).open("a"))
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        resources.callback(self.database.close)

        self._refuse_to_hide_local_data(folder, external_arrays)
        attach_arrays = functools.partial(
            self.arrays.attach, external=external_arrays, shared=self.database.shared
        )
        self.database.migrate(before_upgrade=attach_arrays)
        self._check_array_location(folder / EXTERNAL_ARRAYS_MARKER, external_arrays)

        shutil.rmtree(self.incoming, ignore_errors=True)
        self.incoming.mkdir(parents=True, exist_ok=True)
        self.n_unrecorded_batches = self.sweep()
        """Batch files that the database does not know, as after an older one is restored."""
        # In a shared database a running fit may be another server's, so only its lease can tell.
        if not self.database.shared:
            self.queue.recover()
            self.analyses.remove_unfinished()
        self.database.reclaim_space(at_start=True)

    def _refuse_to_hide_local_data(self, folder: Path, external_arrays: bool) -> None:
        if self.database.shared and (folder / DATABASE_FILE).exists():
            raise StoreError(
                f"{folder} holds a SQLite store, which PostgreSQL would not show; choose another "
                "--data-dir."
            )
        if external_arrays and any(folder.glob("arrays/*/*.batch")) and not self.database.shared:
            raise StoreError(
                f"{folder}/arrays holds batches; move its contents to SPARSETD_ARRAY_URL first."
            )

    def _check_array_location(self, marker: Path, external_arrays: bool) -> None:
        """Where the arrays are or were external, refuse a place that has no recorded dataset."""
        if not (external_arrays or marker.exists()):
            return
        recorded_ids = self.datasets.files().keys()
        if recorded_ids:
            contents = self.arrays.contents()
            if not any(contents.get(dataset_id) for dataset_id in recorded_ids):
                raise StoreError(WRONG_ARRAYS_MESSAGE)
        marker.unlink(missing_ok=True)
        if external_arrays:
            marker.touch()


def refuse_unfinished_backup(folder: Path) -> None:
    if (folder / UNFINISHED_BACKUP).exists():
        raise StoreError(
            f"{folder} holds a backup that has not finished; if none is running, empty the folder "
            "and back up again."
        )


def array_store(local_folder: Path, url: str | None) -> ArrayStore:
    """The arrays at `url` or, given none, in `local_folder`."""
    if url is None:
        return ArrayStore(local_folder)
    path = url.removeprefix("file://")
    if "://" in path:
        return RemoteStore(local_folder, url)
    return ArrayStore(Path(path).expanduser().resolve())
