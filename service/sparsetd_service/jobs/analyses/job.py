"""One run of an analysis on this server."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from typing import Literal

from sparsetd_service.jobs.analyses.kinds import Json
from sparsetd_service.jobs.pool import JobClass
from sparsetd_service.jobs.process import Worker, WorkerDiedError
from sparsetd_storage.db.analyses import Question


class Job:
    """Joins the thread that runs an analysis, those that stop it, and the requests that wait."""

    def __init__(
        self, analysis_id: str, question: Question, is_shared: bool, loop: asyncio.AbstractEventLoop
    ) -> None:
        self.id = analysis_id
        self.question = question
        self.is_shared = is_shared
        """Whether other requests, on any server, may take its outcome from its row."""
        self.result: Json | None = None
        self.failure: str | None = None
        """The reason why there is no result, which is remembered."""
        self.error: Exception | None = None
        """What the waiting requests raise. It takes precedence over the other two."""
        self.job_class: JobClass = "large"
        self.ended = asyncio.Event()
        self._loop = loop
        self._lock = threading.Lock()
        self._phase: Literal["queued", "running", "stopped", "settled"] = "queued"
        self._worker: Worker | None = None

    @property
    def is_stopped(self) -> bool:
        return self._phase == "stopped"

    def begin(self, job_class: JobClass) -> bool:
        """Leave the queue. Returns False if the job was stopped there."""
        with self._lock:
            if self.is_stopped:
                return False
            self._phase = "running"
            self.job_class = job_class
            return True

    def requeue(self) -> bool:
        """Go back to the queue. Returns False if the job has been stopped."""
        with self._lock:
            if self.is_stopped:
                return False
            self._phase = "queued"
            return True

    @contextlib.contextmanager
    def using(self, worker: Worker) -> Iterator[None]:
        """Within this block, stopping the job kills `worker`."""
        with self._lock:
            if self.is_stopped:
                raise WorkerDiedError
            self._worker = worker
        try:
            yield
        finally:
            with self._lock:
                self._worker = None

    def stop(self, error: Exception) -> bool:
        """End the job with `error`, unless it is too late. Returns whether it was still queued."""
        with self._lock:
            was_queued = self._phase == "queued"
            if self._phase in ("queued", "running"):
                self._phase = "stopped"
                self.error = error
                if self._worker:
                    self._worker.kill()
            return was_queued

    def settle(self) -> None:
        """Ignore any later `stop`: a row that is finished looks like one that is not wanted."""
        with self._lock:
            self._phase = "settled"

    def announce_end(self) -> None:
        """Wake the requests that wait. Any thread may call this."""
        self._loop.call_soon_threadsafe(self.ended.set)
