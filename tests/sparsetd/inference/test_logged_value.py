"""The logged policy's value agrees with the returns, and says how much of it lies beyond them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sparsetd
from sparsetd.statistics.returns import ReturnStatistics
from tests.support import worlds
from tests.support.problems import linear_system
from tests.support.scenarios import SCENARIOS, UNTUNED

LSTD = {"method": "lstd"}

# Of 100 episodes that pay 1 a step: how many end at each step, and how many are cut off after it.
LIFE_TABLE = [(40, 10), (5, 15), (3, 7), (20, 0)]
SURVIVAL = np.cumprod([1, 60 / 100, 45 / 50, 27 / 30])


def life_table_log():
    fates = [
        (step + 1, has_ended)
        for step, counts in enumerate(LIFE_TABLE)
        for has_ended, count in zip((True, False), counts, strict=True)
        for _ in range(count)
    ]
    rows = [
        (episode, step, 1.0, has_ended and step == length - 1)
        for episode, (length, has_ended) in enumerate(fates)
        for step in range(length)
    ]
    return pd.DataFrame(rows, columns=["episode", "time", "reward", "terminated"])


def value(log, **options):
    return sparsetd.fit(sparsetd.read_table(log), **options).policy_value


def holds(found, truth):
    return found.interval[0] < truth < found.interval[1]


@pytest.mark.parametrize("options", [LSTD, {"lambda_": 1e6}, {}, {"policy": "logged"}])
def test_a_life_table_gives_its_kaplan_meier_value(options):
    found = value(life_table_log().assign(action="none"), gamma=0.9, **options)
    assert found.estimate == pytest.approx(SURVIVAL @ 0.9 ** np.arange(4))
    assert (found.method, found.extrapolated, found.mean_return) == ("kaplan_meier", 0, None)


@pytest.mark.parametrize("horizon", [2, 3, 4, 50])
def test_a_horizon_gives_the_restricted_mean_and_greenwoods_error(horizon):
    found = value(life_table_log(), horizon=horizon, **LSTD)
    survival = SURVIVAL[:horizon]
    areas = np.array([survival[step + 1 :].sum() for step in range(3)])
    variance = areas**2 @ [40 / (100 * 60), 5 / (50 * 45), 3 / (30 * 27)]
    assert found.estimate == pytest.approx(survival.sum())
    assert found.standard_error == pytest.approx(np.sqrt(variance * 100 / 99))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_uploaded_features_need_not_explain_anything(form):
    log = life_table_log()
    ones = form(np.ones((len(log), 1)))
    arrays = {"terminated": log.terminated, "episode": log.episode, "gamma": 1}
    found = sparsetd.fit(ones, ones, log.reward, **arrays, **LSTD).policy_value
    assert found.estimate == pytest.approx(SURVIVAL.sum())


def test_one_cut_off_episode_hardly_moves_the_mean_return():
    log = SCENARIOS["wear_complete"].log()
    whole = value(log, gamma=0.95, **LSTD)
    cut = value(log[(log.episode > 0) | (log.time < 20)], gamma=0.95, **LSTD)
    assert (whole.method, cut.method) == ("mean_return", "kaplan_meier")
    assert cut.estimate == pytest.approx(whole.estimate, abs=0.2 * whole.standard_error)
    assert cut.standard_error == pytest.approx(whole.standard_error, rel=0.05)


def test_episodes_that_reach_the_horizon_are_complete():
    p = linear_system(2000, 10, episode_length=20, head_start=0.5)
    found = sparsetd.fit(**p.arrays(), horizon=5, **LSTD).policy_value
    returns = p.rewards.reshape(100, 20)[:, :5].sum(axis=1)
    assert found.estimate == found.mean_return == pytest.approx(returns.mean())
    assert found.standard_error == pytest.approx(returns.std(ddof=1) / 10)
    assert (found.method, found.extrapolated) == ("mean_return", 0)


@pytest.mark.parametrize("horizon", [None, 24])
def test_the_share_beyond_the_data_is_reported(horizon):
    gamma = 1 if horizon else 0.95
    found = value(worlds.SUBSCRIBERS.log(4000, (6, 6)), gamma=gamma, horizon=horizon, **LSTD)
    rewards = 15 * (gamma * 0.92) ** np.arange(horizon or 500)
    assert holds(found, rewards.sum())
    assert found.extrapolated == pytest.approx(rewards[6:].sum() / rewards.sum(), abs=0.02)


@pytest.mark.parametrize("horizon", [None, 12])
def test_the_error_agrees_with_refits_that_each_leave_an_episode_out(horizon):
    n_episodes = 400
    p = linear_system(4 * n_episodes, 10, episode_length=4, head_start=0.5, seed=1)
    rewards = p.rewards.reshape(n_episodes, 4) @ 0.9 ** np.arange(4)

    def estimate(left_out):
        phi, phi_next, r = (x[p.episode != left_out] for x in (p.phi, p.phi_next, p.rewards))
        one_step = np.linalg.solve(phi.T @ phi, phi.T @ r)
        moves = 0.9 * np.linalg.solve(phi.T @ phi, phi.T @ phi_next)
        to_go = np.eye(10) - np.linalg.matrix_power(moves, (horizon or 500) - 4)
        weights = np.linalg.solve(np.eye(10) - moves, to_go @ one_step)
        seen = rewards[np.arange(n_episodes) != left_out]
        return seen.mean() + 0.9**4 * (phi_next[3::4] @ weights).mean()

    jackknife = np.std([estimate(each) for each in range(n_episodes)]) * np.sqrt(n_episodes - 1)
    found = sparsetd.fit(**p.arrays(), gamma=0.9, horizon=horizon, **LSTD).policy_value
    assert found.estimate == pytest.approx(estimate(left_out=None))
    assert found.standard_error == pytest.approx(jackknife, rel=0.04)


def test_a_horizon_holds_for_visited_states_too():
    p = linear_system(5000, 10, episode_length=1)
    shifted = replace(p, phi=np.c_[p.phi, np.ones(5000)], rewards=p.rewards + 2)
    arrays = shifted.arrays() | {"phi_next": np.c_[p.phi_next, np.ones(5000)]}
    found = sparsetd.fit(**arrays, horizon=7, **LSTD).policy_value
    assert holds(found, 14)
    assert found.standard_error < 0.3
    assert (found.over, found.method, found.extrapolated) == ("visited_states", "backups", None)


@pytest.mark.parametrize("options", [LSTD, {}], ids=["linear", "auto"])
def test_a_trend_beyond_the_data_is_withheld_with_a_horizon_that_can_be_answered(options):
    rising = worlds.World(
        worlds.SUBSCRIBERS.start,
        lambda rng, s, a, t: (s, t + rng.normal(size=len(a)), a > 0),
        gamma=0.9,
    )
    log = rising.log(200, (8, 8))
    found = value(log, gamma=0.9, **options)
    assert found.interval is None
    assert "horizon of 8 or less" in found.reason
    assert holds(value(log, horizon=8, **options), 28)


@pytest.mark.parametrize("options", [LSTD, {}], ids=["linear", "auto"])
def test_the_interval_reaches_further_where_churn_is_still_falling(options):
    scenario = SCENARIOS["churn_types_short"]
    found = scenario.policy_value(**options)
    low, high = found.interval
    assert holds(found, scenario.truth)
    assert high - found.estimate > 1.5 * (found.estimate - low)


def test_a_curve_that_only_cut_off_episodes_reach_cannot_blow_up_the_value():
    rng = np.random.default_rng(0)
    # Two episodes end in a state that is never left, and that has a feature of its own.
    is_stuck = (np.arange(100)[:, None] < 2) & (np.arange(11) >= 9)
    level = np.where(is_stuck, [*[1] * 10, 1 / 0.9 - 1e-4], 0)
    states = np.stack([np.ones((100, 11)), level], axis=-1)
    phi, phi_next = states[:, :-1].reshape(-1, 2), states[:, 1:].reshape(-1, 2)
    rewards = 1 + rng.normal(size=1000)
    episode = np.arange(1000) // 10
    found = sparsetd.fit(phi, phi_next, rewards, episode=episode, gamma=0.9, **LSTD).policy_value
    assert holds(found, 10)
    assert found.standard_error < 0.5


@pytest.mark.parametrize(
    ("scenario", "n"),
    [
        (SCENARIOS["dropout_observed"], 6000),
        (UNTUNED["dropout_by_label"], 4000),
        (UNTUNED["dropout_at_both_extremes"], 16_000),  # Over 100,000 rows.
    ],
    ids=["logistic", "label", "nonlinear"],
)
def test_dropout_that_the_features_explain_is_allowed_for(scenario, n):
    truth = scenario.world.simulated_value(n=40_000)
    found = replace(scenario, n=n).policy_value(**LSTD)
    assert found.estimate == pytest.approx(truth, rel=0.03)


def test_large_data_gives_the_life_tables_value():
    log = worlds.SUBSCRIBERS.log(14_000, (1, 40))
    assert len(log) > 100_000
    by_step = log.groupby("time")
    survival = np.append(1, (1 - by_step.terminated.mean()).cumprod()[:-1])
    observed = (survival * by_step.reward.mean()) @ 0.95 ** np.arange(40)
    found = value(log, gamma=0.95, **LSTD)
    assert found.estimate * (1 - found.extrapolated) == pytest.approx(observed, rel=2e-3)
    assert holds(found, worlds.SUBSCRIBERS.value)


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_rewards_get_a_skewed_interval(sign):
    rewards = sign * np.random.default_rng(0).lognormal(0, 1.5, 200)
    ones = np.ones((200, 1))
    found = sparsetd.fit(ones, 0 * ones, rewards, gamma=1, **LSTD).policy_value
    below, above = np.abs(np.subtract(found.interval, rewards.mean()))
    assert (above / below) ** sign > 1.3


@pytest.mark.parametrize(
    ("continuing", "terminal", "gamma", "expected"),
    [
        ((-1, 2), None, 1, (-3, 6)),
        ((1, 2), (0, 10), 1, (0, 14)),
        ((-2, -1), (-8, 3), 0.5, (-8, 3)),
        (None, (1, 4), 1, (1, 4)),
    ],
)
def test_the_range_of_values_over_three_steps(continuing, terminal, gamma, expected):
    low, high = np.transpose([each or (np.inf, -np.inf) for each in (continuing, terminal)])
    assert ReturnStatistics(np.zeros(1), low, high).value_range(gamma, 3) == expected


def test_one_step_of_each_episode_answers_only_for_one_step():
    data = sparsetd.read_table(SCENARIOS["early_churn"].world.log(500, (1, 1)))
    found = sparsetd.fit(data, gamma=0.9).policy_value
    assert found.interval is None
    assert "horizon 1" in found.reason
    assert found.extrapolated == pytest.approx(0.9 * 0.6, abs=0.05)
    first_month = sparsetd.fit(data, horizon=1).policy_value
    assert first_month.estimate == pytest.approx(10, abs=3 * first_month.standard_error)
    assert first_month.standard_error == pytest.approx(5 / 500**0.5, rel=0.05)
