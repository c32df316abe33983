"""Changes to datasets, in the order that loses nothing: files first, then the row."""

import asyncio
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool

from sparsetd.data.layout import Layout
from sparsetd.errors import TooLargeError
from sparsetd.readers.formats import Format
from sparsetd.readers.tables.previews.preview import Preview
from sparsetd_schemas.datasets import UploadQuery
from sparsetd_service.jobs.lanes import Lanes
from sparsetd_service.jobs.pool import JobClass, WorkerPool
from sparsetd_service.jobs.process import TimeLimitError, WorkerDiedError
from sparsetd_service.jobs.sizes import file_cells
from sparsetd_service.jobs.tasks import DatasetFiles, preview_upload, store_upload
from sparsetd_service.settings import Settings
from sparsetd_storage.db.datasets import DatasetRecord, new_dataset_id
from sparsetd_storage.db.keys import RequestKey
from sparsetd_storage.errors import StoreError
from sparsetd_storage.store import Store

_MAX_ATTEMPTS = 2
"""A worker may be killed for reasons that are not the upload's, so it gets a second chance."""


@dataclass(frozen=True)
class Upload:
    """A request's body in a file, with what the request says about reading it."""

    path: Path
    format: Format
    query: UploadQuery
    key: RequestKey | None


class Uploads:
    """Adds batches to datasets and deletes datasets.

    A dataset takes one change at a time, because a batch's episodes are numbered after those of
    the one before. A retry likewise waits for the request that it repeats. Both locks are taken
    first within this server, and then among all servers that share the database.
    """

    def __init__(self, store: Store, pool: WorkerPool, settings: Settings) -> None:
        self._store = store
        self._pool = pool
        self._settings = settings
        self._lanes = Lanes(settings.workers)
        self._local_locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    @asynccontextmanager
    async def staging(self) -> AsyncIterator[Path]:
        """A path for a body while it is checked, in a folder that is removed afterwards."""
        folder = tempfile.mkdtemp(dir=self._store.incoming)
        try:
            yield Path(folder, "body")
        finally:
            await run_in_threadpool(shutil.rmtree, folder)

    async def add(self, upload: Upload, dataset_id: str | None) -> DatasetRecord:
        """Store an upload as the next batch of a dataset or, given no id, as a new dataset."""
        is_new = dataset_id is None
        dataset_id = dataset_id or new_dataset_id()
        key_lock = self._local_lock(_key_lock_name(upload.key)) if upload.key else nullcontext()
        async with key_lock, self._local_lock(dataset_id):
            add = partial(self._add_under_shared_locks, upload, dataset_id, is_new)
            return await self._in_turn(upload, add)

    async def preview(self, upload: Upload) -> Preview:
        """The columns of an uploaded table, which is not stored."""
        arguments = upload.path, upload.format, upload.query
        return await self._in_turn(
            upload, lambda job_class: self._run_in_worker(job_class, preview_upload, *arguments)
        )

    async def delete(self, dataset_id: str) -> None:
        async with self._local_lock(dataset_id):
            await run_in_threadpool(self._store.delete_dataset, dataset_id)

    async def _in_turn[Result](self, upload: Upload, work: Callable[[JobClass], Result]) -> Result:
        return await asyncio.wrap_future(self._lanes.submit(work, file_cells(upload.path)))

    def _local_lock(self, name: str) -> asyncio.Lock:
        return self._local_locks.setdefault(name, asyncio.Lock())

    def _add_under_shared_locks(
        self, upload: Upload, dataset_id: str, is_new: bool, job_class: JobClass
    ) -> DatasetRecord:
        database = self._store.database
        key_lock = database.lock(_key_lock_name(upload.key)) if upload.key else nullcontext()
        with key_lock, database.lock(dataset_id):
            return self._write_and_record(upload, dataset_id, is_new, job_class)

    def _write_and_record(
        self, upload: Upload, dataset_id: str, is_new: bool, job_class: JobClass
    ) -> DatasetRecord:
        store = self._store
        existing_id = store.keys.resource_id(upload.key)
        if existing_id:
            return store.datasets.get(existing_id)
        before = None if is_new else store.datasets.get(dataset_id)
        target = DatasetFiles(
            store=store.arrays,
            id=dataset_id,
            batches=before.batches if before else (),
            layout=before.layout if before else Layout(),
        )
        try:
            stored = self._run_in_worker(
                job_class,
                store_upload,
                target,
                upload.path,
                upload.format,
                upload.query,
                self._settings,
                after_death=lambda: store.resolve_pending(dataset_id),
            )
            if stored.batch is None:
                assert before is not None
                store.datasets.keep(dataset_id, upload.key)
                return replace(before, layout=stored.layout)
            if before:
                after = store.datasets.append(before, stored.layout, stored.batch, upload.key)
            else:
                after = store.datasets.create(
                    dataset_id, stored.name, stored.layout, stored.batch, upload.key
                )
        except Exception:
            store.resolve_pending(dataset_id)
            raise
        with suppress(StoreError):  # A later sweep does it.
            store.arrays.confirm(dataset_id, stored.batch.file)
        return after

    def _run_in_worker[Result](
        self,
        job_class: JobClass,
        task: Callable[..., Result],
        *arguments: Any,
        after_death: Callable[[], object] = lambda: None,
    ) -> Result:
        """The result of a task. `after_death` clears up after each worker that dies on it."""
        with suppress(MemoryError, TimeLimitError):
            for _ in range(_MAX_ATTEMPTS):
                with suppress(WorkerDiedError), self._pool.borrow(job_class) as worker:
                    return worker.run(task, *arguments, time_limit=self._settings.max_fit_seconds)
                after_death()
        raise TooLargeError(
            "Reading this upload took too much memory or time, and nothing was stored; send it as "
            "npz or in smaller batches, or raise SPARSETD_MAX_FIT_MEMORY."
        )


def _key_lock_name(key: RequestKey) -> str:
    return f"key {key.key}"
