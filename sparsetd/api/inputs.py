"""Telling apart the kinds of data that `fit` and `Client.upload` take."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparsetd.readers.formats import format_of, minari_folder


def holds_transition_arrays(data: Any) -> bool:
    """Whether `data` is a dict of an upload's arrays, and not of a table's columns."""
    if not isinstance(data, Mapping):
        return False
    return "rewards" in data and ("phi" in data or "observations" in data)


def is_episode_file(data: Any) -> bool:
    """Whether `data` is the path of a d3rlpy file, or of a Minari file or folder."""
    if not isinstance(data, str | os.PathLike):
        return False
    path = Path(data)
    return minari_folder(path) is not None if path.is_dir() else format_of(path) == "hdf5"


def is_table(data: Any) -> bool:
    """Whether `data` is a path, a dict of columns, or a data frame, be it lazy or not."""
    if isinstance(data, str | os.PathLike | Mapping):
        return True
    return any(hasattr(data, name) for name in ("collect", "columns", "__arrow_c_stream__"))
