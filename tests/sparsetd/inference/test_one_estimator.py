"""A policy's value has one estimator, and its standard error is taken over single episodes."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparsetd
from tests.support import worlds
from tests.support.problems import complete_episodes, linear_system, random_mdp

SHAPES = {
    "tall": lambda: linear_system(2000, 12, episode_length=10, head_start=0.5),
    "short": lambda: linear_system(400, 40, episode_length=4, head_start=0.5),
    "nearly square": lambda: linear_system(200, 150, episode_length=10, head_start=0.5),
    "wide": lambda: linear_system(600, 900, episode_length=10, head_start=0.5),
    "complete episodes": lambda: complete_episodes(1000, 12, head_start=0.5),
    "three episodes": lambda: linear_system(300, 12, episode_length=100),
    "one trajectory": lambda: linear_system(2000, 12, episode_length=2000),
    "loose transitions": lambda: linear_system(500, 12, episode_length=1),
    "one-hot": lambda: random_mdp(3000, 15, n_states=30),
    "over 100,000 rows": lambda: linear_system(100_100, 10, episode_length=50),
}


def headline(model):
    value = model.policy_value
    return value.estimate, value.interval, value.standard_error, value.reason


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.slow
def test_a_single_action_gives_the_value_of_a_fit_without_a_policy(shape):
    p = SHAPES[shape]()
    arrays = p.arrays() | {"actions": np.zeros(len(p.rewards), int), "gamma": p.gamma}
    plain = sparsetd.fit(**arrays)
    assert plain.policy_value.estimate is not None
    assert headline(sparsetd.fit(**arrays, policy="logged")) == headline(plain)


def test_a_log_with_one_action_does_too():
    world = worlds.SUBSCRIBERS
    log = world.log(600, (1, 6))
    data = sparsetd.read_table({**log, "action": ["none"] * len(log["reward"])})
    plain = sparsetd.fit(data, gamma=world.gamma)
    assert headline(sparsetd.fit(data, gamma=world.gamma, policy="logged")) == headline(plain)


def renumbered(arrays, seed):
    """The same episodes in another order."""
    episode = np.random.default_rng(seed).permutation(arrays["episode"].max() + 1)[
        arrays["episode"]
    ]
    order = np.argsort(episode, kind="stable")
    return {name: values[order] for name, values in (arrays | {"episode": episode}).items()}


@pytest.mark.parametrize("options", [{"method": "lstd"}, {"lambda_": 30}])
@pytest.mark.parametrize("shape", ["tall", "short", "wide", "complete episodes", "one-hot"])
def test_renumbering_the_episodes_leaves_the_standard_errors(shape, options):
    p = SHAPES[shape]()
    if shape == "wide":
        options = {"lambda_": 100}
    one, other = (
        sparsetd.fit(**renumbered(p.arrays(), s), gamma=p.gamma, **options) for s in (0, 1)
    )
    assert one.policy_value.standard_error > 0
    assert other.policy_value.standard_error == pytest.approx(one.policy_value.standard_error)
    assert other.policy_value.interval == pytest.approx(one.policy_value.interval)
    assert other.sampling_error(p.phi[:5]) == pytest.approx(one.sampling_error(p.phi[:5]))


def test_renumbering_the_episodes_leaves_those_of_a_given_policy():
    p = SHAPES["tall"]()
    arrays = p.arrays() | {"actions": np.random.default_rng(1).integers(2, size=len(p.rewards))}
    one, other = (
        sparsetd.fit(**renumbered(arrays, seed), gamma=p.gamma, policy={"action": 1}).policy_value
        for seed in (0, 1)
    )
    for part in (lambda value: value, lambda value: value.baseline, lambda value: value.difference):
        assert part(other).standard_error == pytest.approx(part(one).standard_error)


@pytest.mark.parametrize("to_matrix", [np.asarray, sp.csr_array])
def test_sampling_errors_agree_with_refits_that_each_leave_an_episode_out(to_matrix):
    p = linear_system(3000, 10, episode_length=10, head_start=0.5, seed=3)
    states = p.phi[:4]

    def values(rows):
        phi = p.phi[rows]
        weights = np.linalg.solve(
            phi.T @ (phi - p.gamma * p.phi_next[rows]), phi.T @ p.rewards[rows]
        )
        return states @ weights

    left_out = np.array([values(p.episode != episode) for episode in range(300)])
    jackknife = left_out.std(axis=0) * np.sqrt(299)
    arrays = p.arrays() | {"phi": to_matrix(p.phi), "phi_next": to_matrix(p.phi_next)}
    model = sparsetd.fit(**arrays, gamma=p.gamma, method="lstd")
    assert model.sampling_error(states) == pytest.approx(jackknife, rel=0.04)


def test_a_nearly_singular_system_gets_no_interval():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(150, 4, 130)).cumsum(axis=1)
    phi, phi_next = walks[:, :-1].reshape(450, -1), walks[:, 1:].reshape(450, -1)
    growth = np.linalg.eigvals(np.linalg.lstsq(phi, phi_next)[0])
    gamma = 0.999 / growth[growth.imag == 0].real.max()
    found = sparsetd.fit(phi, phi_next, rng.random(450), gamma=gamma, method="lstd").policy_value
    assert found.interval is None
    assert "unstable" in found.reason
