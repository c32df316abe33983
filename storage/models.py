"""The record of fitted models: weights, selected features and bounds."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from sparsetd import Model
from sparsetd.trust.theorem import Theorem
from sparsetd.value import ValueFunction
from storage.database import Database, Page
from storage.errors import ConflictError, NotFoundError
from storage.npy import npy_bytes, view_npy
from storage.tables import bounds, model_arrays, models, selected_features

UNFINISHED = ("queued", "running")


@dataclass(frozen=True)
class ModelRecord:
    id: str
    dataset_id: str
    status: str
    progress: float
    created_at: float
    finished_at: float | None
    settings: dict[str, Any]
    error: str | None
    n_selected: int | None
    kkt_residual: float | None
    diagnostics: list[dict[str, str]]

    @classmethod
    def of(cls, row: Row[Any]) -> ModelRecord:
        return cls(*(getattr(row, field.name) for field in fields(cls)))


class Models:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, model_id: str) -> ModelRecord:
        with self._database.read() as connection:
            return read_model(connection, model_id)

    def page(self, limit: int, cursor: int | None, dataset_id: str | None) -> Page[ModelRecord]:
        query = select(models)
        if dataset_id is not None:
            query = query.where(models.c.dataset_id == dataset_id)
        page = self._database.page(query, limit, cursor)
        return Page([ModelRecord.of(row) for row in page.items], page.next_cursor)

    def delete(self, model_id: str) -> None:
        with self._database.write() as connection:
            if not connection.execute(delete(models).where(models.c.id == model_id)).rowcount:
                raise NotFoundError("model", model_id)

    def function(self, model_id: str) -> ValueFunction:
        query = select(model_arrays.c.name, model_arrays.c.npy)
        with self._database.read() as connection:
            _succeeded(connection, model_id)
            rows = connection.execute(query.where(model_arrays.c.model_id == model_id))
            return ValueFunction(
                **{name: view_npy(memoryview(npy))[0].copy() for name, npy in rows}
            )

    def features(self, model_id: str) -> list[dict[str, Any]]:
        table = selected_features
        query = select(*(column for column in table.c if not column.primary_key))
        with self._database.read() as connection:
            _succeeded(connection, model_id)
            rows = connection.execute(
                query.where(table.c.model_id == model_id).order_by(table.c.rank)
            )
            names = [str(name) for name in rows.keys()]  # noqa: SIM118 - not a dict
            return [dict(zip(names, row, strict=True)) for row in rows]

    def theorem(self, model_id: str) -> tuple[Theorem, float]:
        """The ingredients of the bound, and the δ that the fit was asked for."""
        query = select(bounds).where(bounds.c.model_id == model_id, bounds.c.kind == "theorem")
        with self._database.read() as connection:
            _succeeded(connection, model_id)
            row = connection.execute(query).one()
        return Theorem.from_dict(row.ingredients), row.delta


def read_model(connection: Connection, model_id: str) -> ModelRecord:
    row = connection.execute(select(models).where(models.c.id == model_id)).first()
    if row is None:
        raise NotFoundError("model", model_id)
    return ModelRecord.of(row)


def summary_columns(model: Model) -> dict[str, Any]:
    """What the `models` row says of a fitted model."""
    return {
        "settings": model.settings,
        "n_selected": model.n_selected,
        "kkt_residual": model.kkt_residual,
        "diagnostics": [asdict(diagnostic) for diagnostic in model.diagnostics],
    }


def insert_details(connection: Connection, model_id: str, model: Model) -> None:
    """The rows of a fitted model in the other tables."""
    owner = {"model_id": model_id}
    arrays = [
        owner | {"name": name, "npy": npy_bytes(array)}
        for name, array in vars(model.function).items()
    ]
    connection.execute(insert(model_arrays), arrays)
    if model.features:
        rows = [
            owner | {"rank": rank} | feature._asdict()
            for rank, feature in enumerate(model.features)
        ]
        connection.execute(insert(selected_features), rows)
    bound = model.bound()
    figures = {name: bound["theorem"][name] for name in ("estimation_error", "vacuous")}
    details = {"kind": "theorem", "delta": bound["delta"], "ingredients": asdict(model.theorem)}
    connection.execute(insert(bounds), owner | figures | details)


def _succeeded(connection: Connection, model_id: str) -> None:
    record = read_model(connection, model_id)
    if record.status in UNFINISHED:
        raise ConflictError(
            f"Model {model_id} is still {record.status}; wait for it with GET "
            f"/models/{model_id}?wait=30."
        )
    if record.status != "succeeded":
        cause = f"failed: {record.error}" if record.error else "was cancelled; fit it again."
        raise ConflictError(f"Model {model_id} has no weights because its fit {cause}")
