"""Weights that make up for dropout that the features explain (Robins and Finkelstein, 2000).

At each stop, the chance p of being cut off is logistic, with an intercept for the stop and a few
terms of the state. A leg then weighs Π 1/(1 − p) over its episode's earlier stops. The terms are
chosen by forward selection with score tests, so where the features predict nothing all legs of a
stage weigh the same, as in the plain Kaplan–Meier estimate.
"""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit, ndtri

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, reciprocal
from sparsetd.estimation.problem import Problem
from sparsetd.inference.completion import StepWeights
from sparsetd.statistics.clusters import MAX_ROWS_BY_EPISODE
from sparsetd.statistics.follow_up import Legs
from sparsetd.statistics.row_reading import Side, map_rows

_MAX_COLUMNS = 15
"""Dropout biases the value only through what bears on it, so the most important features do."""

_MAX_TERMS = 10
_DROPOUTS_PER_TERM = 10
"""The usual rule for a logistic regression."""

_FALSE_ALARM_RATE = 0.05
"""The chance that a round of selection adds a term of no use, which costs only a little noise."""

_SAMPLED_LEGS = 4000
"""In large data, terms are chosen on about this many legs that are cut off, and as many others."""

_MAX_DEVIATIONS = 4
"""Features are clipped to this many standard deviations, so that no outlier decides a slope."""

_RIDGE = 0.1
"""Keeps the slopes finite where a term tells the dropouts apart perfectly."""

_NEWTON_STEPS = 25
_MAX_NEWTON_CHANGE = 3
_NEWTON_TOLERANCE = 1e-6
"""The most that a step may change any log odds, and the change at which the steps stop."""

_MAX_RELATIVE_WEIGHT = 20
"""No leg weighs more than this many times the Kaplan–Meier weight. V answers for the rest."""


def dropout_weights(
    problem: Problem, legs: Legs, n_observed_steps: int, values: StepWeights
) -> Floats | None:
    """The relative weight of each leg; None if the features do not predict dropout."""
    is_risky = (legs.stage_sums(dense(legs.is_cut_off)) > 0) & (legs.stops < n_observed_steps)
    at_risk = np.flatnonzero(legs.goes_on & is_risky[legs.stages])
    is_cut_off = legs.is_cut_off[at_risk]
    max_terms = min(_MAX_TERMS, int(is_cut_off.sum()) // _DROPOUTS_PER_TERM)
    if not max_terms:
        return None

    sample = at_risk if len(at_risk) <= MAX_ROWS_BY_EPISODE else at_risk[_case_control(is_cut_off)]
    read = functools.partial(map_rows, problem.batches, side=_deciding_state(problem, legs))
    columns = _important_columns(problem, values)
    measures = read(legs.last_rows[sample], function=functools.partial(_measures, values, columns))
    terms = _Terms(values, columns, measures.mean(axis=0), reciprocal(measures.std(axis=0)))
    chosen, model = _forward_select(_Stops.of(legs, sample), terms.of_measures(measures), max_terms)
    if not chosen:
        return None
    if len(sample) < len(at_risk):
        design = read(legs.last_rows[at_risk], function=functools.partial(terms.of_states, chosen))
        model = _Logistic.fit(_Stops.of(legs, at_risk), design)
    return _cumulative_weights(legs, at_risk, model)


def _deciding_state(problem: Problem, legs: Legs) -> Side:
    """The last state that was seen: the next one, unless most of those are imputed."""
    n_imputed = sum(len(imputed.rows) for imputed in problem.imputed)
    return "phi" if 2 * n_imputed > np.count_nonzero(legs.is_cut_off) else "phi_next"


def _case_control(is_cut_off: Mask) -> Indices:
    """A sample of each kind of leg. Such sampling changes only a logistic model's intercepts."""
    rng = np.random.default_rng(0)
    kinds = np.flatnonzero(is_cut_off), np.flatnonzero(~is_cut_off)
    samples = [rng.choice(kind, min(len(kind), _SAMPLED_LEGS), replace=False) for kind in kinds]
    return np.sort(np.concatenate(samples))


def _important_columns(problem: Problem, values: StepWeights) -> Indices:
    deviation = problem.statistics.features.deviation
    importance = np.zeros(len(deviation))
    importance[values.columns] = np.abs(values.table[0]) * deviation[values.columns]
    varying = np.flatnonzero(problem.used & (deviation > 0))
    return np.sort(varying[np.argsort(-importance[varying], kind="stable")[:_MAX_COLUMNS]])


def _measures(values: StepWeights, columns: Indices, phi: Matrix) -> Floats:
    """The states' features on `columns`, and their values as first states."""
    first_values = values.values(phi, np.zeros(phi.shape[0], int))
    return np.column_stack([dense(phi[:, columns]), first_values])


@dataclass(frozen=True)
class _Terms:
    """For each standardized measure z: z, z², and ramps in z and in |z| that level off."""

    values: StepWeights
    columns: Indices
    means: Floats
    scales: Floats

    def of_measures(self, measures: Floats) -> Floats:
        z = np.clip((measures - self.means) * self.scales, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        ramps = [np.clip(z - knot, 0, 1) for knot in (-2, -1, 0, 1)]
        outward_ramps = [np.clip(np.abs(z) - knot, 0, 0.5) for knot in (0.5, 1, 1.5)]
        return np.hstack([z, z**2, *ramps, *outward_ramps])

    def of_states(self, chosen: list[int], phi: Matrix) -> Floats:
        return self.of_measures(_measures(self.values, self.columns, phi))[:, chosen]


@dataclass(frozen=True)
class _Stops:
    """The stop at which each of some legs is at risk, and whether it is cut off there."""

    labels: Indices
    outcomes: Floats

    @classmethod
    def of(cls, legs: Legs, chosen: Indices) -> _Stops:
        return cls(legs.stages[chosen], dense(legs.is_cut_off[chosen]))

    def means(self, matrix: Floats, weights: Floats) -> Floats:
        """For each leg, the weighted mean of the rows of `matrix` at its stop."""
        shares = weights * reciprocal(dense(np.bincount(self.labels, weights)))[self.labels]
        averaging = sp.csc_array((shares, self.labels, np.arange(len(shares) + 1)))
        return dense(averaging @ matrix)[self.labels]

    @functools.cached_property
    def rates(self) -> Floats:
        """For each leg, the share that is cut off at its stop."""
        return self.means(self.outcomes, np.ones(len(self.labels)))


@dataclass(frozen=True)
class _Logistic:
    """A logistic regression with an intercept for each stop."""

    stops: _Stops
    design: Floats
    chances: Floats

    @classmethod
    def fit(cls, stops: _Stops, design: Floats) -> _Logistic:
        """By Newton's method, with the intercepts eliminated by centring within the stops."""
        log_odds = logit(stops.rates)
        slopes = np.zeros(design.shape[1])
        for _ in range(_NEWTON_STEPS):
            chances = expit(log_odds)
            variances = chances * (1 - chances)
            residuals = stops.outcomes - chances
            centred = design - stops.means(design, variances)
            step = np.linalg.solve(
                _information(centred, variances), residuals @ centred - _RIDGE * slopes
            )
            change = centred @ step + stops.means(residuals * reciprocal(variances), variances)
            largest = float(np.abs(change).max())
            if largest < _NEWTON_TOLERANCE:
                break
            damping = min(1, _MAX_NEWTON_CHANGE / largest)
            slopes += damping * step
            log_odds += damping * change
        return cls(stops, design, expit(log_odds))

    def score_tests(self, candidates: Floats) -> Floats:
        """Rao's (1948) z statistic for adding each column of `candidates`."""
        variances = self.chances * (1 - self.chances)
        centred = self.design - self.stops.means(self.design, variances)
        novel = candidates - self.stops.means(candidates, variances)
        if centred.size:
            covariances = (centred.T * variances) @ novel
            novel -= centred @ np.linalg.solve(_information(centred, variances), covariances)
        scores = (self.stops.outcomes - self.chances) @ novel
        return np.asarray(np.abs(scores) / np.sqrt(variances @ novel**2 + _RIDGE))


def _information(centred: Floats, variances: Floats) -> Floats:
    return np.asarray((centred.T * variances) @ centred + _RIDGE * np.eye(centred.shape[1]))


def _forward_select(
    stops: _Stops, candidates: Floats, max_terms: int
) -> tuple[list[int], _Logistic]:
    """The columns of `candidates` that pass a Bonferroni test in turn, and the model on them."""
    threshold = -ndtri(_FALSE_ALARM_RATE / (2 * candidates.shape[1]))
    chosen: list[int] = []
    model = _Logistic(stops, candidates[:, chosen], stops.rates)
    while len(chosen) < max_terms:
        z = model.score_tests(candidates)
        z[chosen] = 0
        if z.max() < threshold:
            break
        chosen.append(int(z.argmax()))
        model = _Logistic.fit(stops, candidates[:, chosen])
    return chosen, model


def _cumulative_weights(legs: Legs, at_risk: Indices, model: _Logistic) -> Floats:
    """Π (1 − the stop's rate)/(1 − p) over each leg's earlier stops, up to the limit."""
    stayed = ~legs.is_cut_off[at_risk]
    chances = np.minimum(model.chances[stayed], 1 - np.finfo(float).eps)
    log_factors = np.zeros(len(legs.stages))
    log_factors[at_risk[stayed]] = np.log1p(-model.stops.rates[stayed]) - np.log1p(-chances)
    running_sums = np.cumsum(legs.previous(log_factors))
    log_weights = running_sums - running_sums[legs.stages == 0][legs.episodes]
    return np.asarray(np.exp(np.minimum(log_weights, np.log(_MAX_RELATIVE_WEIGHT))))
