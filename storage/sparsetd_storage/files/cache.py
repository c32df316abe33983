"""A dataset's cached bases and sufficient statistics.

The batches are the record, so a cache file that is missing, damaged or outdated is just rebuilt.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array
from sparsetd.bases.basis import Basis
from sparsetd.data.batches import row_counts
from sparsetd.data.transitions import Transitions
from sparsetd.estimation.preparation import Cache
from sparsetd.statistics.columns import ColumnStatistics
from sparsetd.statistics.moments import Moments
from sparsetd.statistics.returns import ReturnStatistics
from sparsetd.statistics.sufficient import SufficientStatistics, accumulate_statistics
from sparsetd_storage.files.bundle import is_intact, write_bundle
from sparsetd_storage.files.recent import recent_bundles

_VERSION = 5
"""Raise this whenever the meaning of a field of `SufficientStatistics` changes."""

_MAX_FILES = 16
"""The number of cache files that a dataset keeps. The oldest are removed."""

_NESTED_TYPES: dict[str, type] = {
    "features": ColumnStatistics,
    "rewards": ColumnStatistics,
    "returns": ReturnStatistics,
    "moments": Moments,
    "group_moments": Moments,
    "fold_moments": Moments,
}
"""The fields of `SufficientStatistics` that have fields of their own, saved as "outer.inner"."""


class FolderCache(Cache):
    """A cache of sealed bundles in a dataset's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def basis(self, key: str, build: Callable[[], Basis]) -> Basis:
        """The basis that is cached under `key`, which is built and cached if need be."""
        path = self._folder / f"basis-{key}.cache"
        with contextlib.suppress(OSError, ValueError, KeyError):
            return Basis.model_validate_json(_load_arrays(path)["json"].tobytes())
        basis = build()
        _save_arrays(path, {"json": np.frombuffer(basis.model_dump_json().encode(), np.uint8)})
        return basis

    def statistics(
        self, key: str, batches: Sequence[Transitions], progress: Callable[[float], None]
    ) -> SufficientStatistics:
        """The statistics of `batches`, from the cached ones and a pass over the later batches."""
        path = self._folder / (f"summary-{key}.cache" if key else "summary.cache")
        cached = load_statistics(path)
        if cached is not None and cached.n > sum(row_counts(batches)):
            # This fit sees only the first batches, and must not displace the statistics of all.
            return accumulate_statistics(batches, None, progress)
        statistics = accumulate_statistics(batches, cached, progress)
        if statistics is not cached:
            save_statistics(path, statistics)
        return statistics


def load_statistics(path: Path) -> SufficientStatistics | None:
    """The statistics in a cache file, or None if it is missing, damaged or of another version."""
    try:
        fields: dict[str, Any] = {"moments": None, "group_moments": None}
        nested_fields: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, array in _load_arrays(path).items():
            value = array if array.ndim else array.item()
            outer, _, inner = name.rpartition(".")
            if outer:
                nested_fields[outer][inner] = value
            else:
                fields[name] = value
        if fields.pop("version") != _VERSION:
            return None
        for outer, inner_fields in nested_fields.items():
            fields[outer] = _NESTED_TYPES[outer](**inner_fields)
        return SufficientStatistics(**fields)
    except OSError, ValueError, KeyError, TypeError:
        return None


def save_statistics(path: Path, statistics: SufficientStatistics) -> None:
    """Write a cache file for `load_statistics`, if the disk allows."""
    arrays = {"version": np.asarray(_VERSION)}
    for name, value in vars(statistics).items():
        if name not in _NESTED_TYPES:
            arrays[name] = np.asarray(value)
        elif value is not None:
            for inner, inner_value in vars(value).items():
                arrays[f"{name}.{inner}"] = np.asarray(inner_value)
    _save_arrays(path, arrays)


def _load_arrays(path: Path) -> dict[str, Array]:
    return recent_bundles.read(path) if is_intact(path, digest=None) else {}


def _save_arrays(path: Path, arrays: dict[str, Array]) -> None:
    # A full disk costs the next fit time, not this one its result.
    with contextlib.suppress(OSError):
        write_bundle(path, arrays, sealed=True)
        oldest_first = sorted(path.parent.glob("*.cache"), key=os.path.getmtime)
        for evicted in oldest_first[:-_MAX_FILES]:
            evicted.unlink()
