"""Warm worker processes. They are started afresh, never forked from the server."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")


class WorkerDiedError(RuntimeError):
    """The worker was killed, by a cancellation or by the operating system."""


class Worker:
    def __init__(self) -> None:
        # -P keeps a schemas.py in the current folder from shadowing ours, and a process group of
        # its own keeps Ctrl-C for the server.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "service.jobs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        with contextlib.suppress(OSError):  # Queries go first when the cores are busy.
            os.setpriority(os.PRIO_PROCESS, self._process.pid, 15)
        self._ready = self._killed = False
        self.share = 1
        """How many workers divide the cores among them."""

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    def wait_until_ready(self) -> None:
        if not self._ready:
            self._reply()
            self._ready = True

    def run(
        self,
        task: Callable[..., Result],
        *arguments: Any,
        progress: Callable[[float], None] = lambda done: None,
    ) -> Result:
        """Call `task(*arguments, progress)` in the worker, and wait for it."""
        self.wait_until_ready()
        assert self._process.stdin is not None
        try:
            with contextlib.suppress(BrokenPipeError):  # Waiting for the reply reports the death.
                pickle.dump((task, arguments, self.share), self._process.stdin)
                self._process.stdin.flush()
            while (reply := self._reply())[0] == "progress":
                progress(reply[1])
        except BaseException:
            self.kill()  # Its late reply must never be taken for the next task's.
            raise
        if reply[0] == "error":
            raise reply[1]
        result: Result = reply[1]
        return result

    def kill(self) -> None:
        self._killed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass

    def _reply(self) -> Any:
        assert self._process.stdout is not None
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            self.kill()
            raise WorkerDiedError from None


class WorkerPool:
    """Lends workers and starts more on demand. Borrowers limit how many they hold."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle, self._lent, self._closed = [Worker()], set[Worker](), False
        self._idle[0].wait_until_ready()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Worker]:
        with self._lock:
            if self._closed:
                raise WorkerDiedError
            while self._idle and not self._idle[-1].alive:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Worker()
            self._lent.add(worker)
            worker.share = len(self._lent)
        try:
            yield worker
        finally:
            with self._lock:
                self._lent.remove(worker)
                if worker.alive:
                    self._idle.append(worker)
                else:
                    worker.close()
                    if not self._idle and not self._closed:
                        self._idle.append(Worker())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._lent:
                worker.kill()
            while self._idle:
                self._idle.pop().close()
