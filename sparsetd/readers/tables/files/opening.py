"""Opening a table with the reader of its format."""

from pathlib import Path

from sparsetd.errors import InputError
from sparsetd.readers.formats import TABLE_FORMATS, Format
from sparsetd.readers.tables.columns.role_assignment import expected_role_names
from sparsetd.readers.tables.files.csv_source import open_csv
from sparsetd.readers.tables.files.parquet_folder import ParquetFolder
from sparsetd.readers.tables.files.sources import Source, open_arrow, open_parquet
from sparsetd.readers.tables.files.workbook import open_workbook
from sparsetd.readers.tables.options import TableOptions


def open_file(path: Path, kind: Format, options: TableOptions) -> Source:
    """Open a table that is not compressed. Except of a workbook, only its head is read."""
    if kind == "csv":
        return open_csv(path, options, expected_role_names(options))
    if kind == "xlsx":
        return open_workbook(path, options)
    if kind == "parquet":
        return ParquetFolder(path).source() if path.is_dir() else open_parquet(path)
    if kind == "arrow":
        return open_arrow(path)
    raise InputError(
        f"The file is {kind}, not a table; use CSV, Parquet, Arrow or .xlsx.",
        cause=f"The file holds {kind} data, not a table. {TABLE_FORMATS}",
    )
