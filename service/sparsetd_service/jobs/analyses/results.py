"""Analyses whose answer is JSON. Each is computed when first asked for, and kept with its model."""

import asyncio
import contextlib
import json

from starlette.concurrency import run_in_threadpool

from sparsetd import InputError
from sparsetd_service.jobs.analyses.job import Job
from sparsetd_service.jobs.analyses.kinds import DATASET_DELETED_MESSAGE, Json, Kind, run_as_json
from sparsetd_service.jobs.analyses.runner import CANCELLED_MESSAGE, AnalysisRunner
from sparsetd_storage.db.analyses import AnalysisRecord, Question
from sparsetd_storage.db.tables import UNFINISHED
from sparsetd_storage.errors import ConflictError
from sparsetd_storage.store import Store

_POLL_SECONDS = 0.25
"""How often a request looks at an analysis that another server is running."""


class Results:
    """Answers from the store, or else from one run that all identical requests share."""

    def __init__(self, store: Store, runner: AnalysisRunner) -> None:
        self._store = store
        self._runner = runner

    async def get(
        self, kind: Kind, model_id: str, parameters: Json | None = None, *, retry: bool = False
    ) -> Json:
        """The answer, however long it takes: a result, or `kind.unavailable(reason)`."""
        answer = await self.get_within(None, kind, model_id, parameters or {}, retry=retry)
        assert isinstance(answer, dict)
        return answer

    async def get_within(
        self, seconds: float | None, kind: Kind, model_id: str, parameters: Json, *, retry: bool
    ) -> Json | AnalysisRecord:
        """The answer or, after `seconds`, the record of the analysis, which goes on.

        `parameters` must be JSON. With `retry`, a remembered failure is tried again.
        """
        deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
        while True:
            found = await run_in_threadpool(self._find_or_start, kind, model_id, parameters, retry)
            if isinstance(found, dict):
                return found
            try:
                answer = await self._follow(kind, *found, deadline)
            except ConflictError:
                # A deletion of the model is a 404, and one of its dataset is a reason.
                reason = await run_in_threadpool(self._reason_against, kind, model_id)
                if reason is None:
                    raise
                return kind.unavailable(reason)
            if answer is not None:
                return answer
            retry = False

    def _find_or_start(
        self, kind: Kind, model_id: str, parameters: Json, retry: bool
    ) -> Json | tuple[AnalysisRecord, Job | None]:
        model = self._store.models.succeeded(model_id)
        key = json.dumps(parameters, sort_keys=True)
        question = Question(model_id, model.dataset_id, kind.name, parameters, key)
        record = self._store.analyses.find(question)
        if record and retry and record.status == "failed":
            self._store.analyses.remove(record.id)
        elif record:
            return record, self._runner.job(record.id)
        reason = self._reason_against(kind, model_id)
        if reason:
            return kind.unavailable(reason)

        def work(job: Job) -> Json:
            result: Json = self._runner.call(job, run_as_json, kind.task)
            return result

        return self._runner.start(question, work, share=True)

    def _reason_against(self, kind: Kind, model_id: str) -> str | None:
        """Why a model can have no such analysis, as far as that is known without a worker."""
        model = self._store.models.succeeded(model_id)
        reason = kind.objection(model.settings) if kind.objection else None
        if not reason and kind.needs_dataset and not self._store.datasets.exists(model.dataset_id):
            return DATASET_DELETED_MESSAGE
        return reason

    async def _follow(
        self, kind: Kind, record: AnalysisRecord, job: Job | None, deadline: float | None
    ) -> Json | AnalysisRecord | None:
        """Wait for an analysis until `deadline`. Returns None if it has lost its server."""
        loop = asyncio.get_running_loop()
        while record.status in UNFINISHED:
            if deadline is not None and loop.time() >= deadline:
                return record
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await (job.ended.wait() if job else asyncio.sleep(_POLL_SECONDS))
            if job and job.ended.is_set():
                return await self._answer(kind, job.id, job.result, job.failure, job.error)
            latest = await run_in_threadpool(self._store.analyses.get, record.id)
            if latest is None:
                return None
            record = latest
        errors = {
            "refused": InputError(record.error or ""),
            "cancelled": ConflictError(CANCELLED_MESSAGE),
        }
        error = errors.get(record.status)
        return await self._answer(kind, record.id, record.result, record.error, error)

    async def _answer(
        self,
        kind: Kind,
        analysis_id: str,
        result: Json | None,
        failure: str | None,
        error: Exception | None,
    ) -> Json:
        if isinstance(error, InputError):
            await run_in_threadpool(self._store.analyses.remove, analysis_id)
        if error:
            raise error
        return kind.unavailable(str(failure)) if result is None else result
