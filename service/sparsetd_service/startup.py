"""Starting a process quickly."""

import contextlib
import gc
from collections.abc import Iterator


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
