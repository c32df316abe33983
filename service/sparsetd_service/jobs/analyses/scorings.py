"""Analyses whose answer is a file, such as a prediction for every episode."""

import asyncio
import json
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool

from sparsetd import InputError
from sparsetd_service.jobs.analyses.job import Job
from sparsetd_service.jobs.analyses.kinds import DATASET_DELETED_MESSAGE, Json, Kind
from sparsetd_service.jobs.analyses.runner import AnalysisRunner
from sparsetd_service.jobs.periodic import run_periodically
from sparsetd_service.settings import Settings
from sparsetd_storage.db.analyses import Question
from sparsetd_storage.errors import ConflictError
from sparsetd_storage.files.scored import ScoredFile, ScoredFiles
from sparsetd_storage.store import Store

_KEEP_SECONDS = 3600
"""A cached file goes when it has not been read for this long."""
_EXPIRY_CHECK_SECONDS = 60


class _CacheKey(NamedTuple):
    model_id: str
    dataset_id: str
    kind: str
    question_key: str | None


class Scorings:
    """Runs tasks that write a file. A failure is a 422, like that of a fit."""

    def __init__(self, store: Store, runner: AnalysisRunner, settings: Settings) -> None:
        self._store = store
        self._runner = runner
        self._cache = ScoredFiles[_CacheKey](store.incoming, settings.max_scoring_cache_size)
        self._jobs = weakref.WeakValueDictionary[_CacheKey, Job]()
        self._starting = threading.Lock()
        self._closed = threading.Event()
        run_periodically(
            lambda: self._cache.discard_unused(_KEEP_SECONDS), _EXPIRY_CHECK_SECONDS, self._closed
        )

    async def once(
        self,
        kind: Kind,
        model_id: str,
        parameters: Json,
        *inputs: Any,
        dataset_id: str | None = None,
        retry: bool = False,
    ) -> ScoredFile:
        """A file for the caller alone, which is gone once closed. Cancelling this stops the job.

        `inputs`, such as an uploaded table, go to the task. A failure is remembered only if there
        are none, since nothing tells whether the next request has the same.
        """
        written: list[ScoredFile] = []

        def receive(path: Path, summary: Any) -> None:
            written.append(ScoredFile(path.open("rb"), summary))

        def start() -> Job:
            question = self._question(kind, model_id, parameters, dataset_id, bool(inputs))
            return self._start(kind, question, inputs, receive, retry)

        starting = asyncio.ensure_future(run_in_threadpool(start))
        try:
            await _success_of(await asyncio.shield(starting))
        except asyncio.CancelledError:
            job = await starting
            await run_in_threadpool(self._runner.abandon, job)
            await job.ended.wait()  # The caller may now remove the files of `inputs`.
            raise
        return written.pop()

    async def cached(
        self,
        kind: Kind,
        model_id: str,
        parameters: Json,
        *,
        dataset_id: str | None = None,
        retry: bool = False,
    ) -> ScoredFile:
        """A file that is kept for a while. Identical requests to this server share one run."""
        while True:
            question = await run_in_threadpool(
                self._question, kind, model_id, parameters, dataset_id, has_inputs=False
            )
            found = await run_in_threadpool(self._open_or_start, kind, question, retry)
            if isinstance(found, ScoredFile):
                return found
            await _success_of(found)

    def drop_deleted(self) -> None:
        """Remove the cached files of the models and datasets that no longer exist."""
        keys = self._cache.keys()
        if not keys:
            return
        model_ids = {key.model_id for key in keys}
        gone = model_ids - self._store.models.statuses(list(model_ids)).keys()
        dataset_ids = {key.dataset_id for key in keys}
        gone |= {each for each in dataset_ids if not self._store.datasets.exists(each)}
        self._cache.discard(lambda key: key.model_id in gone or key.dataset_id in gone)

    def close(self) -> None:
        self._closed.set()
        self._cache.discard_unused(seconds=0)

    def _question(
        self, kind: Kind, model_id: str, parameters: Json, dataset_id: str | None, has_inputs: bool
    ) -> Question:
        model = self._store.models.succeeded(model_id)
        objection = kind.objection(model.settings) if kind.objection else None
        if objection:
            raise InputError(objection)
        reads_dataset = kind.needs_dataset or not has_inputs
        if reads_dataset and not dataset_id and not self._store.datasets.exists(model.dataset_id):
            raise ConflictError(DATASET_DELETED_MESSAGE)
        dataset_id = dataset_id or model.dataset_id
        key = None
        if not has_inputs:
            n_batches = self._store.datasets.summary(dataset_id).n_batches
            key = json.dumps([dataset_id, n_batches, parameters], sort_keys=True)
        return Question(model_id, dataset_id, kind.name, parameters, key)

    def _open_or_start(self, kind: Kind, question: Question, retry: bool) -> ScoredFile | Job:
        key = _CacheKey(question.model_id, question.dataset_id, kind.name, question.key)

        def keep(path: Path, summary: Any) -> None:
            self._cache.keep(key, path, summary)
            self.drop_deleted()  # A deletion a moment ago found no file to remove.

        cached = self._cache.open(key)
        if cached:
            return cached
        with self._starting:
            job = self._jobs.get(key)
            if job and self._runner.job(job.id):
                return job
            cached = self._cache.open(key)  # Its job may have ended since the first look.
            if cached:
                return cached
            job = self._jobs[key] = self._start(kind, question, (), keep, retry)
            return job

    def _start(
        self,
        kind: Kind,
        question: Question,
        inputs: tuple[Any, ...],
        receive: Callable[[Path, Any], None],
        retry: bool,
    ) -> Job:
        """Queue a task. `receive` gets its file and its return value before its folder goes."""
        earlier = self._store.analyses.find(question)
        if earlier and earlier.status == "failed":
            if not retry:
                raise _failed(earlier.error)
            self._store.analyses.remove(earlier.id)

        def work(job: Job) -> None:
            with tempfile.TemporaryDirectory(dir=self._store.incoming) as folder:
                path = Path(folder, "scored")
                receive(path, self._runner.call(job, kind.task, path, *inputs))

        _, job = self._runner.start(question, work, share=False, inputs=inputs)
        assert job is not None
        return job


async def _success_of(job: Job) -> None:
    await job.ended.wait()
    if job.error:
        raise job.error
    if job.failure:
        raise _failed(job.failure)


def _failed(reason: str | None) -> InputError:
    return InputError(f"The scoring failed. {reason}")
