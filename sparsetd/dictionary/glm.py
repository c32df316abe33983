"""Generalised linear models (Nelder and Wedderburn, 1972), by iteratively reweighted least squares.

The link "logit" is for a Bernoulli outcome. The link "log" is for a gamma one, whose errors are
relative, so that a few huge amounts do not decide the fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, dense, row_slices
from sparsetd.bases.terms import LinearModel, Link, Term, inverse_link, term_values
from sparsetd.dictionary.design import Target
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.stepwise import ridged

_NEWTON_STEPS = 25
_HALVINGS = 10
_TOLERANCE = 0.05
"""Newton's method stops when the log-likelihood gains less, which no test could tell from 0."""
_MIN_VARIANCE = 1e-6
"""Relative to the mean outcome. It keeps the working response finite where an outcome is
certain."""


@dataclass(frozen=True)
class _Point:
    """A linear predictor for each state, and what follows from it."""

    predictor: Floats
    expected: Floats
    log_likelihood: float


class Glm:
    """A model of `outcome` on any terms. With the link "log", only its positive values count.

    The likelihood depends on the rows through each state's number of trials and sum of outcomes.
    """

    def __init__(self, link: Link, outcome: Floats, states: DistinctStates) -> None:
        self._link = link
        self._outcome = outcome
        self._states = states
        self._is_positive = dense(outcome > 0)
        self._trials = states.counts if link == "logit" else states.totals(self._is_positive)
        self._sums = states.totals(outcome)
        mean = outcome.sum() / self._trials.sum()
        self._min_variance = _MIN_VARIANCE * mean
        odds = mean / (1 - mean) if link == "logit" else mean
        self._fitted = self._point(np.full(len(states), np.log(odds)))

    @property
    def n_events(self) -> int:
        """How many rows inform the model: those of the rarer outcome, or the sizes if they vary."""
        n_positive = int(np.count_nonzero(self._is_positive))
        if self._link == "logit":
            return min(n_positive, len(self._is_positive) - n_positive)
        return n_positive if np.ptp(self._outcome[self._outcome > 0]) else 0

    def fit(self, terms: Sequence[Term]) -> LinearModel:
        """The maximum of the likelihood, starting near the last fit and halving harmful steps."""
        states = self._states
        design = np.empty((1 + len(terms), len(states)))
        design[0] = 1
        values = term_values(terms, states.variables, out=design[1:])
        means = values @ states.counts / states.n_rows
        values -= means[:, None]
        precisions = self._trials * self._variances(self._fitted)
        weights = _solve_weighted(design, precisions, precisions * self._fitted.predictor)
        point = self._point(weights @ design)
        for _ in range(_NEWTON_STEPS):
            step = self._scoring_step(design, point) - weights
            for _ in range(_HALVINGS):
                tried = self._point((weights + step) @ design)
                gain = tried.log_likelihood - point.log_likelihood
                if gain >= 0:
                    weights += step
                    point = tried
                    break
                step /= 2
            if gain < _TOLERANCE:
                break
        self._fitted = point
        return LinearModel(
            link=self._link,
            terms=list(terms),
            weights=weights[1:].tolist(),
            intercept=weights[0] - weights[1:] @ means,
        )

    def target(self, terms: Sequence[Term]) -> Target:
        """The least squares that stand for the likelihood near the fit on `terms`."""
        self.fit(terms)
        of_row = self._states.of_row
        predictor = self._fitted.predictor[of_row]
        expected = self._fitted.expected[of_row]
        if self._link == "log":
            return Target(predictor + self._outcome / expected - 1, self._is_positive)
        variances = self._variances(self._fitted)[of_row]
        return Target(predictor + (self._outcome - expected) / variances, variances)

    def _point(self, predictor: Floats) -> _Point:
        expected = inverse_link(self._link, predictor)
        if self._link == "log":
            log_likelihood = -(self._sums / expected).sum() - self._trials @ predictor
        else:
            softplus = np.maximum(predictor - np.log(expected), 0)  # log(1 + eᵖ) for predictor p.
            log_likelihood = self._sums @ predictor - self._trials @ softplus
        return _Point(predictor, expected, float(log_likelihood))

    def _variances(self, point: _Point) -> Floats:
        """The weight of one trial in each state."""
        if self._link == "log":
            return np.ones(len(self._states))
        return np.asarray(np.maximum(point.expected * (1 - point.expected), self._min_variance))

    def _scoring_step(self, design: Floats, point: _Point) -> Floats:
        """The weights after one step of Fisher scoring from `point`."""
        scores = self._sums - self._trials * point.expected
        if self._link == "log":
            scores /= point.expected
        precisions = self._trials * self._variances(point)
        return _solve_weighted(design, precisions, precisions * point.predictor + scores)


def _solve_weighted(design: Floats, precisions: Floats, weighted_target: Floats) -> Floats:
    """Weighted least squares on the rows of `design`, a piece at a time so as to stay in cache."""
    roots = np.sqrt(precisions)
    gram = np.zeros((len(design), len(design)))
    for part in row_slices(len(roots), len(design), cells=1 << 16):
        weighted = design[:, part] * roots[part]
        gram += weighted @ weighted.T
    return np.linalg.solve(ridged(gram), design @ weighted_target)
