"""The store of transition arrays: a folder for each dataset, an immutable file for each batch."""

import contextlib
import functools
import os
import shutil
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsetd.data.batches import Batches, Cluster
from sparsetd.data.transitions import Transitions
from sparsetd_storage.errors import DamagedError, StoreError
from sparsetd_storage.files.batches import batch_from_arrays, batch_to_arrays
from sparsetd_storage.files.bundle import (
    Draft,
    damaged_files,
    is_intact,
    sync_folder,
    write_bundle,
)
from sparsetd_storage.files.cache import FolderCache
from sparsetd_storage.files.recent import recent_bundles

WRONG_ARRAYS_MESSAGE = (
    "The arrays of this database are somewhere else; set SPARSETD_ARRAY_URL to where they are, and "
    "check that it is mounted."
)
MERGED_SUFFIX = ".merged"
_DERIVED_SUFFIXES = (".cache", MERGED_SUFFIX)
IN_USE_MARKER = "in-use-by-sparsetd"
_COPY_MARKER = "unfinished-copy"
_PENDING_SUFFIX = ".pending"
_DELETION_MARKER = f"deletion{_PENDING_SUFFIX}"


@dataclass(frozen=True)
class StoredBatch:
    """A batch whose file is safely on disk, for the database to record."""

    file: str
    digest: str
    n_transitions: int
    n_features: int
    n_terminated: int
    total_episodes: int
    """The number of episodes in this batch and all the batches before it."""


@dataclass(frozen=True)
class BatchRecord:
    """A row of the `batches` table, without its key."""

    file: str
    digest: str
    n_transitions: int
    n_terminated: int


@dataclass(frozen=True)
class ArrayStore:
    """Batch files under the folder `root`, which several servers may share.

    A change leaves a `.pending` marker until the database has it. Only what is marked is ever
    cleared away, so a database restored from an older backup costs no batch.

    A `name` is a path relative to `root`, and `files` maps a dataset's file names to their digests.
    """

    root: Path

    def cache(self, dataset_id: str) -> FolderCache:
        return FolderCache(self.root / dataset_id)

    def write(self, dataset_id: str, batch: Transitions, draft: Draft | None = None) -> StoredBatch:
        """Write a batch durably. It stays marked as pending until `confirm`."""
        folder = self.root / dataset_id
        file = f"{uuid.uuid4().hex}.batch"
        self.mark_pending(dataset_id, [file])
        digest = write_bundle(folder / file, batch_to_arrays(batch), draft=draft)
        sync_folder(folder)
        sync_folder(self.root)
        return StoredBatch(
            file=file,
            digest=digest,
            n_transitions=batch.n,
            n_features=batch.k,
            n_terminated=int(np.count_nonzero(batch.terminated)),
            total_episodes=batch.episodes.total,
        )

    def mark_pending(self, dataset_id: str, files: Collection[str]) -> None:
        """Allow `resolve_pending` to remove these files unless the database records them."""
        (self.root / dataset_id).mkdir(exist_ok=True)
        for file in files:
            self._touch(f"{dataset_id}/{file}{_PENDING_SUFFIX}")

    def begin_copy(self) -> None:
        """Take this store for a copy of another. It must be unused, or hold an unfinished copy."""
        is_used = any(self.contents().values()) or self.exists(IN_USE_MARKER)
        if is_used and not self.exists(_COPY_MARKER):
            raise StoreError(
                "SPARSETD_ARRAY_URL is not empty, or a server has used it; name a new place."
            )
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._touch(_COPY_MARKER)
        self._touch(IN_USE_MARKER)

    def copy_in(self, source: Path, dataset_id: str, files: Mapping[str, str]) -> str | None:
        """Copy a dataset's files from the store in the folder `source`, and read each back.

        Those that are here already stay. Returns the first that `source` lacks or holds damaged.
        """
        for file, digest in files.items():
            name = f"{dataset_id}/{file}"
            if self.holds(name, digest):
                continue
            with contextlib.suppress(FileNotFoundError):
                self._put(source / name, name)
            if self.holds(name, digest):
                continue
            if is_intact(source / name, digest):
                raise StoreError(f"The copy of {name} does not read back as it was written.")
            return file
        return None

    def holds(self, name: str, digest: str) -> bool:
        """Whether a file is here, and has this digest."""
        return is_intact(self.root / name, digest)

    def confirm(self, dataset_id: str, file: str) -> None:
        """Remove the pending marker of a file that the database has recorded."""
        self.remove([f"{dataset_id}/{file}{_PENDING_SUFFIX}"])

    def batches(
        self, dataset_id: str, files: Mapping[str, str], cluster: Cluster | None = None
    ) -> Batches:
        """A dataset's batches as they were uploaded, each opened when it is first used."""
        return Batches(
            [
                functools.partial(self.open, f"{dataset_id}/{file}", digest)
                for file, digest in files.items()
            ],
            cluster,
        )

    def open(self, name: str, digest: str | None, with_states: bool) -> Transitions:
        """One batch. Unless `with_states`, its states are unchecked and must not be used.

        A merged file has no `digest` but its seal. It can be made again, so it is always checked.
        """
        return open_batch(self.root / name, name, digest, with_states or digest is None)

    def write_sealed(self, name: str, batch: Transitions) -> None:
        """Write a merged file, which appears whole or not at all."""
        write_bundle(self.root / name, batch_to_arrays(batch), sealed=True)

    def verify(self, dataset_id: str, files: Mapping[str, str]) -> None:
        """Raise `DamagedError` unless every file has its digest."""
        for file in damaged_files(self.root / dataset_id, files):
            raise _damaged_error(self.root / dataset_id / file, f"{dataset_id}/{file}")

    def drop_partial_caches(self, dataset_id: str) -> None:
        """Remove the cached and merged files that a killed fit was writing."""
        for suffix in _DERIVED_SUFFIXES:
            for path in (self.root / dataset_id).glob(f"*{suffix}.*.partial"):
                path.unlink(missing_ok=True)

    def mark_for_deletion(self, dataset_id: str) -> None:
        """Allow `resolve_pending` to remove a dataset's files once the database has none."""
        with contextlib.suppress(FileNotFoundError):
            self._touch(f"{dataset_id}/{_DELETION_MARKER}")

    def resolve_pending(self, dataset_id: str, recorded: Collection[str]) -> int:
        """Finish or undo the marked changes, given the batch files that the database records.

        Returns the number of batch files that stay although they are not recorded.
        """
        files = self.list_files(dataset_id)
        unrecorded = {file for file in files if file.endswith(".batch") and file not in recorded}
        if _DELETION_MARKER in files and not recorded:
            discarded = unrecorded
        else:
            discarded = {file for file in unrecorded if file + _PENDING_SUFFIX in files}
        leftovers = [file for file in files if file.endswith((_PENDING_SUFFIX, ".partial"))]
        if not recorded:
            leftovers = [*(file for file in files if file.endswith(MERGED_SUFFIX)), *leftovers]
        # The markers go last, so that a crash in between leaves the work marked.
        self.remove([f"{dataset_id}/{file}" for file in discarded])
        self.remove([f"{dataset_id}/{file}" for file in leftovers])
        if not recorded and unrecorded == discarded:
            shutil.rmtree(self.root / dataset_id, ignore_errors=True)
        return len(unrecorded - discarded)

    def contents(self) -> dict[str, set[str]]:
        """The names of all files but cached and merged ones, by dataset."""
        return {
            folder.name: {
                path.name for path in folder.glob("*") if path.suffix not in _DERIVED_SUFFIXES
            }
            for folder in self.root.glob("ds_*/")
        }

    def attach(self, database_is_new: bool, *, external: bool, shared: bool) -> None:
        """Take this store into use for a database, or refuse it as another database's.

        A store that is `external` to the data folder is marked as in use. If the database is
        `shared` and not new, some server has made that mark already.
        """
        if database_is_new and self.exists(_COPY_MARKER):
            raise StoreError("A copy to this store has not finished; run copy-to-postgres again.")
        if database_is_new and (any(self.contents().values()) or self.exists(IN_USE_MARKER)):
            raise StoreError(
                "The array store holds files but the database is missing or empty; restore it, or "
                "choose another --data-dir or SPARSETD_ARRAY_URL."
            )
        if shared and not database_is_new and not self.exists(IN_USE_MARKER):
            raise StoreError(WRONG_ARRAYS_MESSAGE)
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if external:
            self._touch(IN_USE_MARKER)
            self.remove([_COPY_MARKER])

    def require_reachable(self) -> None:
        """Raise `StoreError` during an outage, which only a remote store has."""

    def list_files(self, dataset_id: str) -> set[str]:
        try:
            return set(os.listdir(self.root / dataset_id))
        except FileNotFoundError:
            return set()

    def exists(self, name: str) -> bool:
        return (self.root / name).exists()

    def _put(self, local_path: Path, name: str) -> None:
        """Copy a local file into the store, durably."""
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        shutil.copyfile(local_path, path)
        with path.open("rb") as file:
            os.fsync(file.fileno())
        sync_folder(path.parent)
        sync_folder(self.root)

    def _touch(self, name: str) -> None:
        (self.root / name).touch()

    def remove(self, names: list[str]) -> None:
        for name in names:
            (self.root / name).unlink(missing_ok=True)


def open_batch(path: Path, name: str, digest: str | None, with_states: bool) -> Transitions:
    """The batch in the local file `path`, which errors call `name`.

    Checking the digest means reading the states, so without them it is checked only to explain
    a file that cannot be parsed.
    """
    if not with_states:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return batch_from_arrays(recent_bundles.read(path))
    if not is_intact(path, digest):
        raise _damaged_error(path, name)
    return batch_from_arrays(recent_bundles.read(path))


def _damaged_error(path: Path, name: str) -> DamagedError:
    return DamagedError(
        f"The file {name} among the arrays is {'damaged' if path.exists() else 'missing'}; "
        "restore it from a backup, or delete the dataset and upload it again."
    )
