"""The episodes with the highest and the lowest values as of the end of the data."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparsetd.errors import Diagnostic
from sparsetd.scoring.files import json_items
from sparsetd.scoring.predictions import Predictions

_N_LISTED = 10


@dataclass(frozen=True)
class Extremes:
    """The two ends of a ranking of the episodes that go on. No episode is in both."""

    highest: list[dict[str, Any]]
    """Rows of the predictions, from the highest down."""
    lowest: list[dict[str, Any]]
    """From the lowest up."""
    n_ranked: int
    n_terminated: int
    """These are all worth 0."""
    n_unknown: int
    """These go on, in a state for which the model has no value."""
    total: float
    """The sum of the values."""
    diagnostics: list[Diagnostic]


def find_extremes(predictions: Predictions) -> Extremes:
    """Rank predictions by episode, holding one piece of the table at a time."""
    kept = predictions.schema.empty_table()
    start = 0
    n_ranked = 0
    total = 0.0
    for piece in predictions.pieces():
        is_live = ~predictions.is_terminated[start : start + len(piece)]
        start += len(piece)
        ranked = piece.filter(pc.and_(pa.array(is_live), piece["value"].is_valid()))
        n_ranked += len(ranked)
        total += pc.sum(ranked["value"], min_count=0).as_py()
        kept = _both_ends(pa.concat_tables([kept, pa.table(ranked)]))
    has_whole_times = predictions.has_whole_times
    rows = [row for piece in kept.to_batches() for row in json_items(piece, has_whole_times)]
    n_terminated = int(predictions.is_terminated.sum())
    return Extremes(
        highest=rows[:_N_LISTED],
        lowest=rows[_N_LISTED:][::-1],
        n_ranked=n_ranked,
        n_terminated=n_terminated,
        n_unknown=predictions.n_episodes - n_terminated - n_ranked,
        total=total,
        diagnostics=predictions.diagnostics(),
    )


def _both_ends(table: pa.Table) -> pa.Table:
    """The first and the last rows by falling value."""
    order = pc.sort_indices(table, [("value", "descending")])
    rest = order[_N_LISTED:]
    return table.take(pa.concat_arrays([order[:_N_LISTED], rest[-_N_LISTED:]]))
