"""Writing predictions to a file, piece by piece."""

import codecs
from typing import BinaryIO, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sparsetd._utils.spreadsheets import escape_formulas
from sparsetd.scoring.predictions import Predictions

TableFormat = Literal["csv", "parquet", "arrow"]


def write_predictions(predictions: Predictions, file: BinaryIO, table_format: TableFormat) -> None:
    if table_format == "csv":
        _write_csv(predictions, file)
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


def _as_cells(column: pa.Array, predictions: Predictions) -> pa.Array:
    if pa.types.is_timestamp(column.type) and predictions.has_whole_times:
        return pc.cast(column, pa.date32())
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return escape_formulas(column) if is_text else column
