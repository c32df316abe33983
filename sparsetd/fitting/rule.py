"""The rule that best imitates a fitted policy on the logged states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, reciprocal
from sparsetd._utils.hashing import scrambled
from sparsetd.bases.inputs import Input
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.conditions import Condition, conditions_on, describe
from sparsetd.fitting.decision_list import Line, ListSearch, actions_of, deciding_lines
from sparsetd.fitting.logged_states import LoggedStates
from sparsetd.predict.drivers import features_of, input_of, used_variables, variable_name
from sparsetd.predict.rule import Rule, RuleLine
from sparsetd.predict.value_function import ValueFunction

_SAMPLED_ROWS = 4096
_MIN_HELD_OUT_ROWS = 100
"""With fewer to spare, all the states grow the rule and measure it."""
_MIN_HELD_OUT_EPISODES = 10
_MAX_VARIABLES = 16
_MAX_THRESHOLDS = 64
_THRESHOLDS_IN_ALL = 256


def find_rule(function: ValueFunction, problem: Problem) -> Rule | None:
    """The actions that `function` recommends, as a few lines; None if it recommends none."""
    if not (function.actions and function.labels):
        return None
    sample = LoggedStates.of(function, problem, _SAMPLED_ROWS)
    phi = features_of(function, sample.states)
    recommendation, _ = function.actions.recommend(phi, sample.allowed)
    rows = np.flatnonzero(~recommendation.withheld)
    if not len(rows):
        return None
    actions = recommendation.best[rows]
    allowed = sample.allowed[rows]
    grows, measures = _split(sample.episodes[rows])
    variables = _telling_variables(function, sample.states[rows[grows]], actions[grows])
    states = dense(sample.states[rows][:, variables])

    conditions = _conditions(function, variables, states[grows], actions[grows])
    holds = np.array([each.holds(states) for each in conditions], bool).reshape(-1, len(rows))
    lengths = np.array([each.length for each in conditions], float)
    lines = ListSearch(holds[:, grows], lengths, actions[grows], allowed[grows]).best()

    deciding = deciding_lines(lines, holds, allowed)
    lines = [line for index, line in enumerate(lines) if (deciding == index).any()]
    deciding = deciding_lines(lines, holds, allowed)
    rules = [
        RuleLine(
            when=_when(function, variables, conditions, line) or _unconditional(index, lines),
            action=function.labels[line.action],
            share=float(np.mean(deciding == index)),
        )
        for index, line in enumerate(lines)
    ]
    agrees = actions_of(lines, holds, allowed) == actions
    return Rule(rules=rules, agreement=float(agrees[measures].mean()))


def _split(episodes: Indices) -> tuple[Mask, Mask]:
    """The rows that grow the rule, and the third that measures it: whole episodes, if many."""
    n_rows = len(episodes)
    has_many = len(np.unique(episodes)) >= 3 * _MIN_HELD_OUT_EPISODES
    units = episodes if has_many else np.arange(n_rows)
    is_held_out = scrambled(units.astype(np.uint64) + np.uint64(1)) % np.uint64(3) == 0
    if min(is_held_out.sum(), n_rows - is_held_out.sum()) < _MIN_HELD_OUT_ROWS:
        return np.ones(n_rows, bool), np.ones(n_rows, bool)
    return ~is_held_out, is_held_out


def _telling_variables(function: ValueFunction, states: Matrix, actions: Indices) -> Indices:
    """The variables in use; of many, those that differ most between the actions."""
    used = np.flatnonzero(used_variables(function))
    if len(used) <= _MAX_VARIABLES:
        return used
    states = states[:, used].astype(float)
    if sp.issparse(states):
        scores = _correlation_ratios(states, actions)
    else:
        columns = [input_of(function, variable) for variable in used.tolist()]
        pairs = zip(columns, states.T, strict=True)
        scores = np.array([_association(column, cells, actions) for column, cells in pairs])
    return np.sort(used[np.argsort(-scores, kind="stable")[:_MAX_VARIABLES]])


def _association(column: Input | None, cells: Floats, actions: Indices) -> float:
    """Pearson's χ² of the actions against a variable's labels or octiles, less its mean by luck."""
    if not (column and column.is_category):
        ascending = np.sort(cells)
        cells = dense(np.searchsorted(ascending[:: -(-len(cells) // 8)], cells))
    _, bins = np.unique(cells, return_inverse=True)
    n_actions = actions.max() + 1
    counts = np.bincount(bins * n_actions + actions, minlength=(bins.max() + 1) * n_actions)
    table = counts.reshape(-1, n_actions)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(cells)
    chi_square = ((table - expected) ** 2 * reciprocal(expected)).sum()
    return float(chi_square - (len(table) - 1) * (n_actions - 1))


def _correlation_ratios(features: Matrix, actions: Indices) -> Floats:
    """For each sparse feature, the share of its variance that lies between the actions."""
    counts = np.bincount(actions)
    sums = np.asarray(features.sum(axis=0))
    between = -(sums**2) / len(actions)
    total = between + features.power(2).sum(axis=0)
    for action in np.flatnonzero(counts):
        between += features[actions == action].sum(axis=0) ** 2 / counts[action]
    return np.asarray(between * reciprocal(total))


def _conditions(
    function: ValueFunction, variables: Indices, states: Floats, actions: Indices
) -> list[Condition]:
    """The conditions on the columns of `states`, each followed by its opposite."""
    n_thresholds = min(_MAX_THRESHOLDS, _THRESHOLDS_IN_ALL // max(len(variables), 1))
    return [
        replace(condition, negated=negated)
        for j, variable in enumerate(variables.tolist())
        for condition in conditions_on(
            j, input_of(function, variable), states[:, j], actions, n_thresholds
        )
        for negated in (False, True)
    ]


def _when(
    function: ValueFunction, variables: Indices, conditions: Sequence[Condition], line: Line
) -> str:
    by_variable: dict[int, list[Condition]] = {}
    for index in sorted(line.conditions):
        condition = conditions[index]
        by_variable.setdefault(int(variables[condition.variable]), []).append(condition)
    return " and ".join(
        describe(variable_name(function, variable), input_of(function, variable), tests)
        for variable, tests in by_variable.items()
    )


def _unconditional(index: int, lines: Sequence[Line]) -> str:
    """The words for a line with no condition. It is not the last if its action can be forbidden."""
    if index < len(lines) - 1:
        return "if allowed"
    return "otherwise" if index else "always"
