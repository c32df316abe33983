"""The one-hot basis, which makes the value function a table."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Literal, Self

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Matrix
from sparsetd._utils.hashing import row_hashes
from sparsetd.bases.expansion import Expansion, indicator_matrix
from sparsetd.bases.inputs import Input, Inputs
from sparsetd.bases.measuring import visited_inputs
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.checks import MAX_FEATURES
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError

NAMED_COLUMNS = 4
"""A state is named and sorted by so many of its first columns; only its hash covers the rest."""


class OneHot(Expansion):
    """An indicator for each distinct state of the data, in the order of their values."""

    kind: Literal["one_hot"] = "one_hot"
    keys: list[int]
    """A 64-bit hash of each feature's state."""

    always_sparse = True
    tabular = True

    @classmethod
    def build(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> tuple[Self, list[str]]:
        keys, first_columns = _distinct_states(visited_inputs(batches, inputs))
        order = np.lexsort((keys, *first_columns.T[::-1]))
        names = [_state_name(inputs, state) for state in first_columns[order].tolist()]
        return cls(keys=keys[order].tolist()), names

    def features(self, values: Floats, inputs: Inputs) -> Matrix:
        sorted_keys, feature_of_key = self._index
        state_keys = row_hashes(values)
        positions = np.minimum(np.searchsorted(sorted_keys, state_keys), len(sorted_keys) - 1)
        active = np.where(sorted_keys[positions] == state_keys, feature_of_key[positions], -1)
        return indicator_matrix(active[:, None], len(sorted_keys))

    @functools.cached_property
    def _index(self) -> tuple[Array, Indices]:
        """The keys in ascending order, and the feature of each."""
        keys = np.array(self.keys, np.uint64)
        order = np.argsort(keys)
        return keys[order], order


def _distinct_states(blocks: Iterable[Floats]) -> tuple[Array, Floats]:
    """The hash of each distinct row in the blocks, and its first `NAMED_COLUMNS` values."""
    seen = set[int]()
    new_keys = []
    first_columns = []
    for values in blocks:
        keys, first_rows = np.unique(row_hashes(values), return_index=True)
        is_new = np.array([key not in seen for key in keys.tolist()])
        seen.update(keys[is_new].tolist())
        new_keys.append(keys[is_new])
        first_columns.append(values[first_rows[is_new], :NAMED_COLUMNS])
        if len(seen) > MAX_FEATURES:
            raise InputError(
                f"The one_hot basis would have over {MAX_FEATURES:,} features, one for each "
                "distinct state. Use tiles, or fewer columns through features or ignore."
            )
    return np.concatenate(new_keys), np.concatenate(first_columns)


def _state_name(inputs: Inputs, first_columns: list[float]) -> str:
    if not inputs.used:
        return "constant"
    name = ", ".join(map(_value_name, inputs.used, first_columns, strict=False))
    return f"{name}, …" if len(inputs.used) > NAMED_COLUMNS else name


def _value_name(column: Input, value: float) -> str:
    if math.isnan(value):
        return f"{column.name} missing"
    if column.is_category:
        return f"{column.name}={column.labels[int(value)]}"
    return f"{column.name}={value:.10g}"
