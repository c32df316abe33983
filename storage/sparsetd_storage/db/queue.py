"""The life of a fit, from queued to finished. The `models` table is the queue.

    queued → running → succeeded | failed

A fit that is queued or running can be cancelled, and one that is interrupted is queued again.
Each claim raises the row's `attempt`, which serves as a fencing token: an earlier attempt that
turns out to be alive can no longer change the row.
"""

import math
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, bindparam, func, insert, select, update

from sparsetd.result.model import Model
from sparsetd_storage.db.database import Database
from sparsetd_storage.db.datasets import DatasetRecord, read_dataset
from sparsetd_storage.db.keys import RequestKey, find_resource_id, record_key
from sparsetd_storage.db.model_rows import insert_details, summary_columns
from sparsetd_storage.db.models import ModelRecord, read_model
from sparsetd_storage.db.tables import UNFINISHED, datasets, models
from sparsetd_storage.errors import ConflictError, NotFoundError, QueueFullError

MAX_INTERRUPTIONS = 3
"""A fit that is interrupted this often is probably the cause, and fails."""
LEASE_SECONDS = 10
"""How long after its last renewal a running fit is taken to have lost its server."""
RENEWAL_SECONDS = LEASE_SECONDS / 5

_SELECT_OLDEST_QUEUED = (
    select(models.c.id).where(models.c.status == "queued").order_by(models.c.sequence).limit(1)
)
_IS_UNATTEMPTED = (models.c.status == "queued") & (models.c.attempt == 0)
_CLAIM = (
    update(models)
    .values(status="running", attempt=models.c.attempt + 1)
    .returning(models.c.id, models.c.attempt, models.c.settings, models.c.dataset_id, models.c.name)
)
_COUNT_UNFINISHED = (
    select(models.c.status, func.count())
    .where(models.c.status.in_(UNFINISHED))
    .group_by(models.c.status)
)
_IS_CURRENT = (
    (models.c.id == bindparam("claimed_id"))
    & (models.c.attempt == bindparam("claimed_attempt"))
    & (models.c.status == "running")
)
_SELECT_IF_CURRENT = select(models.c.id).where(_IS_CURRENT)
_UPDATE_IF_CURRENT = update(models).where(_IS_CURRENT)
_SELECT_DATASET_NAME = select(datasets.c.name).where(datasets.c.id == bindparam("id"))
_INSERT_MODEL = insert(models)


@dataclass(frozen=True)
class Claim:
    """One attempt at a fit. What it reports counts only while it is the current attempt."""

    model_id: str
    attempt: int
    settings: dict[str, Any]
    dataset: DatasetRecord
    name: str | None


class Queue:
    """A durable first-in, first-out queue of fits."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lease_end = database.now + LEASE_SECONDS
        self._claim = _CLAIM.values(lease=self._lease_end)
        self._claim_oldest = self._claim.where(
            models.c.id == _SELECT_OLDEST_QUEUED.scalar_subquery()
        )
        self._has_lapsed = (models.c.status == "running") & (models.c.lease < database.now)

    def add(
        self,
        dataset_id: str,
        settings: dict[str, Any],
        key: RequestKey | None = None,
        max_queued: float = math.inf,
        name: str | None = None,
    ) -> str:
        """Queue a fit and return its model's id. A retry gets the id of the first request."""
        model_id = f"m_{secrets.token_hex(10)}"
        row: dict[str, Any] = {
            "id": model_id,
            "name": name,
            "dataset_id": dataset_id,
            "settings": settings,
            "status": "queued",
            "progress": 0,
            "attempt": 0,
            "interruptions": 0,
            "diagnostics": [],
            "created_at": time.time(),
        }
        with self._database.write() as connection:
            existing_id = find_resource_id(connection, key)
            if existing_id:
                return existing_id
            if _count_unfinished(connection)["queued"] >= max_queued:
                raise QueueFullError(
                    f"{max_queued:,} fits are waiting already; try again later, cancel some, or "
                    "raise SPARSETD_MAX_QUEUED_FITS."
                )
            record_key(connection, key, model_id)
            dataset = connection.execute(_SELECT_DATASET_NAME, {"id": dataset_id}).first()
            if dataset is None:  # It has been deleted since it was checked.
                raise NotFoundError("dataset", dataset_id)
            connection.execute(_INSERT_MODEL, row | {"dataset_name": dataset.name})
        return model_id

    def counts(self) -> dict[str, int]:
        """The numbers of queued and of running fits, by status."""
        with self._database.read() as connection:
            return _count_unfinished(connection)

    def claim(self) -> Claim | None:
        """Start an attempt at the oldest queued fit, if there is one."""
        return self._start_attempt(self._claim_oldest)

    def unattempted_ids(self) -> list[str]:
        """The queued fits that have never been started, oldest first."""
        query = select(models.c.id).where(_IS_UNATTEMPTED).order_by(models.c.sequence)
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def claim_unattempted(self, model_id: str) -> Claim | None:
        """Start the first attempt at a fit out of turn, unless it is too late for that."""
        return self._start_attempt(self._claim.where(models.c.id == model_id, _IS_UNATTEMPTED))

    def _start_attempt(self, claiming: Update) -> Claim | None:
        with self._database.write() as connection:
            row = connection.execute(claiming).first()
            if row is None:
                return None
            return Claim(
                model_id=row.id,
                attempt=row.attempt,
                settings=row.settings,
                dataset=read_dataset(connection, row.dataset_id),
                name=row.name,
            )

    def is_current(self, claim: Claim) -> bool:
        """Whether the fit is still running, and under this attempt."""
        with self._database.read() as connection:
            return connection.scalar(_SELECT_IF_CURRENT, _claim_parameters(claim)) is not None

    def renew(self, claims: Collection[Claim]) -> None:
        """Extend the leases of running fits."""
        with self._database.write() as connection:
            for claim in claims:
                renewal = _UPDATE_IF_CURRENT.values(lease=self._lease_end)
                connection.execute(renewal, _claim_parameters(claim))

    def report_progress(self, claim: Claim, progress: float) -> None:
        with self._database.write() as connection:
            _update_if_current(connection, claim, progress=progress)

    def succeed(self, claim: Claim, model: Model) -> None:
        """Store a fitted model and its new status in one transaction."""
        outcome = {"status": "succeeded", "progress": 1, "finished_at": time.time()}
        with self._database.write() as connection:
            if _update_if_current(connection, claim, **outcome, **summary_columns(model)):
                insert_details(connection, claim.model_id, model)

    def fail(self, claim: Claim, reason: str) -> None:
        with self._database.write(use_reserve=True) as connection:
            _update_if_current(
                connection, claim, status="failed", error=reason, finished_at=time.time()
            )

    def release(self, claim: Claim) -> None:
        """Queue a fit again, in its old place. This counts as no interruption."""
        with self._database.write() as connection:
            _update_if_current(connection, claim, status="queued", progress=0)

    def cancel(self, model_id: str) -> ModelRecord:
        """Cancel an unfinished fit. Cancelling it twice is no error."""
        unfinished = update(models).where(models.c.id == model_id, models.c.status.in_(UNFINISHED))
        with self._database.write(use_reserve=True) as connection:
            connection.execute(unfinished, {"status": "cancelled", "finished_at": time.time()})
            record = read_model(connection, model_id)
        if record.status != "cancelled":
            raise ConflictError(
                f"Model {model_id} has already {record.status}, so there is nothing to cancel; "
                f"DELETE /models/{model_id} removes it."
            )
        return record

    def recover(self, claim: Claim | None = None) -> None:
        """Treat an attempt as interrupted or, given none, every running fit."""
        condition = models.c.status == "running"
        if claim:
            condition &= (models.c.id == claim.model_id) & (models.c.attempt == claim.attempt)
        self._requeue_or_fail(condition)

    def recover_lapsed(self) -> None:
        """Treat as interrupted the fits whose servers have stopped renewing their leases."""
        with self._database.read() as connection:
            lapsed_id = connection.scalar(select(models.c.id).where(self._has_lapsed).limit(1))
        if lapsed_id:
            self._requeue_or_fail(self._has_lapsed)

    def _requeue_or_fail(self, is_interrupted: ColumnElement[bool]) -> None:
        """Queue interrupted fits again, except those that reach `MAX_INTERRUPTIONS`."""
        interrupted = update(models).where(is_interrupted)
        n_interruptions = models.c.interruptions + 1
        reason = (
            f"The server or its worker was killed {MAX_INTERRUPTIONS} times during this fit, or "
            "lost its database or arrays. If memory ran out, use fewer features or a larger lambda."
        )
        with self._database.write(use_reserve=True) as connection:
            connection.execute(
                interrupted.where(n_interruptions >= MAX_INTERRUPTIONS),
                {"status": "failed", "error": reason, "finished_at": time.time()},
            )
            # The fits that have just failed are no longer running, so this leaves them alone.
            connection.execute(
                interrupted.values(status="queued", progress=0, interruptions=n_interruptions)
            )


def _count_unfinished(connection: Connection) -> dict[str, int]:
    counts = dict.fromkeys(UNFINISHED, 0)
    for status, count in connection.execute(_COUNT_UNFINISHED):
        counts[status] = count
    return counts


def _update_if_current(connection: Connection, claim: Claim, **values: Any) -> bool:
    """Set columns of a fit's row if `claim` is its current attempt. Returns whether it is."""
    updated = connection.execute(_UPDATE_IF_CURRENT, _claim_parameters(claim) | values)
    return bool(updated.rowcount)


def _claim_parameters(claim: Claim) -> dict[str, Any]:
    return {"claimed_id": claim.model_id, "claimed_attempt": claim.attempt}
