"""Value functions kept in memory, so that a query touches neither the database nor a thread."""

from collections import OrderedDict

from starlette.concurrency import run_in_threadpool

from sparsetd.predict.model_file import action_arrays
from sparsetd.predict.value_function import ValueFunction
from sparsetd_storage.db.models import Models

# Sizes are rough, and in numbers of eight bytes.
_CAPACITY = 20_000_000
_SIZE_PER_FUNCTION = 100
_SIZE_PER_FEATURE = 3
"""Its weight, and its least and greatest value."""
_SIZE_PER_NAMED_FEATURE = 20


class FunctionCache:
    """A least-recently-used cache of value functions. It belongs to the event loop's thread."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._functions: OrderedDict[str, ValueFunction] = OrderedDict()
        self._size = 0
        self._n_deletions = 0

    async def get(self, model_id: str) -> ValueFunction:
        """A model's value function, which is read from the database if it is not cached."""
        function = self._functions.get(model_id)
        if function:
            self._functions.move_to_end(model_id)
            return function
        n_deletions_before = self._n_deletions
        function = await run_in_threadpool(self._models.function, model_id)
        # A model deleted while it was loading must not come back to life here.
        if n_deletions_before == self._n_deletions and model_id not in self._functions:
            self._functions[model_id] = function
            self._size += _approximate_size(function)
            while self._size > _CAPACITY and len(self._functions) > 1:
                _, evicted = self._functions.popitem(last=False)
                self._size -= _approximate_size(evicted)
        return function

    def model_ids(self) -> list[str]:
        """The ids of the cached models. Any thread may call this."""
        return list(self._functions.copy())

    def forget(self, model_id: str) -> None:
        """Drop a model that has been deleted."""
        self._n_deletions += 1
        function = self._functions.pop(model_id, None)
        if function:
            self._size -= _approximate_size(function)


def _approximate_size(function: ValueFunction) -> int:
    has_names = function.basis or function.given_names
    per_feature = _SIZE_PER_NAMED_FEATURE if has_names else _SIZE_PER_FEATURE
    size = _SIZE_PER_FUNCTION + per_feature * len(function.weights)
    size += function.covariance_factor.size
    if function.actions:
        size += sum(array.size for array in action_arrays(function.actions).values())
    return size
