"""Value functions and names in memory, so that a query touches neither database nor thread."""

import asyncio
import threading
from collections import OrderedDict

from starlette.concurrency import run_in_threadpool

from sparsetd.predict.model_file import action_arrays, profile_arrays
from sparsetd.predict.value_function import ValueFunction
from sparsetd_storage.db.models import Models

# Sizes are rough, and in numbers of eight bytes.
_CAPACITY = 20_000_000
_SIZE_PER_FUNCTION = 100
_SIZE_PER_FEATURE = 3
"""Its weight, and its least and greatest value."""
_SIZE_PER_NAMED_FEATURE = 20

_MAX_NAMES = 1000


class FunctionCache:
    """A least-recently-used cache of value functions. It belongs to the event loop's thread."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._functions: OrderedDict[str, ValueFunction] = OrderedDict()
        self._revisions: dict[str, int | None] = {}
        self._size = 0
        self._n_deletions = 0
        self._loop = asyncio.get_running_loop()
        models.on_new_arrays = self.forget_soon

    def __contains__(self, model_id: str) -> bool:
        return model_id in self._functions

    async def get(self, model_id: str) -> ValueFunction:
        """A model's value function, which is read from the database if it is not cached."""
        function = self._functions.get(model_id)
        if function:
            self._functions.move_to_end(model_id)
            return function
        n_deletions_before = self._n_deletions
        revision, function = await run_in_threadpool(self._load, model_id)
        # A model deleted while it was loading must not come back to life here.
        if n_deletions_before == self._n_deletions and model_id not in self._functions:
            self._functions[model_id] = function
            self._revisions[model_id] = revision
            self._size += _approximate_size(function)
            while self._size > _CAPACITY and len(self._functions) > 1:
                self._remove(next(iter(self._functions)))
        return function

    def forget(self, model_id: str) -> None:
        """Drop a model that has been deleted or revised."""
        self._n_deletions += 1
        if model_id in self._functions:
            self._remove(model_id)

    def forget_soon(self, model_id: str) -> None:
        """`forget`, for any thread."""
        self._loop.call_soon_threadsafe(self.forget, model_id)

    def drop_outdated(self) -> None:
        """Drop the models that other servers have deleted or revised. Any thread may call this."""
        cached = self._revisions.copy()
        current = self._models.revisions(list(cached))
        for model_id, revision in cached.items():
            if current.get(model_id) != revision:
                self.forget_soon(model_id)

    def _load(self, model_id: str) -> tuple[int | None, ValueFunction]:
        # In this order, a revision in between makes the function look outdated, and not current.
        revision = self._models.revisions([model_id]).get(model_id)
        return revision, self._models.function(model_id)

    def _remove(self, model_id: str) -> None:
        del self._revisions[model_id]
        self._size -= _approximate_size(self._functions.pop(model_id))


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


def _approximate_size(function: ValueFunction) -> int:
    has_names = function.basis or function.given_names
    per_feature = _SIZE_PER_NAMED_FEATURE if has_names else _SIZE_PER_FEATURE
    size = _SIZE_PER_FUNCTION + per_feature * len(function.weights)
    size += function.covariance_factor.size
    size += sum(array.nbytes for array in profile_arrays(function).values()) // 8
    if function.actions:
        size += sum(array.size for array in action_arrays(function.actions).values())
    return size
