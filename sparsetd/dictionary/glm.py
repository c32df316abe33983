"""Generalised linear models (Nelder and Wedderburn, 1972), by iteratively reweighted least squares.

The link "logit" is for a Bernoulli outcome. The link "log" is for a gamma one, whose errors are
relative, so that a few huge amounts do not decide the fit.
"""

from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.terms import LinearModel, Link, Term, Variables, inverse_link, term_values
from sparsetd.dictionary.search import Target
from sparsetd.dictionary.stepwise import least_squares

_NEWTON_STEPS = 25
_HALVINGS = 10
_TOLERANCE = 0.05
"""Newton's method stops when the log-likelihood gains less, which no test could tell from 0."""
_MIN_VARIANCE = 1e-6
"""Relative to the mean outcome. It keeps the working response finite where an outcome is
certain."""


class Glm:
    """A model of `outcome` on any terms. With the link "log", only its positive values count."""

    def __init__(self, link: Link, outcome: Floats, variables: Variables) -> None:
        self._link = link
        self._outcome = outcome
        self._variables = variables
        self._is_positive = outcome > 0
        mean = outcome.mean()
        odds = mean / (1 - mean) if link == "logit" else outcome[self._is_positive].mean()
        self._predictor = np.full(len(outcome), np.log(odds))

    @property
    def n_events(self) -> int:
        """How many rows inform the model: those of the rarer outcome, or the sizes if they vary."""
        n_positive = int(np.count_nonzero(self._is_positive))
        if self._link == "logit":
            return min(n_positive, len(self._is_positive) - n_positive)
        return n_positive if np.ptp(self._outcome[self._is_positive]) else 0

    def fit(self, terms: Sequence[Term]) -> LinearModel:
        """The maximum of the likelihood, starting near the last fit and halving harmful steps."""
        values = term_values(terms, self._variables)
        means = values.mean(axis=1)
        design = np.vstack([np.ones(len(self._outcome)), values - means[:, None]])
        _, precisions = self._working_response(self._predictor)
        weights = _weighted_fit(design, self._predictor, precisions)
        likelihood = self._log_likelihood(weights @ design)
        for _ in range(_NEWTON_STEPS):
            step = _weighted_fit(design, *self._working_response(weights @ design)) - weights
            for _ in range(_HALVINGS):
                gain = self._log_likelihood((weights + step) @ design) - likelihood
                if gain >= 0:
                    weights += step
                    likelihood += gain
                    break
                step /= 2
            if gain < _TOLERANCE:
                break
        self._predictor = weights @ design
        return LinearModel(
            link=self._link,
            terms=list(terms),
            weights=weights[1:].tolist(),
            intercept=weights[0] - weights[1:] @ means,
        )

    def target(self, terms: Sequence[Term]) -> Target:
        """The least squares that stand for the likelihood near the fit on `terms`."""
        self.fit(terms)
        return Target(*self._working_response(self._predictor))

    def _working_response(self, predictor: Floats) -> tuple[Floats, Floats]:
        """The target and the weights of the least squares that make one step of Fisher scoring."""
        expected = inverse_link(self._link, predictor)
        if self._link == "log":
            return predictor + self._outcome / expected - 1, self._is_positive.astype(float)
        variances = np.maximum(expected * (1 - expected), _MIN_VARIANCE * self._outcome.mean())
        return predictor + (self._outcome - expected) / variances, variances

    def _log_likelihood(self, predictor: Floats) -> float:
        if self._link == "log":
            return -float(
                (self._outcome / inverse_link("log", predictor) + predictor) @ self._is_positive
            )
        return float(self._outcome @ predictor - np.logaddexp(0, predictor).sum())


def _weighted_fit(design: Floats, target: Floats, precisions: Floats) -> Floats:
    roots = np.sqrt(precisions)
    return least_squares(design * roots, target * roots)
