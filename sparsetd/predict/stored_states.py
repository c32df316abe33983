"""A value function applied to the states that a dataset stores, whose columns may differ."""

from collections.abc import Sequence
from dataclasses import replace

from sparsetd._utils.arrays import Mask, Matrix, dense
from sparsetd.bases.basis import Basis
from sparsetd.data.layout import Column
from sparsetd.data.transitions import zero_rows
from sparsetd.errors import InputError, listing
from sparsetd.predict.value_function import Answer, ValueFunction


class StoredStates:
    """Answers for states with these `columns`, which are followed by the basis's history.

    Raises `InputError` if the columns lack one that the function needs.
    """

    def __init__(self, function: ValueFunction, columns: Sequence[Column]) -> None:
        self._function = function
        self._n_columns = len(columns)
        self._basis: Basis | None = None
        self._positions: list[int] | None = None
        if basis := function.basis:
            inputs = basis.inputs.within(columns)
            self._basis = Basis(inputs=inputs, expansion=basis.expansion, names=basis.names)
        else:
            self._positions = _feature_positions(function, [column.name for column in columns])

    def features(self, states: Matrix) -> Matrix:
        """φ of each state."""
        if self._basis:
            return self._basis.of_states(states)
        return states if self._positions is None else states[:, self._positions]

    def answer(self, states: Matrix, allowed: Mask | None) -> Answer:
        """The values, errors and actions. A state outside the model's data gets no action."""
        phi = self.features(states)
        answer = self._function.evaluate([phi], True, allowed)
        outside = self._outside(states, phi)
        recommendation = answer.recommendation and answer.recommendation.without(outside)
        return replace(answer, recommendation=recommendation, outside=outside)

    def _outside(self, states: Matrix, phi: Matrix) -> Mask:
        function = self._function
        if self._basis is None:
            return function.feature_check.rows_outside(phi)
        steps = dense(states[:, -1:])[:, 0] if function.query_steps else None
        values = self._basis.inputs.of_states(states[:, : self._n_columns])
        outside = function.expander.outside(values, steps)
        return outside | zero_rows(phi) if self._basis.tabular else outside


def _feature_positions(function: ValueFunction, names: list[str]) -> list[int] | None:
    """Where the function's features stand among `names`; None if they are all, and in order."""
    needed = function.names
    if needed == names:
        return None
    position_of = {name: position for position, name in enumerate(names)}
    if all(name in position_of for name in needed):
        return [position_of[name] for name in needed]
    if len(names) != len(function.weights) or function.given_names:
        raise InputError(
            f"The model needs the features {listing(needed)}, but this dataset has "
            f"{listing(names)}."
        )
    return None
