"""PostgreSQL, which several servers share. Their writes take turns, as they do on SQLite."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xxhash
from sqlalchemy import (
    BigInteger,
    Connection,
    Double,
    NullPool,
    cast,
    create_engine,
    event,
    extract,
    func,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError

from sparsetd_storage.db.database import Database, translate_errors
from sparsetd_storage.errors import StoreError

_WRITER_LOCK_KEY = 0x5BA25E7D
"""The advisory lock that each write transaction takes. Any number that all servers share does."""

_ENGINE_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,
    "paramstyle": "format",
    "connect_args": {"connect_timeout": 10, "tcp_user_timeout": 20_000},
}


class Postgres(Database):
    """A named lock is a session-level advisory lock, held on a connection of its own."""

    shared = True
    now = cast(extract("epoch", func.clock_timestamp()), Double)

    def __init__(self, address: str) -> None:
        try:
            url = make_url(address)
            if url.get_backend_name() not in ("postgresql", "postgres"):
                raise ArgumentError
            url = url.set(drivername="postgresql+psycopg")
            # Without a pool, closing a connection ends its session, which releases its lock.
            self._lock_engine = create_engine(
                url, poolclass=NullPool, isolation_level="AUTOCOMMIT", **_ENGINE_OPTIONS
            )
        except ArgumentError, ValueError:
            raise StoreError(
                "SPARSETD_DATABASE_URL must look like postgresql://user:password@host/database."
            ) from None
        except ImportError:
            raise StoreError("PostgreSQL needs more packages; install sparsetd[cluster].") from None
        writer = create_engine(
            url, pool_size=1, max_overflow=0, pool_pre_ping=True, **_ENGINE_OPTIONS
        )
        readers = create_engine(
            url, pool_pre_ping=True, isolation_level="REPEATABLE READ", **_ENGINE_OPTIONS
        )
        super().__init__(writer, readers)

        self._thread_locks = threading.local()
        for engine in writer, readers, self._lock_engine:
            event.listen(engine, "connect", _set_session_timeouts)
        event.listen(writer, "begin", self._begin_write)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        key = xxhash.xxh3_64_intdigest(name.encode()) >> 1  # It must fit a signed bigint.
        acquire = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
        outer_connections = self._lock_connections()
        with translate_errors(), self._lock_engine.connect() as connection:
            self._thread_locks.connections = (*outer_connections, connection)
            try:
                # The function that waits returns void, and the other a boolean.
                result = connection.scalar(select(acquire(cast(key, BigInteger))))
                yield result is not False
            finally:
                self._thread_locks.connections = outer_connections

    def _lock_connections(self) -> tuple[Connection, ...]:
        """The connections on which this thread holds named locks."""
        return getattr(self._thread_locks, "connections", ())

    def _begin_write(self, connection: Connection) -> None:
        """Wait for the other servers' writes, then check that this thread still has its locks."""
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK_KEY})")
        # If a lock has gone with its connection, another server may have undone its work.
        for lock_connection in self._lock_connections():
            if lock_connection.invalidated:
                raise StoreError("The connection to the database was lost; try again.")
            lock_connection.exec_driver_sql("SELECT 1")


def _set_session_timeouts(connection: Any, _: Any) -> None:
    """Keep a server that hangs, or whose machine is gone, from holding its locks for ever."""
    connection.execute("SET idle_in_transaction_session_timeout = '120s'")
    connection.execute("SET tcp_keepalives_idle = 30")
    connection.commit()
