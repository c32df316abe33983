"""Changes to datasets, in the order that loses nothing: files first, then the row."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from service.jobs.pool import WorkerDiedError, WorkerPool
from service.jobs.tasks import DatasetFiles, store_upload
from service.readers.errors import TooLargeError
from service.settings import Settings
from storage.datasets import DatasetRecord, new_dataset_id
from storage.store import Store


@dataclass(frozen=True)
class Upload:
    path: Path
    media_type: str


class Uploads:
    def __init__(self, store: Store, pool: WorkerPool, settings: Settings) -> None:
        self._store, self._pool, self._max_size = store, pool, settings.max_upload_size
        self._slots = asyncio.Semaphore(settings.workers)
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()

    @asynccontextmanager
    async def staging(self, media_type: str) -> AsyncIterator[Upload]:
        """A place for a body while it is checked."""
        folder = tempfile.mkdtemp(dir=self._store.arrays.incoming)
        try:
            yield Upload(Path(folder, "body"), media_type)
        finally:
            await run_in_threadpool(shutil.rmtree, folder)

    async def create(self, upload: Upload, name: str | None) -> DatasetRecord:
        async with self._slots:
            return await run_in_threadpool(self._add, upload, new_dataset_id(), None, name)

    async def append(self, upload: Upload, dataset_id: str) -> DatasetRecord:
        async with self._turn(dataset_id), self._slots:
            before = await run_in_threadpool(self._store.datasets.get, dataset_id)
            return await run_in_threadpool(self._add, upload, dataset_id, before, None)

    async def delete(self, dataset_id: str) -> None:
        async with self._turn(dataset_id):
            await run_in_threadpool(self._store.datasets.delete, dataset_id)
            await run_in_threadpool(self._store.arrays.delete, dataset_id)

    def _turn(self, dataset_id: str) -> asyncio.Lock:
        """One change to a dataset at a time: a batch's episodes are numbered after the last's."""
        return self._turns.setdefault(dataset_id, asyncio.Lock())

    def _add(
        self, upload: Upload, dataset_id: str, before: DatasetRecord | None, name: str | None
    ) -> DatasetRecord:
        arrays, datasets = self._store.arrays, self._store.datasets
        files, names = (before.files, before.feature_names) if before else ([], None)
        target = DatasetFiles(arrays, dataset_id, files, names)
        try:
            with self._pool.borrow() as worker:
                batch, labels = worker.run(
                    store_upload, target, upload.path, upload.media_type, self._max_size
                )
            if before:
                return datasets.append(dataset_id, batch)
            return datasets.create(dataset_id, labels.name or name, labels.feature_names, batch)
        except Exception as error:
            arrays.keep_only(dataset_id, datasets.files(dataset_id)[dataset_id])
            if isinstance(error, MemoryError | WorkerDiedError):
                raise TooLargeError(
                    "Reading this upload was cut short, most likely for lack of memory, and "
                    "nothing was stored; send it as npz, or in smaller batches."
                ) from None
            raise
