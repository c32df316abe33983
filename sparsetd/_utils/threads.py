"""Threads for passes over the rows.

A pass alternates element-wise work, which NumPy runs on one core, with small matrix products.
Giving each core its own rows and a one-thread BLAS keeps all of them busy throughout.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController

from sparsetd._utils.arrays import row_slices
from sparsetd._utils.machine import usable_cores

# The BLAS thread count belongs to the whole process, so one caller at a time may change it.
_blas_lock = threading.Lock()
_limits: list[int] = []
"""The limits in force, which hold for the passes even where BLAS cannot be told of them."""

_N_SPANS = 4
"""Fixed, and not the number of threads, so that sums round alike on every machine."""
_MIN_SPLIT_CELLS = 1 << 20
"""A smaller matrix does not repay starting threads."""
_MAX_SPLIT_COLUMNS = 512
"""Products of more columns keep all cores busy by themselves."""


@functools.cache
def blas() -> Any:
    """The loaded BLAS libraries. Finding them takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """The number of threads that the caller has allowed BLAS, and the machine has cores for."""
    allowed = [int(library.num_threads) for library in blas().lib_controllers]
    return min([usable_cores(), *_limits, *(allowed or _accelerate_limit())])


def _accelerate_limit() -> list[int]:
    """The user's limit, if any, on Apple's BLAS, which threadpoolctl can neither see nor set."""
    text = os.environ.get("VECLIB_MAXIMUM_THREADS", "")
    return [max(int(text), 1)] if text.isdecimal() else []


@contextlib.contextmanager
def limit_threads(n_threads: int) -> Iterator[None]:
    """Hold BLAS and the passes over the rows to `n_threads`, in the whole process."""
    _limits.append(n_threads)
    try:
        with blas().limit(limits=n_threads):
            yield
    finally:
        _limits.remove(n_threads)


def map_spans[Result](function: Callable[[slice], Result], n: int, k: int) -> list[Result]:
    """Apply `function`, in threads, to a few spans that cover the rows of an n × k matrix."""
    worth_splitting = n * k > _MIN_SPLIT_CELLS and k <= _MAX_SPLIT_COLUMNS
    n_spans = _N_SPANS if worth_splitting else 1
    rows_per_span = -(-n // n_spans)
    return thread_map(function, list(row_slices(n, 1, cells=rows_per_span)))


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worthwhile: bool = True
) -> list[Result]:
    """`map` on as many threads as BLAS may use; in this thread alone if not `worthwhile`."""
    n_threads = thread_count() if worthwhile and len(items) > 1 else 1
    with one_blas_thread(n_threads > 1) as granted:
        if not granted:
            return [function(item) for item in items]
        with ThreadPoolExecutor(n_threads) as pool:
            return list(pool.map(function, items))


@contextlib.contextmanager
def one_blas_thread(wanted: bool) -> Iterator[bool]:
    """Hold BLAS to one thread if that is `wanted`, and yield whether it was done.

    It is not done while another caller holds the limit.
    """
    if not (wanted and _blas_lock.acquire(blocking=False)):
        yield False
        return
    try:
        with limit_threads(1):
            yield True
    finally:
        _blas_lock.release()
