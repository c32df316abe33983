"""The search sums over distinct states. Here the same quantities are summed row by row."""

import numpy as np
import pytest
from scipy.optimize import minimize

from sparsetd.bases.inputs import Inputs
from sparsetd.bases.terms import Factor, Variables, term_values
from sparsetd.dictionary.design import Design, Fit
from sparsetd.dictionary.glm import Glm
from sparsetd.dictionary.shortlist import Shortlister
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.tables import FactorStore

N = 600
STARTS = np.arange(0, N, 12)
VALUES = np.random.default_rng(0).integers(5, size=(N, 3)).astype(float)
ROWS = Variables(VALUES, Inputs(names=[], used=[]))
X, Y, Z = (Factor(variable=j, shape="line", high=4) for j in range(3))
HINGE = Factor(variable=0, shape="below", origin=2, high=2)
TARGET = VALUES[:, 1] * VALUES[:, 2] + VALUES[:, 0] ** 2 + np.random.default_rng(1).normal(size=N)
WEIGHTS = {"none": None, "some_zero": np.random.default_rng(2).random(N) * (VALUES[:, 1] != 2)}


def residuals(columns, target, weights):
    """Those of weighted least squares on a constant and `columns`, times the weights' roots."""
    roots = np.sqrt(weights)
    design = np.vstack([np.ones(N), *columns]) * roots
    return target * roots - np.linalg.lstsq(design.T, target * roots)[0] @ design


def test_states_are_told_apart_by_their_last_bit():
    values = np.array([[1, 2], [2, 1], [1, np.nextafter(2, 3)], [2, 1], [1, 2]])
    states = DistinctStates.of(Variables(values, Inputs(names=[], used=[])), np.array([0]))
    assert states.of_row.tolist() == [0, 1, 2, 1, 0]
    assert states.variables[0].tolist() == [1, 2, 1]


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_a_regression_has_the_cross_products_of_the_rows(weights):
    design = Design(DistinctStates.of(ROWS, STARTS), weights)
    regression = Fit(design, [(X,), (Y,)], TARGET).regression(design.columns([(HINGE,), (Y, Z)]))

    weights = np.ones(N) if weights is None else weights
    values = term_values([(X,), (Y,), (HINGE,), (Y, Z)], ROWS)
    columns = np.array([residuals([], row, weights) for row in values])
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    target = residuals([], TARGET, weights)
    errors = residuals(values[:2], TARGET, weights) / np.linalg.norm(target)
    scores = np.add.reduceat(columns * errors, STARTS, axis=1)
    assert regression.gram == pytest.approx(columns @ columns.T)
    assert regression.target == pytest.approx(columns @ target / np.linalg.norm(target))
    assert regression.meat == pytest.approx(scores @ scores.T)
    assert regression.variance == pytest.approx(np.mean(errors[weights > 0] ** 2))


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_a_factor_is_ranked_by_the_squares_that_it_would_explain(weights):
    states = DistinctStates.of(ROWS, STARTS)
    tables = FactorStore(states).tables([{X: 0, Z: 0}, {HINGE: 0}], additive={Z: 0})
    shortlister = Shortlister(Fit(Design(states, weights), [(X,)], TARGET), states)
    *_, statistics = (shortlister.shortlist(table, parents=[]) for table in tables)

    weights = np.ones(N) if weights is None else weights
    before = residuals([VALUES[:, 0]], TARGET, weights)
    assert set(statistics) == {(Z,), (HINGE,)}
    for (factor,), statistic in statistics.items():
        after = residuals([VALUES[:, 0], factor.values(ROWS)], TARGET, weights)
        explained = before @ before - after @ after
        assert statistic == pytest.approx(explained / np.mean(before[weights > 0] ** 2), rel=1e-3)


@pytest.mark.parametrize("link", ["logit", "log"])
def test_a_glm_maximises_the_likelihood_of_the_rows(link):
    rng = np.random.default_rng(3)
    occurs = rng.random(N) < (1 + VALUES[:, 0]) / 7
    outcome = occurs * (1.0 if link == "logit" else rng.gamma(2, 1 + VALUES[:, 1]))

    def loss(weights):
        predictor = weights[0] + VALUES[:, :2] @ weights[1:]
        if link == "logit":
            return np.sum(np.logaddexp(0, predictor) - outcome * predictor)
        return np.sum((outcome * np.exp(-predictor) + predictor)[occurs])

    model = Glm(link, outcome, DistinctStates.of(ROWS, STARTS)).fit([(X,), (Y,)])
    best = minimize(loss, np.zeros(3))
    assert loss(np.array([model.intercept, *model.weights])) == pytest.approx(best.fun, abs=0.01)
