"""Giving the space of deleted rows back to the disk, which SQLite does not do by itself.

An automatic vacuum at each commit, or zeroing each freed page, would log about as much as is
deleted, and so fail on a full disk. Here a deletion only lists its pages as free. Afterwards an
incremental vacuum moves the file's last pages over them, in steps that fit the room there is, and
checkpoints cut the file and its write-ahead log short.

A file that fits in one step is rebuilt instead. That also clears the stray copies of short rows
that SQLite leaves in the unused part of a page when it balances a tree.

A file of release 0.2.0 allows no incremental vacuum until it has been rebuilt. If it is large that
takes many seconds, so it is done only at a start, and only if it frees much.
"""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

_INCREMENTAL = 2
"""The value of `PRAGMA auto_vacuum` in a file that allows an incremental vacuum."""
_MAX_STEP_BYTES = 8 << 20
"""Other writes wait for one step, so it is kept to some tens of milliseconds."""
_ROOM_PER_BYTE = 4
"""Moving a page logs it, its parent and the maps of both. A rebuild copies it twice."""
_MIN_FREE_SHARE = 0.25
"""With less of a file free, a rebuild gains too little to delay a start. New rows fill the gaps."""
_READER_WAIT_SECONDS = 0.1
"""Long enough for a query to end. Writes wait too, so a backup is not waited for."""


class StillReadError(Exception):
    """A reader's snapshot still needs the old pages."""


def shrink(path: Path, make_room: Callable[[int], bool], at_start: bool) -> bool:
    """Take one step, while no other connection writes. Returns whether another is needed.

    `make_room` is asked for a number of free bytes, and says whether the disk now has them.
    """
    with closing(sqlite3.connect(path, timeout=_READER_WAIT_SECONDS, autocommit=True)) as database:

        def pragma(name: str) -> int:
            return int(database.execute(f"PRAGMA {name}").fetchone()[0])

        def empty_the_log() -> None:
            is_busy = pragma("wal_checkpoint(TRUNCATE)")
            if is_busy:
                raise StillReadError

        database.execute("PRAGMA secure_delete=FAST")
        page_bytes = pragma("page_size")
        # New pages go into the file before the log can be cut. Failing halfway would waste room.
        if not make_room(pragma("page_count") * page_bytes - path.stat().st_size):
            return False
        empty_the_log()
        n_free = pragma("freelist_count")
        affordable_bytes = shutil.disk_usage(path).free // _ROOM_PER_BYTE
        step_bytes = min(affordable_bytes, _MAX_STEP_BYTES)
        is_old = pragma("auto_vacuum") != _INCREMENTAL
        may_take_long = at_start and is_old and n_free >= _MIN_FREE_SHARE * pragma("page_count")
        max_rebuilt_bytes = affordable_bytes if may_take_long else step_bytes
        # `execute` would stop an incremental vacuum after its first page.
        if (pragma("page_count") - n_free) * page_bytes <= max_rebuilt_bytes:
            database.executescript(f"PRAGMA auto_vacuum={_INCREMENTAL}; VACUUM")
        else:
            database.executescript(f"PRAGMA incremental_vacuum({step_bytes // page_bytes + 1})")
        empty_the_log()
        return 0 < pragma("freelist_count") < n_free
