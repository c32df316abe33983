"""Idempotency keys. A key is committed with what its request made, so neither exists alone."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select

from sparsetd.errors import InputError
from sparsetd_storage.db.database import Database
from sparsetd_storage.db.tables import request_keys

_RETENTION_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class RequestKey:
    """A request's Idempotency-Key, with what tells a retry from another use of that key."""

    key: str
    fingerprint: str
    """A digest of the request's route, parameters and body."""


class Keys:
    """Looks keys up outside a write, so that a retry is answered before any work is done."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def resource_id(self, key: RequestKey | None) -> str | None:
        """The id of the dataset or model that an earlier request with this key made, if any."""
        if key is None:
            return None
        with self._database.read() as connection:
            return find_resource_id(connection, key)


def find_resource_id(connection: Connection, key: RequestKey | None) -> str | None:
    """The id that is recorded under a key. Raises `InputError` if the key is another request's."""
    if key is None:
        return None
    row = connection.execute(select(request_keys).where(request_keys.c.key == key.key)).first()
    if row is None:
        return None
    if row.fingerprint != key.fingerprint:
        raise InputError(
            "This Idempotency-Key was used for a different request; give each request its own."
        )
    resource_id: str = row.resource_id
    return resource_id


def record_key(connection: Connection, key: RequestKey | None, resource_id: str) -> None:
    """Record a key within the caller's transaction, and delete the keys that have expired."""
    if key is None:
        return
    now = time.time()
    expired = request_keys.c.created_at < now - _RETENTION_SECONDS
    connection.execute(delete(request_keys).where(expired))
    row = {
        "key": key.key,
        "fingerprint": key.fingerprint,
        "resource_id": resource_id,
        "created_at": now,
    }
    connection.execute(insert(request_keys), row)
