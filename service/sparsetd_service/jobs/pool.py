"""Warm worker processes. They are started afresh, never forked from the server."""

import contextlib
import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from sparsetd_service.jobs.messages import Call, Progress, Reply

_LIMIT_CHECK_SECONDS = 0.05
_WORKER_NICENESS = 15


class WorkerDiedError(RuntimeError):
    """The worker was killed, by a cancellation or by the operating system."""


class TimeLimitError(RuntimeError):
    """The worker was stopped at its limit of time."""


class Worker:
    """A child process that runs one task at a time."""

    def __init__(self) -> None:
        # -P keeps the modules in the current folder from shadowing installed ones, and a process
        # group of its own keeps Ctrl-C for the server.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sparsetd_service.jobs"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        with contextlib.suppress(OSError):  # Queries go first when the cores are busy.
            os.setpriority(os.PRIO_PROCESS, self._process.pid, _WORKER_NICENESS)
        with contextlib.suppress(OSError):  # Linux then kills a worker before it kills the server.
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")
        self._ready = False
        self._killed = False
        self._deadline = math.inf
        self._cause_of_death: type[Exception] = WorkerDiedError
        self.n_busy_workers = 1
        """How many workers, with this one, were busy when it was borrowed."""

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    def wait_until_ready(self) -> None:
        """Wait until the process has finished its imports."""
        if not self._ready:
            self._read_reply()
            self._ready = True

    def run[Result](
        self,
        task: Callable[..., Result],
        *arguments: Any,
        progress: Progress = lambda fraction: None,
        time_limit: float = math.inf,
    ) -> Result:
        """Call `task(*arguments, progress)` in the worker, and wait for it.

        Raises the task's own error, `MemoryError` or `TimeLimitError` if the worker was stopped
        at a limit, and `WorkerDiedError` if it was killed otherwise. `time_limit` is in seconds.
        """
        self.wait_until_ready()
        assert self._process.stdin is not None
        self._deadline = time.monotonic() + time_limit
        try:
            with contextlib.suppress(BrokenPipeError):  # Waiting for the reply reports the death.
                pickle.dump(Call(task, arguments, self.n_busy_workers), self._process.stdin)
                self._process.stdin.flush()
            reply = self._read_reply()
            while reply.kind == "progress":
                progress(reply.value)
                reply = self._read_reply()
        except BaseException:
            self.kill()  # Its late reply must never be taken for the next task's.
            raise
        self._deadline = math.inf
        if reply.kind == "error":
            raise reply.value
        result: Result = reply.value
        return result

    def enforce_limits(self, max_memory: int) -> None:
        """Kill the worker if it is past its memory or its time. Mapped files are not memory."""
        with contextlib.suppress(psutil.Error):
            usage = psutil.Process(self._process.pid).memory_info()
            private_bytes = usage.rss - getattr(usage, "shared", 0)
            out_of_memory = private_bytes > max_memory
            if self.alive and (out_of_memory or time.monotonic() > self._deadline):
                self._cause_of_death = MemoryError if out_of_memory else TimeLimitError
                self.kill()

    def kill(self) -> None:
        self._killed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        # Leaving the process's context closes its pipes and waits for it.
        with contextlib.suppress(BrokenPipeError), self._process:
            pass

    def _read_reply(self) -> Reply:
        assert self._process.stdout is not None
        try:
            reply: Reply = pickle.load(self._process.stdout)
        except EOFError, pickle.UnpicklingError:
            self.kill()
            raise self._cause_of_death from None
        return reply


class WorkerPool:
    """Lends workers and starts more on demand. Borrowers limit how many they hold."""

    def __init__(self, max_memory: int) -> None:
        self._condition = threading.Condition()
        self._idle = [Worker()]
        self._busy: set[Worker] = set()
        self._closed = False
        with contextlib.suppress(WorkerDiedError):
            self._idle[0].wait_until_ready()
        threading.Thread(target=self._watch_limits, args=[max_memory], daemon=True).start()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Worker]:
        """A worker for the caller alone. If it dies and none is idle, another is started."""
        with self._condition:
            if self._closed:
                raise WorkerDiedError
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Worker()
            self._busy.add(worker)
            worker.n_busy_workers = len(self._busy)
            self._condition.notify()
        try:
            yield worker
        finally:
            with self._condition:
                self._busy.remove(worker)
                if worker.alive:
                    self._idle.append(worker)
                else:
                    worker.close()
                    if not self._idle and not self._closed:
                        self._idle.append(Worker())

    def close(self) -> None:
        with self._condition:
            self._closed = True
            self._condition.notify()
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    def _watch_limits(self, max_memory: int) -> None:
        while not self._closed:
            with self._condition:
                self._condition.wait_for(lambda: self._busy or self._closed)
            time.sleep(_LIMIT_CHECK_SECONDS)
            with self._condition:
                for worker in self._busy:
                    worker.enforce_limits(max_memory)
