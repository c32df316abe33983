"""The true values that policies are judged by."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from benchmarks.gains import physics
from tests.support import policy_scenarios
from tests.support.policy_scenarios import SCENARIOS
from tests.support.truths import policy_of


def model_of(rule):
    return SimpleNamespace(action=lambda observations: rule(observations))


@pytest.mark.parametrize("name", ["trial_learn", "dose_learn", "two_states", "replacement"])
def test_a_model_that_recommends_nothing_is_worth_the_logged_policy(name):
    case = SCENARIOS[name](0)
    silent = model_of(lambda rows: np.full(len(rows), None))
    assert case.true_value(silent) == pytest.approx(case.logged)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("trial_learn", lambda rows: 1 * (rows["step"] < 2)),
        ("dose_learn", lambda rows: 1 * (rows["glucose"] > 0)),
        ("two_states", lambda rows: rows["severe"]),
    ],
)
def test_the_best_rule_is_worth_the_best_value(name, rule):
    case = SCENARIOS[name](0)
    assert case.true_value(model_of(rule)) == pytest.approx(case.best)


@pytest.mark.parametrize(
    ("name", "world"),
    [("two_states", policy_scenarios.CLINIC), ("replacement", policy_scenarios.BUSES)],
)
def test_exact_values_agree_with_rollouts(name, world):
    model = model_of(lambda rows: np.where(rows["step"] > 8, None, 1 * (rows["step"] == 3)))
    returns = world.returns(policy_of(model, [0, 1]), 2000)
    error = returns.std() / np.sqrt(len(returns))
    assert SCENARIOS[name](0).true_value(model) == pytest.approx(returns.mean(), abs=4 * error)


@pytest.mark.filterwarnings("ignore:np.append converted:FutureWarning")
@pytest.mark.parametrize(
    ("task", "world"),
    [
        ("CartPole-v1", physics.CARTPOLE),
        ("MountainCar-v0", physics.MOUNTAIN_CAR),
        ("Acrobot-v1", physics.ACROBOT),
    ],
)
def test_the_physics_are_gymnasiums(task, world):
    env, rng = gymnasium.make(task).unwrapped, np.random.default_rng(0)
    (x, _), n_endings = env.reset(seed=0), 0
    while n_endings < 3:
        state = physics.named(x.astype(float)[:, None])
        action = rng.choice(world.n_actions, size=1, p=world.chances(state, 0, 1)[0])
        following, rewards, ends = world.step(rng, state, action, 0)
        x, reward, terminated, *_ = env.step(int(action[0]))
        assert np.concatenate(list(following.values())) == pytest.approx(x, abs=1e-4)
        assert (rewards[0], ends[0]) == (reward, terminated)
        if terminated:
            (x, _), n_endings = env.reset(), n_endings + 1
