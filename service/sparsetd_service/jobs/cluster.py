"""Dask, which a fit sees only as an executor."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

from sparsetd.data.batches import Cluster
from sparsetd.errors import FitError

_WAIT_SECONDS = 30
_TASKS_PER_THREAD = 4
"""A few tasks for each thread even out the load, and a lost worker then loses little."""
_UNREACHABLE_MESSAGE = (
    "The Dask scheduler cannot be reached, or has no workers; check it and "
    "SPARSETD_DASK_SCHEDULER, then fit again."
)


@contextlib.contextmanager
def connect_to_cluster(address: str | None) -> Iterator[Cluster | None]:
    """The cluster of the Dask scheduler at `address`, if any. Its failures become `FitError`."""
    if address is None:
        yield None
        return
    import distributed  # It comes only with the extra `cluster`.

    logging.disable(logging.ERROR)  # Dask's lines are not JSON, and may quote a task's arguments.
    with contextlib.ExitStack() as stack:
        try:
            client = distributed.Client(address, timeout=_WAIT_SECONDS, set_as_default=False)
            stack.enter_context(client)
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except OSError, ValueError:
            raise FitError(_UNREACHABLE_MESSAGE) from None
        finished = threading.Event()
        stack.callback(finished.set)
        threading.Thread(target=_close_if_no_workers, args=(client, finished), daemon=True).start()
        try:
            executor = client.get_executor(pure=False)
            n_threads = max(sum(client.nthreads().values()), 1)
            yield Cluster(executor, _TASKS_PER_THREAD * n_threads)
        except distributed.KilledWorker:
            raise FitError(
                "Dask workers died again and again on this fit; give them more memory, or upload "
                "smaller batches."
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise FitError(_UNREACHABLE_MESSAGE) from None
            raise


def _close_if_no_workers(client: Any, finished: threading.Event) -> None:
    """Close the client of a cluster that stays without workers, where Dask would wait for ever."""
    with contextlib.suppress(Exception):
        while not finished.wait(_WAIT_SECONDS):
            try:
                client.wait_for_workers(1, timeout=4 * _WAIT_SECONDS)
            except TimeoutError:
                client.close()
                return
