"""Choosing λ, α and relax."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import sparsetd
from sparsetd.estimation.problem import Problem
from sparsetd.readers.arrays import checked_transitions
from sparsetd.selection.folds import N_FOLDS, Folds
from sparsetd.statistics.sufficient import accumulate_statistics
from tests.support.problems import complete_episodes, linear_system, random_mdp
from tests.support.reference import drift, kkt_residual

SHAPES = {
    "tall": lambda: linear_system(600, 40, episode_length=10),
    "long": lambda: linear_system(24_000, 12),
    "wide": lambda: complete_episodes(150, 260),
    "sparse": lambda: sparse(random_mdp(1500, 10, n_states=40)),
    "one trajectory": lambda: random_mdp(800, 800, k=6, n_noise=10),
}


def sparse(p):
    return replace(p, phi=sp.csr_array(p.phi), phi_next=sp.csr_array(p.phi_next))


def fit(p, **options):
    return sparsetd.fit(**p.arrays(), **{"gamma": p.gamma} | options)


@pytest.mark.parametrize("criterion", ["cv", "ebic"])
def test_the_choice_finds_the_true_features_and_beats_lstd(criterion):
    p = linear_system(2000, 150, seed=3)
    model = fit(p, criterion=criterion)
    assert p.error(model.weights) < 0.6 * p.error(fit(p, method="lstd").weights)
    strong = np.flatnonzero(np.abs(np.linalg.lstsq(p.test_phi, p.test_values)[0]) > 1)
    stability = {feature.index: feature.stability for feature in model.features}
    assert len(strong) > 3
    assert {stability[j] for j in strong} <= ({0.8, 1.0} if criterion == "cv" else {None})


@pytest.mark.parametrize("criterion", ["cv", "ebic"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_settings_reproduce_the_best_point_of_the_path(shape, criterion):
    p = SHAPES[shape]()
    model = fit(p, criterion=criterion)
    (chosen,) = (point for point in model.path if point.chosen)
    assert chosen.score == pytest.approx(min(point.score for point in model.path))
    assert (chosen.lambda_, chosen.relax) == (model.settings["lambda"], model.settings["relax"])
    np.testing.assert_array_equal(chosen.weights, model.weights[chosen.indices])
    np.testing.assert_array_equal(fit(p, **model.settings).weights, model.weights)
    assert model.path[-1].lambda_ == 0
    assert model.path[0].n_selected <= 1


def test_every_point_of_the_path_solves_its_equation_and_has_its_freedom():
    p = SHAPES["tall"]()
    matrix, scale = p.phi.T @ drift(p), p.phi.var(axis=0)
    points = [point for point in fit(p).path if not point.relax and point.n_selected]
    assert len({point.alpha for point in points if point.lambda_}) == 2
    for point in points:
        weights, on = np.zeros(40), point.indices
        weights[on] = point.weights
        assert kkt_residual(p, weights, point.lambda_, point.alpha, standardize=True) < 1e-9
        block, ridge = matrix[np.ix_(on, on)], point.lambda_ * (1 - point.alpha) * scale[on]
        expected = np.trace(np.linalg.solve(block + np.diag(ridge), block))
        assert point.degrees_of_freedom == pytest.approx(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_folds_are_whole_episodes_and_their_systems_match_the_rows(shape):
    p = SHAPES[shape]()
    batches, k = [checked_transitions(**p.arrays())], p.phi.shape[1]
    options = sparsetd.FitOptions(gamma=p.gamma, standardize=False)
    problem = Problem(batches, accumulate_statistics(batches), [""] * k, options)
    folds, frame = Folds(problem), problem.system.standardizer
    ((_, labels),) = folds.labelled_batches
    if p.episode.max():
        assert all(np.ptp(labels[p.episode == e]) == 0 for e in range(p.episode.max() + 1))
    else:
        assert np.count_nonzero(np.diff(labels)) < 40
    phi, d = (m.toarray() if sp.issparse(m) else m for m in (p.phi, drift(p)))
    weights = np.random.default_rng(0).standard_normal((3, k))
    for fold in range(N_FOLDS):
        out, system = labels == fold, folds.training(fold)
        assert 0.1 < out.mean() < 0.3
        gradient = system.b - system.product(frame.from_weights(weights[0]))
        expected = phi[~out].T @ (p.rewards - d @ weights[0])[~out]
        np.testing.assert_allclose(gradient * frame.reward_norm, expected * frame.scale, atol=1e-9)
        held = folds.held_out(fold, sp.csr_array(weights))
        values, errors = (
            phi[out] @ weights.T - problem.constant_value,
            p.rewards[out, None] - d[out] @ weights.T,
        )
        np.testing.assert_allclose(held.gram[1:, 1:], values.T @ values)
        np.testing.assert_allclose(
            held.target[1:, None] - held.td_matrix[1:, 1:], values.T @ errors
        )


def test_the_seed_decides_the_folds():
    p = SHAPES["tall"]()
    first, again, other = ([c.score for c in fit(p, seed=seed).path] for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("factor", "method"), [(1e-90, "elastic_net_td"), (1e6, "elastic_net_td"), (1e90, "lasso_td")]
)
def test_the_unit_of_reward_does_not_change_the_choice(factor, method):
    p = SHAPES["one trajectory"]()
    plain, scaled = (fit(replace(p, rewards=p.rewards * f), method=method) for f in (1, factor))
    np.testing.assert_allclose(scaled.weights / factor, plain.weights, atol=1e-6)
    assert len(scaled.diagnostics) == len(plain.diagnostics)


def test_the_grid_extends_to_features_far_weaker_than_the_first():
    p, rng = linear_system(1000, 300, gamma=0), np.random.default_rng(0)
    rewards = p.phi[:, [0, 50, 100]] @ [1000, 1, 1] + 0.1 * rng.standard_normal(1000)
    model = fit(replace(p, rewards=rewards), method="lasso_td")
    np.testing.assert_allclose(model.weights[[0, 50, 100]], [1000, 1, 1], atol=0.03)
    assert model.n_selected < 100


@pytest.mark.parametrize(
    "given", [{"alpha": 0.3}, {"alpha": 0}, {"relax": 0.25}, {"method": "lasso_td", "relax": 0}]
)
def test_what_is_given_is_kept(given):
    model = fit(SHAPES["tall"](), **given)
    assert model.settings == model.settings | given


def test_a_list_is_chosen_from():
    model = fit(SHAPES["tall"](), lambda_=np.array([1e5, 30, 0.01]), alpha=1, relax=0)
    assert [point.lambda_ for point in model.path] == [1e5, 30, 0.01]
    assert model.settings["lambda"] == 30


@pytest.mark.parametrize("criterion", ["cv", "ebic"])
@pytest.mark.parametrize("n", [1, 4, 5, 9, 60])
@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_data_with_nothing_to_choose_still_fits(n, reward, criterion):
    phi = np.ones((n, 2))
    model = sparsetd.fit(phi, phi, np.full(n, reward), gamma=0.9, criterion=criterion)
    assert model.value([1, 1]) == pytest.approx(10 * reward)
    assert model.policy_value.interval is None


def test_too_few_rows_give_lstd():
    model = sparsetd.fit(np.ones((3, 1)), np.zeros((3, 1)), [1, 2, 6], gamma=1)
    assert model.weights == pytest.approx([3])
    assert "too_few_rows" in [d.code for d in model.diagnostics]


@pytest.mark.parametrize("criterion", ["cv", "ebic"])
@pytest.mark.parametrize("episodes", [2, 5])
def test_a_deterministic_table_is_fitted_exactly(episodes, criterion):
    phi, phi_next = (np.tile(np.eye(20, k=shift), (episodes, 1)) for shift in (0, 1))
    model = sparsetd.fit(phi, phi_next, -np.ones(len(phi)), gamma=1, criterion=criterion)
    np.testing.assert_allclose(model.weights, -np.arange(20, 0, -1))


@pytest.mark.slow
def test_states_that_a_fold_never_saw_do_not_count_against_lstd():
    errors = []
    for seed in range(8):  # Walks across a 10 × 10 grid, which leave its corners rarely seen.
        rng = np.random.default_rng(seed)
        after = rng.permuted(np.tile([1, 10], (12, 9)), axis=1).cumsum(axis=1)
        state, after = np.c_[np.zeros(12, int), after[:, :-1]].ravel(), after.ravel()
        rewards, states = 0.1 * rng.standard_normal(len(state)) - 1, np.eye(100)
        model = sparsetd.fit(states[state], states[after], rewards, terminated=after == 99, gamma=1)
        errors.append(model.weights[state] + 18 - state // 10 - state % 10)
    assert np.sqrt(np.mean(np.square(errors))) < 0.5


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"relax": 1}])
def test_one_ending_at_gamma_one_is_chosen_without_folds(options):
    p = complete_episodes(2000, 10, episode_length=2000)
    p = replace(p, phi=np.c_[p.phi, np.ones(2000)], phi_next=np.c_[p.phi_next, np.ones(2000)])
    model, truth = fit(p, gamma=1, **options), linear_system(2000, 10, gamma=1, episode_length=2000)
    assert "no_folds" in [d.code for d in model.diagnostics]
    assert truth.error(model.weights[:10]) < 0.5 * truth.test_values.std()


@pytest.mark.parametrize("n", [2000, 25_000])
def test_an_offset_of_the_rewards_does_not_change_the_choice(n):
    p = random_mdp(n, 50, k=6, n_noise=10)
    plain, moved = fit(p), fit(replace(p, rewards=p.rewards + 1e6))
    np.testing.assert_allclose(moved.value(p.phi) - 1e7, plain.value(p.phi), atol=1e-3)
    assert moved.diagnostics == plain.diagnostics
