"""Transition arrays in an object store, through fsspec."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsetd.data.transitions import Transitions
from sparsetd_storage.errors import DamagedError, StoreError, is_disk_full
from sparsetd_storage.files.arrays import (
    IN_USE_MARKER,
    MERGED_SUFFIX,
    WRONG_ARRAYS_MESSAGE,
    ArrayStore,
    StoredBatch,
    open_batch,
)
from sparsetd_storage.files.batches import STATE_ARRAYS
from sparsetd_storage.files.bundle import Draft, copy_with_holes
from sparsetd_storage.files.cache import FolderCache

_BLOCK_BYTES = 1 << 18


@dataclass(frozen=True)
class RemoteStore(ArrayStore):
    """Batch files and markers under `url`. The local `root` holds caches and outgoing files."""

    url: str

    def cache(self, dataset_id: str) -> FolderCache:
        (self.root / dataset_id).mkdir(exist_ok=True)
        return super().cache(dataset_id)

    def write(self, dataset_id: str, batch: Transitions, draft: Draft | None = None) -> StoredBatch:
        stored = super().write(dataset_id, batch, draft)
        self._send(self.root / dataset_id / stored.file, f"{dataset_id}/{stored.file}")
        return stored

    def write_sealed(self, name: str, batch: Transitions) -> None:
        with tempfile.TemporaryDirectory(prefix="sparsetd-") as folder:
            ArrayStore(Path(folder)).write_sealed("batch", batch)
            self._send(Path(folder, "batch"), name)

    def open(self, name: str, digest: str | None, with_states: bool) -> Transitions:
        """Download a batch. The copy is unlinked at once, and its space freed with the batch."""
        with tempfile.TemporaryDirectory(prefix="sparsetd-") as folder:
            local_path = Path(folder, "batch")
            # `open_batch` reports a missing file.
            with self._connect() as (filesystem, prefix), contextlib.suppress(FileNotFoundError):
                if with_states:
                    filesystem.get_file(f"{prefix}/{name}", str(local_path))
                else:
                    with filesystem.open(f"{prefix}/{name}", block_size=_BLOCK_BYTES) as source:
                        copy_with_holes(source, local_path, skipped=STATE_ARRAYS)
            return open_batch(local_path, name, digest, with_states)

    def holds(self, name: str, digest: str) -> bool:
        try:
            self.open(name, digest, with_states=True)
        except DamagedError:
            return False
        return True

    def verify(self, dataset_id: str, files: Mapping[str, str]) -> None:
        """Do nothing: a remote file is checked when it is downloaded."""

    def contents(self) -> dict[str, set[str]]:
        contents = super().contents()
        with self._connect() as (filesystem, prefix):
            for path in map(Path, filesystem.find(prefix)):
                if path.parent.name.startswith("ds_"):
                    names = contents.setdefault(path.parent.name, set())
                    if path.suffix != MERGED_SUFFIX:
                        names.add(path.name)
        return contents

    def require_reachable(self) -> None:
        if not self.exists(IN_USE_MARKER):
            raise StoreError(WRONG_ARRAYS_MESSAGE)

    def list_files(self, dataset_id: str) -> set[str]:
        with self._connect() as (filesystem, prefix):
            remote_files = {Path(path).name for path in filesystem.find(f"{prefix}/{dataset_id}")}
        return remote_files | super().list_files(dataset_id)

    def exists(self, name: str) -> bool:
        with self._connect() as (filesystem, prefix):
            return bool(filesystem.exists(f"{prefix}/{name}"))

    def _touch(self, name: str) -> None:
        with self._connect() as (filesystem, prefix):
            filesystem.pipe_file(f"{prefix}/{name}", b"")

    def remove(self, names: list[str]) -> None:
        super().remove(names)
        with self._connect() as (filesystem, prefix):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    filesystem.rm_file(f"{prefix}/{name}")

    def _put(self, local_path: Path, name: str) -> None:
        local_path.stat()  # A missing file is no fault of the store.
        with self._connect() as (filesystem, prefix):
            filesystem.put_file(str(local_path), f"{prefix}/{name}")

    def _send(self, local_path: Path, name: str) -> None:
        """Move a local file into the store."""
        try:
            self._put(local_path, name)
        finally:
            local_path.unlink()

    @contextlib.contextmanager
    def _connect(self) -> Iterator[tuple[Any, str]]:
        """The fsspec file system and the store's path in it. Its errors become `StoreError`."""
        try:
            import fsspec  # It comes only with the extra `cluster`.

            filesystem, prefix = fsspec.url_to_fs(self.url, use_listings_cache=False)
            yield filesystem, prefix.rstrip("/")
        except ImportError:
            raise StoreError(
                "SPARSETD_ARRAY_URL needs more packages; install sparsetd[cluster]."
            ) from None
        except Exception as error:  # Each protocol has errors of its own, which may quote secrets.
            if is_disk_full(error):
                raise
            raise StoreError(
                f"The array store cannot be used ({type(error).__name__}); check that it is up, "
                "that its bucket exists, and its credentials."
            ) from None
