"""`sparsetd fit --local`: the work of an upload and of a fit, in this process."""

import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import sparsetd
from sparsetd.api import records
from sparsetd.api.inputs import is_episode_file
from sparsetd.readers.formats import format_of
from sparsetd.report.units import Units
from sparsetd_schemas.datasets import JsonUpload
from sparsetd_service.cli.fit_task import FitTask
from sparsetd_service.readers.json import read_json
from sparsetd_service.readers.npz import read_npz
from sparsetd_service.settings import Settings


def fit_locally(task: FitTask) -> dict[str, Any]:
    """Fit the file, write any outputs, and return what the API would answer."""
    # Windows cannot delete a file that is still mapped, as it is while an error holds the arrays.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return _fit(task, Path(folder))


def _fit(task: FitTask, scratch: Path) -> dict[str, Any]:
    if task.is_table or is_episode_file(task.file):
        model = sparsetd.fit(task.file, **task.table_options, **task.fit_options)
    else:
        arrays = _read_arrays(task.file, scratch)
        model = sparsetd.fit(**_with_options(arrays, task.table_options), **task.fit_options)
    if task.save:
        with task.save.open("wb") as file:  # NumPy would add .npz to a name without it.
            model.save(file)
    if task.report:
        model.report(task.report, title=task.dataset_name)
    return {
        "dataset": records.dataset_record(model.data) | {"name": task.dataset_name},
        "model": records.model_record(model),
        "features": records.feature_records(model),
        "effects": list(map(asdict, model.effects)),
        "bound": model.bound(),
        "units": asdict(Units.of(model.data.layout.reading)),
    }


def _read_arrays(file: Path, scratch: Path) -> dict[str, Any]:
    """The fields of an npz or JSON upload by name."""
    if format_of(file) == "json":
        max_depth = Settings.model_fields["max_json_depth"].default
        fields = dict(read_json(file.read_bytes(), JsonUpload, max_depth))
    else:
        arrays, labels = read_npz(file, max_size=sys.maxsize, folder=scratch)
        fields = arrays | dict(labels)
    del fields["name"]
    return fields


def _with_options(arrays: dict[str, Any], table_options: dict[str, Any]) -> dict[str, Any]:
    """The arrays with any further `categorical` columns, the one table option that they take."""
    for option in table_options:
        if option != "categorical":
            raise sparsetd.InputError(
                f"{option} says how to read a table, but the file holds arrays; leave it out."
            )
    categorical = [*(arrays["categorical"] or ()), *table_options.get("categorical", ())]
    return arrays | {"categorical": categorical or None}
