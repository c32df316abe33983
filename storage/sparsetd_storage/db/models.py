"""Reading and deleting models: their status, weights, selected features, paths and bounds."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    Row,
    Table,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from sparsetd._utils.arrays import Array
from sparsetd.predict import model_file
from sparsetd.predict.value_function import ValueFunction
from sparsetd.result.model import Bounds
from sparsetd_storage.db.database import Database, Page
from sparsetd_storage.db.results import read_bounds, read_policy_value
from sparsetd_storage.db.tables import (
    UNFINISHED,
    bounds,
    model_arrays,
    models,
    path_points,
    selected_features,
)
from sparsetd_storage.errors import ConflictError, NotFoundError
from sparsetd_storage.files.npy import npy_bytes, view_npy

_IDS_PER_QUERY = 5000
"""Databases limit the number of parameters in a statement."""

# Building a statement takes longer than running it, so those of every fit are built once.
_SELECT_MODEL = select(models).where(models.c.id == bindparam("id"))
_SELECT_BOUNDS = select(bounds).where(bounds.c.model_id == bindparam("id"))


@dataclass(frozen=True)
class ModelRecord:
    """A model's row. Its results are None or empty until the fit has succeeded."""

    id: str
    name: str | None
    dataset_id: str
    dataset_name: str | None
    status: str
    progress: float
    created_at: float
    finished_at: float | None
    settings: dict[str, Any]
    error: str | None
    n_selected: int | None
    kkt_residual: float | None
    policy_value: dict[str, Any] | None
    diagnostics: list[dict[str, str]]

    @classmethod
    def from_row(cls, row: Row[Any]) -> ModelRecord:
        stored = {field.name: getattr(row, field.name) for field in fields(cls)}
        if row.policy_value:
            stored["policy_value"] = read_policy_value(row.policy_value)
        return cls(**stored)


class Models:
    """The stored models. Asking for a result raises `ConflictError` unless the fit succeeded."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.on_new_arrays: Callable[[str], object] = lambda model_id: None
        """Is told the id of a model to which `add_arrays` has added."""

    def get(self, model_id: str) -> ModelRecord:
        with self._database.read() as connection:
            return read_model(connection, model_id)

    def succeeded(self, model_id: str) -> ModelRecord:
        with self._database.read() as connection:
            return require_succeeded(connection, model_id)

    def newest_ids(self, names: Sequence[str]) -> dict[str, str]:
        """For each name that has one, the last model to be asked for among those that succeeded."""
        newest = (
            select(func.max(models.c.sequence))
            .where(models.c.name.in_(names), models.c.status == "succeeded")
            .group_by(models.c.name)
        )
        query = select(models.c.name, models.c.id).where(models.c.sequence.in_(newest))
        with self._database.read() as connection:
            return {row.name: row.id for row in connection.execute(query)}

    def page(
        self,
        limit: int,
        cursor: int | None = None,
        dataset_id: str | None = None,
        name: str | None = None,
    ) -> Page[ModelRecord]:
        query = select(models)
        if dataset_id is not None:
            query = query.where(models.c.dataset_id == dataset_id)
        if name is not None:
            query = query.where(models.c.name == name)
        page = self._database.page(query, limit, cursor)
        return Page([ModelRecord.from_row(row) for row in page.items], page.next_cursor)

    def delete(self, model_id: str) -> None:
        with self._database.write(use_reserve=True) as connection:
            deleted = connection.execute(delete(models).where(models.c.id == model_id))
            if not deleted.rowcount:
                raise NotFoundError("model", model_id)

    def statuses(self, model_ids: Sequence[str]) -> dict[str, str]:
        """The status of each of these models that still exists, by id."""
        return self._column_by_id(models.c.status, model_ids)

    def revisions(self, model_ids: Sequence[str]) -> dict[str, int]:
        """How often each of these models that still exists has had arrays added, by id."""
        return self._column_by_id(models.c.revision, model_ids)

    def policy_value(self, model_id: str) -> dict[str, Any]:
        with self._database.read() as connection:
            return require_succeeded(connection, model_id).policy_value or {}

    def function(self, model_id: str) -> ValueFunction:
        """The fitted value function, from the same arrays that a model file holds."""
        query = select(model_arrays.c.name, model_arrays.c.npy)
        with self._database.read() as connection:
            require_succeeded(connection, model_id)
            rows = connection.execute(query.where(model_arrays.c.model_id == model_id))
            return model_file.from_arrays({name: _blob_array(npy) for name, npy in rows})

    def add_arrays(self, model_id: str, arrays: Mapping[str, Array]) -> None:
        """Add arrays to a model's value function. A name that it already has keeps its array."""
        query = select(model_arrays.c.name).where(model_arrays.c.model_id == model_id)
        revise = update(models).where(models.c.id == model_id)
        with self._database.write() as connection:
            require_succeeded(connection, model_id)
            rows = [
                {"model_id": model_id, "name": name, "npy": npy_bytes(arrays[name])}
                for name in arrays.keys() - set(connection.scalars(query))
            ]
            if rows:
                connection.execute(insert(model_arrays), rows)
                connection.execute(revise.values(revision=models.c.revision + 1))
        # Even with nothing to add, since another server may have added them a moment ago.
        self.on_new_arrays(model_id)

    def features(self, model_id: str, limit: int | None = None) -> list[dict[str, Any]]:
        """The selected features, most important first."""
        features = self._detail_rows(selected_features, model_id, limit)
        parse_label = functools.cache(json.loads)
        for feature in features:
            if feature["action"] is not None:
                feature["action"] = parse_label(feature["action"])
        return features

    def path(self, model_id: str) -> list[dict[str, Any]]:
        """The points of the regularisation path, with their indices and weights as arrays."""
        points = self._detail_rows(path_points, model_id)
        for point in points:
            point["indices"] = _blob_array(point["indices"])
            point["weights"] = _blob_array(point["weights"])
        return points

    def bounds(self, model_id: str) -> tuple[Bounds, float]:
        """The ingredients of the bounds, and the δ that the fit was asked for."""
        with self._database.read() as connection:
            require_succeeded(connection, model_id)
            rows = connection.execute(_SELECT_BOUNDS, {"id": model_id}).all()
        return read_bounds({row.kind: row.ingredients for row in rows}), rows[0].delta

    def _column_by_id(self, column: Column[Any], model_ids: Sequence[str]) -> dict[str, Any]:
        query = select(models.c.id, column)
        values: dict[str, Any] = {}
        with self._database.read() as connection:
            for start in range(0, len(model_ids), _IDS_PER_QUERY):
                chunk = model_ids[start : start + _IDS_PER_QUERY]
                for model_id, value in connection.execute(query.where(models.c.id.in_(chunk))):
                    values[model_id] = value
        return values

    def _detail_rows(
        self, table: Table, model_id: str, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """A model's rows of `table`, ordered by the primary key and without its columns."""
        columns = [column for column in table.c if not column.primary_key]
        query = select(*columns).where(table.c.model_id == model_id).order_by(*table.primary_key)
        names = [str(column.name) for column in columns]
        with self._database.read() as connection:
            require_succeeded(connection, model_id)
            rows = connection.execute(query.limit(limit))
            return [dict(zip(names, row, strict=True)) for row in rows]


def read_model(connection: Connection, model_id: str) -> ModelRecord:
    """A model's row, read within the caller's transaction."""
    row = connection.execute(_SELECT_MODEL, {"id": model_id}).first()
    if row is None:
        raise NotFoundError("model", model_id)
    return ModelRecord.from_row(row)


def require_succeeded(connection: Connection, model_id: str) -> ModelRecord:
    """A model's row, or `ConflictError` unless its fit has succeeded."""
    record = read_model(connection, model_id)
    if record.status in UNFINISHED:
        raise ConflictError(
            f"Model {model_id} is still {record.status}; wait for it with GET "
            f"/models/{model_id}?wait=30."
        )
    if record.status != "succeeded":
        cause = f"failed: {record.error}" if record.error else "was cancelled; fit it again."
        raise ConflictError(f"Model {model_id} has no weights because its fit {cause}")
    return record


def _blob_array(blob: bytes) -> Array:
    return view_npy(memoryview(blob))
