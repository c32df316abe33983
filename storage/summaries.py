"""The cache of a dataset's summary. It is never the record: a file that does not fit is ignored."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from sparsetd.data.columns import Columns
from sparsetd.data.moments import Moments
from sparsetd.data.rewards import Returns
from sparsetd.data.summary import Summary
from storage.bundle import read_bundle, write_bundle

_VERSION = 2
"""Raise this whenever the meaning of a field of `Summary` changes."""

_PARTS: dict[str, type] = {
    "features": Columns,
    "rewards": Columns,
    "returns": Returns,
    "moments": Moments,
    "group_moments": Moments,
}


def load_summary(path: Path) -> Summary | None:
    try:
        fields: dict[str, Any] = {"moments": None, "group_moments": None}
        parts: dict[str, dict[str, Any]] = {}
        for name, array in read_bundle(path).items():
            owner, _, field = name.rpartition(".")
            (parts.setdefault(owner, {}) if owner else fields)[field] = (
                array if array.ndim else array.item()
            )
        if fields.pop("version") != _VERSION:
            return None
        return Summary(**fields | {name: _PARTS[name](**part) for name, part in parts.items()})
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save_summary(path: Path, summary: Summary) -> None:
    fields: dict[str, Any] = {"version": _VERSION}
    for name, value in vars(summary).items():
        if name not in _PARTS:
            fields[name] = value
        elif value is not None:
            fields |= {f"{name}.{field}": part for field, part in vars(value).items()}
    # A full disk costs the next fit time, not this one its result.
    with contextlib.suppress(OSError):
        write_bundle(path, {name: np.asarray(value) for name, value in fields.items()})
