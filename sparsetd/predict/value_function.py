"""A fitted value function: all that a value query needs."""

import contextlib
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices
from sparsetd.bases.auto import Auto
from sparsetd.bases.basis import Basis
from sparsetd.data.checks import feature_matrix, feature_names
from sparsetd.data.observations import parse_observations
from sparsetd.data.transitions import zero_rows
from sparsetd.errors import Diagnostic, InputError
from sparsetd.predict.action_values import ActionValues, Recommendation
from sparsetd.predict.background import Background
from sparsetd.predict.network import Network
from sparsetd.predict.profile import Profile
from sparsetd.predict.queried_states import ObservationExpander, QueriedStates
from sparsetd.predict.ranges import RangeCheck, diagnose_values, in_rows
from sparsetd.predict.step_sweep import StepSweep
from sparsetd.predict.steps import Steps

SPARSE_ROW_ENTRIES = 64
"""A guess at the nonzero features of a state, which sets how many are expanded at a time."""
_FROM_EARLIER_RELEASE = (
    "This model was saved by release 0.2.0, and keeps nothing of its data. Fit it again, or ask "
    "its server for its effects and then download it again."
)


@dataclass(frozen=True)
class Answer:
    """What a query says of each of its states."""

    values: Floats
    sampling_errors: Floats | None = None
    """The standard errors of `values`; None if they were not asked for, or are unknown.

    NaN for a state of which the data says nothing.
    """
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """Which of the states are unlike any in the data."""
    recommendation: Recommendation | None = None
    """None unless the model has action values."""
    outside: Mask | None = None
    """For a dataset's stored states, those that are unlike any in the model's data."""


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
    possible_range: tuple[float, float] | None = None
    """The same range, if answers stay φ(s)ᵀw and one outside it gets a diagnostic."""
    steps: Steps | None = None
    """What the fit found out about the step, if that is the basis's only history."""
    profile: Profile | None = None
    background: Background | None = None
    """These two are None for a model of release 0.2.0."""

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
        return SPARSE_ROW_ENTRIES if self.basis and self.basis.sparse else len(self.weights)

    @functools.cached_property
    def query_steps(self) -> Steps | None:
        """How an observation gives its step; None unless that is the model's only history."""
        if not (self.basis and self.basis.history_is_step):
            return None
        return self.steps or Steps.beside(self.basis.inputs.names)

    def answer(
        self,
        phi: Any = None,
        observations: Any = None,
        with_errors: bool = False,
        allowed: Any = None,
        sweeps_steps: bool = True,
    ) -> Answer:
        """Answer a query about rows of features, dense or sparse, or else of raw observations.

        `sweeps_steps` tries each state that has no step at every step, to diagnose `step_needed`.
        """
        if (phi is None) == (observations is None):
            raise InputError("Give the states as phi or as observations; one of the two.")
        states = self.read_states(phi, observations)
        mask = self._action_mask(allowed, observations if phi is None else phi)

        answer = self.evaluate(states.blocks, with_errors, mask)
        if observations is not None:
            _require_no_overflow(answer.values)
        if states.averaged is not None and answer.sampling_errors is not None:
            errors = self._with_averaging(answer.sampling_errors, states)
            answer = replace(answer, sampling_errors=errors)
        if states.outside is not None and answer.sampling_errors is not None:
            # No weight that was fitted bears on such a state, which is not the same as certainty.
            answer.sampling_errors[states.outside & (answer.sampling_errors == 0)] = np.nan
        diagnostics = states.diagnostics
        if self.possible_range and observations is not None:
            impossible = diagnose_values(answer.values, self.possible_range, states.outside)
            diagnostics = diagnostics + impossible
        if diagnostics:
            answer = replace(answer, diagnostics=diagnostics)
        if answer.recommendation and states.averaged is not None and self._sweep:
            answer = self._over_steps(answer, states, mask, sweeps_steps)
        lacks_history = states.averaged is not None and not self.query_steps
        return _with_reasons(answer, states.outside, lacks_history)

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
                if isinstance(self.actions.model, Network) and self.basis and self.basis.tabular:
                    values = np.where(zero_rows(block), 0, values)  # As weights would give.
            value_blocks.append(values)
            if with_errors and len(self.covariance_factor):
                error_blocks.append(self._standard_errors(block))

        values = value_blocks[0] if len(value_blocks) == 1 else np.concatenate(value_blocks)
        return Answer(
            values=self.clipped(values),
            sampling_errors=np.concatenate(error_blocks) if error_blocks else None,
            recommendation=Recommendation.concatenate(recommendations) if self.labels else None,
        )

    def prepare(self) -> None:
        """Build the look-up tables that a basis otherwise builds during its first query."""
        if self.basis:
            with contextlib.suppress(InputError):
                self.answer(observations=[[None] * len(self.basis.inputs.names)])

    def require_profile(self) -> Profile:
        if self.profile is None:
            raise InputError(_FROM_EARLIER_RELEASE)
        return self.profile

    def require_background(self) -> Background:
        if self.background is None:
            raise InputError(_FROM_EARLIER_RELEASE)
        return self.background

    def clipped(self, values: Floats) -> Floats:
        return values if self.value_range is None else values.clip(*self.value_range)

    def _action_mask(self, allowed: Any, states: Any) -> Mask | None:
        if allowed is None:
            return None
        if not (self.actions and self.labels):
            raise InputError("allowed_actions needs a model that was fitted with a policy.")
        n_states = states.shape[0] if hasattr(states, "shape") else len(states)
        return self.actions.read_mask(allowed, n_states)

    def _standard_errors(self, phi: Matrix) -> Floats:
        """‖L·φ[S]‖ for each row. Each is scaled first, because its squares may overflow."""
        components = dense(phi[:, self.covariance_columns] @ self.covariance_factor.T)
        scales = np.maximum(np.abs(components).max(axis=1), np.finfo(float).tiny)
        components /= scales[:, None]
        errors: Floats = scales * np.sqrt(np.vecdot(components, components))
        if self.basis and self.basis.tabular:
            errors[zero_rows(phi)] = np.nan
        return errors

    def _with_averaging(self, errors: Floats, states: QueriedStates) -> Floats:
        """`errors` plus that of the mean over histories. The same luck moves both, so they add."""
        basis = self.basis
        inputs = states.inputs
        assert basis is not None
        assert isinstance(basis.expansion, Auto)
        assert inputs is not None
        slices = row_slices(len(inputs), self.entries_per_row)
        added = [basis.expansion.averaging_errors(inputs[rows], basis.inputs) for rows in slices]
        return np.asarray(errors + np.concatenate(added) * states.averaged)

    def _over_steps(
        self, answer: Answer, states: QueriedStates, mask: Mask | None, diagnoses: bool
    ) -> Answer:
        """A policy's answer, completed for the states whose step was not given."""
        sweep = self._sweep
        assert sweep is not None
        assert answer.recommendation is not None
        assert states.inputs is not None
        assert states.averaged is not None
        lacks_step = states.averaged
        rows = np.flatnonzero(
            lacks_step if states.outside is None else lacks_step & ~states.outside
        )
        if sweep.actions.is_table:
            for block, pooled, best_values in sweep.pooled(states.inputs, mask, rows):
                answer.recommendation.assign(block, pooled)
                if sweep.actions.provenance.greedy:
                    answer.values[block] = best_values
        found = sweep.diagnose(states.inputs, mask, rows) if diagnoses else []
        return replace(answer, diagnostics=[*answer.diagnostics, *found]) if found else answer

    def read_states(self, phi: Any, rows: Any) -> QueriedStates:
        """The checked features of a query, which gives either `phi` or `rows` of observations."""
        if phi is None:
            if self.basis:
                return self.expander.expand(rows)
            # Without a basis the observations are the features, though perhaps given by name.
            observations = parse_observations("observations", rows)
            phi = observations.matrix
            if phi is None:
                columns = observations.columns(self.names, range(len(self.weights)))
                phi = list(zip(*columns, strict=True))
        matrix = feature_matrix("phi", phi)
        self._require_width(matrix.shape[1])
        diagnostics = self.feature_check.diagnose(matrix)
        outside = self.feature_check.rows_outside(matrix) if diagnostics else None
        return QueriedStates([matrix], diagnostics, outside)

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
    def expander(self) -> ObservationExpander:
        assert self.basis is not None
        return ObservationExpander(self.basis, self.query_steps, self.entries_per_row)

    @functools.cached_property
    def _sweep(self) -> StepSweep | None:
        if not (self.basis and self.actions and self.query_steps):
            return None
        return StepSweep(self.basis, self.actions, self.query_steps)

    @functools.cached_property
    def feature_check(self) -> RangeCheck:
        return RangeCheck.of_features(self.low, self.high)


def _with_reasons(answer: Answer, outside: Mask | None, lacks_history: bool) -> Answer:
    """The answer with no action for the states `outside` the data, and why any state has none."""
    recommendation = answer.recommendation
    if recommendation is None:
        return answer
    if outside is not None:
        recommendation = recommendation.without(outside)
    reasons = recommendation.diagnose(outside, lacks_history)
    if not reasons:
        return answer
    diagnostics = [*answer.diagnostics, *reasons]
    return replace(answer, recommendation=recommendation, diagnostics=diagnostics)


def _require_no_overflow(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"observations{in_rows(~np.isfinite(values))} lie so far outside the data that the "
            "features overflow; check their units."
        )
