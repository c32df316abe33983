"""The mean return where some episodes are cut off: Kaplan–Meier weights, augmented by V.

With W the legs' weights, R their rewards and v the value of the state that they end in, all
discounted to step 0,

    value = Σ W·(R + v − the previous leg's v)

This is the doubly robust estimate (Robins, Rotnitzky and Zhao, 1994). Within the observed steps it
is right if either the weights or V are, and V only lessens the noise. Beyond them V supplies the
rest, after a correction for its drift with the step.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.data.imputation import donor_noise
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.backups import BackupCompletion
from sparsetd.inference.completion import (
    Completion,
    FittedWeights,
    LstdCompletion,
    StepWeights,
    require_stable,
)
from sparsetd.inference.dropout import dropout_weights
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.inference.extrapolation import Drift, Trend, step_features
from sparsetd.inference.kaplan_meier import KaplanMeier
from sparsetd.inference.monte_carlo import follow_up_of
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.statistics.clusters import MAX_ROWS_BY_EPISODE, episodes_are_clusters
from sparsetd.statistics.follow_up import FollowUp, Legs
from sparsetd.statistics.groups import episode_groups
from sparsetd.statistics.row_reading import Side, map_rows, sum_rows

_MAX_UNMODELLED_WEIGHT = 0.05
"""Without V there is an interval only if at most this discounted weight of episodes is left."""

_MAX_ADDED_VARIANCE = 0.01
_MIN_READ_LEGS = 500
"""In large data V is read at a sample of the legs: so many at least, and enough to cost no more."""

_NO_VALUES = StepWeights(columns=np.empty(0, int), table=np.empty((1, 0)))


def kaplan_meier_estimate(
    sandwich: SandwichEstimator, fitted_weights: FittedWeights
) -> LinearizedEstimate:
    """The logged policy's value. Where V cannot be had it is 0, and the drift takes its place."""
    problem = sandwich.problem
    follow_up = follow_up_of(problem)
    try:
        kind = BackupCompletion if problem.options.horizon else LstdCompletion
        return _Returns.of(problem, follow_up, kind.of(sandwich, fitted_weights)).estimate()
    except FitError as error:
        returns = _Returns.of(problem, follow_up, None)
        if returns.open_weight <= _MAX_UNMODELLED_WEIGHT:
            return returns.estimate()
        return replace(returns.estimate(), reason=f"{error} {_advice(follow_up)}")


@dataclass(frozen=True)
class _Terms:
    """The terms of an estimate's error."""

    of_episodes: Floats
    """From the episodes' own rewards and states."""
    of_weights: Floats
    """From the weights of V, by cluster. It is empty where V completes no episode."""
    bias_correction: float = 0

    def plus(self, share: float, other: _Terms) -> _Terms:
        return _Terms(
            self.of_episodes + share * other.of_episodes,
            self.of_weights + share * other.of_weights,
            self.bias_correction + share * other.bias_correction,
        )

    def error(self, problem: Problem) -> SamplingError:
        n_episodes = len(self.of_episodes)
        influence = self.of_episodes * math.sqrt(n_episodes / max(n_episodes - 1, 1))
        if problem.statistics.grouping.block:  # The clusters are then no episodes.
            error = SamplingError.of(np.append(influence, self.of_weights), n_episodes)
            return replace(
                error.with_skewness(), influence=np.empty(0), unpaired=error.standard_error
            )
        if len(self.of_weights):
            if not episodes_are_clusters(problem.statistics):
                influence = dense(np.bincount(episode_groups(np.arange(n_episodes)), influence))
            influence = influence + self.of_weights
        return SamplingError.of(influence, len(influence)).with_skewness()


@dataclass(frozen=True)
class _Returns:
    """The weighted legs of the episodes, and the values at their ends."""

    problem: Problem
    follow_up: FollowUp
    completion: Completion | None
    kaplan_meier: KaplanMeier
    valued: Indices
    """The legs at whose end V is taken. It counts as 0 at the end of the others."""
    read: Indices
    """Those of them whose state is read: all, or in large data a sample that stands for all."""

    @classmethod
    def of(cls, problem: Problem, follow_up: FollowUp, completion: Completion | None) -> _Returns:
        n_steps = follow_up.n_observed_steps
        legs = Legs.of(follow_up, extra_stop=_first_late_step(follow_up))
        weights = completion.weights if completion else _NO_VALUES
        relative_weights = dropout_weights(problem, legs, n_steps, weights)
        kaplan_meier = KaplanMeier.of(legs, n_steps, relative_weights)
        if relative_weights is not None or problem.statistics.n <= MAX_ROWS_BY_EPISODE:
            valued = np.flatnonzero(legs.goes_on)
            return cls(problem, follow_up, completion, kaplan_meier, valued, valued)
        # Less noise is not worth a pass over Φ′, so V serves only the tail and its drift.
        is_needed = (legs.stops >= n_steps) | (legs.stops == _first_late_step(follow_up))
        valued = np.flatnonzero(legs.goes_on & is_needed[legs.stages])
        returns = cls(problem, follow_up, completion, kaplan_meier, valued, valued)
        read = returns._sample()
        return returns if read is valued else replace(returns, read=read)

    def _sample(self) -> Indices:
        """A random share p of the valued legs. It adds about `open_weight`²/p of the variance."""
        share = max(
            self.open_weight**2 / _MAX_ADDED_VARIANCE, _MIN_READ_LEGS / max(len(self.valued), 1)
        )
        if share >= 1:
            return self.valued
        is_drawn = np.random.default_rng(0).random(len(self.valued)) < share
        return self.valued[is_drawn]

    @functools.cached_property
    def open_weight(self) -> float:
        """The discounted share of the episodes that is left for V to complete."""
        return self.kaplan_meier.mean(self._discounts * self.kaplan_meier.is_open_ended)

    def estimate(self) -> LinearizedEstimate:
        """Raises `FitError` where the error of V cannot be measured."""
        kaplan_meier = self.kaplan_meier
        legs = kaplan_meier.legs
        values = self._discounts * self._values
        td_errors = legs.rewards + values - legs.previous(values)
        pooled = kaplan_meier.mean(td_errors)
        tail = kaplan_meier.mean(values * kaplan_meier.is_open_ended)
        drift = Drift.of(self.problem, kaplan_meier, td_errors, _first_late_step(self.follow_up))
        if drift is None:
            endless = f"No episode ends in the later steps. {_advice(self.follow_up)}"
            return self._result(pooled, tail, endless)

        terms, of_drift = self._terms(td_errors, drift)
        credibility = 1.0
        if self.completion:
            drift_error = of_drift.error(self.problem).standard_error if of_drift else 0
            credibility = drift.credibility(drift_error)
        if of_drift:
            terms = terms.plus(credibility, of_drift)
        error = terms.error(self.problem)
        require_stable(self.problem, terms.bias_correction, error.standard_error)

        shift = credibility * drift.size
        trend = Trend(drift.size, credibility if self.completion else 0, self._step_effect())
        reason = None
        if trend.is_too_large(abs(pooled - tail) + abs(tail + shift), error.standard_error):
            reason = (
                "Rewards or endings change with the step, and much of the value lies beyond the "
                f"steps that were observed. {_advice(self.follow_up)}"
            )
        margin_below, margin_above = trend.margins
        return replace(
            self._result(pooled + shift, tail + shift, reason),
            error=error,
            bias_correction=terms.bias_correction,
            margin_above=margin_above,
            margin_below=margin_below,
        )

    def _result(self, estimate: float, tail: float, reason: str | None) -> LinearizedEstimate:
        share = abs(tail) / (abs(tail) + abs(estimate - tail)) if tail else 0.0
        return LinearizedEstimate(
            estimate, reason=reason, method="kaplan_meier", extrapolated=share
        )

    def _step_effect(self) -> float:
        """How much the value beyond the data owes to the features that move with the step."""
        if not (self.completion and self.open_weight):
            return 0
        weights = self.completion.weights
        columns = weights.columns[weights.table.any(axis=0)]
        is_of_step = step_features(self.problem, self.follow_up, columns)
        if not is_of_step.any():
            return 0
        chosen = np.flatnonzero(self.kaplan_meier.is_open_ended)
        values, pooled_values = (
            self._read(chosen, "phi_next", completion.weights)
            for completion in (self.completion, self.completion.without(is_of_step))
        )
        shares = self.kaplan_meier.weights[chosen] * self._discounts[chosen]
        return float(shares @ (values - pooled_values))

    @functools.cached_property
    def _discounts(self) -> Floats:
        """γᵗ at the end of each leg."""
        legs = self.kaplan_meier.legs
        return np.take(self.problem.options.gamma ** legs.stops.astype(float), legs.stages)

    @functools.cached_property
    def _values(self) -> Floats:
        """V at the end of each leg."""
        legs = self.kaplan_meier.legs
        values = np.zeros(len(legs.stages))
        if self.completion and len(self.read):
            found = self._read(self.read, "phi_next", self.completion.weights)
            mean = found.mean()
            values[self.valued] = mean
            values[self.read] = mean + (found - mean) * self._inflation
        return values

    @property
    def _inflation(self) -> float:
        """How many valued legs each that is read stands for."""
        return len(self.valued) / len(self.read)

    def _read(self, chosen: Indices, side: Side, weights: StepWeights) -> Floats:
        """V, as of the stop, of the state before or after the last step of the `chosen` legs."""
        legs = self.kaplan_meier.legs
        steps = legs.ends[chosen]
        return map_rows(self.problem.batches, legs.last_rows[chosen], side, weights.values, steps)

    def _terms(self, td_errors: Floats, drift: Drift) -> tuple[_Terms, _Terms | None]:
        """The terms of the error of Σ W·(TD error), and those of the drift's, if it has any."""
        kaplan_meier = self.kaplan_meier
        legs = kaplan_meier.legs
        sums = [(kaplan_meier.weights, td_errors)]
        if drift.gain:
            late_weights = drift.gain * drift.is_late * kaplan_meier.weights
            sums.append((late_weights, drift.gain * drift.residuals))
        # How much each of the sums changes with V at the end of each leg.
        factors = [self._discounts * (weights - legs.following(weights)) for weights, _ in sums]
        terms = [_Terms(kaplan_meier.influence(errors), np.empty(0)) for _, errors in sums]
        if self.problem.imputed:
            for each, factor in zip(terms, factors, strict=True):
                each.of_episodes[:] += self._donor_shift(factor)
        if self.completion and self.open_weight:
            gradients = sum_rows(
                self.problem.batches,
                legs.last_rows[self.read],
                "phi_next",
                self.completion.weights.gradient,
                legs.ends[self.read],
                np.column_stack([factor[self.read] * self._inflation for factor in factors]),
            )
            errors = map(self.completion.error, gradients)
            terms = [
                _Terms(own.of_episodes, error.influence, error.bias_correction)
                for own, error in zip(terms, errors, strict=True)
            ]
        return terms[0], terms[1] if drift.gain else None

    def _donor_shift(self, factors: Floats) -> Floats:
        """What moves the noise of each imputed state from its own episode to its donor's."""
        imputed_legs, donors, noise = self._imputation_noise
        n_episodes = len(self.follow_up.lengths)
        terms = factors[imputed_legs] * noise
        recipients = self.kaplan_meier.legs.episodes[imputed_legs]
        gained, lost = (np.bincount(each, terms, n_episodes) for each in (donors, recipients))
        return dense(gained - lost)

    @functools.cached_property
    def _imputation_noise(self) -> tuple[Indices, Indices, Floats]:
        """The valued legs that end in an imputed state, their donors, and the luck in their V."""
        legs = self.kaplan_meier.legs
        cut_off = self.read[legs.is_cut_off[self.read]]
        donors = np.full(len(self.follow_up.lengths), -1)
        rewards = np.zeros(len(donors))
        for imputed in self.problem.imputed:
            batch = self.follow_up.metadata[imputed.batch]
            donors[batch.episodes.number[imputed.rows]] = imputed.donors
            rewards[batch.episodes.number[imputed.rows]] = batch.rewards[imputed.rows]
        chosen = cut_off[donors[legs.episodes[cut_off]] >= 0]
        if not (self.completion and len(chosen)):
            return chosen[:0], chosen[:0], np.empty(0)
        values_before = self._read(chosen, "phi", self.completion.weights)
        episodes = legs.episodes[chosen]
        noise = donor_noise(self._values[chosen], values_before, rewards[episodes])
        return chosen, donors[episodes], noise


def _first_late_step(follow_up: FollowUp) -> int:
    return follow_up.n_observed_steps // 2


def _advice(follow_up: FollowUp) -> str:
    return f"The data can answer for a horizon of {follow_up.n_observed_steps:,} or less."
