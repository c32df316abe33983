"""A fitted model as rows of the database."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Dialect, Table, insert

from sparsetd import PathPoint
from sparsetd.predict import model_file
from sparsetd.result.model import Model
from sparsetd_storage.db.results import bounds_json, diagnostics_json, policy_value_json
from sparsetd_storage.db.tables import bounds, model_arrays, path_points, selected_features
from sparsetd_storage.db.text import ANY_TEXT
from sparsetd_storage.files.npy import npy_bytes

Columns = Mapping[str, Sequence[Any]]
"""Many rows of a table, as the values of each column by its name."""

_INSERT_BOUNDS = insert(bounds)


def summary_columns(model: Model) -> dict[str, Any]:
    """The values that a successful fit gives its row of `models`."""
    return {
        "settings": model.settings,
        "n_selected": model.n_selected,
        "kkt_residual": model.kkt_residual,
        "policy_value": policy_value_json(model.policy_value),
        "diagnostics": diagnostics_json(model.diagnostics),
    }


def insert_details(connection: Connection, model_id: str, model: Model) -> None:
    """Insert a fitted model's arrays, selected features, path and bounds."""
    _insert_columns(connection, model_arrays, model_id, _array_columns(model))
    _insert_columns(connection, selected_features, model_id, _feature_columns(model))
    _insert_columns(connection, path_points, model_id, _path_columns(model.path))
    connection.execute(_INSERT_BOUNDS, _bound_rows(model_id, model))


def _array_columns(model: Model) -> Columns:
    arrays = model_file.to_arrays(model.function)
    return {"name": list(arrays), "npy": [npy_bytes(array) for array in arrays.values()]}


def _feature_columns(model: Model) -> Columns:
    selection = model.selection
    label_json = {label: json.dumps(label) for label in model.function.labels}
    return {
        "rank": range(len(selection.indices)),
        "index": selection.indices,
        "name": selection.names,
        "weight": selection.weights,
        "importance": selection.importance,
        "stability": selection.stability,
        "action": list(map(label_json.get, selection.actions)),
    }


def _path_columns(path: Sequence[PathPoint]) -> Columns:
    return {
        "position": range(len(path)),
        "lambda": [point.lambda_ for point in path],
        "alpha": [point.alpha for point in path],
        "relax": [point.relax for point in path],
        "n_selected": [point.n_selected for point in path],
        "degrees_of_freedom": [point.degrees_of_freedom for point in path],
        "score": [point.score for point in path],
        "chosen": [point.chosen for point in path],
        "indices": [npy_bytes(point.indices) for point in path],
        "weights": [npy_bytes(point.weights) for point in path],
    }


def _bound_rows(model_id: str, model: Model) -> list[dict[str, Any]]:
    """A row for each kind of bound: its value at the fit's δ, and its ingredients for any other."""
    report = model.bounds.report(model.settings["delta"])
    return [
        {
            "model_id": model_id,
            "kind": kind,
            "delta": report["delta"],
            "estimation_error": report[kind]["estimation_error"],
            "vacuous": report[kind].get("vacuous"),
            "ingredients": ingredients,
        }
        for kind, ingredients in bounds_json(model.bounds).items()
    ]


def _insert_columns(connection: Connection, table: Table, model_id: str, columns: Columns) -> None:
    n_rows = len(next(iter(columns.values())))
    if not n_rows:
        return
    all_columns = {"model_id": [model_id] * n_rows, **columns}
    # The rows go to the driver as tuples, at a quarter of the cost of named values.
    escape = ANY_TEXT.dialect_impl(connection.dialect).bind_processor(connection.dialect)
    for column in table.c:
        if escape and column.type is ANY_TEXT:
            all_columns[column.name] = list(map(escape, all_columns[column.name]))
    rows = list(zip(*(all_columns[column.name] for column in table.c), strict=True))
    connection.exec_driver_sql(_insert_statement(table, connection.dialect), rows)


@functools.cache
def _insert_statement(table: Table, dialect: Dialect) -> str:
    return str(insert(table).compile(dialect=dialect))
