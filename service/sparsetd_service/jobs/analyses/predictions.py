"""The task that scores a dataset or an uploaded table, and the reading of its pages."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from sparsetd import Diagnostic, InputError
from sparsetd.data.batches import count_uploads
from sparsetd.data.layout import Data
from sparsetd.readers.formats import Format
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.scoring.files import json_items, write_predictions
from sparsetd.scoring.predictions import Predictions
from sparsetd.scoring.tables import read_for
from sparsetd_service.jobs.analyses.kinds import Kind, Subject
from sparsetd_service.jobs.messages import Progress


@dataclass(frozen=True)
class UploadedTable:
    path: Path
    format: Format
    options: dict[str, Any]
    max_unpacked_size: int

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Written:
    """What is known of a file of predictions beside its rows."""

    diagnostics: list[Diagnostic]
    has_whole_times: bool
    n_batches: int


def score_dataset(subject: Subject, path: Path, progress: Progress) -> Written:
    return _write(subject, subject.dataset.open_verified(), path, progress)


def score_table(subject: Subject, path: Path, table: UploadedTable, progress: Progress) -> Written:
    if table.format in ("json", "npz"):
        raise InputError(
            f"The body is taken for {table.format}, but predictions need a table. Send it with "
            "its type, as in 'Content-Type: text/csv', or as -F file=@log.csv."
        )
    scratch = Scratch(path.parent, table.max_unpacked_size)
    data = read_for(subject.function, table.path, table.options, scratch)
    return _write(subject, data, path, progress)


DATASET_PREDICTIONS = Kind("predictions", score_dataset)
TABLE_PREDICTIONS = Kind("predictions", score_table, needs_dataset=False)


def read_page(file: BinaryIO, written: Written, start: int, limit: int) -> tuple[list[Any], bool]:
    """Some rows of a file in Arrow's format as JSON objects, and whether more follow."""
    with file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    table = pa.ipc.open_file(pa.py_buffer(mapped)).read_all()
    pieces = table.slice(min(start, len(table)), limit).to_batches()
    items = [item for piece in pieces for item in json_items(piece, written.has_whole_times)]
    return items, start + limit < len(table)


def _write(subject: Subject, data: Data, path: Path, progress: Progress) -> Written:
    predictions = Predictions(subject.function, data, subject.parameters["rows"], progress)
    with path.open("wb") as file:
        write_predictions(predictions, file, subject.parameters["format"])
    n_batches = count_uploads(data.batches)
    return Written(predictions.diagnostics(), predictions.has_whole_times, n_batches)
