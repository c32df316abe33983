"""The server's handle on a worker process, which is started afresh and never forked."""

import contextlib
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from sparsetd_service.jobs.memory import private_bytes
from sparsetd_service.jobs.messages import Call, Progress, Reply


class WorkerDiedError(RuntimeError):
    """The worker was killed, by a cancellation or by the operating system."""


class TimeLimitError(RuntimeError):
    """The worker was stopped at its limit of time."""


class SliceExpiredError(RuntimeError):
    """The worker was stopped because its job was too long for the express lane."""


class Worker:
    """A child process that runs one task at a time."""

    def __init__(self, niceness: int) -> None:
        # -P keeps the modules in the current folder from shadowing installed ones, and a process
        # group of its own keeps Ctrl-C for the server.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sparsetd_service.jobs"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self._usage = psutil.Process(self._process.pid)
        self.set_niceness(niceness)
        with contextlib.suppress(OSError):  # Linux then kills a worker before it kills the server.
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")
        self._ready = False
        self._killed = False
        self._fresh_bytes = 0
        self._cpu_seconds_at_start = math.inf
        self._start_time = math.inf
        self._deadline = math.inf
        self._cause_of_death: type[Exception] = WorkerDiedError
        self.n_busy_workers = 1
        """How many workers, with this one, were busy when it was borrowed."""
        self.last_task: Callable[..., Any] | None = None

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    def wait_until_ready(self) -> None:
        """Wait until the process has finished its imports."""
        if not self._ready:
            self._read_reply()
            self._ready = True
            self._fresh_bytes = self._private_bytes()

    def set_niceness(self, niceness: int) -> None:
        """Lower the process's priority. Only a privileged user could raise it again."""
        thread_ids = [self._process.pid]
        with contextlib.suppress(psutil.Error):
            if psutil.LINUX:  # There each thread has a niceness of its own.
                thread_ids += [thread.id for thread in self._usage.threads()]
        for thread_id in thread_ids:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, thread_id, niceness)

    def slice_seconds(self) -> float:
        """The running task's processor time or its elapsed time, whichever is less; else 0.

        Other load inflates the elapsed time, and idle BLAS threads, which spin, the processor time.
        """
        cpu_seconds = self._cpu_seconds() - self._cpu_seconds_at_start
        return max(min(cpu_seconds, time.monotonic() - self._start_time), 0)

    def retained_bytes(self) -> int:
        """How much more memory the worker holds than when it was new."""
        return self._private_bytes() - self._fresh_bytes if self._ready else 0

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
        self.last_task = task
        self._start_time = time.monotonic()
        self._deadline = self._start_time + time_limit
        self._cpu_seconds_at_start = self._cpu_seconds()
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
        self._cpu_seconds_at_start = math.inf
        if reply.kind == "error":
            raise reply.value
        result: Result = reply.value
        return result

    def enforce_limits(self, max_memory: int) -> None:
        """Kill the worker if it is past its memory or its time. Mapped files are not memory."""
        if self._private_bytes() > max_memory:
            self.kill(MemoryError)
        elif time.monotonic() > self._deadline:
            self.kill(TimeLimitError)

    def kill(self, cause: type[Exception] = WorkerDiedError) -> None:
        """Kill the worker. Its task raises `cause`, unless it was dead already."""
        if self.alive:
            self._cause_of_death = cause
        self._killed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        # Leaving the process's context closes its pipes and waits for it.
        with contextlib.suppress(BrokenPipeError), self._process:
            pass

    def _private_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return private_bytes(self._usage)
        return 0

    def _cpu_seconds(self) -> float:
        with contextlib.suppress(psutil.Error):
            times = self._usage.cpu_times()
            return float(times.user + times.system)
        return 0

    def _read_reply(self) -> Reply:
        assert self._process.stdout is not None
        try:
            reply: Reply = pickle.load(self._process.stdout)
        except EOFError, pickle.UnpicklingError:
            self.kill()
            raise self._cause_of_death from None
        return reply
