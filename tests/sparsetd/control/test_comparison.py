"""A difference between two policies claims no more than the rows show."""

import numpy as np
import pytest
from scipy import stats

import sparsetd


def bandit(actions, rewards, phi=None, **options):
    """A fit of one-step episodes."""
    n = len(rewards)
    phi = np.ones((n, 1)) if phi is None else phi
    arrays = {"actions": np.array(actions), "terminated": np.ones(n, bool)}
    rewards = np.array(rewards, float)
    return sparsetd.fit(phi, 0 * phi, rewards, **arrays, gamma=0.9, method="lstd", **options)


def pure_noise(seed, level=0):
    rng = np.random.default_rng(seed)
    phi = np.column_stack([np.ones(300), rng.normal(size=(300, 12))])
    return rng.integers(2, size=300), rng.normal(level, size=300), phi


@pytest.mark.parametrize("n_tries", [1, 2, 3])
def test_a_few_lucky_coin_flips_prove_no_gain(n_tries):
    model = bandit([0] * 200 + [1] * n_tries, [0, 1] * 100 + [1] * n_tries, policy={"action": 1})
    low, high = model.policy_value.difference.interval
    assert low < 0 < high


def test_a_rare_action_gets_the_t_interval_of_its_own_rows():
    rewards = np.random.default_rng(0).normal(size=403)
    found = bandit([0] * 400 + [1] * 3, rewards, policy={"action": 1}).policy_value
    expected = stats.ttest_1samp(rewards[400:], 0).confidence_interval()
    possible = np.clip(expected, rewards.min(), rewards.max())
    assert found.interval == pytest.approx(tuple(possible), rel=0.01)


def test_equal_rewards_do_not_show_that_two_policies_are_the_same():
    model = bandit([0, 1] * 5, [0] * 10, policy={"action": 1}, baseline={"action": 0})
    assert model.policy_value.difference.estimate == 0
    assert model.policy_value.difference.interval is None


def test_a_drift_in_later_rows_is_no_gain_of_an_earlier_policy():
    earlier, later = pure_noise(0), pure_noise(1, level=1)
    learned = bandit(*earlier, policy="optimal")
    both = bandit(*map(np.concatenate, zip(earlier, later, strict=True)), policy=learned)
    alone = bandit(*later, policy=learned)
    assert both.policy_value.baseline.estimate == pytest.approx(later[1].mean())
    expected = alone.policy_value.difference.interval
    assert both.policy_value.difference.interval == pytest.approx(expected, abs=0.02)


def test_training_rows_that_are_appended_again_are_not_held_out():
    rows = pure_noise(0)
    twice = [np.concatenate([array, array]) for array in rows]
    found = bandit(*twice, policy=bandit(*rows, policy="optimal")).policy_value
    assert found.estimate is None
    assert "these very rows" in found.reason


def test_the_only_action_is_the_logged_policy():
    _, rewards, phi = pure_noise(0)
    for policy in {"action": 0}, "optimal":
        found = bandit([0] * 300, rewards, phi, policy=policy).policy_value
        assert found.estimate == pytest.approx(rewards.mean())
        assert found.difference.interval == (0, 0)
