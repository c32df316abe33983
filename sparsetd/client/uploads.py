"""Sending a file, a frame or arrays to the server, as a new dataset or as more of one.

Modules that need NumPy, SciPy or Arrow are imported inside functions. A file is sent without
them, which keeps `sparsetd fit` quick to start.
"""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsetd.api.inputs import holds_transition_arrays, is_episode_file
from sparsetd.client.errors import ServiceError
from sparsetd.client.progress import Report
from sparsetd.client.resources import Resource
from sparsetd.client.transport import Body, Transport
from sparsetd.errors import InputError
from sparsetd.readers.formats import ARROW, MEDIA_TYPES, NPZ, format_of

_FILE_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Uploader:
    """One call of `Client.upload` or `Client.append`."""

    transport: Transport
    dataset_id: str | None
    """The dataset to append to, or None to create one."""
    batch_bytes: int
    report: Report

    def send(
        self,
        data: Any,
        more_arrays: tuple[Any, ...],
        fields: dict[str, Any],
        name: str | None = None,
    ) -> Resource:
        """Send the arguments of `Client.upload` in the format that suits them."""
        if more_arrays:
            data = dict(zip(("phi", "phi_next", "rewards"), (data, *more_arrays), strict=False))
        if is_episode_file(data):
            from sparsetd.readers.hdf5 import load_episodes  # Slow to import.

            data = load_episodes(data)
        if data is None or holds_transition_arrays(data):
            arrays = {**(data or {}), **fields}
            if name is None:
                name = arrays.pop("name", None)
            return self._send_arrays(arrays, name)
        return self._post(self.dataset_id, table_body(data, self.report), fields, name)

    def _send_arrays(self, fields: dict[str, Any], name: str | None) -> Resource:
        # Slow to import.
        from sparsetd.client import bodies
        from sparsetd.readers.arrays import categorical_columns

        fields = {field: value for field, value in fields.items() if value is not None}
        # Neither npz nor JSON carries the types of a frame's columns.
        categorical = categorical_columns(fields)
        if categorical:
            fields["categorical"] = categorical
        arrays = bodies.npz_arrays(fields)
        if arrays is None:
            body = Body.json({field: bodies.json_rows(value) for field, value in fields.items()})
            return self._post(self.dataset_id, body, {}, name)
        return self._send_batches(arrays, name)

    def _send_batches(self, arrays: dict[str, Any], name: str | None) -> Resource:
        """Send arrays as npz batches. If one fails, a dataset that this call made is deleted."""
        from sparsetd.client import bodies  # Slow to import.

        n_rows = max(len(arrays.get("rewards", ())), 1)
        dataset = None
        try:
            for rows, batch in bodies.split_into_batches(arrays, self.batch_bytes):
                chunks = bodies.npz_chunks(batch)
                content = functools.partial(_reported_chunks, chunks, rows, n_rows, self.report)
                dataset_id = dataset.id if dataset else self.dataset_id
                dataset = self._post(dataset_id, Body(NPZ, content), {}, name)
        except BaseException as error:
            if dataset and not self.dataset_id:  # Half an upload would pass for the whole.
                with contextlib.suppress(ServiceError):
                    self.transport.send("DELETE", f"/datasets/{dataset.id}")
            if dataset and isinstance(error, ServiceError):
                kept = (
                    "The rows before it were appended." if self.dataset_id else "Nothing was kept."
                )
                detail = f"In the batch that starts at row {rows.start}: {error} {kept}"
                raise type(error)(detail, error.status) from None
            raise
        assert dataset is not None
        return dataset

    def _post(
        self, dataset_id: str | None, body: Body, options: Mapping[str, Any], name: str | None
    ) -> Resource:
        if dataset_id:
            path = f"/datasets/{dataset_id}/batches"
        else:
            path = "/datasets"
            options = {**options, "name": name}
        options = with_joined_key(options)
        # An empty list would vanish from the URL.
        params = {option: "" if value == [] else value for option, value in options.items()}
        return Resource(self.transport.json("POST", path, body, **params))


def with_joined_key(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options with a list of `episode` columns as one parameter, of which a URL has one."""
    key = options.get("episode")
    return {**options, "episode": ",".join(key)} if isinstance(key, list | tuple) else options


def _file_chunks(path: Path, report: Report) -> Iterator[bytes]:
    size = max(path.stat().st_size, 1)
    with path.open("rb") as file:
        while chunk := file.read(_FILE_CHUNK_BYTES):
            yield chunk
            report(file.tell() / size)


def _reported_chunks(
    chunks: list[bytes], rows: slice, n_rows: int, report: Report
) -> Iterator[bytes]:
    """The chunks of the batch that holds `rows`, with progress as a fraction of all `n_rows`."""
    n_bytes = sum(map(len, chunks))
    n_bytes_sent = 0
    for chunk in chunks:
        yield chunk
        n_bytes_sent += len(chunk)
        n_rows_sent = rows.start + (rows.stop - rows.start) * n_bytes_sent / n_bytes
        report(n_rows_sent / n_rows)


def table_body(table: Any, report: Report) -> Body:
    """A file as it is, or a frame or a folder of Parquet files as an Arrow stream."""
    path = Path(table) if isinstance(table, str | os.PathLike) else None
    if path and not path.is_dir():
        file_format = format_of(path)
        if file_format not in MEDIA_TYPES:
            raise InputError(f"The file is {file_format}, not a table.")
        return Body(MEDIA_TYPES[file_format], lambda: _file_chunks(path, report))
    # Slow to import.
    from sparsetd.client.bodies import arrow_stream, record_batches
    from sparsetd.readers.tables.files.parquet_folder import ParquetFolder
    from sparsetd.readers.tables.files.sources import arrow_table

    if path:
        folder = ParquetFolder(path)
        return Body(
            ARROW, lambda: arrow_stream(folder.batches(folder.names), folder.n_rows, report)
        )
    columns = arrow_table(table)
    return Body(ARROW, lambda: arrow_stream(record_batches(columns), len(columns), report))
