"""A short decision list (Rivest, 1987) that imitates given actions.

The candidate lines are the paths of a classification tree and their parts, as in C4.5 rules
(Quinlan, 1993). The line that adds most agreement is inserted at its best place, every condition
is then chosen again given the others, and so on until a line no longer pays for its length.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask

MAX_LINES = 7
"""Besides the last, which has no condition."""
MAX_CONDITIONS = 3

_MAX_SPLITS = 20
_N_DEFAULTS = 2
"""The commonest actions are each tried as the last line's."""
_CONDITION_COST = 0.004
_MAX_RELATIVE_COST = 0.04
_MIN_COST = 0.5
"""A condition must add this share of the rows to the agreement; if one action is nearly always
taken, only this share of the other rows. A tie goes to the shorter list."""
_CHARACTER_COST = 0.25
"""The cost of a further digit or label, beside that of a condition."""


type Rows = int
"""A set of rows, as the bits of an integer."""


@dataclass(frozen=True)
class Line:
    """Take `action` if all the `conditions` hold and it is allowed."""

    conditions: tuple[int, ...]
    action: int


def deciding_lines(lines: Sequence[Line], holds: Mask, allowed: Mask) -> Indices:
    """The first line that applies to each row; −1 if none does. `holds` has a row a condition."""
    deciding = np.full(holds.shape[1], -1)
    for index, line in reversed(list(enumerate(lines))):
        deciding[holds[list(line.conditions)].all(axis=0) & allowed[:, line.action]] = index
    return deciding


def actions_of(lines: Sequence[Line], holds: Mask, allowed: Mask) -> Indices:
    """The action that the list takes in each row; −1 if it has none."""
    actions = np.array([*(line.action for line in lines), -1])
    return actions[deciding_lines(lines, holds, allowed)]


class ListSearch:
    """The search for a list that takes the `actions`."""

    def __init__(self, holds: Mask, lengths: Floats, actions: Indices, allowed: Mask) -> None:
        """`holds` and `lengths` give each condition's rows, and its digits or labels.

        Conditions 2i and 2i + 1 are opposites.
        """
        counts = np.bincount(actions)
        by_count = np.argsort(-counts, kind="stable")
        self._commonest: list[int] = by_count[counts[by_count] > 0][: MAX_LINES + 1].tolist()
        self._all_rows = (1 << len(actions)) - 1
        self._holds = [_rows(each) for each in np.ascontiguousarray(holds)]
        self._takes = {action: _rows(actions == action) for action in self._commonest}
        self._allows = {action: _rows(allowed[:, action]) for action in self._commonest}
        self._n_words = -(-len(actions) // 64)
        self._condition_words = self._words(self._holds)

        n_others = len(actions) - counts.max()
        cost = max(min(_CONDITION_COST * len(actions), _MAX_RELATIVE_COST * n_others), _MIN_COST)
        self._costs: Floats = cost * (1 + _CHARACTER_COST * lengths)

    def best(self) -> list[Line]:
        """The list with the most agreement, less the cost of its conditions."""
        lists = [self._grown(action) for action in self._commonest[:_N_DEFAULTS]]
        return max(lists, key=self._score)

    def _grown(self, default: int) -> list[Line]:
        lines = [Line((), default)]
        while len(lines) <= MAX_LINES and self._candidates:
            longer = self._polished(self._with_best_line(lines))
            if self._score(longer) <= self._score(lines):
                break
            lines = longer
        return lines

    def _score(self, lines: list[Line]) -> float:
        cost = sum(self._costs[list(line.conditions)].sum() for line in lines)
        return float(self._agreeing(lines).bit_count() - cost)

    def _meeting(self, conditions: Sequence[int]) -> Rows:
        """The rows in which all the conditions hold."""
        sets = (self._holds[condition] for condition in conditions)
        return functools.reduce(operator.and_, sets, self._all_rows)

    def _applying(self, line: Line) -> Rows:
        return self._meeting(line.conditions) & self._allows[line.action]

    def _agreeing(self, lines: list[Line]) -> Rows:
        """The rows in which the list takes their own action."""
        agreeing = 0
        for line in reversed(lines):
            applying = self._applying(line)
            agreeing = (agreeing & ~applying) | (self._takes[line.action] & applying)
        return agreeing

    def _stakes(self, before: list[Line], after: list[Line], action: int) -> tuple[Rows, Rows]:
        """The rows that a line between `before` and `after` would put right, and put wrong."""
        decided = functools.reduce(operator.or_, map(self._applying, before), 0)
        reached = self._allows[action] & ~decided
        agreeing = self._agreeing(after)
        takes = self._takes[action]
        return reached & takes & ~agreeing, reached & agreeing & ~takes

    def _with_best_line(self, lines: list[Line]) -> list[Line]:
        """A line may also go last, where it serves the rows that forbid the last line's action."""
        choices = list(itertools.product(range(len(lines) + 1), self._commonest))
        stakes = [self._stakes(lines[:place], lines[place:], action) for place, action in choices]
        coverage, costs = self._candidate_coverage
        gains = [
            self._overlaps(coverage, won) - self._overlaps(coverage, lost) for won, lost in stakes
        ]
        scores = np.transpose(gains) - costs[:, None]
        candidate, choice = divmod(int(scores.argmax()), len(choices))
        place, action = choices[choice]
        return [*lines[:place], Line(self._candidates[candidate], action), *lines[place:]]

    def _polished(self, lines: list[Line]) -> list[Line]:
        """Each line with its conditions replaced, dropped or added to, wherever that pays."""
        lines = list(lines)
        for index, line in enumerate(lines):
            if not line.conditions:
                continue
            stakes = self._stakes(lines[:index], lines[index + 1 :], line.action)
            conditions = list(line.conditions)
            for _ in line.conditions:
                conditions = conditions[1:] + self._best_addition(conditions[1:], stakes)
            if len(conditions) < MAX_CONDITIONS:
                conditions += self._best_addition(conditions, stakes)
            lines[index] = replace(line, conditions=tuple(conditions))
        return lines

    def _best_addition(self, conditions: list[int], stakes: tuple[Rows, Rows]) -> list[int]:
        """The best further condition, or none."""
        won, lost = (rows & self._meeting(conditions) for rows in stakes)
        words = self._condition_words
        scores = self._overlaps(words, won) - self._overlaps(words, lost) - self._costs
        return [int(scores.argmax())] if scores.max() > won.bit_count() - lost.bit_count() else []

    def _words(self, sets: Sequence[Rows]) -> Array:
        """A column of 64-bit words for each set."""
        packed = b"".join(rows.to_bytes(8 * self._n_words, "little") for rows in sets)
        return np.frombuffer(packed, np.uint64).reshape(len(sets), self._n_words).T.copy()

    def _overlaps(self, words: Array, rows: Rows) -> Indices:
        """How many of `rows` are in the set of each column of `words`."""
        if not rows:
            return np.zeros(words.shape[1], np.int32)
        return np.asarray(np.bitwise_count(words & self._words([rows])).sum(axis=0, dtype=np.int32))

    @functools.cached_property
    def _candidates(self) -> list[tuple[int, ...]]:
        parts = (
            part
            for path in self._tree_paths()
            for size in range(MAX_CONDITIONS + 1)
            for part in itertools.combinations(path[-2 * MAX_CONDITIONS :], size)
        )
        return list(dict.fromkeys(parts))

    @functools.cached_property
    def _candidate_coverage(self) -> tuple[Array, Floats]:
        """The rows in which each candidate holds, and its cost."""
        coverage = self._words([self._meeting(part) for part in self._candidates])
        return coverage, np.array([self._costs[list(part)].sum() for part in self._candidates])

    def _tree_paths(self) -> Iterator[tuple[int, ...]]:
        """The conditions that lead to each node of a tree, which splits its least pure leaf."""
        classes = self._takes.values()
        leaves: dict[tuple[int, ...], float] = {(): 0}  # With the impurity of each.
        for _ in range(_MAX_SPLITS if self._holds else 0):
            path = max(leaves, key=leaves.__getitem__)
            members = [self._meeting(path) & rows for rows in classes]
            totals = np.array([[rows.bit_count()] for rows in members])
            if np.count_nonzero(totals) < 2:
                return
            del leaves[path]
            counts = np.array([self._overlaps(self._condition_words, rows) for rows in members])
            impurities = _gini(counts)
            first = int((impurities + _gini(totals - counts)).argmin())
            for condition in first, first ^ 1:
                leaves[*path, condition] = impurities[condition]
                yield (*path, condition)


def _rows(mask: Mask) -> Rows:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _gini(counts: Indices) -> Floats:
    """The Gini impurity times the number of rows, from counts by action on the first axis."""
    totals = counts.sum(axis=0, dtype=float)
    return np.asarray(totals - np.square(counts, dtype=float).sum(axis=0) / np.maximum(totals, 1))
