"""The last row of a cut-off episode is a whole step, and complete returns need no model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsetd
from benchmarks.peers import log_script
from tests.support import worlds

EXAMPLES = Path(__file__).parents[3] / "examples"


def fit(world, log, **options):
    return sparsetd.fit(sparsetd.read_table(log), gamma=world.gamma, **options)


def assert_near(found, truth, most_error=0.05):
    assert found.standard_error < most_error * abs(truth)
    assert abs(found.estimate - truth) < 3 * found.standard_error


@pytest.mark.parametrize("months", [2, 3, 12])
@pytest.mark.parametrize("basis", ["linear", "polynomial", "rbf", "fourier", "tiles", "one_hot"])
def test_an_export_gives_the_values_of_its_observed_churn(basis, months):
    world = worlds.SUBSCRIBERS
    log = world.log(1500, (1, months))
    churn = log.groupby("premium").terminated.mean().to_numpy()
    model = fit(world, log, basis=basis, method="lstd")
    assert model.value(observations=[[0], [1]]) == pytest.approx([10, 20] / (0.05 + 0.95 * churn))
    assert_near(model.policy_value, world.value, most_error=0.07)


def test_one_month_is_enough_if_states_do_not_change():
    model = fit(worlds.SUBSCRIBERS, worlds.SUBSCRIBERS.log(6000, (1, 1)))
    assert model.policy_value.estimate == pytest.approx(worlds.SUBSCRIBERS.value, rel=0.06)
    assert "no_next_state" in [each.code for each in model.diagnostics]


def test_the_last_reward_counts():
    log = {"episode": ["a", "a", "a", "b"], "reward": [1, 2, 3, 10]}
    model = sparsetd.fit(sparsetd.read_table(log, ending="truncated"), gamma=0.5)
    assert model.weights == pytest.approx([4 / 0.5])


@pytest.mark.parametrize(
    ("world", "basis"),
    [
        (worlds.recovering(1), {"kind": "polynomial", "degree": 2}),
        (worlds.recovering(5), {"kind": "polynomial", "degree": 2}),
        (worlds.symptoms(3), "one_hot"),
        (worlds.symptoms(15), "linear"),
    ],
)
def test_states_that_drift_are_carried_on(world, basis):
    model = fit(world, world.log(12_000, (3, 3)), basis=basis, method="lstd")
    assert_near(model.policy_value, world.value, most_error=0.06)


def test_a_count_of_the_steps_is_carried_on_but_not_vouched_for():
    world = worlds.GROWING_SPEND
    found = fit(world, world.log(12_000, (3, 3)), basis="linear", method="lstd").policy_value
    assert found.estimate == pytest.approx(world.value, rel=0.06)
    assert "horizon of 3" in found.reason


def test_the_error_allows_for_donors_that_count_twice():
    # Half the next states are imputed, and they are the only source of noise.
    world = worlds.World(
        lambda rng, n: {"x": 1.0 * rng.integers(2, size=n)},
        lambda rng, s, a, t: ({"x": 1.0 * rng.integers(2, size=len(a))}, s["x"], a > 0),
        gamma=0.5,
        value=1,
    )
    # The value is the mean of the first coins plus that of the second, however often drawn.
    found = fit(world, world.log(4000, (2, 2)), method="lstd").policy_value
    assert found.standard_error == pytest.approx(np.sqrt(2 * 0.25 / 4000), rel=0.04)
    assert_near(found, world.value)


@pytest.mark.parametrize("policy", [{"action": 1}, "optimal"])
@pytest.mark.parametrize("basis", ["linear", "one_hot"])
def test_action_values_use_it_too(basis, policy):
    world = worlds.OFFERS
    value = fit(world, world.log(6000, (1, 3)), basis=basis, policy=policy).policy_value
    assert_near(value, worlds.ALWAYS_OFFER)
    assert_near(value.baseline, world.value)


def test_an_open_step_with_no_action_is_left_out_only_where_that_does_no_harm():
    world = worlds.OFFERS
    log = world.log(300, (2, 4))
    is_last = log.episode != log.episode.shift(-1)
    with pytest.raises(sparsetd.InputError, match="action is blank"):
        fit(world, log.assign(action=log.action.mask(is_last & ~log.terminated)), policy="logged")
    endless = log.assign(action=log.action.mask(is_last), terminated=False)
    one, other = (
        fit(world, table, policy={"action": 1}, method="lstd")
        for table in (endless, endless.assign(reward=log.reward.mask(is_last)))
    )
    assert one.weights == pytest.approx(other.weights)


@pytest.mark.parametrize("n_others", [1, 30])
@pytest.mark.parametrize("static", [True, False])
def test_a_label_moves_on_beside_irrelevant_numbers(n_others, static):
    world = worlds.stages(n_others, static)
    assert_near(fit(world, world.log(6000, (4, 4)), method="lstd").policy_value, world.value)


def test_each_action_has_its_own_dynamics():
    def step(rng, s, a, t):
        following = np.where(a, 0, 0.9 * s["x"] + 1) + rng.normal(0, 0.05, len(a))
        return {"x": following}, s["x"], a < 0

    world = worlds.World(lambda rng, n: {"x": rng.normal(0, 0.5, n)}, step, 0.9, np.nan, 2)
    model = fit(world, world.log(10_000, (2, 2)), policy={"action": 0}, method="lstd")
    assert model.q({"x": 0})[0] == pytest.approx(0.9 / 0.1 / (1 - 0.9 * 0.9), rel=0.1)


def test_a_blank_last_next_state_is_an_open_step():
    world = worlds.symptoms(2)
    log = world.log(500, (1, 3))
    following = log.groupby("episode")[["x0", "x1"]].shift(-1).add_prefix("next_")
    one, other = (fit(world, x, method="lstd") for x in (log, pd.concat([log, following], axis=1)))
    assert other.feature_names == one.feature_names
    assert other.weights == pytest.approx(one.weights)


def test_the_two_examples_agree():
    arrays = json.loads((EXAMPLES / "subscribers.json").read_text())
    del arrays["name"]
    roles = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
    table = sparsetd.read_table(EXAMPLES / "subscriptions.csv", **roles)
    one, other = sparsetd.fit(**arrays, gamma=0.9), sparsetd.fit(table, gamma=0.9)
    assert table.layout.reading.rows.used == len(arrays["rewards"])
    assert other.policy_value.estimate == pytest.approx(one.policy_value.estimate, abs=0.5)


def test_the_peer_script_uses_it_too(tmp_path):
    log = worlds.SUBSCRIBERS.log(500, (1, 3))
    log.to_parquet(tmp_path / "log")
    expected = fit(worlds.SUBSCRIBERS, log, method="lstd").weights
    assert log_script.fit(tmp_path / "log", 0.95) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"method": "lstd"}, {"policy": "logged"}])
def test_complete_episodes_are_worth_their_mean_return(options):
    world = worlds.staged_trial(n_actions=2)
    log = world.log(500)
    returns = 0.9**5 * log.reward[log.terminated]
    value = fit(world, log, **options).policy_value
    assert value.estimate == value.mean_return == pytest.approx(returns.mean())
    assert value.standard_error == pytest.approx(returns.sem())
    assert_near(value, world.value)


def test_a_bias_that_the_returns_lack_is_no_gain():
    world = worlds.staged_trial(n_actions=2)
    value = fit(world, world.log(500), policy={"action": 1}).policy_value
    assert value.baseline.estimate == pytest.approx(value.mean_return)
    assert value.difference.estimate == pytest.approx(value.estimate - value.mean_return)
    assert value.difference.interval[0] < 0 < value.difference.interval[1]
