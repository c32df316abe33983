"""The one parser of raw observations, for uploads and queries alike.

Observations come as a data frame, as objects by column name, or as rows of values in order.
`parse_observations` tells which, and gives all three one interface. What a cell's text means is
left to the caller: an upload infers the kind of each column, and a query takes it from the model.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats
from sparsetd.data.durations import durations_as_days
from sparsetd.data.labels import label
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, listing, quoted

_CATEGORICAL_TYPES = ("categor", "enum", "dictionary")
"""How the names of categorical types begin in pandas, polars and Arrow."""


class Observations(ABC):
    """Raw states, one to a row, from the argument or request field that is named `field`.

    Methods take `names`, all the columns of a dataset, and `wanted`, positions among those. Rows
    that carry no names must hold either all the columns or just the wanted ones, in order.
    """

    def __init__(self, field: str, rows: Any, matrix: Floats | None = None) -> None:
        self.field = field
        self.matrix = matrix
        """The rows as one array, if they are plain numbers without names."""
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    @abstractmethod
    def column_names(self) -> list[str]:
        """The names that the rows carry, or else x0, x1 and so on."""

    def columns(self, names: Sequence[str], wanted: Sequence[int]) -> list[Any]:
        """The cells of each wanted column, as a list or a vector. Each cell is a single value."""
        columns = self._raw_columns(names, wanted)
        for j, cells in zip(wanted, columns, strict=True):
            _require_single_values(self.field, names[j], cells)
        return columns

    @abstractmethod
    def _raw_columns(self, names: Sequence[str], wanted: Sequence[int]) -> list[Any]:
        """The cells of each wanted column, whatever they hold."""

    def numeric_columns(self, names: Sequence[str], wanted: Sequence[int]) -> Floats | None:
        """The wanted columns of `matrix`, if there is one. This is the fast way to read numbers."""
        if self.matrix is None:
            return None
        width = self.matrix.shape[1]
        positions = _positions(self.field, width, names, wanted)
        return self.matrix if len(positions) == width else self.matrix[:, positions]

    def with_null_rows_blank(self, like: Observations, width: int) -> Observations:
        """These rows, with a row of `width` blanks in the form of `like` for each bare null."""
        if not isinstance(self._rows, list):
            return self
        if isinstance(like, _PositionalRows):
            blank_row: Any = [None] * width
        else:
            blank_row = dict.fromkeys(like.column_names())
        rows = [blank_row if row is None else row for row in self._rows]
        return _parse_rows(self.field, rows, self.matrix)


def parse_observations(field: str, rows: Any) -> Observations:
    """A frame, an array, or a sequence of lists, objects or single values, as `Observations`."""
    if _is_frame(rows):
        return _Frame(field, rows)
    if isinstance(rows, Mapping):
        raise InputError(f"{field} is a single object; send a list of rows, or a data frame.")
    if sp.issparse(rows):
        raise InputError(f"{field} must be dense; send sparse features as phi.")
    if not _is_container(rows) or isinstance(rows, Set):
        raise InputError(f"{field} is {quoted(rows)}; send a list of rows, or a data frame.")
    matrix = numeric_rows(rows)
    if matrix is not None and matrix.ndim != 2:
        raise InputError(
            f"{field} must be a matrix with one row for each state, but its shape is "
            f"{matrix.shape}; give each value a column."
        )
    return _parse_rows(field, rows, matrix)


def _parse_rows(field: str, rows: Any, matrix: Floats | None) -> Observations:
    if matrix is None and len(rows) and isinstance(next(iter(rows)), Mapping):
        return _NamedRows(field, rows)
    return _PositionalRows(field, rows, matrix)


class _Frame(Observations):
    """A pandas, polars or Arrow table."""

    def column_names(self) -> list[str]:
        return [str(key) for key in _frame_keys(self._rows)]

    def _raw_columns(self, names: Sequence[str], wanted: Sequence[int]) -> list[Any]:
        present = self.column_names()
        key_of = dict(zip(present, _frame_keys(self._rows), strict=True))
        matches = [_matching_name(self.field, present, names[j]) for j in wanted]
        return [_frame_cells(self._rows[key_of[name]]) for name in matches]


class _NamedRows(Observations):
    """Objects by column name. The first one says how the names are spelled."""

    def column_names(self) -> list[str]:
        return [str(key) for key in self._rows[0]]

    def _raw_columns(self, names: Sequence[str], wanted: Sequence[int]) -> list[Any]:
        present = self.column_names()
        keys = [_matching_name(self.field, present, names[j]) for j in wanted]
        try:
            return [[row[key] for row in self._rows] for key in keys]
        except KeyError, TypeError, IndexError:
            incomplete = next(
                index
                for index, row in enumerate(self._rows)
                if not (isinstance(row, Mapping) and row.keys() >= set(keys))
            )
            raise InputError(
                f"{self.field} row {incomplete} lacks one of {listing(keys)}; write null for a "
                "blank."
            ) from None


class _PositionalRows(Observations):
    """An array, or rows of values in the order of the columns. A single value is a row of one."""

    def column_names(self) -> list[str]:
        first_row = _as_row(next(iter(self._rows), None))
        return [f"x{j}" for j in range(len(first_row))]

    def _raw_columns(self, names: Sequence[str], wanted: Sequence[int]) -> list[Any]:
        # A list's `matrix` is not used here, since True would no longer be the label "true".
        if isinstance(self._rows, np.ndarray) and self.matrix is not None:
            matrix = self.matrix.astype(self.matrix.dtype.newbyteorder("="), copy=False)
            return [matrix[:, j] for j in _positions(self.field, matrix.shape[1], names, wanted)]
        rows = [_as_row(row) for row in self._rows]
        width = len(rows[0]) if rows else 0
        for index, row in enumerate(rows):
            if len(row) != width:
                raise _width_error(f"{self.field} row {index}", names)
        return [[row[j] for row in rows] for j in _positions(self.field, width, names, wanted)]


def numeric_rows(rows: Any) -> Floats | None:
    """Observations as a matrix, if they are plain numbers. A vector has one for each state."""
    if _is_frame(rows):
        return None
    try:
        array = np.asarray(rows)
    except ValueError:
        return None
    if isinstance(rows, np.ndarray) and array.dtype.kind == "m":
        array = durations_as_days(array)
    if array.dtype.kind not in "biuf":
        return None
    return array[:, None] if array.ndim == 1 else array


def as_rows(states: Any) -> tuple[Any, bool]:
    """The states of a Python query as rows, and whether a single state was given in their place.

    A single state is a flat list or vector, an object by column name, or a row of a pandas frame.
    """
    if states is None or _is_frame(states):
        return states, False
    if sp.issparse(states):
        return (states.reshape(1, -1), True) if states.ndim == 1 else (states, False)
    if _is_frame_row(states):
        return [states.to_dict()], True
    if isinstance(states, list | tuple):
        single = not states or not _is_container(states[0])
    else:
        single = isinstance(states, Mapping) or np.ndim(states) < 2
    return ([states], True) if single else (states, False)


def has_column_names(states: Any) -> bool:
    """Whether one state or several give their values by column name."""
    first = states[0] if isinstance(states, list) and states else states
    return isinstance(first, Mapping) or _is_frame(first) or _is_frame_row(states)


def aligned(next_states: Any, states: Any) -> Any:
    """`next_states` in the column order of `states`, if both are frames of the same columns."""
    if _is_frame(states) and _is_frame(next_states):
        names = [str(key) for key in _frame_keys(states)]
        next_names = [str(key) for key in _frame_keys(next_states)]
        if names != next_names and sorted(names) == sorted(next_names):
            return next_states[list(states.columns)]
    return next_states


def categorical_names(rows: Any) -> list[str]:
    """The columns of a frame whose type says that they hold labels, though these are numerals.

    Other text is read as labels anyway, and yes and no stay flags.
    """
    if not _is_frame(rows):
        return []
    dtypes = rows.dtypes if hasattr(rows, "dtypes") else rows.schema.types
    return [
        str(key)
        for key, dtype in zip(_frame_keys(rows), dtypes, strict=True)
        if str(dtype).lower().startswith(_CATEGORICAL_TYPES) and _has_numerals(rows[key])
    ]


def _is_container(value: Any) -> bool:
    """Whether this holds values, as a list or an array does, and is not itself one."""
    if isinstance(value, str | bytes):
        return False
    return bool(getattr(value, "ndim", isinstance(value, Collection)))


def _as_row(row: Any) -> Any:
    """A row's values in order. A single value is a row of one."""
    is_sequence = isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim > 0)
    return row if is_sequence else [row]


def _require_single_values(field: str, name: str, cells: Any) -> None:
    """Refuse a cell that is a list, an array or the like."""
    if isinstance(cells, np.ndarray):  # Only plain numbers come as a vector.
        return
    nested_types = tuple(
        cell_type
        for cell_type in set(map(type, cells))
        if issubclass(cell_type, Collection) and not issubclass(cell_type, str | bytes)
    )
    if nested_types:
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, nested_types))
        raise InputError(
            f"{field} row {row}, column {quoted(name)} is {quoted(cells[row])}; it needs a single "
            "value. Give each value a column."
        )


def _is_frame(rows: Any) -> bool:
    """By duck typing, so that no frame library has to be imported."""
    return hasattr(rows, "columns")


def _is_frame_row(states: Any) -> bool:
    """Whether this is a pandas Series that is indexed by column names."""
    is_series = hasattr(states, "to_dict") and not _is_frame(states)
    return is_series and all(isinstance(key, str) for key in states.index)


def _frame_keys(frame: Any) -> Any:
    """What indexes each column of a frame. In Arrow, `columns` is the data itself."""
    return getattr(frame, "column_names", frame.columns)


def _frame_cells(column: Any) -> Any:
    """A frame's column as a vector of numbers, or else as a list with None for each blank."""
    array = durations_as_days(np.asarray(column))
    if array.dtype.kind in "biuf":
        return array
    return [
        cell if isinstance(cell, np.ndarray) or label(cell) else None for cell in array.tolist()
    ]


def _has_numerals(column: Any) -> bool:
    return any(label(cell).lstrip("-")[:1].isdigit() for cell in set(_frame_cells(column)))


def _matching_name(field: str, present: list[str], name: str) -> str:
    """`name` if it is present, or else the only present name that differs from it just in case."""
    if name in present:
        return name
    matches = [other for other in present if casefolded(other) == casefolded(name)]
    if len(matches) != 1:
        raise InputError(
            f"{field} has no {quoted(name)}, only {listing(present)}; add it, as null if it is "
            "unknown."
        )
    return matches[0]


def _positions(
    field: str, width: int, names: Sequence[str], wanted: Sequence[int]
) -> Sequence[int]:
    """Where the wanted columns are in rows of `width` values."""
    if width == len(names):
        return wanted
    if width == len(wanted):
        return range(width)
    raise _width_error(field, names)


def _width_error(place: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{place} needs {len(names)} values in a row, in the order {listing(names)}; or give "
        "them by name."
    )
