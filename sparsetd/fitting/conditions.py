"""The conditions that a line of a rule may test, and how they read."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.bases.inputs import Input

_MAX_LABELS = 24
_MAX_SET_SIZE = 8
"""Only the commonest labels are named, and only so many in a set, lest a line grow unreadable."""
_MAX_ORDERINGS = 4
_TAIL_SHARES = (0.002, 0.005, 0.01)
"""A rare action often belongs to a column's extremes, which even quantiles would pass over."""


@dataclass(frozen=True)
class Condition:
    """That a variable is at least `threshold`, or among `levels`, or else blank; or the reverse."""

    variable: int
    threshold: float | None = None
    levels: frozenset[int] | None = None
    """Positions among a category's labels, with −1 for a blank."""
    negated: bool = False

    def holds(self, states: Floats) -> Mask:
        """A blank is neither above a threshold nor below it."""
        cells = states[:, self.variable]
        if self.threshold is not None:
            return cells < self.threshold if self.negated else cells >= self.threshold
        if self.levels is None:
            return np.asarray(np.isnan(cells) != self.negated)
        return np.isin(_levels(cells), list(self.levels), invert=self.negated)

    @property
    def length(self) -> int:
        """How much there is to read: a threshold's significant digits, or the labels."""
        if self.threshold:
            return len(f"{abs(self.threshold):.14e}".split("e")[0].replace(".", "").rstrip("0"))
        return len(self.levels or ())


def conditions_on(
    variable: int, column: Input | None, cells: Floats, actions: Indices, n_thresholds: int
) -> Iterator[Condition]:
    """The conditions worth trying on one variable, which has these `cells` beside the `actions`."""
    if column and column.is_category:
        yield from (Condition(variable, levels=levels) for levels in _label_sets(cells, actions))
        return
    numbers = cells[~np.isnan(cells)]
    if len(numbers) < len(cells):
        yield Condition(variable)
    edges = np.unique(numbers)
    if len(edges) > n_thresholds:
        tails = np.array(_TAIL_SHARES)
        shares = np.concatenate([np.linspace(0, 1, n_thresholds), tails, 1 - tails])
        edges = np.unique(np.quantile(numbers, shares, method="nearest"))
    for low, high in itertools.pairwise(edges.tolist()):
        yield Condition(variable, threshold=_roundest(low, high))


def describe(name: str, column: Input | None, conditions: Sequence[Condition]) -> str:
    """What some conditions on one variable say together, such as "2 ≤ wear < 4"."""
    if column and column.is_category:
        return _describe_levels(name, column, conditions)
    lows = [
        each.threshold for each in conditions if each.threshold is not None and not each.negated
    ]
    highs = [each.threshold for each in conditions if each.threshold is not None and each.negated]
    if not (lows or highs):
        return f"{name} is {'not ' if conditions[0].negated else ''}blank"
    if column and column.is_flag:
        return f"{name} is {'true' if lows else 'false'}"
    if not highs:
        return f"{name} ≥ {max(lows):.15g}"
    below = f"{name} < {min(highs):.15g}"
    return f"{max(lows):.15g} ≤ {below}" if lows else below


def _describe_levels(name: str, column: Input, conditions: Sequence[Condition]) -> str:
    every = set(range(-1 if column.has_blanks else 0, len(column.labels)))
    kept = set(every)
    for condition in conditions:
        levels = condition.levels or frozenset()
        kept = kept - levels if condition.negated else kept & levels
    is_negated = len(kept) > len(every) / 2 and kept != every
    named = sorted(every - kept if is_negated else kept)
    labels = [column.labels[level] if level >= 0 else "blank" for level in named]
    if len(labels) == 1:
        return f"{name} is {'not ' if is_negated else ''}{labels[0]}"
    return f"{name} {'not ' if is_negated else ''}in {{{', '.join(labels)}}}"


def _levels(cells: Floats) -> Indices:
    return np.where(np.isnan(cells), -1, cells).astype(int)


def _label_sets(cells: Floats, actions: Indices) -> list[frozenset[int]]:
    """Single labels, and those at either end when ordered by an action's share.

    For two actions, the best split of a category is among these (Breiman et al., 1984).
    """
    levels, codes, counts = np.unique(_levels(cells), return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MAX_LABELS]
    sets = [frozenset([level]) for level in levels[commonest].tolist()]
    for action in np.argsort(-np.bincount(actions), kind="stable")[:_MAX_ORDERINGS]:
        shares = np.bincount(codes, actions == action) / counts
        order = levels[commonest[np.argsort(shares[commonest], kind="stable")]].tolist()
        for size in range(2, min(len(levels) // 2, _MAX_SET_SIZE) + 1):
            sets += [frozenset(order[:size]), frozenset(order[-size:])]
    return list(dict.fromkeys(sets))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    coarsest = -math.floor(math.log10(max(abs(low), abs(high))))
    for decimals in range(coarsest, coarsest + 15):
        nearest = round(high, decimals)
        candidate = nearest if nearest <= high else round(nearest - 10.0**-decimals, decimals)
        if low < candidate <= high:
            return candidate
    return high
