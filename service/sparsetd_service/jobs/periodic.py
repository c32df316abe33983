"""Work that a server repeats for as long as it runs."""

import threading
from collections.abc import Callable

from sparsetd_service.monitoring import logs

_RETRY_SECONDS = 1


def run_periodically(task: Callable[[], object], seconds: float, until: threading.Event) -> None:
    """Call `task` every so many seconds in a thread of its own. An error is logged."""

    def repeat() -> None:
        while not until.wait(seconds):
            try:
                task()
            except Exception as error:
                logs.failure("periodic task failed", error)
                until.wait(_RETRY_SECONDS)

    threading.Thread(target=repeat, daemon=True).start()
