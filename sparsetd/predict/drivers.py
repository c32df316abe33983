"""What a value depends on, in the user's terms.

The *variables* of a state are the inputs of the basis and then its summaries of history; with no
basis they are the features. A *driver* is a user's column, or the summaries of one signal's past.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, Matrix, row_slices
from sparsetd.bases.auto import Auto
from sparsetd.bases.basis import Basis
from sparsetd.bases.history import Summary
from sparsetd.bases.inputs import Input, Inputs
from sparsetd.bases.linear import Linear
from sparsetd.data.scalars import casefolded
from sparsetd.data.transitions import zero_rows
from sparsetd.predict.network import Network
from sparsetd.predict.partition import BehaviourTree
from sparsetd.predict.steps import StepColumn, Steps
from sparsetd.predict.value_function import ValueFunction

STEP_MEASURE = "steps so far"


@dataclass(frozen=True)
class Driver:
    """Variables that go by one name, and are changed together."""

    name: str
    variables: list[int]


def drivers_of(function: ValueFunction) -> list[Driver]:
    """The columns in the order of the inputs, and then the history by its signal.

    A column of the user's that counts the steps forms one driver with the step.
    """
    basis = function.basis
    if basis is None:
        return [Driver(name, [j]) for j, name in enumerate(function.names)]
    groups = {column.name: [j] for j, column in enumerate(basis.inputs.used)}
    for j, summary in enumerate(basis.history, len(basis.inputs.used)):
        if summary.statistic == "step":
            name = _step_column(function, basis).name
        else:
            name = _unlike_columns(_past_name(summary, basis.inputs), basis.inputs)
        groups.setdefault(name, []).append(j)
    return [Driver(name, variables) for name, variables in groups.items()]


def variable_name(function: ValueFunction, variable: int) -> str:
    """A column's name, or what a summary measures, such as "mean reward so far"."""
    basis = function.basis
    if basis is None:
        return function.names[variable]
    if column := input_of(function, variable):
        return column.name
    summary = basis.history[variable - len(basis.inputs.used)]
    if summary.statistic != "step":
        return _unlike_columns(summary.name(basis.inputs), basis.inputs)
    step = _step_column(function, basis)
    counts_from_zero = (step.first, step.gap) == (0, 1)
    return step.name if counts_from_zero else _unlike_columns(STEP_MEASURE, basis.inputs)


def input_of(function: ValueFunction, variable: int) -> Input | None:
    """The column that a variable is; None for a summary of history and for a feature."""
    used = function.basis.inputs.used if function.basis else []
    return used[variable] if variable < len(used) else None


def used_variables(function: ValueFunction) -> Mask:
    """The variables that a value or an action may depend on. It surely depends on no other."""
    basis = function.basis
    is_weighted = _weighted_features(function)
    if basis is None or basis.expansion is None:
        return is_weighted
    inputs = basis.inputs
    expansion = basis.expansion
    if not isinstance(expansion, Linear | Auto):
        return np.ones(len(inputs.used), bool)

    numeric = {column.name for column in inputs.numeric}
    owners = [j for j, column in enumerate(inputs.used) if column.name in numeric]
    owners += [j for j, column in enumerate(inputs.used) for _ in column.indicator_names]
    after_constant = is_weighted[1 : 1 + len(owners)]
    used = np.array(owners, int)[after_constant].tolist()
    if isinstance(expansion, Auto):
        terms = [*expansion.terms, *(term for score in expansion.scores for term in score.terms)]
        terms += expansion.average.terms if expansion.average else []
        used += [factor.variable for term in terms for factor in term]
    return np.isin(np.arange(len(inputs.used) + len(basis.history)), used)


def features_of(function: ValueFunction, states: Matrix) -> Matrix:
    """φ for a matrix of variables. If it lacks the summaries, the mean of φ over histories."""
    return function.basis.features(states) if function.basis else states


def values_of(function: ValueFunction, states: Floats, allowed: Mask | None = None) -> Floats:
    """The value of each row of variables; NaN for a state that a tabular basis lacks.

    `allowed` is one mask of actions for all the states. Where a greedy policy has no action, the
    value is its regression on the features.
    """
    values = np.empty(len(states))
    for rows in row_slices(len(states), entries_per_state(function)):
        phi = features_of(function, states[rows])
        block = phi @ function.weights
        if function.actions and function.actions.provenance.greedy:
            mask = None if allowed is None else np.tile(allowed, (len(block), 1))
            answer = function.evaluate([phi], False, mask)
            withheld = answer.recommendation.withheld if answer.recommendation else False
            block = np.where(withheld, block, answer.values)
        if function.basis and function.basis.tabular:
            block[zero_rows(phi)] = np.nan
        values[rows] = function.clipped(block)
    return values


def entries_per_state(function: ValueFunction) -> int:
    """About how many numbers it takes to value one state."""
    n_inputs = len(function.basis.inputs.used) if function.basis else 0
    return n_inputs + function.entries_per_row + len(function.labels)


def known_mean(values: Floats) -> Floats:
    """The mean along the last axis of the values that are not NaN; NaN if there are none."""
    counts = np.count_nonzero(~np.isnan(values), axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(counts > 0, counts, np.nan))


def _weighted_features(function: ValueFunction) -> Mask:
    actions = function.actions
    rows = [function.weights]
    if actions:
        model = actions.model
        rows.append(model.input_weights if isinstance(model, Network) else model)
        cells = actions.cells
        rows.append(cells.directions if isinstance(cells, BehaviourTree) else cells.direction)
    return np.asarray(np.vstack(rows).any(axis=0))


def _step_column(function: ValueFunction, basis: Basis) -> StepColumn:
    steps = function.query_steps or Steps.beside(basis.inputs.names)
    return steps.columns[0]


def _past_name(summary: Summary, inputs: Inputs) -> str:
    signal = summary.signal
    if signal.column is not None:
        return f"past {inputs.used[signal.column].name}"
    return "past actions" if signal.source == "action" else "past rewards"


def _unlike_columns(name: str, inputs: Inputs) -> str:
    taken = set(map(casefolded, inputs.names))
    while casefolded(name) in taken:
        name += " (history)"
    return name
