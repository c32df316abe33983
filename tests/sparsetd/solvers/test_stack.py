"""Small problems solved together, against the equation and against the walk down the path."""

from dataclasses import replace

import numpy as np
import pytest

import sparsetd
from sparsetd.readers.arrays import checked_transitions
from sparsetd.selection.paths import FoldSystems, RegularizationPath
from sparsetd.solvers.stack import SystemStack
from sparsetd.systems.published import published_system
from tests.support.problems import complete_episodes, linear_system
from tests.support.reference import closed_form, kkt_residual, lambda_grid


def system_of(p):
    batch = checked_transitions(p.phi, p.phi_next, p.rewards, p.terminated, loose=True)
    return published_system(batch, p.gamma)


def with_columns(p, columns_of):
    return replace(p, phi=columns_of(p.phi), phi_next=columns_of(p.phi_next))


def solve(problems, alpha, depth=0.01):
    """The weights by problem and λ, each checked against the equation; None if declined."""
    systems = [system_of(p) for p in problems]
    lambdas = np.array([lambda_grid(p, alpha, depth, size=6) for p in problems])
    solved = SystemStack(systems).solve(alpha, lambdas, np.zeros((len(systems), len(systems[0].b))))
    if solved is None:
        return None
    weights = [each.standardizer.weights(x) for each, x in zip(systems, solved[0], strict=True)]
    for p, path, grid in zip(problems, weights, lambdas, strict=True):
        for row, lam in zip(path, grid, strict=True):
            assert kkt_residual(p, row, lam, alpha) <= 1e-9
    return weights


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_every_system_is_solved_at_every_lambda(alpha):
    assert solve([complete_episodes(300, 30, seed=seed) for seed in range(3)], alpha)


def test_highly_correlated_columns_do_not_make_it_cycle():
    def hinges(phi):
        return np.maximum(phi[:, :2, None] - np.linspace(-2, 2, 12), 0).reshape(len(phi), -1)

    assert solve([with_columns(complete_episodes(500, 10, seed=2), hinges)], 1, depth=1e-3)


def test_a_singular_system_is_solved_if_its_solution_is_unique():
    p = complete_episodes(300, 10)
    assert solve([with_columns(p, lambda phi: np.c_[phi, 0.3 * (phi[:, 0] + phi[:, 1])])], 1)


def test_a_problem_that_may_have_several_solutions_is_declined():
    twins = with_columns(complete_episodes(300, 10), lambda phi: np.c_[phi, phi])
    assert solve([twins], 1) is None
    assert solve([linear_system(100, 90, episode_length=1)], 1) is None


def test_lstd_is_accepted_on_independent_columns_only():
    p = complete_episodes(300, 14)
    system = system_of(with_columns(p, lambda phi: np.c_[phi, phi[:, 0] + phi[:, 1]]))
    supports = np.arange(15) < np.array([[[0], [5], [14], [15]]])
    x, is_solved = SystemStack([system]).lstd(supports)
    assert is_solved[0, :2].all()
    assert not is_solved[0, 3]
    expected = closed_form(with_columns(p, lambda phi: phi[:, :5]))
    np.testing.assert_allclose(system.standardizer.weights(x[0, 1])[:5], expected)


def test_a_path_goes_on_where_the_stack_declines():
    p = linear_system(100, 40, episode_length=1)
    lambdas = (lambda_grid(p, 0.2, 0.005, size=6) * 0.9).tolist()
    path = RegularizationPath(FoldSystems([system := system_of(p)], [1]), 0.2)
    runs = [*path.advance(lambdas[:2]), *path.advance(lambdas[2:])]
    assert [len(run) for run, _ in runs] == [2, 1, 1, 1, 1]
    x = np.concatenate([solutions[0] for _, solutions in runs])
    walked = sparsetd.td_path(p.phi, p.phi_next, p.rewards, gamma=0.9, alpha=0.2, lambdas=lambdas)
    np.testing.assert_allclose(system.standardizer.weights(x), walked.weights, atol=1e-7)
