"""Writing predictions to a file, piece by piece."""

import codecs
from typing import Any, BinaryIO, Literal

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sparsetd._utils.spreadsheets import escape_formulas
from sparsetd.scoring.predictions import Predictions

TableFormat = Literal["csv", "parquet", "arrow", "json"]

_JSON_ROWS = 1 << 13


def write_predictions(predictions: Predictions, file: BinaryIO, table_format: TableFormat) -> None:
    if table_format == "csv":
        _write_csv(predictions, file)
        return
    if table_format == "json":
        _write_json(predictions, file)
        return
    schema = predictions.schema
    if table_format == "parquet":
        writer = pq.ParquetWriter(file, schema, use_dictionary=["time", "action"])
    else:
        writer = pa.ipc.new_file(file, schema)
    with writer:
        for piece in predictions.pieces():
            writer.write_batch(piece)


def _write_csv(predictions: Predictions, file: BinaryIO) -> None:
    if not predictions.is_ascii:  # Excel needs the mark to read UTF-8, and some scripts trip on it.
        file.write(codecs.BOM_UTF8)
    file.write(",".join(predictions.schema.names).encode() + b"\n")
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 14)
    for piece in predictions.pieces():
        columns = [_as_cells(column, predictions) for column in piece.columns]
        pyarrow.csv.write_csv(pa.record_batch(columns, piece.schema.names), file, options)


def _write_json(predictions: Predictions, file: BinaryIO) -> None:
    separator = b""
    file.write(b'{"items":[')
    for piece in predictions.pieces():
        for start in range(0, len(piece), _JSON_ROWS):
            items = json_items(piece.slice(start, _JSON_ROWS), predictions.has_whole_times)
            file.write(separator + orjson.dumps(items)[1:-1])
            separator = b","
    diagnostics = orjson.dumps(predictions.diagnostics())
    file.write(b'],"next_cursor":null,"diagnostics":' + diagnostics + b"}")


def json_items(piece: pa.RecordBatch, has_whole_times: bool) -> list[dict[str, Any]]:
    """Rows for `orjson`. Ids are text, since JSON's readers round long numbers."""
    columns = {name: _as_written(piece[name], has_whole_times) for name in piece.schema.names}
    columns["episode"] = columns["episode"].cast(pa.large_string())
    if pa.types.is_temporal(columns["time"].type):
        columns["time"] = pc.replace_substring(columns["time"].cast(pa.string()), " ", "T")
    lists = [column.to_pylist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _as_written(column: pa.Array, has_whole_times: bool) -> pa.Array:
    """The column, with times that are all at midnight as dates."""
    is_dates = pa.types.is_timestamp(column.type) and has_whole_times
    return column.cast(pa.date32()) if is_dates else column


def _as_cells(column: pa.Array, predictions: Predictions) -> pa.Array:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return escape_formulas(column) if is_text else _as_written(column, predictions.has_whole_times)
