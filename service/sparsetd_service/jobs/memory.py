"""Measuring a worker's memory, and giving back what a finished task has left."""

import contextlib
import ctypes
import functools
import gc

import psutil
import pyarrow as pa

_RUSAGE_INFO_V0 = 0


class _ResourceUsage(ctypes.Structure):
    """`rusage_info_v0` of macOS's <sys/resource.h>."""

    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("times_and_counts", ctypes.c_uint64 * 5),
        ("wired_size", ctypes.c_uint64),
        ("resident_size", ctypes.c_uint64),
        ("phys_footprint", ctypes.c_uint64),
        ("start_and_exit_times", ctypes.c_uint64 * 2),
    )


def private_bytes(process: psutil.Process) -> int:
    """A process's memory without its mapped files, which the system can drop and read again."""
    usage = process.memory_info()
    if hasattr(usage, "shared"):
        return int(usage.rss - usage.shared)
    return _physical_footprint(process.pid) or int(usage.rss)


def release_free_memory() -> None:
    """Return to the system the memory that Arrow's pool and malloc hold for reuse."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        _c_library().malloc_trim(ctypes.c_size_t(0))


def _physical_footprint(pid: int) -> int | None:
    """What macOS's Activity Monitor shows as a process's memory; None on other systems.

    psutil 7 does not report it, and its `uss` of another process needs root there.
    """
    read_usage = getattr(_c_library(), "proc_pid_rusage", None)
    usage = _ResourceUsage()
    if read_usage is None or read_usage(pid, _RUSAGE_INFO_V0, ctypes.byref(usage)) != 0:
        return None
    return int(usage.phys_footprint)


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
