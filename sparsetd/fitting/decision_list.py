"""A short decision list (Rivest, 1987) that imitates given actions.

The candidate lines are the paths of a classification tree and their parts, as in C4.5 rules
(Quinlan, 1993). The line that adds most agreement is inserted at its best place, every condition
is then chosen again given the others, and so on until a line no longer pays for its length.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask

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


@dataclass(frozen=True)
class ListSearch:
    """The search for a list that takes the `actions`."""

    holds: Mask
    """For each condition, the rows in which it holds. Conditions 2i and 2i + 1 are opposites."""
    lengths: Floats
    """The digits or labels of each condition."""
    actions: Indices
    allowed: Mask

    def best(self) -> list[Line]:
        """The list with the most agreement, less the cost of its conditions."""
        lists = [self._grown(int(action)) for action in self._commonest[:_N_DEFAULTS]]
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
        return float(self._agrees(lines).sum() - cost)

    def _agrees(self, lines: list[Line]) -> Mask:
        return np.asarray(actions_of(lines, self.holds, self.allowed) == self.actions)

    def _gains(self, before: list[Line], after: list[Line], actions: Indices) -> Floats:
        """By row and action, the agreement that a line between `before` and `after` would add."""
        is_open = deciding_lines(before, self.holds, self.allowed) < 0
        changes = (self.actions[:, None] == actions).astype(np.float32) - self._agrees(after)[
            :, None
        ]
        return np.asarray(changes * (is_open[:, None] & self.allowed[:, actions]))

    def _with_best_line(self, lines: list[Line]) -> list[Line]:
        """A line may also go last, where it serves the rows that forbid the last line's action."""
        actions = self._commonest
        places = range(len(lines) + 1)
        gains = np.hstack([self._gains(lines[:i], lines[i:], actions) for i in places])
        coverage, costs = self._candidate_coverage
        scores = (coverage @ gains - costs[:, None]).reshape(len(costs), len(places), len(actions))
        candidate, place, action = np.unravel_index(scores.argmax(), scores.shape)
        line = Line(self._candidates[candidate], int(actions[action]))
        return [*lines[:place], line, *lines[place:]]

    def _polished(self, lines: list[Line]) -> list[Line]:
        """Each line with its conditions replaced, dropped or added to, wherever that pays."""
        lines = list(lines)
        for index, line in enumerate(lines):
            if not line.conditions:
                continue
            gains = self._gains(lines[:index], lines[index + 1 :], np.array([line.action]))[:, 0]
            conditions = list(line.conditions)
            for _ in line.conditions:
                conditions = conditions[1:] + self._best_addition(conditions[1:], gains)
            if len(conditions) < MAX_CONDITIONS:
                conditions += self._best_addition(conditions, gains)
            lines[index] = replace(line, conditions=tuple(conditions))
        return lines

    def _best_addition(self, conditions: list[int], gains: Floats) -> list[int]:
        """The best further condition, or none."""
        gains = gains * self.holds[conditions].all(axis=0)
        scores = self._indicators @ gains - self._costs
        return [int(scores.argmax())] if scores.max() > gains.sum() else []

    @functools.cached_property
    def _commonest(self) -> Indices:
        counts = np.bincount(self.actions)
        return np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_LINES + 1)]

    @functools.cached_property
    def _costs(self) -> Floats:
        n_rows = len(self.actions)
        n_others = n_rows - np.bincount(self.actions).max()
        cost = max(min(_CONDITION_COST * n_rows, _MAX_RELATIVE_COST * n_others), _MIN_COST)
        return np.asarray(cost * (1 + _CHARACTER_COST * self.lengths))

    @functools.cached_property
    def _indicators(self) -> Floats:
        return self.holds.astype(np.float32)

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
    def _candidate_coverage(self) -> tuple[Floats, Floats]:
        """The rows in which each candidate holds, and its cost."""
        parts = [list(part) for part in self._candidates]
        coverage = np.array([self.holds[part].all(axis=0) for part in parts], np.float32)
        return coverage, np.array([self._costs[part].sum() for part in parts])

    def _tree_paths(self) -> Iterator[tuple[int, ...]]:
        """The conditions that lead to each node of a tree, which splits its least pure leaf."""
        classes = (self.actions[:, None] == self._commonest).astype(np.float32)
        leaves: dict[tuple[int, ...], Floats] = {(): classes.sum(axis=0)}
        for _ in range(_MAX_SPLITS if len(self.holds) else 0):
            path = max(leaves, key=lambda leaf: float(_gini(leaves[leaf])))
            if _gini(leaves[path]) == 0:
                return
            counts = self._indicators @ (classes * self.holds[list(path)].all(axis=0)[:, None])
            first = int((_gini(counts) + _gini(leaves.pop(path) - counts)).argmin())
            for condition in first, first ^ 1:
                leaves[*path, condition] = counts[condition]
                yield (*path, condition)


def _gini(counts: Floats) -> Floats:
    """The Gini impurity times the number of rows, from counts by action on the last axis."""
    totals = counts.sum(axis=-1, dtype=float)
    return np.asarray(totals - np.square(counts, dtype=float).sum(axis=-1) / np.maximum(totals, 1))
