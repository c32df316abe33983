"""Value functions and names in memory, so that a query touches neither database nor thread."""

import asyncio
import threading
from collections import OrderedDict
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from sparsetd._utils.object_sizes import deep_size
from sparsetd.predict.value_function import ValueFunction
from sparsetd_storage.db.models import Models

_CAPACITY_BYTES = 160 << 20
_MAX_NAMES = 1000


class _Entry(NamedTuple):
    function: ValueFunction
    revision: int | None
    n_bytes: int


class FunctionCache:
    """A least-recently-used cache of value functions. It belongs to the event loop's thread."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._n_bytes = 0
        self._n_deletions = 0
        self._loop = asyncio.get_running_loop()
        models.on_new_arrays = self.forget_soon

    def __contains__(self, model_id: str) -> bool:
        return model_id in self._entries

    async def get(self, model_id: str) -> ValueFunction:
        """A model's value function, which is read from the database if it is not cached."""
        entry = self._entries.get(model_id)
        if entry:
            self._entries.move_to_end(model_id)
            return entry.function
        n_deletions_before = self._n_deletions
        entry = await run_in_threadpool(self._load, model_id)
        # A model deleted while it was loading must not come back to life here.
        if n_deletions_before == self._n_deletions and model_id not in self._entries:
            self._entries[model_id] = entry
            self._n_bytes += entry.n_bytes
            while self._n_bytes > _CAPACITY_BYTES and len(self._entries) > 1:
                self._remove(next(iter(self._entries)))
        return entry.function

    def forget(self, model_id: str) -> None:
        """Drop a model that has been deleted or revised."""
        self._n_deletions += 1
        if model_id in self._entries:
            self._remove(model_id)

    def forget_soon(self, model_id: str) -> None:
        """`forget`, for any thread."""
        self._loop.call_soon_threadsafe(self.forget, model_id)

    def drop_outdated(self) -> None:
        """Drop the models that other servers have deleted or revised. Any thread may call this."""
        cached = self._entries.copy()
        current = self._models.revisions(list(cached))
        for model_id, entry in cached.items():
            if current.get(model_id) != entry.revision:
                self.forget_soon(model_id)

    def _load(self, model_id: str) -> _Entry:
        # In this order, a revision in between makes the function look outdated, and not current.
        revision = self._models.revisions([model_id]).get(model_id)
        function = self._models.function(model_id)
        function.prepare()
        return _Entry(function, revision, deep_size(function))

    def _remove(self, model_id: str) -> None:
        self._n_bytes -= self._entries.pop(model_id).n_bytes


class NameCache:
    """The model that each recently used name stands for. Any thread may make it forget."""

    def __init__(self, models: Models, functions: FunctionCache) -> None:
        self._models = models
        self._functions = functions
        self._ids: dict[str, str] = {}
        self._n_changes = 0
        self._lock = threading.Lock()

    def cached_id(self, name: str) -> str | None:
        """A name's model, if its value function is cached too, which a deleted model's is not."""
        model_id = self._ids.get(name)
        return model_id if model_id and model_id in self._functions else None

    async def current_id(self, name: str) -> str | None:
        """A name's model as the database has it, if there is one."""
        n_changes_before = self._n_changes
        model_id = (await run_in_threadpool(self._models.newest_ids, [name])).get(name)
        with self._lock:
            self._ids.pop(name, None)
            # A model that was superseded during the read must not be remembered.
            if model_id and n_changes_before == self._n_changes:
                self._ids[name] = model_id
                if len(self._ids) > _MAX_NAMES:
                    del self._ids[next(iter(self._ids))]
        return model_id

    def forget(self, name: str, unless_id: str | None = None) -> None:
        """Drop a name that may now stand for another model."""
        with self._lock:
            if unless_id is None or self._ids.get(name) != unless_id:
                self._n_changes += 1
                self._ids.pop(name, None)

    def drop_outdated(self) -> None:
        """Drop the names that other servers' fits or deletions have moved."""
        cached = self._ids.copy()
        current = self._models.newest_ids(list(cached)) if cached else {}
        for name, model_id in cached.items():
            if current.get(name) != model_id:
                self.forget(name)
