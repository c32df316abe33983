"""Minari's Arrow and Parquet storage, as the groups of arrays that its HDF5 storage has.

Each episode is a folder named by its number. It has a row for each observation, so the other
columns end in a row of padding.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from sparsetd.readers.tables.files.parquet_folder import data_files

_STEP_FIELDS = ("actions", "rewards", "terminations")


def episode_groups(
    folder: Path, data_format: str, space: dict[str, Any] | None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number and the fields of each episode. `space` is that of the observations."""
    for number in sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal()):
        files = [str(path) for path in data_files(folder / str(number)) if path.suffix != ".json"]
        dataset = ds.dataset(files, format=data_format)
        names = [name for name in ("observations", *_STEP_FIELDS) if name in dataset.schema.names]
        table = dataset.to_table(columns=names, use_threads=False)
        table.validate(full=True)
        group = {}
        for name in names:
            column = table[name].combine_chunks()
            is_padded = name in _STEP_FIELDS
            group[name] = _arrays(column[:-1], None) if is_padded else _arrays(column, space)
        yield number, group


def _arrays(column: pa.Array, space: dict[str, Any] | None) -> Any:
    """A column as an array, or as a dict of them if its space is a Dict or a Tuple."""
    if pa.types.is_struct(column.type):
        is_tuple = space is not None and space["type"] == "Tuple"
        group = {}
        for field, child in zip(column.type, column.flatten(), strict=True):
            key = int(field.name) if is_tuple else field.name
            subspace = space["subspaces"][key] if space else None
            group[f"_index_{key}" if is_tuple else field.name] = _arrays(child, subspace)
        return group
    if pa.types.is_fixed_size_list(column.type):
        return np.asarray(column.flatten()).reshape(len(column), column.type.list_size)
    return np.asarray(column)
