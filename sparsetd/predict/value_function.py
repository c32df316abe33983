"""A fitted value function: all that a value query needs."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices
from sparsetd.bases.auto import Auto
from sparsetd.bases.basis import Basis
from sparsetd.data.checks import feature_matrix, feature_names
from sparsetd.data.layout import Column
from sparsetd.data.observations import Observations, parse_observations
from sparsetd.data.transitions import zero_rows
from sparsetd.errors import Diagnostic, InputError, listing
from sparsetd.predict.action_values import ActionValues, Recommendation
from sparsetd.predict.network import Network
from sparsetd.predict.observations import InputReader
from sparsetd.predict.ranges import RangeCheck, in_rows
from sparsetd.predict.steps import Steps

_SPARSE_ROW_ENTRIES = 64
"""A guess at the nonzero features of a state, which sets how many are expanded at a time."""


@dataclass(frozen=True)
class Answer:
    """What a query says of each of its states."""

    values: Floats
    sampling_errors: Floats | None = None
    """The standard errors of `values`; None if they were not asked for, or are unknown."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """Which of the states are unlike any in the data."""
    recommendation: Recommendation | None = None
    """None unless the model has action values."""


class _Query(NamedTuple):
    blocks: Iterable[Matrix]
    """φ of the query's states, in blocks of rows."""
    diagnostics: list[Diagnostic]
    inputs: Floats | None = None
    """The matrix of inputs, if a basis made the features."""


@dataclass(frozen=True)
class ValueFunction:
    """V(s) = φ(s)ᵀw with its standard error, and the action values if the fit had a policy."""

    weights: Floats
    low: Floats
    """The least value of each feature in the data; infinite for one that the fit ignored."""
    high: Floats
    """The greatest value of each feature in the data; infinite for one that the fit ignored."""
    covariance_columns: Indices
    """The features S whose weights vary from sample to sample."""
    covariance_factor: Floats
    """L with Cov(w[S]) = LᵀL, so a value's standard error is ‖L·φ[S]‖. No rows if it is unknown."""
    basis: Basis | None = None
    given_names: list[str] | None = None
    """Without a basis, the names that the user gave the features."""
    actions: ActionValues | None = None
    value_range: tuple[float, float] | None = None
    """The least and the greatest value that the rewards allow, if answers are held to them."""
    steps: Steps | None = None
    """What the fit found out about the step, if that is the basis's only history."""

    @property
    def labels(self) -> list[Any]:
        """The actions that have values, if any."""
        return self.actions.labels if self.actions else []

    @property
    def reported_weights(self) -> Floats:
        """The weights that a user sees: w, or a row for each action. A network has none."""
        if self.actions is None:
            return self.weights
        if isinstance(self.actions.model, Network):
            return np.empty(0)
        return self.actions.model if self.labels else self.actions.model[0]

    @property
    def names(self) -> list[str]:
        """The name of each feature."""
        if self.basis:
            return self.basis.names
        return self.given_names or feature_names(None, len(self.weights))

    @property
    def entries_per_row(self) -> int:
        """About how many numbers the features of a state take."""
        return _SPARSE_ROW_ENTRIES if self.basis and self.basis.sparse else len(self.weights)

    def answer(
        self,
        phi: Any = None,
        observations: Any = None,
        with_errors: bool = False,
        allowed: Any = None,
    ) -> Answer:
        """Answer a query about rows of features, dense or sparse, or else of raw observations."""
        if (phi is None) == (observations is None):
            raise InputError("Give the states as phi or as observations; one of the two.")
        blocks, diagnostics, inputs = self._features(phi, observations)
        mask = self._action_mask(allowed, observations if phi is None else phi)

        answer = self.evaluate(blocks, with_errors, mask)
        if observations is not None:
            _require_no_overflow(answer.values)
        if inputs is not None and answer.sampling_errors is not None:
            answer = replace(
                answer, sampling_errors=self._with_averaging(answer.sampling_errors, inputs)
            )
        return replace(answer, diagnostics=diagnostics) if diagnostics else answer

    def evaluate(
        self, blocks: Iterable[Matrix], with_errors: bool, mask: Mask | None = None
    ) -> Answer:
        """The answer for blocks of checked features. `mask` has the allowed actions."""
        value_blocks = list[Floats]()
        error_blocks = list[Floats]()
        recommendations = list[Recommendation]()
        start = 0
        for block in blocks:
            rows = slice(start, start + block.shape[0])
            start = rows.stop
            values = block @ self.weights
            if self.actions:
                block_mask = None if mask is None else mask[rows]
                recommendation, best_values = self.actions.recommend(block, block_mask)
                recommendations.append(recommendation)
                if self.actions.provenance.greedy:
                    values = best_values
            value_blocks.append(values)
            if with_errors and len(self.covariance_factor):
                error_blocks.append(self._standard_errors(block))

        values = value_blocks[0] if len(value_blocks) == 1 else np.concatenate(value_blocks)
        return Answer(
            values=self.clipped(values),
            sampling_errors=np.concatenate(error_blocks) if error_blocks else None,
            recommendation=Recommendation.concatenate(recommendations) if self.labels else None,
        )

    def clipped(self, values: Floats) -> Floats:
        return values if self.value_range is None else values.clip(*self.value_range)

    def reader(self, columns: Sequence[Column]) -> Callable[[Matrix], Matrix]:
        """The map from the stored states of another dataset, with these `columns`, to φ."""
        names = [column.name for column in columns]
        if self.basis:
            basis = self.basis
            inputs = basis.inputs.within(columns)
            return Basis(inputs=inputs, expansion=basis.expansion, names=basis.names).of_states
        if set(self.names) <= set(names) and self.names != names:
            positions = [names.index(name) for name in self.names]
            return lambda states: states[:, positions]
        if len(names) != len(self.weights) or (self.given_names and self.names != names):
            raise InputError(
                f"The model needs the features {listing(self.names)}, but this dataset has "
                f"{listing(names)}."
            )
        return lambda states: states

    def _action_mask(self, allowed: Any, states: Any) -> Mask | None:
        if allowed is None:
            return None
        if not (self.actions and self.labels):
            raise InputError("allowed_actions needs a model that was fitted with a policy.")
        n_states = states.shape[0] if hasattr(states, "shape") else len(states)
        return self.actions.read_mask(allowed, n_states)

    def _standard_errors(self, phi: Matrix) -> Floats:
        """‖L·φ[S]‖ for each row, by `hypot` because the squares may overflow."""
        components = dense(phi[:, self.covariance_columns] @ self.covariance_factor.T)
        return np.asarray(np.hypot.reduce(components, axis=1))

    def _with_averaging(self, errors: Floats, inputs: Floats) -> Floats:
        """`errors` plus that of the mean over histories. The same luck moves both, so they add."""
        basis = self.basis
        if not (basis and isinstance(basis.expansion, Auto) and basis.history):
            return errors
        slices = row_slices(len(inputs), self.entries_per_row)
        added = [basis.expansion.averaging_errors(inputs[rows], basis.inputs) for rows in slices]
        return np.asarray(errors + np.concatenate(added))

    def _features(self, phi: Any, rows: Any) -> _Query:
        if phi is None:
            observations = parse_observations("observations", rows)
            if self.basis:
                return self._expand(observations, self.basis)
            # Without a basis the observations are the features, though perhaps given by name.
            phi = observations.matrix
            if phi is None:
                columns = observations.columns(self.names, range(len(self.weights)))
                phi = list(zip(*columns, strict=True))
        matrix = feature_matrix("phi", phi)
        self._require_width(matrix.shape[1])
        return _Query([matrix], self._feature_check.diagnose(matrix))

    def _expand(self, observations: Observations, basis: Basis) -> _Query:
        values = self._input_reader.read(observations)
        diagnostics = self._input_check.diagnose(values)
        if basis.tabular:
            phi = basis.features(values)
            unseen = zero_rows(phi)
            if unseen.any():
                message = f"The state{in_rows(unseen)} never occurs in the data, so it is given 0."
                diagnostics.append(Diagnostic("unseen_state", message))
            return _Query([phi], diagnostics)
        slices = row_slices(len(values), self.entries_per_row)
        return _Query((basis.features(values[rows]) for rows in slices), diagnostics, values)

    def _require_width(self, width: int) -> None:
        if width == len(self.weights):
            return
        if self.basis:
            remedy = "send the raw columns as observation, and the model builds them"
        else:
            remedy = "send one value for each, in the order of the dataset's feature_names"
        raise InputError(
            f"phi has {width} values in a row but the model has {len(self.weights)} features; "
            f"{remedy}."
        )

    @functools.cached_property
    def _input_reader(self) -> InputReader:
        assert self.basis is not None
        return InputReader(self.basis.inputs)

    @functools.cached_property
    def _input_check(self) -> RangeCheck:
        assert self.basis is not None
        return RangeCheck.of_inputs(self.basis.inputs)

    @functools.cached_property
    def _feature_check(self) -> RangeCheck:
        return RangeCheck.of_features(self.low, self.high)


def _require_no_overflow(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"observations{in_rows(~np.isfinite(values))} lie so far outside the data that the "
            "features overflow; check their units."
        )
