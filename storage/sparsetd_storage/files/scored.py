"""Files of predictions that one server keeps for a while, so that paging does not score again."""

import os
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO


@dataclass(frozen=True)
class ScoredFile:
    """An open file, which stays readable when its name is removed. Its receiver closes it."""

    file: BinaryIO
    summary: Any
    """What the task that wrote it returned."""

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size


@dataclass
class _Entry:
    path: Path
    size: int
    summary: Any
    last_used: float


class ScoredFiles[Key: Hashable]:
    """A least-recently-used cache of files in `folder`. Any thread may use it.

    The newest file stays even if it alone is past `max_bytes`, or each page would rewrite it.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def open(self, key: Key) -> ScoredFile | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            try:
                file = entry.path.open("rb")
            except FileNotFoundError:
                self._remove(key)
                return None
            entry.last_used = time.monotonic()
            self._entries.move_to_end(key)
            return ScoredFile(file, entry.summary)

    def keep(self, key: Key, source: Path, summary: Any) -> None:
        """Move a file into the cache, and evict others until all fit."""
        path = source.rename(self._folder / f"{uuid.uuid4().hex}.scored")
        with self._lock:
            if key in self._entries:
                self._remove(key)
            self._entries[key] = _Entry(path, path.stat().st_size, summary, time.monotonic())
            n_bytes = sum(entry.size for entry in self._entries.values())
            while n_bytes > self._max_bytes and len(self._entries) > 1:
                n_bytes -= self._remove(next(iter(self._entries)))

    def keys(self) -> list[Key]:
        with self._lock:
            return list(self._entries)

    def discard(self, is_unwanted: Callable[[Key], bool]) -> None:
        with self._lock:
            for key in list(filter(is_unwanted, self._entries)):
                self._remove(key)

    def discard_unused(self, seconds: float) -> None:
        """Remove the files that nobody has opened for so long."""
        cutoff = time.monotonic() - seconds
        self.discard(lambda key: self._entries[key].last_used <= cutoff)

    def _remove(self, key: Key) -> int:
        """Remove a file, and return its size."""
        entry = self._entries.pop(key)
        entry.path.unlink(missing_ok=True)
        return entry.size
