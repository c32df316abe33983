"""A dataset's list of batches. It only grows, so a process reads each row of it once."""

from dataclasses import fields

from sqlalchemy import Connection, bindparam, select

from sparsetd_storage.db.tables import batches
from sparsetd_storage.files.arrays import BatchRecord

_MAX_REMEMBERED_DATASETS = 256
_SELECT_FROM_POSITION = (
    select(*(batches.c[field.name] for field in fields(BatchRecord)))
    .where(batches.c.dataset_id == bindparam("id"), batches.c.position >= bindparam("start"))
    .order_by(batches.c.position)
)

_remembered: dict[str, tuple[BatchRecord, ...]] = {}


def read_batch_records(connection: Connection, dataset_id: str) -> tuple[BatchRecord, ...]:
    """The batches in their order, as the caller's transaction sees them.

    A batch's file has a random name. So if the last remembered row is still there, so are those
    before it, even after a rollback or in a database that has been restored.
    """
    known = _remembered.get(dataset_id, ())
    later = _read_from(connection, dataset_id, len(known) - 1)
    if not known or later[:1] == known[-1:]:
        records = known[:-1] + later
    else:
        records = _read_from(connection, dataset_id, 0)
    if len(_remembered) >= _MAX_REMEMBERED_DATASETS:
        _remembered.clear()
    _remembered[dataset_id] = records
    return records


def _read_from(connection: Connection, dataset_id: str, start: int) -> tuple[BatchRecord, ...]:
    rows = connection.execute(_SELECT_FROM_POSITION, {"id": dataset_id, "start": start})
    return tuple(BatchRecord(*row) for row in rows)
