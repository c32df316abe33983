"""Tables held as one array for each column, in which a constant column takes no memory."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from sparsetd._utils.arrays import Array, Indices


def constant(value: Any, n: int) -> Array:
    """A read-only array of `n` equal entries, which stores `value` once."""
    entry = np.asarray(value)
    return np.broadcast_to(entry, (n, *entry.shape))


def take(array: Array, positions: Indices) -> Array:
    """`array[positions]`. A `constant` stays one."""
    if len(array) and not array.strides[0]:
        return constant(array[0], len(positions))
    return np.asarray(array[positions])


@dataclass(frozen=True)
class Entries:
    """Arrays of one length, which are indexed and concatenated together."""

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, index: Array) -> Self:
        """The entries at these positions, or where this mask is true."""
        if index.dtype == bool:
            index = np.flatnonzero(index)  # Once, and not for each array.
        return type(self)(**{name: take(array, index) for name, array in self.arrays().items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})
