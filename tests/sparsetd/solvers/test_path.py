"""`td_path`, and the cases where A + Aᵀ is indefinite or the equation has ties."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsetd
from tests.support.problems import Problem, complete_episodes, linear_system
from tests.support.reference import closed_form, drift, kkt_residual, lambda_grid


def solve(p, alpha, lambdas):
    """The path, with every row checked against the equation."""
    path = sparsetd.td_path(
        p.phi,
        p.phi_next,
        p.rewards,
        gamma=p.gamma,
        alpha=alpha,
        lambdas=lambdas,
        terminated=p.terminated,
    )
    for lam, weights in zip(path.lambdas, path.weights, strict=True):
        assert kkt_residual(p, weights, lam, alpha) <= 1e-9
    assert (path.stopped is None) == (len(path.weights) == len(lambdas))
    return path


@pytest.mark.parametrize(
    ("n", "k", "gamma"), [(200, 3000, 0.9), (600, 600, 0.9), (3000, 150, 0), (3000, 150, 0.9)]
)
@pytest.mark.parametrize("alpha", [0.5, 1])
def test_a_warm_path_equals_cold_starts(n, k, gamma, alpha):
    p = complete_episodes(n, k, gamma=gamma)
    lambdas = lambda_grid(p, alpha, 0.03, 30)
    path = solve(p, alpha, lambdas)
    assert path.stopped is None
    assert not path.weights[0].any()
    np.testing.assert_allclose(
        solve(p, alpha, lambdas[-1:]).weights[0], path.weights[-1], atol=1e-6
    )


def test_lambdas_come_back_in_the_order_given():
    p = complete_episodes(200, 20)
    path = solve(p, 0.5, [3, 0, 1e9, 30, 3])
    assert path.lambdas.tolist() == [3, 0, 1e9, 30, 3]
    np.testing.assert_allclose(path.weights[1], closed_form(p), atol=1e-10)


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_the_path_is_followed_through_folds(alpha):
    for seed in range(4):
        p = linear_system(400, 200, gamma=0.9, episode_length=1, seed=seed)
        matrix = p.phi.T @ drift(p)
        assert np.linalg.eigvalsh(matrix + matrix.T).min() < 0
        assert solve(p, alpha, lambda_grid(p, alpha, 0.2, 12)).stopped is None


def test_where_there_is_no_solution_the_solved_part_is_kept():
    # One row with A = -0.8 and b = 1: below λ = 1 no weight meets the conditions.
    p = Problem(np.ones((1, 1)), np.full((1, 1), 2), np.ones(1), np.zeros(1, bool), None, 0.9)
    path = solve(p, 1, [2, 1.5, 0.5])
    assert path.lambdas.tolist() == [2, 1.5]
    assert "lambda = 0.5" in path.stopped


@pytest.mark.slow
def test_a_failed_fit_names_a_lambda_that_works():
    p = linear_system(100, 500, gamma=0.99, episode_length=1)
    options = p.arrays() | {"gamma": 0.99, "method": "lasso_td"}
    with pytest.raises(sparsetd.FitError) as failure:
        sparsetd.fit(**options, lambda_=2)
    smallest = float(re.search(r"smallest lambda solved is (\S+)\.", str(failure.value))[1])
    model = sparsetd.fit(**options, lambda_=smallest)
    assert kkt_residual(p, model.weights, smallest, 1, standardize=True) <= 1e-9
    with pytest.raises(sparsetd.FitError, match='solver "auto"'):
        sparsetd.fit(**options, lambda_=2, solver="admm")


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_bairds_counterexample(alpha):
    phi = np.c_[2 * np.eye(7), np.ones(7)]
    phi[6, 6:] = 1, 2
    p = Problem(phi, phi[[6] * 7], np.ones(7), np.zeros(7, bool), np.arange(7), 0.99)
    path = solve(p, alpha, lambda_grid(p, alpha, 1e-4, 30))
    assert path.stopped is None
    for reward in (0, 1):
        model = sparsetd.fit(
            **p.arrays() | {"rewards": reward * p.rewards}, gamma=0.99, method="lstd"
        )
        np.testing.assert_allclose(model.value(phi), 100 * reward, atol=1e-8)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 1]), st.integers(3, 60), st.integers(2, 12))
def test_ties_between_duplicate_and_one_hot_columns(seed, alpha, n, n_states):
    rng = np.random.default_rng(seed)
    states = np.eye(n_states)
    features = np.c_[states, states[:, :2], np.ones(n_states), states[:, 0] + states[:, 1]]
    walk = features[rng.integers(n_states, size=n + 1)]
    p = Problem(walk[:-1], walk[1:], np.ones(n), np.arange(n) == n - 1, None, 0.9)
    p = replace(p, rewards=rng.choice([1.0, 1, 2], n))
    assert solve(p, alpha, lambda_grid(p, alpha, 1e-4, 12)).stopped is None


@pytest.mark.parametrize(
    "change",
    [{"lambdas": []}, {"lambdas": [-1]}, {"lambdas": [np.nan]}, {"alpha": 2}, {"gamma": 1}],
)
def test_bad_arguments(change):
    arguments = {"gamma": 0.9, "alpha": 0.5, "lambdas": [1]} | change
    with pytest.raises(sparsetd.InputError, match=next(iter(change))):
        sparsetd.td_path([[1]], [[1]], [1], **arguments)
