"""What SQLite and PostgreSQL have in common: transactions, locks, migrations and paging."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import ColumnElement, Connection, Engine, Row, Select, inspect
from sqlalchemy.exc import DatabaseError, DataError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from sparsetd.errors import InputError
from sparsetd_storage.errors import DiskFullError, StoreError

# SQLite has names for its errors, and PostgreSQL has SQLSTATE codes.
_DISK_FULL_CODES = ("SQLITE_FULL", "53100")
_DAMAGE_CODES = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_REFUSAL_PREFIXES = ("25", "42501")
"""Class 25 includes a write to a read-only standby, and 42501 is a missing permission."""


@dataclass(frozen=True)
class Page[Item]:
    """Part of a list, newest first. `next_cursor` is None on the last page."""

    items: list[Item]
    next_cursor: str | None


class Database:
    """A database with many readers and one writer at a time."""

    shared: bool
    """Whether other servers may be using it too."""
    now: ColumnElement[Any]
    """Unix time by the database's clock, the one that all servers agree on."""

    def __init__(self, writer: Engine, readers: Engine) -> None:
        self._writer = writer
        self._readers = readers
        self._write_lock = threading.Lock()

    @contextmanager
    def write(self, use_reserve: bool = False) -> Iterator[Connection]:
        """A transaction that commits unless its block raises.

        `use_reserve` is for a write that must succeed on a full disk, because it frees space or
        ends a fit.
        """
        with self._write_lock, translate_errors():
            self._manage_reserve(use_reserve)
            with self._writer.begin() as connection:
                yield connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection whose queries all see one snapshot."""
        with translate_errors(), self._readers.connect() as connection:
            yield connection

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Hold a named lock against other servers, outside any transaction.

        Yields whether the lock was acquired. A write by this thread fails if the lock has been
        lost in the meantime. A database that is not shared has no other servers to keep out.
        """
        yield True

    def exists(self) -> bool:
        return True

    def migrate(self, before_upgrade: Callable[[bool], None]) -> None:
        """Bring the tables up to date, in one transaction.

        `before_upgrade` is called inside that transaction, with whether the database is new.
        """
        with self.write() as connection:
            is_new = not inspect(connection).has_table("batches")
            before_upgrade(is_new)
            upgrade_tables(connection)

    def reclaim_space(self, at_start: bool = False) -> None:
        """Give the space of deleted rows back to the disk. PostgreSQL sees to its own.

        `at_start` says that no other write is waiting, so that a step may take long.
        """

    def page(self, query: Select[Any], limit: int, cursor: int | None) -> Page[Row[Any]]:
        """Up to `limit` rows whose `sequence` is below `cursor`. The query must select it."""
        sequence = query.selected_columns.sequence
        if cursor is not None:
            query = query.where(sequence < cursor)
        with self.read() as connection:
            # The extra row shows whether another page follows.
            rows = list(connection.execute(query.order_by(sequence.desc()).limit(limit + 1)))
        next_cursor = str(rows[limit - 1].sequence) if len(rows) > limit else None
        return Page(rows[:limit], next_cursor)

    def close(self) -> None:
        self._readers.dispose()
        self._writer.dispose()

    def _manage_reserve(self, use_reserve: bool) -> None:
        """Called before each write. Only a database in the data folder keeps a reserve of disk."""


def upgrade_tables(connection: Connection) -> None:
    """Make the tables, or bring them up to date, within the caller's transaction."""
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    config.attributes["connection"] = connection
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise StoreError(
            f"The database was written by a newer sparsetd ({error}); upgrade sparsetd."
        ) from None


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turn the drivers' errors that are no bug of this program into errors with a remedy."""
    try:
        yield
    except DataError:
        raise InputError(
            "The database cannot hold a value of this request: text with a NUL character, or a "
            "number out of range."
        ) from None
    except PoolTimeoutError:
        raise StoreError("The database is too busy; try again.") from None
    except DatabaseError as error:
        sqlite_code = getattr(error.orig, "sqlite_errorname", None)
        code = sqlite_code or getattr(error.orig, "sqlstate", None)
        if code in _DISK_FULL_CODES:
            raise DiskFullError from None
        if code in _DAMAGE_CODES:
            raise StoreError(
                "The database is damaged; serve a backup of the data folder."
            ) from None
        if isinstance(error, OperationalError) or str(code).startswith(_REFUSAL_PREFIXES):
            raise StoreError(
                f"The database cannot be used ({code or 'no connection'}); check that it is up, "
                "its address and its permissions."
            ) from None
        raise
