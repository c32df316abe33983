"""The bundles of one dataset, which a process keeps mapped from one fit to the next.

A fit from cached statistics reads a few thousand scattered rows. Mapping their pages anew would
take as long as all its arithmetic. A mapping holds on to the disk space of a deleted file, so a
process keeps none unless it names a folder, and must let go when its fits of that dataset end.
"""

import functools
from pathlib import Path

from sparsetd._utils.arrays import Array
from sparsetd_storage.files.bundle import read_bundle

_MAX_KEPT_FILES = 8
"""Each holds a file descriptor."""


class RecentBundles:
    """Reads bundles, and keeps the latest of one folder open."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._read_version = functools.lru_cache(_MAX_KEPT_FILES)(_read_version)

    def keep(self, folder: Path | None) -> None:
        """From now on keep the bundles of `folder` alone, or none."""
        if folder != self._folder:
            self._read_version.cache_clear()
            self._folder = folder

    def read(self, path: Path) -> dict[str, Array]:
        """As `read_bundle`. A file that has been touched or replaced is opened again."""
        if path.parent != self._folder:
            return read_bundle(path)
        status = path.stat()
        return dict(self._read_version(path, (status.st_ino, status.st_size, status.st_ctime_ns)))


def _read_version(path: Path, version: tuple[int, ...]) -> dict[str, Array]:
    return read_bundle(path)


recent_bundles = RecentBundles()
"""Those of this process."""
