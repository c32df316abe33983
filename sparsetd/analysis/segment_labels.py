"""From one column's value in each episode to a few labelled segments."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.labels import label, sorted_order
from sparsetd.data.layout import Column

_MAX_LABELS = 20
"""More rows than this are no longer read as a table. The rarer labels then share the last."""

_MAX_NUMBERS = 12
_MIN_REPEATS = 2
"""A number with so few values, such as a month or a rating, is taken value by value if they recur
so often on average."""

_MAX_BANDS = 5
_MIN_BAND_EPISODES = 30
"""Any other is cut into quintiles, or into fewer bands if those would be too small to tell."""

_EDGE_TOLERANCE = 0.02
"""Rounding the edge of a band may move this share of the episodes across it."""

_MAX_DIGITS = 15
"""The significant digits that a float always keeps."""

_BLANK = "(blank)"


@dataclass(frozen=True)
class Segmentation:
    """A partition of some episodes. No segment is empty."""

    labels: list[str]
    codes: Indices
    """The segment of each episode, as a position in `labels`."""

    @classmethod
    def of(cls, column: Column, values: Floats) -> Segmentation:
        """`values` are as the dataset stores them. Blanks are the last segment."""
        is_known = ~np.isnan(values)
        distinct, inverse, counts = np.unique(
            values[is_known], return_inverse=True, return_counts=True
        )
        if column.kind == "category":
            labels, of_distinct = _commonest([column.categories[int(x)] for x in distinct], counts)
        elif len(distinct) > min(_MAX_NUMBERS, max(counts.sum() / _MIN_REPEATS, 2)):
            labels, of_distinct = _bands(distinct, counts)
        else:
            labels = [label(bool(x) if column.kind == "flag" else x) for x in distinct]
            of_distinct = np.arange(len(distinct))
        codes = np.full(len(values), len(labels))
        codes[is_known] = of_distinct[inverse]
        return cls(labels if is_known.all() else [*labels, _BLANK], codes)


def _commonest(texts: list[str], counts: Indices) -> tuple[list[str], Indices]:
    """The labels that get a segment, in sorted order, and the segment of each of `texts`."""
    order = np.array(sorted_order(texts), int)
    n_kept = len(texts) if len(texts) <= _MAX_LABELS else _MAX_LABELS - 1
    kept = order[np.sort(np.argsort(-counts[order], kind="stable")[:n_kept])]
    codes = np.full(len(texts), n_kept)
    codes[kept] = np.arange(n_kept)
    others = [f"({len(texts) - n_kept:,} others)"] if n_kept < len(texts) else []
    return [*(texts[j] for j in kept), *others], codes


def _bands(distinct: Floats, counts: Indices) -> tuple[list[str], Indices]:
    """Quantile bands with round edges, and the band of each of the ascending `distinct` values."""
    n_bands = min(max(int(counts.sum()) // _MIN_BAND_EPISODES, 2), _MAX_BANDS)
    shares_below = (np.cumsum(counts) - counts) / counts.sum()
    edge_at = {}
    for quantile in np.arange(1, n_bands) / n_bands:
        first_above = 1 + int(np.abs(shares_below[1:] - quantile).argmin())
        edge = _round_edge(distinct, shares_below, first_above)
        edge_at[int(np.searchsorted(distinct, edge))] = label(edge)
    cuts = sorted(edge_at)

    labels = []
    for start, stop in itertools.pairwise([0, *cuts, len(distinct)]):
        if stop - start == 1:
            labels.append(label(distinct[start]))
        elif not start:
            labels.append(f"under {edge_at[stop]}")
        elif stop == len(distinct):
            labels.append(f"{edge_at[start]} or more")
        else:
            labels.append(f"{edge_at[start]} to under {edge_at[stop]}")
    return labels, np.searchsorted(cuts, np.arange(len(distinct)), side="right")


def _round_edge(distinct: Floats, shares_below: Floats, first_above: int) -> float:
    """The roundest number that cuts the values about where `distinct[first_above]` does."""
    value = float(distinct[first_above])
    if not value:
        return 0.0
    # A value that many episodes share, such as no spending at all, keeps a band to itself.
    is_after_atom = shares_below[first_above] - shares_below[first_above - 1] > 1 / _MAX_BANDS
    tolerance = 0 if is_after_atom else _EDGE_TOLERANCE
    leading = -math.floor(math.log10(abs(value)))
    for decimals in range(leading - 1, leading + _MAX_DIGITS):
        edge = round(value, decimals) + 0.0
        place = int(np.searchsorted(distinct, edge))
        is_inside = 0 < place < len(distinct)
        if is_inside and abs(shares_below[place] - shares_below[first_above]) <= tolerance:
            return edge
    return value
