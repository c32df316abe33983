"""Warm worker processes, of which one is reserved for small jobs."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Literal

from sparsetd_service.jobs.messages import do_nothing
from sparsetd_service.jobs.process import SliceExpiredError, Worker, WorkerDiedError
from sparsetd_service.jobs.tasks import run_fit

JobClass = Literal["large", "small", "express"]
"""A job's estimated size. An express job is a small one that runs out of turn."""

_LIMIT_CHECK_SECONDS = 0.05
_NICENESS = 15
"""Queries go first when the cores are busy."""
_RESERVE_NICENESS = 10
"""On Linux, a small job then gets three quarters of a core that it shares with a long one."""
_SLICE_SECONDS = 3
"""A job that takes more was not small."""
_MAX_RETAINED_BYTES = 256 << 20
_MAX_RETAINED_SHARE = 1 / 8
"""A worker that keeps more than those bytes, or this share of a job's limit, is replaced."""


class WorkerPool:
    """Lends workers and starts more on demand. Borrowers limit how many they hold.

    From the first long job on, a reserve worker is kept for small jobs. It spares them the start of
    a process, and has a higher priority.
    """

    def __init__(self, max_memory: int) -> None:
        self._max_memory = max_memory
        self._max_retained = min(_MAX_RETAINED_BYTES, _MAX_RETAINED_SHARE * max_memory)
        self._condition = threading.Condition()
        self._idle = [Worker(_NICENESS)]
        self._busy: dict[Worker, JobClass] = {}
        self._reserve: Worker | None = None
        self._closed = False
        with contextlib.suppress(WorkerDiedError):
            self._idle[0].wait_until_ready()
        threading.Thread(target=self._watch_limits, daemon=True).start()

    @contextlib.contextmanager
    def borrow(self, job_class: JobClass) -> Iterator[Worker]:
        """A worker for the caller alone. If it dies and none is idle, another is started.

        The task of an express job raises `SliceExpiredError` at the end of its time slice.
        """
        with self._condition:
            if self._closed:
                raise WorkerDiedError
            worker = self._take_worker(job_class)
            self._busy[worker] = job_class
            worker.n_busy_workers = len(self._busy)
            self._condition.notify()
        try:
            yield worker
        finally:
            with self._condition:
                del self._busy[worker]
                self._take_back(worker)

    def close_kept_files(self) -> None:
        """Have the idle workers close the files that they keep open for another fit."""
        with self._condition:
            for worker in (*self._idle, self._reserve):
                if worker is None or worker in self._busy or not worker.alive:
                    continue
                if worker.last_task is run_fit:
                    with contextlib.suppress(WorkerDiedError):
                        worker.run(do_nothing)

    def close(self) -> None:
        with self._condition:
            self._closed = True
            self._condition.notify()
            for worker in self._busy:
                worker.kill()
            if self._reserve and self._reserve not in self._busy:
                self._reserve.close()
            while self._idle:
                self._idle.pop().close()

    def _take_worker(self, job_class: JobClass) -> Worker:
        if job_class != "small" or self._reserve:
            reserve = self._ensure_reserve()
            if job_class != "large" and reserve not in self._busy:
                return reserve
        while self._idle and not self._idle[-1].alive:
            self._idle.pop().close()
        return self._idle.pop() if self._idle else Worker(_NICENESS)

    def _take_back(self, worker: Worker) -> None:
        if not worker.alive or worker.retained_bytes() > self._max_retained:
            worker.close()
            if self._closed:
                return
            if worker is self._reserve:
                self._ensure_reserve()
            elif not self._idle:
                self._idle.append(Worker(_NICENESS))
        elif worker is not self._reserve:
            self._idle.append(worker)

    def _ensure_reserve(self) -> Worker:
        """The reserve worker, which is started if there is none or it has died while idle."""
        if self._reserve:
            if self._reserve.alive or self._reserve in self._busy:
                return self._reserve
            self._reserve.close()
        self._reserve = Worker(_RESERVE_NICENESS)
        return self._reserve

    def _watch_limits(self) -> None:
        while not self._closed:
            with self._condition:
                self._condition.wait_for(lambda: self._busy or self._closed)
            time.sleep(_LIMIT_CHECK_SECONDS)
            # If no process can be started now, the limits must still be watched.
            with self._condition, contextlib.suppress(OSError):
                for worker in self._busy:
                    worker.enforce_limits(self._max_memory)
                for worker, job_class in self._busy.items():
                    if job_class != "large" and worker.slice_seconds() > _SLICE_SECONDS:
                        self._end_slice(worker)

    def _end_slice(self, worker: Worker) -> None:
        """Stop a job that runs out of turn, or else treat it as the large job that it is."""
        if self._closed or self._busy[worker] == "express":
            worker.kill(SliceExpiredError)
            return
        self._busy[worker] = "large"
        if worker is self._reserve:
            worker.set_niceness(_NICENESS)
            self._reserve = None
        self._ensure_reserve()
