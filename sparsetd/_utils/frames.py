"""Answers in the kind of data frame that the question came in.

Neither pandas nor polars is imported: whoever holds such a frame has imported its library already.
"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sparsetd._utils.arrays import Array

if TYPE_CHECKING:
    import pyarrow


def like(table: pyarrow.Table, example: Any) -> Any:
    """`table` as a pandas or polars frame if `example` is one, and else as it is."""
    if _is_from("pandas", example):
        # By default a null would turn a column of whole numbers, such as labels, into floats.
        return table.to_pandas(integer_object_nulls=True)
    if _is_from("polars", example):
        return sys.modules["polars"].from_arrow(table)
    return table


def column_like(values: Array, name: str, frame: Any) -> Any:
    """An entry for each row of a pandas or polars `frame` as its Series; else the array itself."""
    holds_objects = values.dtype == object
    if _is_from("pandas", frame):
        dtype = object if holds_objects else None  # None stays None.
        return sys.modules["pandas"].Series(values, index=frame.index, name=name, dtype=dtype)
    if _is_from("polars", frame):
        entries = values.tolist() if holds_objects else values
        return sys.modules["polars"].Series(name, entries, strict=False)
    return values


def matrix_like(values: Array, labels: Sequence[Any], frame: Any) -> Any:
    """A row for each row of a pandas or polars `frame` as such a frame; else the array itself.

    The columns are named by `labels`, which polars takes only as text.
    """
    if _is_from("pandas", frame):
        return sys.modules["pandas"].DataFrame(values, index=frame.index, columns=labels)
    if _is_from("polars", frame):
        return sys.modules["polars"].DataFrame(values, list(map(str, labels)), orient="row")
    return values


def _is_from(library: str, frame: Any) -> bool:
    module = sys.modules.get(library)
    if module is None:
        return False
    return isinstance(frame, (module.DataFrame, getattr(module, "LazyFrame", ())))
