"""Runs this server's analyses in workers, under the limits of a fit."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sparsetd import InputError
from sparsetd_service.jobs.analyses.job import Job
from sparsetd_service.jobs.analyses.kinds import Json, Subject
from sparsetd_service.jobs.failures import explain_analysis_failure
from sparsetd_service.jobs.lanes import Lanes
from sparsetd_service.jobs.periodic import run_periodically
from sparsetd_service.jobs.pool import JobClass, WorkerPool
from sparsetd_service.jobs.process import SliceExpiredError, TimeLimitError, WorkerDiedError
from sparsetd_service.jobs.sizes import analysis_cells
from sparsetd_service.monitoring import logs
from sparsetd_service.settings import Settings
from sparsetd_storage.db.analyses import AnalysisRecord, Question
from sparsetd_storage.db.queue import RENEWAL_SECONDS
from sparsetd_storage.errors import ConflictError, DiskFullError, StoreError, is_disk_full
from sparsetd_storage.store import Store

Work = Callable[[Job], Json | None]
"""What a job's thread does, by way of `AnalysisRunner.call`. It returns the result to store."""

CANCELLED_MESSAGE = (
    "The analysis was cancelled, or its model or dataset deleted, before it finished."
)
_STOPPING_MESSAGE = "The server is stopping; ask again."


class AnalysisRunner:
    """A queue of jobs, of which `workers` run at once, and a small one beside them."""

    def __init__(self, store: Store, pool: WorkerPool, settings: Settings) -> None:
        self._store = store
        self._pool = pool
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._lanes = Lanes(settings.workers)
        self._jobs: dict[str, Job] = {}
        self._closed = threading.Event()
        run_periodically(self._renew_leases, RENEWAL_SECONDS, until=self._closed)

    def start(
        self, question: Question, work: Work, share: bool, inputs: tuple[Any, ...] = ()
    ) -> tuple[AnalysisRecord, Job | None]:
        """Queue a job or, with `share`, find its like, which has no job if it is not run here.

        `inputs` are what the job reads in place of the question's dataset.
        """
        if self._closed.is_set():
            raise StoreError(_STOPPING_MESSAGE)
        n_cells = analysis_cells(self._store.datasets, question.dataset_id, inputs)
        record, is_new = self._store.analyses.add(question, self._settings.max_queued_fits, share)
        if not is_new:
            return record, self.job(record.id)
        job = Job(record.id, question, share, self._loop)
        self._jobs[job.id] = job
        if self._closed.is_set():  # The drain began during the write, and missed this job.
            self._stop(job, StoreError(_STOPPING_MESSAGE))
        else:
            self._lanes.submit(partial(self._run, job, work), n_cells)
        return record, job

    def job(self, analysis_id: str) -> Job | None:
        """An analysis's job, if it is unfinished and this server's."""
        return self._jobs.get(analysis_id)

    def call(self, job: Job, task: Callable[..., Any], *arguments: Any) -> Any:
        """The result of `task(subject, *arguments, progress)` in a worker."""
        subject = Subject.load(self._store, job.question)

        def report_progress(fraction: float) -> None:
            with contextlib.suppress(DiskFullError, StoreError):
                self._store.analyses.report_progress(job.id, float(fraction))

        try:
            with self._pool.borrow(job.job_class) as worker, job.using(worker):
                return worker.run(
                    task,
                    subject,
                    *arguments,
                    progress=report_progress,
                    time_limit=self._settings.max_fit_seconds,
                )
        except WorkerDiedError, MemoryError, TimeLimitError, SliceExpiredError:
            self._store.arrays.drop_partial_caches(job.question.dataset_id)
            raise

    def abandon(self, job: Job) -> None:
        """Stop a job that nobody wants any more."""
        self._stop(job, ConflictError(CANCELLED_MESSAGE))
        self._forget_row(job)

    def stop_unwanted(self) -> None:
        """Stop the jobs that a cancellation or a deletion, on any server, has ended."""
        jobs = self._jobs.copy()
        if jobs:
            for analysis_id in jobs.keys() - self._store.analyses.unfinished_ids():
                self._stop(jobs[analysis_id], ConflictError(CANCELLED_MESSAGE))

    def drain(self) -> None:
        """Stop every job and accept no more. Asking again starts them afresh."""
        self._closed.set()
        for job in self._jobs.copy().values():
            self._stop(job, StoreError(_STOPPING_MESSAGE))

    def close(self) -> None:
        self.drain()
        self._lanes.wait_until_idle()

    def _stop(self, job: Job, error: Exception) -> None:
        was_queued = job.stop(error)
        if was_queued:
            self._finish(job)

    def _finish(self, job: Job) -> None:
        self._jobs.pop(job.id, None)
        job.announce_end()

    def _run(self, job: Job, work: Work, job_class: JobClass) -> None:
        if not job.begin(job_class):
            if self._closed.is_set():
                self._forget_row(job)
            return
        start = time.monotonic()
        try:
            outcome = self._attempt(job, work)
        except SliceExpiredError:
            raise
        except Exception as error:  # The store is at fault, so there is nothing to remember.
            job.error = error
            outcome = "interrupted"
            self._forget_row(job)
        logs.event(
            f"analysis {outcome}",
            kind=job.question.kind,
            model_id=job.question.model_id,
            seconds=round(time.monotonic() - start, 3),
        )
        self._finish(job)

    def _attempt(self, job: Job, work: Work) -> str:
        """Do a job's work, and record its outcome, which is returned, on it and in its row."""
        columns = self._outcome_columns(job, work)
        job.settle()
        if columns is None and self._closed.is_set():
            self._forget_row(job)
            job.error = StoreError(_STOPPING_MESSAGE)
            return "interrupted"
        if columns is None or not self._store.analyses.finish(job.id, job.question, **columns):
            job.error = ConflictError(CANCELLED_MESSAGE)
            return "cancelled"
        outcome: str = columns["status"]
        is_remembered_failure = outcome == "failed" and job.question.key is not None
        if not (job.is_shared or is_remembered_failure):  # No later request could use the row.
            self._forget_row(job)
        return outcome

    def _outcome_columns(self, job: Job, work: Work) -> Json | None:
        """Do a job's work, and say how it ended; None if it was stopped. A store's error passes."""
        if not self._store.analyses.report_progress(job.id, 0):
            return None
        try:
            job.result = work(job)
        except InputError as error:
            job.error = error
            return {"status": "refused", "error": str(error)}
        except SliceExpiredError:
            if job.requeue():
                raise
            return None
        except StoreError:
            raise
        except Exception as error:
            if is_disk_full(error):
                raise DiskFullError from None
            self.stop_unwanted()  # A deletion may have taken the files before it stopped the job.
            if job.is_stopped:
                return None
            job.failure = explain_analysis_failure(error, self._settings)
            return {"status": "failed", "error": job.failure}
        return {"status": "succeeded", "progress": 1, "result": job.result}

    def _forget_row(self, job: Job) -> None:
        with contextlib.suppress(DiskFullError, StoreError):  # Its lease then lapses.
            self._store.analyses.remove(job.id)

    def _renew_leases(self) -> None:
        analysis_ids = list(self._jobs.copy())
        if analysis_ids:
            self._store.analyses.renew(analysis_ids)
