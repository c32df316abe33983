"""Value queries as Python calls, the same for a fitted, a downloaded and a remote model."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from sparsetd._utils import frames
from sparsetd._utils.arrays import Floats
from sparsetd.data.observations import as_rows, has_column_names
from sparsetd.errors import Diagnostic, InputError
from sparsetd.predict import model_file
from sparsetd.predict.action_values import Recommendation
from sparsetd.predict.explanation import explain
from sparsetd.predict.value_function import Answer, ValueFunction

File = str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class Explained:
    """`value` = `base` + the sum of the `contributions`."""

    value: Any
    base: Any
    """The value of the average state."""
    contributions: Any
    """By column: numbers for one state, arrays for several, and a frame for a frame."""


class Queries(ABC):
    """The questions that a model answers about states.

    Each takes features as `phi`, or raw states as `observations`. One state, as a flat list or an
    object by column name, gives one answer. A matrix or a list of states gives an array. A pandas
    or polars frame gives a Series or a frame of its own kind, with its index. If a model's only
    history is the step, an observation by column name may carry `step`, which is 0 for an
    episode's first row.
    """

    @abstractmethod
    def _answer(
        self, phi: Any, observations: Any, with_errors: bool, allowed: Any, sweeps_steps: bool
    ) -> Answer: ...

    @abstractmethod
    def _profiled_function(self) -> ValueFunction:
        """The value function with what it keeps of its data."""

    def value(
        self, phi: Any = None, *, observations: Any = None, allowed_actions: Any = None
    ) -> Any:
        """V(s): the expected discounted sum of the rewards from each state on."""
        answer, single = self._ask(phi, observations, allowed=allowed_actions)
        if single:
            return float(answer.values[0])
        return frames.column_like(answer.values, "value", _states(phi, observations))

    def action(
        self, phi: Any = None, *, observations: Any = None, allowed_actions: Any = None
    ) -> Any:
        """The best of the actions that are allowed and that the data supports.

        It is None for a state outside the data, and `check` says why. An array with such a state
        holds objects.
        """
        recommendation, single = self._recommend(phi, observations, allowed_actions)
        if single:
            return recommendation.first_action
        return frames.column_like(recommendation.actions, "action", _states(phi, observations))

    def q(self, phi: Any = None, *, observations: Any = None, allowed_actions: Any = None) -> Any:
        """Q(s, a): a dict by action for one state; else a column for each of `actions`.

        An unknown value is left out of the dict, and is NaN in the matrix.
        """
        recommendation, single = self._recommend(phi, observations, allowed_actions)
        if single:
            return recommendation.first()
        states = _states(phi, observations)
        return frames.matrix_like(recommendation.q, recommendation.labels, states)

    def sampling_error(self, phi: Any = None, *, observations: Any = None) -> Any:
        """The standard error of the value between datasets; None if the data cannot tell."""
        answer, single = self._ask(phi, observations, with_errors=True)
        errors = answer.sampling_errors
        if errors is None:
            return None
        if single:
            return None if np.isnan(errors[0]) else float(errors[0])
        return frames.column_like(errors, "sampling_error", _states(phi, observations))

    def check(
        self, phi: Any = None, *, observations: Any = None, allowed_actions: Any = None
    ) -> list[Diagnostic]:
        """What a query would flag: states outside the data, or an action that needs the step."""
        answer, _ = self._ask(phi, observations, allowed=allowed_actions, sweeps_steps=True)
        return answer.diagnostics

    def explain(
        self, phi: Any = None, *, observations: Any = None, allowed_actions: Any = None
    ) -> Explained:
        """Each state's value as that of the average state plus a contribution of each column."""
        frame = _states(phi, observations)
        phi, observations, single = _as_query(phi, observations)
        function = self._profiled_function()
        found = explain(function, function.require_background(), phi, observations, allowed_actions)
        if single:
            contributions = dict(zip(found.columns, found.contributions[0].tolist(), strict=True))
            return Explained(float(found.values[0]), float(found.base[0]), contributions)
        by_column = frames.matrix_like(found.contributions, found.columns, frame)
        if by_column is found.contributions:
            by_column = dict(zip(found.columns, found.contributions.T, strict=True))
        return Explained(
            value=frames.column_like(found.values, "value", frame),
            base=frames.column_like(found.base, "base", frame),
            contributions=by_column,
        )

    def _recommend(self, phi: Any, observations: Any, allowed: Any) -> tuple[Recommendation, bool]:
        answer, single = self._ask(phi, observations, allowed=allowed)
        if answer.recommendation is None:
            raise InputError('This model has state values only; fit one with policy="optimal".')
        return answer.recommendation, single

    def _ask(
        self,
        phi: Any,
        observations: Any,
        with_errors: bool = False,
        allowed: Any = None,
        sweeps_steps: bool = False,
    ) -> tuple[Answer, bool]:
        """The answer, and whether the query was about a single state."""
        phi, observations, single = _as_query(phi, observations)
        return self._answer(phi, observations, with_errors, allowed, sweeps_steps), single


@dataclass(frozen=True)
class Predictor(Queries):
    """A value function that answers in this process."""

    function: ValueFunction

    @property
    def weights(self) -> Floats:
        """A weight for each feature; for action values, a row of them for each of `actions`."""
        return self.function.reported_weights

    @property
    def actions(self) -> list[Any]:
        """The labels of the actions that have values, sorted. State values have none."""
        return self.function.labels

    @property
    def feature_names(self) -> list[str]:
        """The name of the feature that each weight multiplies."""
        return self.function.names

    def save(self, file: File) -> None:
        """Write an npz that `sparsetd.load` reads."""
        arrays: dict[str, Any] = model_file.to_arrays(self.function)
        np.savez(file, **arrays)

    def _answer(
        self, phi: Any, observations: Any, with_errors: bool, allowed: Any, sweeps_steps: bool
    ) -> Answer:
        return self.function.answer(phi, observations, with_errors, allowed, sweeps_steps)

    def _profiled_function(self) -> ValueFunction:
        return self.function


def _as_query(phi: Any, observations: Any) -> tuple[Any, Any, bool]:
    """`phi` and `observations` as rows, and whether they were a single state."""
    if observations is None and has_column_names(phi):  # As in `model.value({"age": 50})`.
        observations = phi
        phi = None
    phi, single_phi = as_rows(phi)
    observations, single_observation = as_rows(observations)
    return phi, observations, single_phi or single_observation


def _states(phi: Any, observations: Any) -> Any:
    return phi if observations is None else observations
