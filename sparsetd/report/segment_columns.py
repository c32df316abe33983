"""The columns by which a page or a report can divide the episodes."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from sparsetd.data.layout import Layout
from sparsetd.predict.effects import Effect

N_TRIED = 3
"""A column may be the same in every first state, as an age is. So many are tried by default."""
NO_COLUMNS = "The data has no column to divide it by."

_MAX_OFFERED = 1000


def segment_columns(layout: Layout, n_features: int, effects: Sequence[Effect]) -> list[str]:
    """The states' columns without leaks: those that move the value most, then labels and flags."""
    if layout.columns is None:
        names = layout.names(n_features)
    else:
        columns = sorted(layout.columns, key=lambda column: column.kind == "number")
        names = [column.name for column in columns if not column.left_out]
    importance = {effect.column: effect.importance for effect in effects}
    return heapq.nlargest(_MAX_OFFERED, names, key=lambda name: importance.get(name, 0))


def is_undivided(segments: Mapping[str, Any]) -> bool:
    """Whether all episodes fell into one segment, so that another column may say more."""
    return len(segments.get("segments", ())) == 1
