"""One pass over a table. Its states go to disk, and the columns that have a role stay in memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.checks import LARGEST_VALUE
from sparsetd.data.ids import missing_ids
from sparsetd.data.layout import Column, Role, Rows
from sparsetd.errors import InputError
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.files.sources import Chunk, Source
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser, require_bounded
from sparsetd.readers.tables.parsing.measurements import FeatureParser
from sparsetd.readers.tables.scratch import Scratch

_ROW_BYTES = 64
"""About how much memory a row takes beside its state. It counts against the upload's limit."""

_MIN_RELEASED_BYTES = 1 << 24
"""After a smaller table Arrow keeps its spare memory, which the next would have to fetch again."""

_MAX_STRING_BYTES = 1 << 28
"""Arrow's plain strings allow 2 GB of text in all. This leaves room for changes of spelling."""

_MAX_BLANK_WORD = 32
"""No longer text is a word for a blank."""


@dataclass(frozen=True)
class Scan:
    """The rows of a table that are not empty, in the order of the file."""

    states: Floats
    """The state of each row. In a table of transitions, row i has states 2i and, next, 2i + 1."""
    columns: list[Column]
    """What each column of `states` holds."""
    has_blanks: Mask
    """For each column of `states`, whether it holds a NaN."""
    cells: dict[Role, Cells]
    """The columns that have a role, not yet parsed."""
    time_candidates: list[Cells]
    """The unused columns that are named like a time."""
    row_numbers: Indices
    n_empty: int
    """How many rows were dropped for being blank in every column that is read."""
    n_incomplete: int
    """How many were dropped for having no episode id or no time."""
    operands: dict[Role, list[Cells]]
    """The columns of each role that is worked out from them; see `derived_roles`."""
    numbers: NumberParser
    """The parser of this file's numbers, with the decimal mark and the units seen so far."""

    @property
    def n_rows(self) -> int:
        return len(self.row_numbers)

    def counts(self, **others: int) -> Rows:
        """The counts of the rows that were dropped here, with these `others`."""
        total = self.n_rows + self.n_empty + self.n_incomplete
        return Rows(total=total, empty=self.n_empty, incomplete=self.n_incomplete, **others)


def scan_table(
    source: Source,
    roles: Roles,
    numbers: NumberParser,
    dataset_columns: Sequence[Column | None] | None,
    scratch: Scratch,
    drop_incomplete: bool = False,
) -> Scan:
    """Read all rows. `dataset_columns` are those of the dataset that the table is appended to."""
    scanner = _Scanner(roles, numbers, dataset_columns, drop_incomplete)
    blocks = scratch.stack(scanner.read_blocks(source, scratch))
    scan = scanner.finish(blocks)
    if scan.states.nbytes + scan.n_rows * _ROW_BYTES > _MIN_RELEASED_BYTES:
        pa.default_memory_pool().release_unused()
    return scan


class _Scanner:
    """Parses the states chunk by chunk, and meanwhile collects the rest of a `Scan`."""

    def __init__(
        self,
        roles: Roles,
        numbers: NumberParser,
        dataset_columns: Sequence[Column | None] | None,
        drop_incomplete: bool,
    ) -> None:
        self._drops_incomplete = drop_incomplete
        self._n_incomplete = 0
        self._roles = roles
        self._numbers = numbers
        self._parsers = _feature_parsers(roles, numbers, dataset_columns)
        self._state_columns = [*roles.features, *(roles.next_features or ())]
        self._states_per_row = 1 if roles.is_log else 2
        self._has_blanks = np.zeros(len(self._parsers), bool)
        self._unparsed: dict[int, list[pa.Array]] = {
            j: [] for j in (*roles.role_columns, *roles.time_candidates)
        }
        self._row_numbers: list[Indices] = []
        self._n_rows_seen = 0
        self._n_rows_kept = 0

    def read_blocks(self, source: Source, scratch: Scratch) -> Iterator[Floats]:
        """For each chunk, a matrix whose rows hold a state and then any next state."""
        names = self._roles.header.names
        for chunk in _prefetched(source.chunks(self._roles.columns_to_read)):
            self._n_rows_seen += len(chunk.row_numbers)
            scratch.require_room(self._n_rows_seen * _ROW_BYTES)
            cells = {
                j: Cells.of(names[j], values, chunk.row_numbers)
                for j, values in chunk.columns.items()
            }
            cells = _without_empty_rows(cells)
            if cells and self._drops_incomplete:
                is_incomplete = _lacks_id_or_time(cells, self._roles)
                self._n_incomplete += int(is_incomplete.sum())
                cells = _without_rows(cells, is_incomplete)
            if not cells:
                continue
            row_numbers = next(iter(cells.values())).row_numbers
            self._row_numbers.append(row_numbers)
            for j, arrays in self._unparsed.items():
                arrays.append(cells[j].values)
            yield self._parse_states([cells[j] for j in self._state_columns], len(row_numbers))
            self._n_rows_kept += len(row_numbers)

    def _parse_states(self, columns: list[Cells], n_rows: int) -> Floats:
        n_features = len(self._parsers)
        stride = self._states_per_row
        start = stride * self._n_rows_kept
        stop = start + stride * n_rows
        by_column = np.empty((len(columns), n_rows))
        for i, cells in enumerate(columns):
            offset, feature = divmod(i, n_features)  # The offset is 1 for a next state.
            places = slice(start + offset, stop, stride)
            by_column[i] = self._parsers[feature].read(cells, places)
        # A NaN fails the comparison too, so one pass finds both blanks and numbers too large.
        largest = np.maximum(by_column.max(axis=1), -by_column.min(axis=1))
        for i in np.flatnonzero(~(largest <= LARGEST_VALUE)).tolist():
            require_bounded(columns[i], by_column[i])
            self._has_blanks[i % n_features] = True
        return np.ascontiguousarray(by_column.T)

    def finish(self, blocks: Floats) -> Scan:
        """The scan, given all the `blocks` one above another."""
        if self._n_incomplete and not self._row_numbers:
            raise InputError("No row has both an episode id and a time; check those two columns.")
        if not self._row_numbers:
            raise InputError("The table has a header but no rows; send at least one.")
        row_numbers = np.concatenate(self._row_numbers)
        states = blocks.reshape(self._states_per_row * len(row_numbers), len(self._parsers))
        columns = []
        for feature, parser in enumerate(self._parsers):
            column, values = parser.finish(states[:, feature])
            columns.append(column)
            if column.kind == "flag":  # It may have been read as codes of labels.
                states[:, feature] = values
                self._has_blanks[feature] = np.isnan(values).any()
        names = self._roles.header.names
        cells = {
            j: Cells(names[j], _concatenate(self._unparsed.pop(j)), row_numbers)
            for j in list(self._unparsed)
        }
        return Scan(
            states=states,
            columns=columns,
            has_blanks=self._has_blanks,
            cells={role: cells[j] for role, j in self._roles.columns.items()},
            time_candidates=[cells[j] for j in self._roles.time_candidates],
            row_numbers=row_numbers,
            n_empty=self._n_rows_seen - len(row_numbers) - self._n_incomplete,
            n_incomplete=self._n_incomplete,
            operands={
                role: [cells[j] for j in columns] for role, columns in self._roles.operands.items()
            },
            numbers=self._numbers,
        )


def _feature_parsers(
    roles: Roles, numbers: NumberParser, dataset_columns: Sequence[Column | None] | None
) -> list[FeatureParser]:
    names = roles.feature_names
    if roles.is_phi:  # φ is numeric, whatever its cells look like.
        return [
            FeatureParser(name, numbers, dataset_column=Column(name=name), is_categorical=False)
            for name in names
        ]
    return [
        FeatureParser(
            name,
            numbers,
            dataset_column=dataset_columns[feature] if dataset_columns else None,
            is_categorical=roles.features[feature] in roles.categorical,
        )
        for feature, name in enumerate(names)
    ]


def _prefetched(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The chunks, each read in a thread while the one before it is parsed."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, chunks, None)
        while True:
            chunk = pending.result()
            if chunk is None:
                return
            pending = pool.submit(next, chunks, None)
            yield chunk


def _without_empty_rows(columns: dict[int, Cells]) -> dict[int, Cells]:
    """The columns without the rows that are blank in all of them; no columns if no row is left."""
    is_empty = None
    for cells in columns.values():
        is_empty = cells.is_blank() if is_empty is None else is_empty & cells.is_blank()
        if not is_empty.any():
            return columns
    return {} if is_empty is None else _without_rows(columns, is_empty)


def _lacks_id_or_time(columns: dict[int, Cells], roles: Roles) -> Mask:
    lacks = np.zeros(len(next(iter(columns.values())).row_numbers), bool)
    needed = {j for role, j in roles.columns.items() if role in ("episode", "time", "stop")}
    for j in needed.union(roles.operands.get("episode", ())):
        cells = columns[j]
        lacks |= cells.is_blank()
        if cells.is_text and j not in roles.categorical:  # NA, or another word for a blank.
            distinct, inverse = cells.unique()
            texts = pc.utf8_slice_codeunits(distinct.fill_null(""), 0, _MAX_BLANK_WORD)
            lacks |= missing_ids(np.array(texts.to_pylist(), str))[inverse]
    return lacks


def _without_rows(columns: dict[int, Cells], is_dropped: Mask) -> dict[int, Cells]:
    if is_dropped.all():
        return {}
    keep = pa.array(~is_dropped)
    return {
        j: replace(
            cells, values=cells.values.filter(keep), row_numbers=cells.row_numbers[~is_dropped]
        )
        for j, cells in columns.items()
    }


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    if arrays[0].type == pa.string() and sum(array.nbytes for array in arrays) > _MAX_STRING_BYTES:
        arrays = [array.cast(pa.large_string()) for array in arrays]
    return pa.concat_arrays(arrays)
