"""Requests that wait for a fit to finish."""

import asyncio
import contextlib
from collections import defaultdict

from starlette.concurrency import run_in_threadpool

from sparsetd_service.model_cache import NameCache
from sparsetd_storage.db.models import ModelRecord, Models
from sparsetd_storage.db.tables import UNFINISHED


class Waiters:
    """Lets requests sleep on the event loop until a model changes, without polling the database."""

    def __init__(self, models: Models, names: NameCache) -> None:
        self._names = names
        self._models = models
        self._loop = asyncio.get_running_loop()
        self._events: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._statuses_to_wait_in: tuple[str, ...] = UNFINISHED

    async def wait(self, model_id: str, seconds: float) -> ModelRecord:
        """The model as soon as it is finished, or as it is after `seconds`."""
        changed = asyncio.Event()
        deadline = self._loop.time() + seconds
        # The event is registered before the first read, so that no change falls between them.
        self._events[model_id].add(changed)
        try:
            while True:
                record = await run_in_threadpool(self._models.get, model_id)
                if record.name and record.status == "succeeded":
                    # Whoever is told of a success must not get an older model for the name.
                    self._names.forget(record.name, unless_id=record.id)
                if record.status not in self._statuses_to_wait_in or self._loop.time() >= deadline:
                    return record
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await changed.wait()
                changed.clear()
        finally:
            self._events[model_id].remove(changed)
            if not self._events[model_id]:
                del self._events[model_id]

    def notify(self, model_id: str) -> None:
        """Wake the requests that wait for a model. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._wake, model_id)

    def model_ids(self) -> list[str]:
        """The models that some request is waiting for."""
        return list(self._events)

    def give_up_on_queued(self) -> None:
        """Stop waiting for fits that have not started, since a draining server starts none."""
        self._statuses_to_wait_in = ("running",)
        for model_id in self._events:
            self._wake(model_id)

    def _wake(self, model_id: str) -> None:
        for changed in self._events.get(model_id, ()):
            changed.set()
