"""Scores: generalised linear models (Nelder and Wedderburn, 1972) of the very next step.

The risk of ending is a discrete-time hazard model (Cox, 1972). The size of a reward that keeps one
sign is a quasi-Poisson model, in which effects multiply, as a rate of purchase does a basket. Each
finds from a likelihood, and in one variable, what least squares on returns would need many terms
and far more data for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.special import xlogy

from sparsetd._utils.arrays import Floats, dense
from sparsetd.bases.terms import Score, Term, Variables, inverse_link, term_values
from sparsetd.data.trajectories import Trajectories
from sparsetd.dictionary.search import Target, TermSearch
from sparsetd.dictionary.tables import FactorTable
from sparsetd.dictionary.stepwise import least_squares
from sparsetd.errors import listing

Link = Literal["logit", "log"]

_MIN_EVENTS = 20
_EVENTS_PER_TERM = 10
"""The usual rule for a regression on events (Peduzzi et al., 1996)."""
_MAX_TERMS = 24
_NEWTON_STEPS = 25
_HALVINGS = 10
_TOLERANCE = 1e-4
"""Newton's method stops when the log-likelihood gains less than this share of the outcomes' sum."""
_MIN_WEIGHT = 1e-6
"""Relative to the mean outcome. It keeps the working response finite where an outcome is certain."""
_NAMED_VARIABLES = 3


def find_scores(tables: Sequence[FactorTable], rows: Trajectories, names: Sequence[str]) -> Iterator[Score]:
    """The scores that depend on two variables or more. Curves serve as well for one."""
    outcomes: list[tuple[str, Link, Floats]] = [("risk of ending", "logit", dense(rows.terminated))]
    if rows.rewards.min() >= 0 or rows.rewards.max() <= 0:
        title = "expected reward" if rows.rewards.min() >= 0 else "expected cost"
        outcomes.append((title, "log", np.abs(rows.rewards)))
    for title, link, outcome in outcomes:
        n_events = min(np.count_nonzero(outcome), np.count_nonzero(outcome != outcome.max()))
        if n_events < _MIN_EVENTS:
            continue
        max_terms = min(n_events // _EVENTS_PER_TERM, _MAX_TERMS)
        model = _Glm(link, outcome, tables[0].variables)
        search = TermSearch([], max_terms=max_terms, max_degree=2)
        search.grow(tables, [model.target])
        terms = search.terms
        variables = dict.fromkeys(factor.variable for term in terms for factor in term)
        if len(variables) > 1:
            weights = model.fit(terms)
            sources = listing(dict.fromkeys(names[j] for j in variables), _NAMED_VARIABLES)
            yield Score(
                name=f"{title} (from {sources})",
                link=link,
                terms=terms,
                weights=weights[1:].tolist(),
                intercept=weights[0],
            )


class _Glm:
    """A generalised linear model of `outcome`, fitted by maximum likelihood to any terms."""

    def __init__(self, link: Link, outcome: Floats, variables: Variables) -> None:
        self._link = link
        self._outcome = outcome
        self._variables = variables
        mean = outcome.mean()
        self._predictor = np.full(len(outcome), np.log(mean / (1 - mean) if link == "logit" else mean))

    def fit(self, terms: Sequence[Term]) -> Floats:
        """The intercept and then the terms' weights."""
        values = term_values(terms, self._variables)
        means = values.mean(axis=1)
        design = np.vstack([np.ones(len(self._outcome)), values - means[:, None]])
        roots = np.sqrt(_working_response(self._link, self._outcome, self._predictor)[1])
        start = least_squares(design * roots, self._predictor * roots)
        weights = _maximise_likelihood(self._link, self._outcome, design, start)
        self._predictor = weights @ design
        return np.append(weights[0] - weights[1:] @ means, weights[1:])

    def target(self, terms: Sequence[Term]) -> Target:
        """The least squares that stand for the likelihood near the fit on `terms`."""
        self.fit(terms)
        return Target(*_working_response(self._link, self._outcome, self._predictor))


def _maximise_likelihood(link: Link, outcome: Floats, design: Floats, weights: Floats) -> Floats:
    """Iteratively reweighted least squares from `weights`, halving any step that does harm."""
    likelihood = _log_likelihood(link, outcome, weights @ design)
    for _ in range(_NEWTON_STEPS):
        response, precisions = _working_response(link, outcome, weights @ design)
        roots = np.sqrt(precisions)
        step = least_squares(design * roots, response * roots) - weights
        for _ in range(_HALVINGS):
            gain = _log_likelihood(link, outcome, (weights + step) @ design) - likelihood
            if gain >= 0:
                weights = weights + step
                likelihood += gain
                break
            step /= 2
        if gain < _TOLERANCE * outcome.sum():
            break
    return weights


def _working_response(link: Link, outcome: Floats, predictor: Floats) -> tuple[Floats, Floats]:
    """The target and the weights of the least squares that stand for one Newton step."""
    expected = inverse_link(link, predictor)
    variances = expected * (1 - expected) if link == "logit" else expected
    variances = np.maximum(variances, _MIN_WEIGHT * outcome.mean())
    return predictor + (outcome - expected) / variances, variances


def _log_likelihood(link: Link, outcome: Floats, predictor: Floats) -> float:
    normaliser = np.logaddexp(0, predictor) if link == "logit" else inverse_link(link, predictor)
    return float(outcome @ predictor.clip(max=100) - normaliser.sum())
