"""Starting a process: quickly, and with room for its files."""

import contextlib
import gc
from collections.abc import Iterator

_MACOS_OPEN_FILES = 10_240
"""macOS reports no hard limit, but grants only so many."""


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports, now and later.

    Modules live as long as the process, and scanning them takes a third of the time to start.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def raise_open_file_limit() -> int:
    """Allow this process as many open files as it may have, and return their number.

    Its workers inherit the limit. Each batch that they map holds a file open.
    """
    import resource  # Windows has none, and the commands that run there import this module.

    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in (hard_limit, _MACOS_OPEN_FILES):
        if limit != resource.RLIM_INFINITY:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
                break
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
