"""A worker process: it runs the calls that its parent sends, and dies with it."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
import warnings
from typing import BinaryIO

import psutil
import pyarrow as pa

from sparsetd._utils.machine import usable_cores
from sparsetd._utils.threads import limit_threads, thread_count
from sparsetd_service.jobs import tasks
from sparsetd_service.jobs.memory import private_bytes, release_free_memory
from sparsetd_service.jobs.messages import Call, Reply
from sparsetd_service.monitoring.logs import WorkerError, redacted_traceback
from sparsetd_storage.files.recent import recent_bundles

_STDOUT = 1
_SECONDS_BETWEEN_REPORTS = 0.25
_MIN_RELEASE_BYTES = 16 << 20
"""A worker that has grown less keeps its free memory, which makes small tasks quicker."""
_SECONDS_KEPT_OPEN = 1
"""How long a fit's files stay open for another fit. Another server may delete them meanwhile."""


def main() -> None:
    # A service manager signals every process, but it is the server that decides when fits stop.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # What a library prints must land neither among the replies nor, as it may quote data, in logs.
    replies = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
    warnings.simplefilter("ignore")
    calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
    threading.Thread(target=_receive_calls, args=(calls,), daemon=True).start()
    n_cores = thread_count()
    pa.set_cpu_count(min(pa.cpu_count(), usable_cores()))
    process = psutil.Process()
    resting_bytes = private_bytes(process)
    _send(replies, _pickled(Reply("ready")))
    while True:
        call = _next_call(calls)
        with limit_threads(max(1, n_cores // call.n_busy_workers)):
            outcome = _run(call, replies)
        # This comes before the reply, so that the next task is never charged for this one's memory.
        del call
        if private_bytes(process) > resting_bytes + _MIN_RELEASE_BYTES:
            release_free_memory()
            resting_bytes = private_bytes(process) - len(outcome)
        _send(replies, outcome)
        del outcome


def _next_call(calls: queue.SimpleQueue[Call]) -> Call:
    """Wait for a call. The last fit's files stay open if another fit of them follows at once."""
    try:
        call = calls.get(timeout=_SECONDS_KEPT_OPEN)
    except queue.Empty:
        recent_bundles.keep(None)
        call = calls.get()
    folder = None
    if call.task is tasks.run_fit:
        dataset: tasks.DatasetFiles = call.arguments[0]
        folder = dataset.store.root / dataset.id
    recent_bundles.keep(folder)
    return call


def _receive_calls(calls: queue.SimpleQueue[Call]) -> None:
    """Read calls in a thread, so that the parent's death is noticed in the middle of a task."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:  # The pipe closes when the parent dies, however it dies.
        os._exit(0)


def _run(call: Call, replies: BinaryIO) -> bytes:
    """Run a call and report its progress. Returns its last reply, pickled."""
    last_report = time.monotonic()

    def progress(fraction: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            _send(replies, _pickled(Reply("progress", fraction)))

    try:
        result = call.task(*call.arguments, progress)
        return _pickled(Reply("result", result))
    except MemoryError:  # The server is sent the plain class, not a library's own kind of it.
        return _pickled(Reply("error", MemoryError()))
    except tasks.EXPECTED_ERRORS as error:
        return _pickled(Reply("error", error))
    except Exception as error:
        return _pickled(Reply("error", WorkerError(redacted_traceback(error))))


def _pickled(reply: Reply) -> bytes:
    return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)


def _send(replies: BinaryIO, reply: bytes) -> None:
    replies.write(reply)
    replies.flush()
