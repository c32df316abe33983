"""How much memory an object takes, with all that it refers to."""

import gc
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np

_SHARED_TYPES = (type, ModuleType, FunctionType, BuiltinFunctionType)
_SAMPLE_SIZE = 25
"""A longer collection is judged by about so many of its members."""


def deep_size(root: object) -> int:
    """About how many bytes `root` keeps alive."""
    seen: set[int] = set()
    n_bytes = 0.0
    pending: list[tuple[object, float]] = [(root, 1)]
    while pending:
        item, weight = pending.pop()
        if id(item) in seen or isinstance(item, _SHARED_TYPES):
            continue
        seen.add(id(item))
        n_bytes += weight * sys.getsizeof(item)
        members = _members(item)
        is_collection = isinstance(item, list | tuple | set | dict)
        # An odd step meets both the keys and the values of a dict.
        step = (len(members) // _SAMPLE_SIZE) | 1 if is_collection else 1
        pending += [(member, weight * step) for member in members[::step]]
    return int(n_bytes)


def _members(item: object) -> list[object]:
    if isinstance(item, np.ndarray):
        return [item.base]
    if isinstance(item, dict):
        return [*item, *item.values()]
    return gc.get_referents(item)
