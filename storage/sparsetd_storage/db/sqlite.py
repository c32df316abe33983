"""SQLite: many readers, and one writer that takes its lock up front. One server uses it."""

import os
import shutil
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func

from sparsetd_storage.db.database import Database
from sparsetd_storage.db.free_space import StillReadError, shrink

_RESERVE_BYTES = 2 << 20
_UNIX_EPOCH_JULIAN_DAY = 2440587.5
_RECLAIM_RETRY_SECONDS = 2
_PAGE_BYTES = 4096
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    # Zero a deleted row in the pages that are written anyway.
    "secure_delete=FAST",
    # On a full disk the reserve must have room for the log's pages.
    f"wal_autocheckpoint={_RESERVE_BYTES // 2 // _PAGE_BYTES}",
)


class Sqlite(Database):
    """A database file with a reserve file beside it, since even a deletion needs space to log."""

    shared = False
    now = (func.julianday("now") - _UNIX_EPOCH_JULIAN_DAY) * 86_400

    def __init__(self, path: Path) -> None:
        # A deferred BEGIN fails at once, whatever the timeout, if it must upgrade to a write.
        super().__init__(
            writer=_create_engine(path, "BEGIN IMMEDIATE", pool_size=1, max_overflow=0),
            readers=_create_engine(path, "BEGIN", pool_size=8, max_overflow=-1),
        )
        self._path = path
        self._reserve = path.with_name("sparsetd.reserve")
        self._reserve_is_full = False
        self._reclaim_retry: threading.Timer | None = None
        self._is_closed = False

    def exists(self) -> bool:
        # A query cannot tell: an open connection goes on reading a file that was removed.
        return self._path.exists()

    def reclaim_space(self, at_start: bool = False) -> None:
        """This never fails: what it cannot do now is left to the next deletion or start."""
        with suppress(OSError, sqlite3.Error):
            while self._shrink(at_start):
                time.sleep(0.001)  # A lock is not fair, and other writes may be waiting.

    def close(self) -> None:
        with self._write_lock:
            self._is_closed = True
        super().close()

    def _shrink(self, at_start: bool) -> bool:
        with self._write_lock:
            if self._reclaim_retry:
                self._reclaim_retry.cancel()
            if self._is_closed or not self.exists():
                return False
            try:
                return shrink(self._path, self._make_room, at_start)
            except StillReadError:
                self._reclaim_retry = threading.Timer(_RECLAIM_RETRY_SECONDS, self.reclaim_space)
                self._reclaim_retry.daemon = True
                self._reclaim_retry.start()
                return False

    def _make_room(self, n_bytes: int) -> bool:
        """Whether `n_bytes` are free, once the reserve has made up any shortfall that it can."""
        shortfall = n_bytes - shutil.disk_usage(self._path).free
        if shortfall <= 0:
            return True
        smaller_size = self._reserve.stat().st_size - shortfall
        if smaller_size >= 0:
            os.truncate(self._reserve, smaller_size)
            self._reserve_is_full = False
        return smaller_size >= 0

    def _manage_reserve(self, use_reserve: bool) -> None:
        """Give up a quarter of the reserve on a full disk, or refill it once there is room."""
        with suppress(OSError):
            if use_reserve and shutil.disk_usage(self._reserve).free < _RESERVE_BYTES:
                smaller_size = max(self._reserve.stat().st_size - _RESERVE_BYTES // 4, 0)
                os.truncate(self._reserve, smaller_size)
                self._reserve_is_full = False
            elif (
                not self._reserve_is_full
                and shutil.disk_usage(self._reserve.parent).free > 2 * _RESERVE_BYTES
            ):
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))  # Zeros might be compressed.
                self._reserve_is_full = True


def _create_engine(path: Path, begin_statement: str, **pool_options: int) -> Engine:
    url = URL.create("sqlite", database=str(path))
    engine = create_engine(url, connect_args={"timeout": 30}, hide_parameters=True, **pool_options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None  # The driver must not begin transactions by itself.
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.connection.cursor().execute(begin_statement)

    return engine
