"""What a server must keep doing when it shares its database with others."""

import asyncio
import threading
from collections.abc import Callable

from sparsetd_service.jobs.fits import FitRunner
from sparsetd_service.model_cache import FunctionCache
from sparsetd_service.monitoring import logs
from sparsetd_storage.db.queue import LEASE_SECONDS
from sparsetd_storage.db.tables import UNFINISHED
from sparsetd_storage.store import Store

_POLL_SECONDS = 0.25
_RENEWAL_SECONDS = LEASE_SECONDS / 5
_SWEEP_SECONDS = 600
_RETRY_SECONDS = 1


class Replica:
    """Threads that follow other servers' changes, renew this one's leases, and sweep the store."""

    def __init__(self, store: Store, fits: FitRunner, functions: FunctionCache) -> None:
        self._store = store
        self._fits = fits
        self._functions = functions
        self._loop = asyncio.get_running_loop()
        self._closed = threading.Event()
        # Each has its own thread, so that waiting to write never delays the polling.
        self._run_periodically(self._poll_for_changes, _POLL_SECONDS)
        self._run_periodically(self._maintain_leases, _RENEWAL_SECONDS)
        self._run_periodically(store.sweep, _SWEEP_SECONDS)

    def close(self) -> None:
        self._closed.set()

    def _run_periodically(self, task: Callable[[], object], seconds: float) -> None:
        def repeat() -> None:
            while not self._closed.wait(seconds):
                try:
                    task()
                except Exception as error:
                    logs.failure("replica cannot keep in step", error)
                    self._closed.wait(_RETRY_SECONDS)

        threading.Thread(target=repeat, daemon=True).start()

    def _maintain_leases(self) -> None:
        claims = self._fits.claims()
        if claims:
            self._store.queue.renew(claims)
        self._store.queue.recover_lapsed()

    def _poll_for_changes(self) -> None:
        """Act on the models that other servers have deleted, finished, cancelled or queued."""
        cached_ids = self._functions.model_ids()
        awaited_ids = self._fits.waiters.model_ids()
        statuses = self._store.models.statuses([*cached_ids, *awaited_ids])
        for model_id in cached_ids:
            if model_id not in statuses:
                self._loop.call_soon_threadsafe(self._functions.forget, model_id)
        for model_id in awaited_ids:
            if statuses.get(model_id) not in UNFINISHED:
                self._fits.waiters.notify(model_id)
        for claim in self._fits.claims():
            if not self._store.queue.is_current(claim):
                self._fits.abandon(claim.model_id)
        if self._store.queue.counts()["queued"]:
            self._fits.wake_idle_thread()
