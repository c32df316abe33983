"""Keeps small jobs from waiting behind long ones.

Jobs take the ordinary lanes in the order of their arrival, so none starves. While those are all
busy, one express lane runs the smallest of the small jobs that wait. A job that outlasts its time
slice there is stopped, and waits for an ordinary lane in its old place. This is a feedback queue of
two levels. Fits wait in the database, so `FitRunner` applies the same rules to that queue.
"""

import bisect
import itertools
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from sparsetd_service.jobs.pool import JobClass
from sparsetd_service.jobs.process import SliceExpiredError
from sparsetd_service.jobs.sizes import MAX_SMALL_CELLS


def ordinary_class(n_cells: float) -> JobClass:
    """The class of a job in an ordinary lane."""
    return "small" if n_cells <= MAX_SMALL_CELLS else "large"


@dataclass
class _Entry:
    arrival: int
    n_cells: float
    work: Callable[[JobClass], Any]
    future: Future[Any]


class Lanes:
    """Runs jobs in threads: `n_ordinary` at once, and one more in the express lane."""

    def __init__(self, n_ordinary: int) -> None:
        self._n_ordinary = n_ordinary
        self._changed = threading.Condition()
        self._arrivals = itertools.count()
        self._waiting: list[_Entry] = []
        self._running: list[JobClass] = []

    def submit[Result](self, work: Callable[[JobClass], Result], n_cells: float) -> Future[Result]:
        """Queue `work`. It is called again if it raises `SliceExpiredError`."""
        future = Future[Result]()
        with self._changed:
            self._waiting.append(_Entry(next(self._arrivals), n_cells, work, future))
            self._fill_lanes()
        return future

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def _fill_lanes(self) -> None:
        while self._waiting:
            if len(self._running) - self._running.count("express") < self._n_ordinary:
                entry = self._waiting[0]
                job_class = ordinary_class(entry.n_cells)
            else:
                entry = min(self._waiting, key=lambda each: each.n_cells)
                job_class = "express"
                if "express" in self._running or entry.n_cells > MAX_SMALL_CELLS:
                    return
            self._waiting.remove(entry)
            if entry.future.running() or entry.future.set_running_or_notify_cancel():
                threading.Thread(target=self._run, args=(entry, job_class)).start()
                self._running.append(job_class)

    def _run(self, entry: _Entry, job_class: JobClass) -> None:
        try:
            entry.future.set_result(entry.work(job_class))
        except SliceExpiredError:
            entry.n_cells = math.inf
        except BaseException as error:
            entry.future.set_exception(error)
        with self._changed:
            if not entry.future.done():
                bisect.insort(self._waiting, entry, key=lambda each: each.arrival)
            self._running.remove(job_class)
            self._fill_lanes()
            self._changed.notify_all()
