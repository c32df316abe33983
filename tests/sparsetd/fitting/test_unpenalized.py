"""Columns that are free of the penalty, against scikit-learn and the equation as it is defined."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import ElasticNet

import sparsetd
from sparsetd.data.shape import form_of
from tests.support.decisions import chain_walk
from tests.support.problems import Problem
from tests.support.reference import violations

FREE = [1, 2, 3, 4]
SHAPES = {"tall": (300, 12, 1), "wide": (40, 400, 1), "sparse": (600, 300, 0.01)}


def problem(form, gamma, seed=0):
    """A constant, a category's three indicators, and numbers; the first of these hardly matters."""
    n, k, density = SHAPES[form]
    rng = np.random.default_rng(seed)
    states = rng.normal(1, 2, (n + 1, k)) * (rng.random((n + 1, k)) < density)
    states[:, 0] = 1
    states[:, 1:4] = np.eye(3)[rng.integers(3, size=n + 1)]
    states[:, 4:7] = rng.normal(1, 2, (n + 1, 3))
    rewards = states[:-1, 2:7] @ [0.5, 0, 0.05, 2, -1] + rng.normal(size=n)
    return Problem(
        states[:-1], states[1:], rewards, np.arange(n) % 5 == 4, np.arange(n) // 5, gamma
    )


def fit(p, form, **options):
    if form == "sparse":
        p = replace(p, phi=sp.csr_array(p.phi), phi_next=sp.csr_array(p.phi_next))
    assert form_of(*p.phi.shape, p.phi.size) == form
    return sparsetd.fit(**p.arrays(), gamma=p.gamma, **{"unpenalized": FREE} | options)


def residual(p, model):
    """That of the KKT conditions; under relax, of those of the free columns alone."""
    settings = model.settings
    w = model.weights
    td_errors = p.rewards + p.gamma * ~p.terminated * (p.phi_next @ w) - p.phi @ w
    unit = p.phi.std(axis=0) if settings["standardize"] else np.ones(len(w))
    unit[FREE] = 0
    pull = p.phi.T @ td_errors - settings["lambda"] * (1 - settings["alpha"]) * unit**2 * w
    misses = violations(pull, w, settings["lambda"] * settings["alpha"] * unit)
    return misses[FREE if settings["relax"] else slice(None)].max() / len(td_errors)


@pytest.mark.parametrize("form", SHAPES)
def test_regression_is_the_elastic_net_with_the_free_columns_partialled_out(form):
    p = problem(form, gamma=0)
    model = fit(p, form, lambda_=20, alpha=0.7, standardize=False)
    free = p.phi[:, FREE]
    both = np.column_stack([p.rewards, p.phi[:, 5:]])
    both -= free @ np.linalg.lstsq(free, both)[0]
    net = ElasticNet(20 / len(both), l1_ratio=0.7, fit_intercept=False, tol=1e-13, max_iter=10**5)
    others = net.fit(both[:, 1:], both[:, 0]).coef_
    own = np.linalg.lstsq(free, p.rewards - p.phi[:, 5:] @ others)[0]
    assert model.weights == pytest.approx([0, *own, *others], abs=1e-7)


@pytest.mark.parametrize("form", SHAPES)
@pytest.mark.parametrize(
    "options",
    [
        {"lambda_": 30, "method": "lasso_td"},
        {"lambda_": 30, "alpha": 0},
        {"lambda_": 30, "standardize": False},
        {"lambda_": 30, "solver": "admm"},
        {"lambda_": 30, "relax": 0.5},
        {"lambda_": 1e9},
        {},
        {"criterion": "ebic"},
    ],
    ids=str,
)
def test_the_fixed_point_holds_with_no_penalty_on_the_free_columns(form, options):
    p = problem(form, gamma=0.6)
    model = fit(p, form, **options)
    assert residual(p, model) < 1e-8
    assert model.weights[FREE].all()
    assert "empty_model" not in [diagnostic.code for diagnostic in model.diagnostics]
    if model.settings["lambda"]:
        assert "does not apply" in model.bound()["theorem"]["reason"]


def test_lstd_is_unchanged_and_is_what_a_huge_penalty_leaves():
    p = problem("tall", gamma=0.6)
    plain = fit(p, "tall", method="lstd", unpenalized=None)
    assert (fit(p, "tall", method="lstd").weights == plain.weights).all()
    assert fit(p, "tall", unpenalized=list(range(12))).weights == pytest.approx(plain.weights)
    on_free = fit(p, "tall", method="lstd", features=[0, *FREE])
    assert fit(p, "tall", lambda_=1e9).weights == pytest.approx(on_free.weights)


def patients(n=400, n_rare=1):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": np.arange(n) // 4, "terminated": np.arange(n) % 4 == 3})
    log["age"] = np.where(rng.random(n) < 0.1, np.nan, rng.normal(50, 10, n))
    log["ward"] = rng.choice(["icu", "general"], n)
    log.loc[log.index < n_rare, "ward"] = "rare"  # One fold's training rows lack it.
    log["pulse"] = rng.normal(size=n)
    log["action"] = rng.integers(2, size=n)
    log["reward"] = log["pulse"] + 0.02 * log["age"].fillna(0) * log["action"] + rng.normal(size=n)
    return sparsetd.read_table(log)


@pytest.mark.parametrize(
    ("unpenalized", "names"),
    [
        (["age"], {"age", "age missing"}),
        ([1], {"ward=icu", "ward=general", "ward=rare"}),
        (["age*pulse", "ward=icu"], {"age*pulse", "ward=icu"}),
    ],
)
def test_with_a_basis_a_column_stands_for_its_own_features(unpenalized, names):
    options = {"gamma": 0.5, "basis": "polynomial", "unpenalized": unpenalized}
    model = sparsetd.fit(patients(), lambda_=1e9, **options)
    assert {feature.name for feature in model.features} == {"constant", *names}
    chosen = sparsetd.fit(patients(), **options)
    assert {feature.stability for feature in chosen.features if feature.name in names} == {1}
    assert (sparsetd.fit(patients(), **chosen.settings).weights == chosen.weights).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unpenalized": ["agee"]}, "'agee', which is not a column"),
        ({"unpenalized": [-1]}, "index below 3"),
        ({"unpenalized": ["age"], "ignore": ["age"]}, "'age', which the fit leaves out"),
        ({"unpenalized": ["age"], "basis": "rbf"}, "'age', which has no term of its own"),
        ({"unpenalized": ["ward"], "basis": "one_hot"}, "'ward', which has no term of its own"),
    ],
)
def test_a_column_that_cannot_be_freed_is_refused(options, message):
    with pytest.raises(sparsetd.InputError, match=message):
        sparsetd.fit(patients(), gamma=0.5, **options)


def test_a_feature_that_is_left_out_is_refused():
    with pytest.raises(sparsetd.InputError, match="the fit leaves out"):
        fit(problem("tall", gamma=0.6), "tall", ignore=[4])


@pytest.mark.parametrize(
    "options", [{"policy": "logged"}, {"policy": "optimal"}, {"method": "fitted_q"}], ids=str
)
def test_action_values_under_a_huge_penalty_are_lstdq_on_the_free_columns(options):
    data = patients(n_rare=0)
    common = {"gamma": 0.5, "basis": "linear"} | options
    model = sparsetd.fit(data, lambda_=1e9, unpenalized=["age", "ward"], **common)
    expected = sparsetd.fit(data, lambda_=0, features=["age", "ward"], **common)
    states = pd.DataFrame({"age": [40, 60, None], "ward": ["icu", "general", "icu"], "pulse": 3})
    np.testing.assert_allclose(model.q(states), expected.q(states), rtol=0, atol=1e-6)


def test_a_table_of_action_values_can_be_freed():
    play = chain_walk(4, [2, 3]).play(100, 10)
    options = {"gamma": 0.9, "policy": "optimal", "basis": "one_hot"}
    expected = sparsetd.fit(**play, method="lstd", **options)
    names = sorted({feature.name for feature in expected.features})
    model = sparsetd.fit(**play, unpenalized=names, lambda_=1e3, **options)
    states = np.unique(play["observations"])[:, None]
    assert model.q(observations=states) == pytest.approx(expected.q(observations=states))
