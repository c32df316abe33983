"""What a server must keep doing when it shares its database with others."""

import threading
from collections.abc import Callable, Iterable

from sparsetd_service.jobs.fits import FitRunner
from sparsetd_service.jobs.periodic import run_periodically
from sparsetd_storage.db.queue import RENEWAL_SECONDS
from sparsetd_storage.db.tables import UNFINISHED
from sparsetd_storage.store import Store

_POLL_SECONDS = 0.25
_SWEEP_SECONDS = 600


class Replica:
    """Threads that follow other servers' changes, renew this one's leases, and sweep the store."""

    def __init__(
        self, store: Store, fits: FitRunner, followers: Iterable[Callable[[], object]]
    ) -> None:
        """Each of `followers` brings another part of this server in step with the database."""
        self._store = store
        self._fits = fits
        self._followers = [*followers, self._follow_fits]
        self._closed = threading.Event()
        # Each has its own thread, so that waiting to write never delays the polling.
        run_periodically(self._poll_for_changes, _POLL_SECONDS, until=self._closed)
        run_periodically(self._maintain_leases, RENEWAL_SECONDS, until=self._closed)
        run_periodically(store.sweep, _SWEEP_SECONDS, until=self._closed)

    def close(self) -> None:
        self._closed.set()

    def _maintain_leases(self) -> None:
        claims = self._fits.claims()
        if claims:
            self._store.queue.renew(claims)
        self._store.queue.recover_lapsed()

    def _poll_for_changes(self) -> None:
        for follow in self._followers:
            follow()

    def _follow_fits(self) -> None:
        """Act on the fits that other servers have deleted, finished, cancelled or queued."""
        awaited_ids = self._fits.waiters.model_ids()
        statuses = self._store.models.statuses(awaited_ids)
        for model_id in awaited_ids:
            if statuses.get(model_id) not in UNFINISHED:
                self._fits.waiters.notify(model_id)
        for claim in self._fits.claims():
            if not self._store.queue.is_current(claim):
                self._fits.abandon(claim.model_id)
        if self._store.queue.counts()["queued"]:
            self._fits.wake_idle_thread()
