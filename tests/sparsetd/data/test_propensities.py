"""Logged propensities are kept, converted or refuted, on logs whose true chances are known."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from sparsetd.data.propensities import chances_of_taken


def two_actions(chance_of_second):
    return np.column_stack([1 - chance_of_second, chance_of_second])


def masked(rng, n):
    weights = rng.random((n, 5)) * (rng.random((n, 5)) < 0.5)
    weights[np.arange(n), rng.integers(5, size=n)] += 0.1
    return weights / weights.sum(axis=1, keepdims=True)


POLICIES = {
    "even": lambda rng, n: two_actions(np.full(n, 0.5)),
    "80/20": lambda rng, n: two_actions(np.full(n, 0.8)),
    "7 to 1": lambda rng, n: two_actions(np.full(n, 0.125)),
    "by state": lambda rng, n: two_actions(expit(1.5 * rng.normal(size=n))),
    "mirrored": lambda rng, n: two_actions(rng.choice([0.3, 0.7], n)),
    "partly fixed": lambda rng, n: two_actions(rng.choice([0, 0.25, 1], n)),
    "five even": lambda rng, n: np.full((n, 5), 0.2),
    "five by state": lambda rng, n: softmax(2 * rng.normal(size=(n, 5)), axis=1),
    "five greedy": lambda rng, n: 0.02 + 0.9 * np.eye(5)[rng.integers(5, size=n)],
    "five masked": masked,
    "five fixed": lambda rng, n: np.eye(5)[rng.integers(5, size=n)],
}


def draw(name, n, seed=0):
    """The actions, the true chance of each, the whole policy, and the labels."""
    rng = np.random.default_rng(seed)
    policy = POLICIES[name](rng, n)
    actions = (policy.cumsum(axis=1) > rng.random((n, 1))).argmax(axis=1)
    return actions, policy[np.arange(n), actions], policy, list("abcde"[: policy.shape[1]])


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("n", [1, 10, 100, 1000, 20_000])
def test_true_chances_are_kept_even_if_rounded(name, n):
    for seed in range(3 if n > 1000 else 10):
        actions, truth, _, labels = draw(name, n, seed)
        for logged in truth, np.maximum(np.floor(100 * truth + 0.5), 1) / 100:
            chances, diagnostics = chances_of_taken(actions, logged, labels)
            assert not diagnostics
            assert np.array_equal(chances, logged)


@pytest.mark.parametrize("name", ["80/20", "7 to 1", "by state", "mirrored"])
@pytest.mark.parametrize("fixed", [0, 1])
@pytest.mark.parametrize("n", [300, 20_000])
def test_the_chance_of_one_fixed_action_is_converted(name, fixed, n):
    actions, truth, policy, labels = draw(name, n)
    logged = policy[:, fixed].copy()
    logged[::7] = truth[::7] = np.nan
    chances, [diagnostic] = chances_of_taken(actions, logged, labels)
    assert chances == pytest.approx(truth, nan_ok=True)
    assert diagnostic.code == "propensity_converted"
    assert repr(labels[fixed]) in diagnostic.message


def test_a_short_log_that_shows_two_of_five_actions_is_not_converted():
    assert not chances_of_taken(np.array([0, 3, 3, 3, 3]), np.full(5, 0.2), list("abcde"))[1]


def test_a_score_rounded_to_one_gives_no_chance_of_zero():
    actions, _, policy, labels = draw("by state", 2000)
    logged = policy[:, 1].copy()
    untreated = actions.argmin()
    logged[untreated] = 1
    chances, _ = chances_of_taken(actions, logged, labels)
    assert np.flatnonzero(~(chances > 0)).tolist() == [untreated]


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("even", lambda truth, policy: np.full(len(truth), 0.8)),
        ("80/20", lambda truth, policy: np.full(len(truth), 0.5)),
        ("even", lambda truth, policy: np.linspace(0.01, 1, len(truth))),
        ("by state", lambda truth, policy: truth / 2),
        ("five even", lambda truth, policy: np.full(len(truth), 0.05)),
        ("five even", lambda truth, policy: np.full(len(truth), 0.8)),
        ("five by state", lambda truth, policy: policy[:, 0]),
        ("five greedy", lambda truth, policy: policy.max(axis=1)),
    ],
)
def test_numbers_that_fit_no_reading_are_not_used(name, wrong):
    actions, truth, policy, labels = draw(name, 2000)
    chances, [diagnostic] = chances_of_taken(actions, wrong(truth, policy), labels)
    assert diagnostic.code == "implausible_propensities"
    assert np.isnan(chances).all()


@pytest.mark.parametrize("name", ["80/20", "by state", "five greedy"])
def test_blanks_that_depend_on_the_action_refute_nothing(name):
    actions, truth, _, labels = draw(name, 5000)
    logged = np.where(actions == 1, truth, np.nan)
    chances, diagnostics = chances_of_taken(actions, logged, labels)
    assert not diagnostics
    assert np.array_equal(chances, logged, equal_nan=True)


def test_estimates_that_are_a_little_off_are_kept():
    actions, _, _, labels = draw("80/20", 100_000)
    assert not chances_of_taken(actions, np.where(actions == 1, 0.78, 0.22), labels)[1]
