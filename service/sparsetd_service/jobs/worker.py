"""A worker process: it runs the calls that its parent sends, and dies with it."""

import contextlib
import os
import pickle
import queue
import resource
import signal
import sys
import threading
import time
import warnings
from typing import BinaryIO

from sparsetd._utils.threads import blas, thread_count
from sparsetd_service.jobs import tasks
from sparsetd_service.jobs.messages import Call, Reply
from sparsetd_service.monitoring.logs import WorkerError, redacted_traceback

_STDOUT = 1
_SECONDS_BETWEEN_REPORTS = 0.25


def main() -> None:
    # A service manager signals every process, but it is the server that decides when fits stop.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # What a library prints must land neither among the replies nor, as it may quote data, in logs.
    replies = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
    warnings.simplefilter("ignore")
    # Each mapped batch holds a file descriptor, and the usual allowance is 1,024.
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
    threading.Thread(target=_receive_calls, args=(calls,), daemon=True).start()
    n_cores = thread_count()
    _send(replies, Reply("ready"))
    while True:
        call = calls.get()
        with blas().limit(limits=max(1, n_cores // call.n_busy_workers)):
            _run(call, replies)
        del call  # An idle worker should not hold the memory of its last task.


def _receive_calls(calls: queue.SimpleQueue[Call]) -> None:
    """Read calls in a thread, so that the parent's death is noticed in the middle of a task."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:  # The pipe closes when the parent dies, however it dies.
        os._exit(0)


def _run(call: Call, replies: BinaryIO) -> None:
    last_report = time.monotonic()

    def progress(fraction: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            _send(replies, Reply("progress", fraction))

    try:
        result = call.task(*call.arguments, progress)
        _send(replies, Reply("result", result))
    except MemoryError:  # The server is sent the plain class, not a library's own kind of it.
        _send(replies, Reply("error", MemoryError()))
    except tasks.EXPECTED_ERRORS as error:
        _send(replies, Reply("error", error))
    except Exception as error:
        _send(replies, Reply("error", WorkerError(redacted_traceback(error))))


def _send(replies: BinaryIO, reply: Reply) -> None:
    replies.write(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
    replies.flush()
