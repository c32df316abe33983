"""The record of datasets and their batches."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

import xxhash
from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from sparsetd.data.diagnostics import diagnose_layout, diagnose_lost_steps
from sparsetd.data.layout import Layout, Reading
from sparsetd_storage.db.batch_records import read_batch_records
from sparsetd_storage.db.database import Database, Page
from sparsetd_storage.db.keys import RequestKey, record_key
from sparsetd_storage.db.results import diagnostics_json
from sparsetd_storage.db.tables import UNFINISHED, analyses, batches, datasets, models
from sparsetd_storage.db.upgrades import with_lost_steps
from sparsetd_storage.errors import ConflictError, NotFoundError
from sparsetd_storage.files.arrays import BatchRecord, StoredBatch


@dataclass(frozen=True)
class DatasetSummary:
    """The columns of a dataset that are cheap enough to list."""

    id: str
    name: str | None
    created_at: float
    n_features: int
    n_batches: int
    n_transitions: int
    n_episodes: int
    n_terminated: int
    digest: str
    """A hash chain over the digests of its batches."""
    findings: list[dict[str, str]] | None
    """The diagnostics of its layout, stored so that a list need not load the layout."""


@dataclass(frozen=True)
class DatasetRecord(DatasetSummary):
    """All that the database knows of a dataset."""

    layout: Layout
    batches: tuple[BatchRecord, ...]

    @property
    def files(self) -> dict[str, str]:
        """The digest of each batch file by its name, in the order of the batches."""
        return {batch.file: batch.digest for batch in self.batches}


_SUMMARY_FIELDS = [field.name for field in fields(DatasetSummary)]
_SELECT_SUMMARIES = select(*(datasets.c[name] for name in ["sequence", *_SUMMARY_FIELDS]))
_SELECT_DATASET = select(datasets).where(datasets.c.id == bindparam("id"))


def new_dataset_id() -> str:
    return f"ds_{secrets.token_hex(10)}"


class Datasets:
    """Reads and writes the rows of datasets. A batch's file is written before its row."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def create(
        self,
        dataset_id: str,
        name: str | None,
        layout: Layout,
        batch: StoredBatch,
        key: RequestKey | None = None,
    ) -> DatasetRecord:
        """Record a new dataset with its first batch."""
        empty_dataset = {
            "id": dataset_id,
            "name": name,
            "created_at": time.time(),
            "digest": "",
            "n_batches": 0,
            "n_transitions": 0,
            "n_episodes": 0,
            "n_terminated": 0,
            "n_features": batch.n_features,
            "feature_names": layout.feature_names,
        }
        with self._database.write() as connection:
            connection.execute(insert(datasets), empty_dataset)
            record_key(connection, key, dataset_id)
            return _append_batch(connection, dataset_id, layout, batch)

    def append(
        self,
        before: DatasetRecord,
        layout: Layout,
        batch: StoredBatch,
        key: RequestKey | None = None,
    ) -> DatasetRecord:
        """Record a further batch, whose episodes were numbered after those of `before`."""
        with self._database.write() as connection:
            record_key(connection, key, before.id)
            after = _append_batch(connection, before.id, layout, batch)
            if after.n_batches != before.n_batches + 1:
                raise ConflictError("Another batch was appended meanwhile; send this one again.")
            return after

    def keep(self, dataset_id: str, key: RequestKey | None) -> None:
        """Record only the key of an upload that added nothing."""
        with self._database.write() as connection:
            record_key(connection, key, dataset_id)

    def get(self, dataset_id: str) -> DatasetRecord:
        with self._database.read() as connection:
            return read_dataset(connection, dataset_id)

    def exists(self, dataset_id: str) -> bool:
        query = select(datasets.c.id).where(datasets.c.id == dataset_id)
        with self._database.read() as connection:
            return connection.scalar(query) is not None

    def summary(self, dataset_id: str) -> DatasetSummary:
        with self._database.read() as connection:
            row = connection.execute(_SELECT_SUMMARIES.where(datasets.c.id == dataset_id)).first()
        if row is None:
            raise NotFoundError("dataset", dataset_id)
        return DatasetSummary(**_summary_fields(row))

    def readings(self, dataset_ids: Collection[str]) -> dict[str, Reading | None]:
        """How each of these datasets that still exists was read, without the rest of its layout."""
        query = select(datasets.c.id, datasets.c.layout["reading"])
        with self._database.read() as connection:
            rows = connection.execute(query.where(datasets.c.id.in_(dataset_ids))).all()
        return {key: Reading.model_validate(reading) if reading else None for key, reading in rows}

    def page(self, limit: int, cursor: int | None = None) -> Page[DatasetSummary]:
        page = self._database.page(_SELECT_SUMMARIES, limit, cursor)
        summaries = [DatasetSummary(**_summary_fields(row)) for row in page.items]
        return Page(summaries, page.next_cursor)

    def delete(self, dataset_id: str) -> None:
        """Delete a dataset's rows and cancel the analyses that read it, unless a fit needs it."""
        unfinished_fits = select(models.c.id).where(
            models.c.dataset_id == dataset_id, models.c.status.in_(UNFINISHED)
        )
        its_models = select(models.c.id).where(models.c.dataset_id == dataset_id)
        unfinished_analyses = update(analyses).where(
            analyses.c.status.in_(UNFINISHED),
            (analyses.c.dataset_id == dataset_id) | analyses.c.model_id.in_(its_models),
        )
        with self._database.write(use_reserve=True) as connection:
            model_id = connection.scalar(unfinished_fits.limit(1))
            if model_id:
                raise ConflictError(
                    f"Model {model_id} is still being fitted on this dataset; "
                    f"wait for it, or POST /models/{model_id}/cancel."
                )
            deleted = connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
            if not deleted.rowcount:
                raise NotFoundError("dataset", dataset_id)
            connection.execute(unfinished_analyses.values(status="cancelled"))

    def files(self, dataset_id: str | None = None) -> defaultdict[str, set[str]]:
        """The names of the recorded batch files by dataset, for all datasets or for one.

        The answer for one dataset decides which files are removed. It is read in a write
        transaction, so that it comes after any commit that is in progress.
        """
        query = select(batches.c.dataset_id, batches.c.file)
        if dataset_id:
            query = query.where(batches.c.dataset_id == dataset_id)
            transaction = self._database.write(use_reserve=True)
        else:
            transaction = self._database.read()
        files = defaultdict(set)
        with transaction as connection:
            for row in connection.execute(query):
                files[row.dataset_id].add(row.file)
        return files


def read_dataset(connection: Connection, dataset_id: str) -> DatasetRecord:
    """A dataset with its layout and batches, read within the caller's transaction."""
    row = connection.execute(_SELECT_DATASET, {"id": dataset_id}).first()
    if row is None:
        raise NotFoundError("dataset", dataset_id)
    batch_records = read_batch_records(connection, dataset_id)
    layout = Layout.model_validate(row.layout or {})
    layout = layout.model_copy(update={"feature_names": row.feature_names})
    summary = _summary_fields(row)
    if layout.reading and layout.reading.lost_last_steps is None:  # Stored by release 0.2.0.
        reading = with_lost_steps(layout.reading)
        layout = layout.model_copy(update={"reading": reading})
        summary["findings"] = [*row.findings, *diagnostics_json(diagnose_lost_steps(reading))]
    return DatasetRecord(**summary, layout=layout, batches=batch_records)


def _summary_fields(row: Row[Any]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in _SUMMARY_FIELDS}


def _append_batch(
    connection: Connection, dataset_id: str, layout: Layout, batch: StoredBatch
) -> DatasetRecord:
    """Insert a batch's row, and bring the dataset's layout and totals up to date."""
    before = read_dataset(connection, dataset_id)
    record = BatchRecord(
        file=batch.file,
        digest=batch.digest,
        n_transitions=batch.n_transitions,
        n_terminated=batch.n_terminated,
    )
    batch_row = {
        "dataset_id": dataset_id,
        "position": before.n_batches,
        "file": record.file,
        "digest": record.digest,
        "n_transitions": record.n_transitions,
        "n_terminated": record.n_terminated,
    }
    connection.execute(insert(batches), batch_row)

    batch_records = (*before.batches, record)
    n_transitions = sum(record.n_transitions for record in batch_records)
    n_episodes = batch.total_episodes
    n_terminated = sum(record.n_terminated for record in batch_records)
    if layout.reading:
        # A table's open steps are in no batch's count, since a later batch may complete them.
        n_transitions += layout.reading.n_open_steps
        n_episodes += layout.reading.n_open_episodes
        n_transitions -= layout.reading.withdrawn.n_transitions
        n_terminated -= layout.reading.withdrawn.n_terminated
        n_episodes -= layout.reading.withdrawn.n_episodes
    totals: dict[str, Any] = {
        "n_batches": before.n_batches + 1,
        "n_transitions": n_transitions,
        "n_terminated": n_terminated,
        "n_episodes": n_episodes,
        "digest": xxhash.xxh3_128_hexdigest((before.digest + batch.digest).encode()),
        "findings": diagnostics_json(diagnose_layout(layout)),
    }
    layout_json = layout.model_dump(exclude={"feature_names"}, exclude_defaults=True)
    connection.execute(
        update(datasets).where(datasets.c.id == dataset_id), totals | {"layout": layout_json}
    )
    return replace(before, layout=layout, batches=batch_records, **totals)
