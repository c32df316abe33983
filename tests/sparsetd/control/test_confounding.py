"""Whatever the log records of why an action was taken, the evaluator allows for it."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

import sparsetd

N = 3000
ENDS = {"terminated": np.ones(N, bool)}
OPTIONS = {"gamma": 0.9, "method": "lstd", "policy": {"action": 1}}


def useless_treatment(rng, need):
    """It goes to those whose reward is high anyway, which makes it look about 0.4 better."""
    return (rng.random(N) < expit(1.2 * need)) * 1, need + rng.normal(size=N)


def gain(columns, actions, rewards):
    log = columns | ENDS | {"episode": np.arange(N), "action": actions, "reward": rewards}
    return sparsetd.fit(sparsetd.read_table(log), **OPTIONS).policy_value.difference


@pytest.mark.parametrize("n_labels", [(260, 1), (8, 8)], ids=["many labels", "crossed labels"])
def test_categories(n_labels):
    rng = np.random.default_rng(0)
    first, second = (rng.integers(n, size=N) for n in n_labels)
    columns = {"site": [f"s{i}" for i in first], "product": [f"p{i}" for i in second]}
    need = rng.normal(size=n_labels)[first, second]
    low, high = gain(columns | {"x": rng.normal(size=N)}, *useless_treatment(rng, need)).interval
    assert -0.2 < low < 0 < high < 0.2


def test_a_curve_among_many_sparse_features():
    rng = np.random.default_rng(0)
    x = rng.normal(size=N)
    actions, rewards = useless_treatment(rng, (x**2 - 1).clip(max=2))
    phi = sp.csr_array(np.c_[np.ones(N), x, rng.random((N, 210)) < 0.015])
    model = sparsetd.fit(phi, phi, rewards, actions=actions, **ENDS, **OPTIONS)
    low, high = model.policy_value.difference.interval
    assert -0.2 < low < 0 < high < 0.2


def test_which_actions_were_allowed():
    rng = np.random.default_rng(1)
    x, is_eligible = rng.normal(size=(N, 2)), rng.random(N) < 0.5
    actions = is_eligible * rng.integers(2, size=N)
    arrays = {"observations": x, "next_observations": x, "actions": actions} | ENDS
    arrays["rewards"] = 0.4 * actions - 2 * is_eligible + rng.normal(size=N)
    arrays["allowed_actions"] = np.c_[np.ones(N, bool), is_eligible]
    model = sparsetd.fit(**arrays, **OPTIONS | {"policy": {"action": 0}})
    low, high = model.policy_value.difference.interval
    assert low < -0.1 < high < 0


def test_a_propensity_of_one_rules_out_the_other_actions():
    rng = np.random.default_rng(0)
    is_excluded = rng.random(N) < 0.2  # No column shows who is.
    actions = ~is_excluded * rng.integers(2, size=N)
    columns = {"x": rng.normal(size=N), "propensity": np.where(is_excluded, 1, 0.5)}
    found = gain(columns, actions, actions + rng.normal(size=N))
    assert found.estimate is None
    assert "lacks" in found.reason


def test_a_state_that_is_never_left_makes_no_gain_of_a_constant():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(4, size=N), rng.integers(2, size=N)
    following = np.where(rng.random(N) < 0.002, 4, rng.integers(4, size=N))
    arrays = {"observations": states, "next_observations": following, "actions": actions}
    rewards = actions + rng.normal(size=N)
    plain, moved = (
        sparsetd.fit(**arrays, rewards=rewards + c, basis="one_hot", **OPTIONS).policy_value
        for c in (0, 1000)
    )
    assert moved.difference.interval == pytest.approx(plain.difference.interval)
    assert plain.difference.interval[0] < 5 < plain.difference.interval[1]


def test_no_held_out_row_agrees_with_its_policy():
    rng = np.random.default_rng(0)
    phi = np.eye(6)[rng.integers(6, size=12)]
    arrays = {"actions": rng.integers(8, size=12), "terminated": np.ones(12, bool)}
    model = sparsetd.fit(phi, phi, rng.normal(size=12), **arrays, gamma=0.9, policy="optimal")
    assert "lacks" in model.policy_value.reason
