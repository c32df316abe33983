"""Arrays and frames as the bodies of requests."""

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import CSR_PARTS, Array, stored_width
from sparsetd.client.progress import Report
from sparsetd.data import checks
from sparsetd.data.labels import Codebook, sorted_order, text_of_bytes
from sparsetd.data.observations import aligned, numeric_rows
from sparsetd.errors import InputError
from sparsetd.readers.arrays import ROW_FIELDS, STATE_FIELDS

_FEATURE_FIELDS, _OBSERVATION_FIELDS = STATE_FIELDS
_RECORD_BATCH_BYTES = 8 << 20
_MIN_RECORD_BATCH_ROWS = 1024
_SPARSE_INDEX_BYTES = 4


class _ChunkSink(io.RawIOBase):
    """A file that keeps each write as a chunk, so that a body is never joined into one copy."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        chunk = data if isinstance(data, bytes) else bytes(data)
        self._chunks.append(chunk)
        return len(chunk)

    def drain(self) -> list[bytes]:
        """The chunks that were written since the last call."""
        chunks = self._chunks
        self._chunks = []
        return chunks


def record_batches(table: Any) -> list[Any]:
    """An Arrow table in batches of a size to send. An empty table has one, for its columns."""
    import pyarrow as pa  # Imported here so that a client with only arrays starts quickly.

    rows_per_batch = _RECORD_BATCH_BYTES * len(table) // max(table.nbytes, 1)
    batches: list[Any] = table.to_batches(max(_MIN_RECORD_BATCH_ROWS, rows_per_batch))
    return batches or [pa.RecordBatch.from_pylist([], table.schema)]


def arrow_stream(batches: Iterable[Any], n_rows: int, report: Report) -> Iterator[bytes]:
    """One or more record batches, of `n_rows` in all, in Arrow's IPC streaming format."""
    import pyarrow as pa  # Imported here so that a client with only arrays starts quickly.

    sink = _ChunkSink()
    n_rows_sent = 0
    remaining = iter(batches)
    first = next(remaining)
    with pa.ipc.new_stream(sink, first.schema) as writer:
        for batch in itertools.chain([first], remaining):
            writer.write_batch(batch)
            yield b"".join(sink.drain())
            n_rows_sent += len(batch)
            report(n_rows_sent / max(n_rows, 1))
    yield b"".join(sink.drain())


def npz_arrays(fields: Mapping[str, Any]) -> dict[str, Any] | None:
    """An upload's fields as arrays for an npz; None if observations hold text, which needs JSON."""
    arrays = {name: value for name, value in fields.items() if value is not None}
    for state_field, next_state_field in STATE_FIELDS:
        if state_field in arrays and next_state_field in arrays:
            arrays[next_state_field] = aligned(arrays[next_state_field], arrays[state_field])
    states: Any = arrays.get("phi", arrays.get("observations"))
    if _is_frame(states):
        arrays.setdefault("feature_names", [str(name) for name in states.columns])
    for name, value in arrays.items():
        if name in _FEATURE_FIELDS:
            arrays[name] = checks.feature_matrix(name, value)
        elif name in _OBSERVATION_FIELDS:
            arrays[name] = numeric_rows(np.asarray(value) if _is_frame(value) else value)
            if arrays[name] is None:
                return None
        else:
            arrays[name] = _array_without_objects(name, value)
    return arrays


def split_into_batches(
    arrays: dict[str, Any], batch_bytes: int
) -> Iterator[tuple[slice, dict[str, Any]]]:
    """The rows and the arrays of each batch of about `batch_bytes`.

    A batch ends with an episode if any ends within it.
    """
    row_arrays = {name: array for name, array in arrays.items() if name in ROW_FIELDS}
    n_rows = _common_length(row_arrays)
    if not n_rows:
        yield slice(0, 0), arrays  # The server says what is wrong.
        return
    row_bytes = sum(map(_bytes_per_row, row_arrays.values()))
    max_rows = max(1, batch_bytes // max(row_bytes, 1))
    shared_arrays = {name: array for name, array in arrays.items() if name not in row_arrays}
    masks = [array for name, array in row_arrays.items() if "allowed" in name]
    if n_rows > max_rows and "actions" in row_arrays and masks:
        # A batch may lack some actions, so each is told which its masks' columns are.
        labels = _mask_labels(row_arrays["actions"], n_columns=masks[0].shape[-1])
        shared_arrays.setdefault("action_labels", labels)
    for rows in _batch_rows(n_rows, max_rows, _episode_stops(row_arrays)):
        if rows == slice(0, n_rows):  # Slicing would copy a sparse matrix.
            yield rows, shared_arrays | row_arrays
        else:
            yield rows, shared_arrays | {name: array[rows] for name, array in row_arrays.items()}


def npz_chunks(arrays: Mapping[str, Any]) -> list[bytes]:
    """The bytes of an npz file, in which a CSR matrix is stored as its four arrays."""
    members: dict[str, Any] = {}
    for name, array in arrays.items():
        if sp.issparse(array):
            members |= {f"{name}_{part}": getattr(array, part) for part in CSR_PARTS}
        else:
            members[name] = array
    sink = _ChunkSink()
    np.savez(sink, **members)
    return sink.drain()


def json_rows(states: Any) -> Any:
    """Observations as JSON takes them: a frame becomes objects by column name."""
    if not _is_frame(states):
        return states
    # Imported here so that a client with only arrays does not wait for Arrow.
    from sparsetd.readers.tables.files.sources import arrow_table

    return arrow_table(states).to_pylist()


def _is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def _text(entry: Any) -> str:
    return text_of_bytes(entry) if isinstance(entry, bytes) else str(entry)


def _array_without_objects(name: str, value: Any) -> Array:
    """A field as numbers or fixed-width text, since NumPy would pickle anything else."""
    try:
        array = checks.exact_labels(name, value) if name == "episode" else np.asarray(value)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths; make them alike.") from None
    if name == "propensities" and array.ndim:  # Checked whole, so that an error has the right row.
        return checks.chance_column(name, array, len(array))
    if array.dtype.kind not in "OTm":
        return array
    if name in ("rewards", "terminated"):
        return checks.number_column(name, array, len(array))
    texts = ["" if entry is None else _text(entry) for entry in array.ravel()]
    return np.array(texts).reshape(array.shape)


def _common_length(arrays: Mapping[str, Any]) -> int:
    """The number of rows that all the arrays have, or 0 if they disagree."""
    lengths = {array.shape[0] if array.ndim else 0 for array in arrays.values()}
    return lengths.pop() if len(lengths) == 1 else 0


def _bytes_per_row(array: Any) -> int:
    bytes_per_entry: int = array.dtype.itemsize
    if sp.issparse(array):
        bytes_per_entry += _SPARSE_INDEX_BYTES
    return stored_width(array) * bytes_per_entry


def _episode_stops(row_arrays: Mapping[str, Any]) -> Array:
    """The index just past each row that is known to end an episode."""
    if "episode" in row_arrays:
        ids = row_arrays["episode"].ravel()
        return np.flatnonzero(ids[1:] != ids[:-1]) + 1
    return np.flatnonzero(row_arrays.get("terminated", ())) + 1


def _batch_rows(n_rows: int, max_rows: int, episode_stops: Array) -> Iterator[slice]:
    start = 0
    while start < n_rows:
        stop = min(start + max_rows, n_rows)
        if stop < n_rows:
            n_ended = np.searchsorted(episode_stops, stop, "right")
            if n_ended and episode_stops[n_ended - 1] > start:
                stop = int(episode_stops[n_ended - 1])
        yield slice(start, stop)
        start = stop


def _mask_labels(actions: Array, n_columns: int) -> Array:
    """The action of each column of a mask: the sorted labels if as many, or else 0, 1, 2, …"""
    codebook = Codebook()
    codebook.codes(np.unique(actions))
    labels = codebook.labels
    if len(labels) != n_columns:
        return np.arange(n_columns)
    return np.array(labels)[sorted_order(labels)]
