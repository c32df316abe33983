"""Target policies for off-policy evaluation: from a request to π at each decision point.

Arrays here have an entry for each row's state, and then one for each row's next state. An action is
its position among the dataset's labels, or −1 if the data never has it.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Array, Floats, Indices, Matrix, dense, row_slices, stored_width
from sparsetd.bases.history import with_history
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.policy import Policy
from sparsetd.data.labels import label, positions_among
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError, listing, quoted
from sparsetd.options.policy import PolicyOptions
from sparsetd.predict.stored_states import StoredStates
from sparsetd.predict.value_function import ValueFunction

PolicyModels = Mapping[str, ValueFunction]
"""The models that a request names, by id."""

_SUM_TOLERANCE = 0.021
"""Probabilities are often saved to two decimals, so their sum may miss 1 by this much."""


def target_policy(data: DecisionData, options: PolicyOptions, models: PolicyModels) -> Policy:
    """The policy that `options` describe, less any action that is never logged or is masked."""
    if options.columns is not None:
        return _stochastic_policy(data, options.columns)
    if options.model_id is not None:
        actions = recommended_actions(data, models[options.model_id])
    elif options.column is not None:
        actions = _column_actions(data, options.column)
    else:
        (action,) = _action_indices(data, [label(options.action)])
        actions = np.full(2 * data.n_rows, action)
    if data.allowed is not None:
        is_allowed = data.allowed[np.arange(len(actions)), actions]
        actions = np.where(is_allowed, actions, -1)
    return Policy.from_row_actions(data, actions)


def _stochastic_policy(data: DecisionData, column_of_action: Mapping[str, str]) -> Policy:
    """The policy whose probability of each action is in a column of the data."""
    actions = _action_indices(data, list(column_of_action))
    if actions.max() < 0:
        raise InputError(
            f"The keys of the policy's columns are {listing(column_of_action)}, but the actions "
            f"are {listing(data.labels)}; write {{ACTION: COLUMN}}."
        )
    values, _ = _read_columns(data, list(column_of_action.values()))
    totals = values.sum(axis=1)
    sums_to_one = np.abs(totals - 1) <= _SUM_TOLERANCE
    invalid = np.flatnonzero(~sums_to_one | (values < 0).any(axis=1))
    if len(invalid):
        row = int(invalid[0])
        raise InputError(
            f"The policy's columns hold {listing(f'{value:g}' for value in values[row])} in "
            f"{_describe_state(data, row)}; they must be probabilities that add up to 1."
        )
    # One random projection tells different rows of probabilities apart.
    direction = np.random.default_rng(0).standard_normal(len(actions))
    _, contexts = np.unique(values @ direction, return_inverse=True)
    points, first = data.points_by(contexts)
    is_logged = actions >= 0
    probabilities = np.zeros((len(points), data.n_actions))
    probabilities[:, actions[is_logged]] = (values[first] / totals[first, None])[:, is_logged]
    if points.allowed is not None:
        probabilities *= points.allowed
    return Policy(data, points, sp.csr_array(probabilities))


def _column_actions(data: DecisionData, name: str) -> Indices:
    """The actions whose labels are in the column `name`."""
    values, (column,) = _read_columns(data, [name])
    blank = np.flatnonzero(np.isnan(values))
    if len(blank):
        state = _describe_state(data, int(blank[0]))
        raise InputError(
            f"The policy's column {quoted(name)} is blank in {state}; it needs an action for every "
            "state, the last of a cut-off episode too."
        )
    distinct, inverse = np.unique(values[:, 0], return_inverse=True)
    if column.kind == "category":
        labels = [column.categories[int(code)] for code in distinct]
    elif column.kind == "flag" and {"true", "false"} & set(data.labels):
        labels = [label(bool(value)) for value in distinct]
    else:
        labels = [label(value) for value in distinct]
    actions = _action_indices(data, labels)
    if actions.max() < 0:
        raise InputError(
            f"The policy's column {quoted(name)} holds {listing(labels, 5)}, but the actions are "
            f"{listing(data.labels)}. For probabilities, use columns."
        )
    return actions[inverse]


def recommended_actions(data: DecisionData, function: ValueFunction) -> Indices:
    """The actions that another model recommends, among those that this dataset's masks allow.

    It is −1 in a state for which the model recommends nothing.
    """
    action_values = function.actions
    if action_values is None or not action_values.labels:
        raise InputError(
            "model_id names a model of state values, which recommends no action; fit that one "
            "with a policy."
        )
    actions = _action_indices(data, action_values.provenance.labels)
    if actions.max() < 0:
        raise InputError(
            f"The model's actions are {listing(action_values.labels)}, but this dataset's are "
            f"{listing(data.labels)}."
        )
    answer = StoredStates(function, _uploaded_columns(data)).answer

    def recommend(states: Matrix, span: slice) -> Indices:
        allowed = None
        if data.allowed is not None:  # The masks say nothing of an action that is never logged.
            allowed = data.allowed[span][:, actions] | (actions < 0)
        recommendation = answer(states, allowed).recommendation
        assert recommendation is not None
        return np.where(recommendation.withheld, -1, actions[recommendation.best])

    return _map_states(data, recommend, _with_history_of(function, data))


def _with_history_of(function: ValueFunction, data: DecisionData) -> Sequence[Transitions]:
    """The uploaded batches, with the history that `function` reads after each state's columns."""
    problem = data.problem
    basis = function.basis
    if not (basis and basis.history):
        return problem.uploaded
    if not data.rows_are_linked:
        raise InputError(
            "The model's actions depend on the earlier rows of an episode, which this dataset "
            "does not show. Upload whole episodes with their rows in order, or fit that model "
            "with history false."
        )
    inputs = basis.inputs.within(_uploaded_columns(data))
    return with_history(problem.uploaded, basis.history, inputs, problem.layout.actions or [])


def _action_indices(data: DecisionData, labels: list[str]) -> Indices:
    return positions_among(labels, data.labels).astype(np.intp)


def _uploaded_columns(data: DecisionData) -> list[Column]:
    layout = data.problem.layout
    return layout.columns or [
        Column(name=name) for name in layout.names(data.problem.uploaded[0].k)
    ]


def _read_columns(data: DecisionData, names: list[str]) -> tuple[Floats, list[Column]]:
    """The values of the named columns as they were uploaded, and their descriptions."""
    columns = _uploaded_columns(data)
    all_names = [column.name for column in columns]
    indices = [all_names.index(name) for name in names]
    values = _map_states(data, lambda states, _: dense(states[:, indices]), data.problem.uploaded)
    return values, [columns[index] for index in indices]


def _map_states(
    data: DecisionData, function: Callable[[Matrix, slice], Array], batches: Sequence[Transitions]
) -> Array:
    """Apply `function` to the batches' states piece by piece, with each piece's span among all."""
    matrices = itertools.chain(
        (batch.phi for batch in batches), (batch.phi_next for batch in batches)
    )
    pieces = []
    offset = 0
    for matrix in matrices:
        for rows in row_slices(matrix.shape[0], stored_width(matrix) + 64, 1 << 19):
            pieces.append(function(matrix[rows], slice(offset + rows.start, offset + rows.stop)))
        offset += matrix.shape[0]
    results = np.concatenate(pieces)
    # A terminated row's next state may hold anything, so it must not be read or checked.
    terminated = np.flatnonzero(data.terminated)
    results[data.n_rows + terminated] = results[terminated]
    return results


def _describe_state(data: DecisionData, index: int) -> str:
    side = "next state" if index >= data.n_rows else "state"
    return f"the {side} of transition {index % data.n_rows}"
