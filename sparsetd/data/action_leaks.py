"""Columns from which the logged action can be read exactly, such as a cost booked afterwards.

A column reveals an action if a rule tells that action's rows from all others without one error.
The rule may be that the column is blank, that it lies in an interval, or that it has one of some
labels. If the column were unrelated to an action that k of n rows took, one of R rules would fit
with probability at most R / C(n, k), and that must be tiny. The details are our own heuristics.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from sparsetd._utils.arrays import Floats, Indices, Mask

_FALSE_ALARM = 1e-4
"""The chance that any column of a table is named by coincidence."""

_MIN_ROWS = 5
"""An action, and the others together, need this many rows for a rule to mean anything."""

_MAX_NUMERIC_LABELS = 32
"""A column of numbers with no more values than this, such as prices, also counts as labels."""

_PROBED_ROWS = 64
"""A look at this many rows of each action spares most columns a pass over all rows."""


@dataclass(frozen=True)
class _Rules:
    """For each action, how one kind of rule tells it from the others in one column."""

    is_exact: Mask
    counts: Indices
    """The action's rows among those that the rule reads."""
    log_n_rules: float
    """The logarithm of how many rules of this kind could have fitted."""
    is_plain: Mask
    """Whether it is a blank, a zero or one value for each action, which no id or time mimics."""
    reads_enough: Mask
    """Whether the rule settles most rows, and not only a few that have a value."""


def revealing_columns(values: Floats, is_category: Sequence[bool], actions: Indices) -> list[int]:
    """The columns of `values` that tell some action from all others exactly, beyond chance.

    A blank is NaN, and a category is its code. Rows whose action is −1 are skipped. Rows should be
    in the order of their episodes: an action that is kept for many steps then counts as one
    decision, so that a patient's id or height does not seem to reveal it.
    """
    rows = np.flatnonzero(actions >= 0)
    _, actions, counts = np.unique(actions[rows], return_inverse=True, return_counts=True)
    is_testable = np.minimum(counts, len(rows) - counts) >= _MIN_ROWS
    if not is_testable.any() or not values.shape[1]:
        return []
    n_actions = len(counts)
    probe = _probe(actions, counts)
    probed_values = values[rows[probe]]
    probed_actions = actions[probe]
    decision_rates = _decision_rates(actions, counts)
    log_level = np.log(_FALSE_ALARM / (values.shape[1] * n_actions))

    revealing = []
    for j, has_labels in enumerate(is_category):
        # A rule that is exact on all rows is exact on some of them.
        probed_rules = _rules(probed_values[:, j], has_labels, probed_actions, n_actions)
        if not any((rules.is_exact & is_testable).any() for rules in probed_rules):
            continue
        all_rules = _rules(values[rows, j], has_labels, actions, n_actions)
        if any(_is_beyond_chance(rules, decision_rates, log_level) for rules in all_rules):
            revealing.append(j)
    return revealing


def _probe(actions: Indices, counts: Indices) -> Indices:
    """Up to `_PROBED_ROWS` evenly spaced rows of each action."""
    by_action = np.split(np.argsort(actions, kind="stable"), np.cumsum(counts)[:-1])
    return np.concatenate([rows[:: -(-len(rows) // _PROBED_ROWS)] for rows in by_action])


def _decision_rates(actions: Indices, counts: Indices) -> Floats:
    """For each action, the runs per row of it or, if they are fewer, of the other actions' rows."""
    starts_run = np.append(True, actions[1:] != actions[:-1])
    n_runs = np.bincount(actions[starts_run])
    n_rows = np.minimum(counts, len(actions) - counts)
    return np.asarray(np.minimum(n_runs / n_rows, 1.0))


def _rules(column: Floats, has_labels: bool, actions: Indices, n_actions: int) -> Iterator[_Rules]:
    """The rules by blanks, by intervals and by labels. The last two read rows with a value."""
    everywhere = np.ones(n_actions, bool)
    is_blank = np.isnan(column)
    blanks = np.bincount(actions[is_blank], minlength=n_actions)
    n_blanks = blanks.sum()
    actions = actions[~is_blank]
    counts = np.bincount(actions, minlength=n_actions)
    is_only_blank = (counts == 0) & (blanks == n_blanks)
    is_only_filled = (blanks == 0) & (counts == len(actions))
    yield _Rules(is_only_blank | is_only_filled, counts + blanks, np.log(2), everywhere, everywhere)

    levels, level_of_row = np.unique(column[~is_blank], return_inverse=True)
    owners = np.empty(len(levels), int)  # Any one action that has the level.
    owners[level_of_row] = actions
    is_shared = np.zeros(len(levels), bool)
    is_shared[level_of_row[owners[level_of_row] != actions]] = True
    shares_no_level = np.bincount(actions[is_shared[level_of_row]], minlength=n_actions) == 0
    zeros = np.bincount(actions[column[~is_blank] == 0], minlength=n_actions)
    marks_by_zero = (zeros == counts) & (not has_labels)
    is_plain = marks_by_zero | (len(levels) <= n_actions)
    reads_enough = (blanks == 0) | (blanks == n_blanks) | (len(actions) >= n_blanks)

    if not has_labels:
        starts_stretch = np.diff(owners, prepend=-1) != 0
        is_interval = np.bincount(owners[starts_stretch], minlength=n_actions) <= 1
        log_n_places = np.log(max(len(levels), 1))
        yield _Rules(shares_no_level & is_interval, counts, log_n_places, is_plain, reads_enough)
    if has_labels or len(levels) <= _MAX_NUMERIC_LABELS:
        yield _Rules(shares_no_level, counts, len(levels) * np.log(2), is_plain, reads_enough)


def _is_beyond_chance(rules: _Rules, decision_rates: Floats, log_level: float) -> bool:
    """Whether some action has an exact rule with log(R / C(n, k)) below `log_level`."""
    rates = np.where(rules.is_plain, 1.0, decision_rates)
    own = rates * rules.counts
    others = rates * (rules.counts.sum() - rules.counts)
    log_arrangements = gammaln(own + others + 1) - gammaln(own + 1) - gammaln(others + 1)
    is_unlikely = rules.log_n_rules - log_arrangements < log_level
    has_rows = np.minimum(own, others) >= _MIN_ROWS
    return bool((rules.is_exact & rules.reads_enough & has_rows & is_unlikely).any())
