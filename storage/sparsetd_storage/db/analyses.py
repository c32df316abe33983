"""The record of models' analyses: those under way on any server, and what the others found.

    queued → running → succeeded | failed | refused

An analysis belongs to the server that added it, which renews its lease. One whose lease has lapsed
counts as absent, so the next request starts it again. An unfinished one can be cancelled. `refused`
holds an error in the request only until its sender has been told.
"""

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from sparsetd_storage.db.database import Database
from sparsetd_storage.db.models import require_succeeded
from sparsetd_storage.db.queue import LEASE_SECONDS
from sparsetd_storage.db.tables import UNFINISHED, analyses
from sparsetd_storage.errors import QueueFullError

MAX_KEPT_PER_KIND = 20
"""A model keeps its newest so many results and failures of each kind."""

_IS_UNFINISHED = analyses.c.status.in_(UNFINISHED)


@dataclass(frozen=True)
class Question:
    """What an analysis is asked."""

    model_id: str
    dataset_id: str
    """The dataset that it reads: the model's own, or another that is scored."""
    kind: str
    parameters: dict[str, Any]
    key: str | None
    """Equal for the questions of one model and kind that have one answer. None matches nothing."""


@dataclass(frozen=True)
class AnalysisRecord:
    """An analysis's row."""

    id: str
    model_id: str
    kind: str
    parameters: dict[str, Any]
    status: str
    progress: float
    created_at: float
    result: dict[str, Any] | None
    error: str | None


_SELECT_RECORDS = select(*(analyses.c[field.name] for field in fields(AnalysisRecord)))


class Analyses:
    """Reads and writes the rows of analyses."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lease_end = database.now + LEASE_SECONDS
        self._is_under_way = _IS_UNFINISHED & (analyses.c.lease >= database.now)
        self._counts = self._is_under_way | ~_IS_UNFINISHED

    def get(self, analysis_id: str) -> AnalysisRecord | None:
        with self._database.read() as connection:
            return self._newest(connection, analyses.c.id == analysis_id)

    def find(self, question: Question) -> AnalysisRecord | None:
        """The analysis that has answered a question, or is answering it."""
        with self._database.read() as connection:
            return self._newest(connection, _answers(question))

    def add(self, question: Question, max_queued: int, share: bool) -> tuple[AnalysisRecord, bool]:
        """Queue an analysis or, with `share`, find its like. Also returns whether it is new."""
        analysis_id = f"a_{secrets.token_hex(10)}"
        row = vars(question) | {
            "id": analysis_id,
            "status": "queued",
            "progress": 0,
            "created_at": time.time(),
        }
        count_queued = select(func.count()).where(analyses.c.status == "queued")
        with self._database.write() as connection:
            require_succeeded(connection, question.model_id)
            existing = self._newest(connection, _answers(question)) if share else None
            if existing:
                return existing, False
            connection.execute(delete(analyses).where(_IS_UNFINISHED, ~self._is_under_way))
            if connection.execute(count_queued).scalar_one() >= max_queued:
                raise QueueFullError(
                    f"{max_queued:,} analyses are waiting already; try again later, cancel some, "
                    "or raise SPARSETD_MAX_QUEUED_FITS."
                )
            _evict_oldest(connection, question, analysis_id)
            connection.execute(insert(analyses).values(lease=self._lease_end), row)
            added = connection.execute(_SELECT_RECORDS.where(analyses.c.id == analysis_id))
            return AnalysisRecord(*added.one()), True

    def under_way(self, model_id: str) -> list[AnalysisRecord]:
        """A model's queued and running analyses, oldest first."""
        query = _SELECT_RECORDS.where(analyses.c.model_id == model_id, self._is_under_way)
        with self._database.read() as connection:
            require_succeeded(connection, model_id)
            rows = connection.execute(query.order_by(analyses.c.created_at))
            return [AnalysisRecord(*row) for row in rows]

    def unfinished_ids(self) -> set[str]:
        """The analyses that are still wanted."""
        with self._database.read() as connection:
            return set(connection.scalars(select(analyses.c.id).where(_IS_UNFINISHED)))

    def renew(self, analysis_ids: Collection[str]) -> None:
        renewal = update(analyses).where(analyses.c.id.in_(analysis_ids))
        with self._database.write() as connection:
            connection.execute(renewal.values(lease=self._lease_end))

    def report_progress(self, analysis_id: str, progress: float) -> bool:
        """Mark an analysis as running. Returns whether it is still wanted."""
        with self._database.write() as connection:
            return _update_if_unfinished(
                connection, analysis_id, status="running", progress=progress
            )

    def finish(self, analysis_id: str, question: Question, **columns: Any) -> bool:
        """Record the `status` and the `result` or `error`. Returns whether it was still wanted."""
        with self._database.write() as connection:
            is_wanted = _update_if_unfinished(connection, analysis_id, **columns)
            _evict_oldest(connection, question, analysis_id)
            return is_wanted

    def cancel(self, model_id: str, kind: str | None) -> list[AnalysisRecord]:
        """Cancel a model's unfinished analyses, or those of one kind, and return them."""
        cancellation = update(analyses).where(analyses.c.model_id == model_id, self._is_under_way)
        if kind is not None:
            cancellation = cancellation.where(analyses.c.kind == kind)
        returning = cancellation.returning(*_SELECT_RECORDS.selected_columns)
        with self._database.write(use_reserve=True) as connection:
            require_succeeded(connection, model_id)
            rows = connection.execute(returning.values(status="cancelled"))
            return [AnalysisRecord(*row) for row in rows]

    def remove(self, analysis_id: str) -> None:
        with self._database.write(use_reserve=True) as connection:
            connection.execute(delete(analyses).where(analyses.c.id == analysis_id))

    def remove_unfinished(self) -> None:
        """Forget the analyses that a database's only server was running when it died."""
        with self._database.write(use_reserve=True) as connection:
            connection.execute(delete(analyses).where(_IS_UNFINISHED))

    def _newest(
        self, connection: Connection, condition: ColumnElement[bool]
    ) -> AnalysisRecord | None:
        query = _SELECT_RECORDS.where(condition, self._counts)
        row = connection.execute(query.order_by(analyses.c.created_at.desc()).limit(1)).first()
        return AnalysisRecord(*row) if row else None


def _update_if_unfinished(connection: Connection, analysis_id: str, **columns: Any) -> bool:
    unfinished = update(analyses).where(analyses.c.id == analysis_id, _IS_UNFINISHED)
    return bool(connection.execute(unfinished, columns).rowcount)


def _same_model_and_kind(question: Question) -> ColumnElement[bool]:
    return (analyses.c.model_id == question.model_id) & (analyses.c.kind == question.kind)


def _answers(question: Question) -> ColumnElement[bool]:
    has_key = analyses.c.key.is_not(None) & (analyses.c.key == question.key)
    return _same_model_and_kind(question) & has_key & (analyses.c.status != "cancelled")


def _evict_oldest(connection: Connection, question: Question, spared_id: str) -> None:
    """Keep the newest results and failures, and apart from them the newest without an answer."""
    for statuses in ("succeeded", "failed"), ("refused", "cancelled"):
        surplus = (
            select(analyses.c.id)
            .where(_same_model_and_kind(question), analyses.c.status.in_(statuses))
            .order_by((analyses.c.id == spared_id).desc(), analyses.c.created_at.desc())
            .offset(MAX_KEPT_PER_KIND)
        )
        connection.execute(delete(analyses).where(analyses.c.id.in_(surplus)))
