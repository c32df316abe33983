"""With default options, claims about policies hold on logs that break the learner's assumptions."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.control.evaluation.held_out import NOT_HELD_OUT
from tests.support.decisions import Mdp
from tests.support.policy_scenarios import SCENARIOS

pytestmark = pytest.mark.slow


def fit(log, **options):
    return sparsetd.fit(sparsetd.read_table(log), **options)


def codes(model):
    return [each.code for each in model.diagnostics]


def assert_claims_hold(case, model):
    truth, claim = case.true_value(model), model.policy_value
    assert claim.interval[0] < truth < claim.interval[1]
    assert claim.difference.interval[0] < truth - case.logged < claim.difference.interval[1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("null_by_state", {}),
        ("null_by_state", {"method": "lstd"}),
        ("null_by_state", {"method": "fitted_q"}),
        ("null_by_tenure", {"basis": "one_hot"}),
        ("null_ward", {"basis": "linear"}),
    ],
    ids=str,
)
def test_a_useless_treatment_of_some_recorded_states_is_no_gain(name, options):
    case = SCENARIOS[name](0)
    model = fit(case.log, **case.options | options)
    assert_claims_hold(case, model)
    assert "no_proven_gain" in codes(model)


def test_uploaded_features_are_not_the_evaluators():
    case = SCENARIOS["null_by_state"](0)
    rows = case.log.dropna().index
    phi = np.c_[np.ones(len(case.log)), case.log[["glucose", "weight"]]]
    steps = case.log.loc[rows]
    arrays = {"actions": steps["action"].to_numpy(), "episode": steps["episode"].to_numpy()}
    model = sparsetd.fit(phi[rows], phi[rows + 1], steps["reward"], **arrays, **case.options)
    low, high = model.policy_value.difference.interval
    assert -1.5 < low < 0 < high < 1.5


def test_a_recorded_confounder_counts_though_the_policy_may_not_read_it():
    case = SCENARIOS["null_by_state"](0)
    model = fit(case.log, **case.options, features=["weight"])
    assert_claims_hold(case, model)


def test_a_policy_that_leads_out_of_the_data_has_no_value():
    case = SCENARIOS["dose_always"](1)
    claim = fit(case.log, **case.options).policy_value
    assert (claim.estimate, claim.difference.estimate) == (None, None)
    assert "extrapolation" in claim.reason
    assert claim.baseline.interval[0] < case.logged < claim.baseline.interval[1]


@pytest.mark.parametrize("name", ["trial_delayed_effect", "trial_early_good_late_bad", "dose_rule"])
def test_a_given_policy_is_measured_with_the_step_and_earlier_actions(name):
    case = SCENARIOS[name](1)
    assert_claims_hold(case, fit(case.log, **case.options, method="lstd"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("trial_learn", {}),
        ("dose_learn", {}),
        ("two_states", {}),
        ("replacement", {"basis": "one_hot"}),
        ("replacement", {}),
    ],
    ids=str,
)
def test_nearly_the_best_policy_is_learned_and_its_gain_proven(name, options):
    case = SCENARIOS[name](1)
    model = fit(case.log, **case.options | options)
    assert case.true_value(model) - case.logged > 0.95 * (case.best - case.logged)
    assert_claims_hold(case, model)
    assert model.policy_value.difference.interval[0] > 0


@pytest.mark.parametrize("options", [{}, {"basis": "one_hot"}], ids=str)
def test_a_constant_added_to_every_cost_changes_no_choice_and_no_gain(options):
    case = SCENARIOS["replacement"](0)
    log = case.log[case.log["episode"] < 60]
    plain, moved = (
        fit(log.assign(reward=log["reward"] + c), **case.options | options) for c in (0, 9000)
    )
    states = pd.DataFrame({"wear": np.arange(60), "step": 70})
    assert plain.action(states).tolist() == moved.action(states).tolist()
    gains = [model.policy_value.difference.estimate for model in (plain, moved)]
    assert gains[0] == pytest.approx(gains[1], rel=1e-4)


def test_logged_propensities_weigh_the_evaluator_and_the_learner():
    case = SCENARIOS["propensity_only"](1)
    given = fit(case.log, **case.options)
    assert_claims_hold(case, given)
    assert "worse_than_baseline" in codes(given)
    assert given.q({"x": 0}) == pytest.approx({0: 2, 1: 1.5}, abs=0.07)
    learned = fit(case.log, gamma=0, policy="optimal")
    assert learned.action({"x": 1}) == 0
    assert learned.policy_value.difference.estimate == pytest.approx(0.25, abs=0.04)


def test_a_cost_that_was_booked_afterwards_is_named():
    case = SCENARIOS["trial_always_treat"](0)
    log = case.log.assign(fee=case.log["action"] * (20 + case.log["episode"] % 7))
    model = fit(log, **case.options, method="lstd")
    assert model.policy_value.estimate is None
    assert "'fee'" in {each.code: each.message for each in model.diagnostics}["action_revealed"]
    assert_claims_hold(case, fit(log, **case.options, method="lstd", ignore=["fee"]))


def test_steering_to_the_luckiest_of_many_equal_rooms_is_no_gain():
    # Each action opens another room, and every room pays the same noise.
    moves = np.zeros((21, 20, 22))
    moves[0, range(20), range(1, 21)] = moves[1:, :, 21] = 1
    claims = []
    for seed in range(12):
        data = Mdp(moves, np.zeros((21, 20)), 1).play(1000, 2, start=0, seed=seed)
        in_room = data["observations"] > 0
        data["actions"][in_room] = 0
        data["rewards"] = in_room * np.random.default_rng(seed).normal(size=2000)
        model = sparsetd.fit(**data, gamma=1, policy="optimal", basis="one_hot", method="lstd")
        claims.append((model.policy_value.estimate, model.value(observations=[0])))
    estimate, own_value = np.mean(claims, axis=0)
    assert abs(estimate) < 0.1 < 0.2 < own_value


def test_settings_reproduce_a_cautious_policy():
    case = SCENARIOS["null_randomised"](3)
    data = sparsetd.read_table(case.log[case.log["episode"] < 4])
    model = sparsetd.fit(data, **case.options)
    assert "cautious_policy" in codes(model)
    assert sparsetd.fit(data, **model.settings).weights == pytest.approx(model.weights)


def test_a_cautious_policy_that_is_shown_to_be_worse_gives_way_to_an_unmeasured_optimum():
    # Repairs are random and the rarer action, so the cautious policy never makes one. In this draw
    # two estimates of the optimum's value happen to disagree.
    rng = np.random.default_rng(0)
    rows = []
    for episode in range(150):
        wear = 0
        for time in range(15):
            repairs = rng.random() < 0.3
            site = rng.choice(["a", "b"])
            rows.append(
                (
                    episode,
                    time,
                    wear,
                    site,
                    "fix" if repairs else "run",
                    -3 if repairs else 3 - wear,
                )
            )
            wear = 0 if repairs else min(wear + rng.integers(2), 6)
    log = pd.DataFrame(rows, columns=["episode", "time", "wear", "site", "action", "reward"])
    model = sparsetd.fit(log, ending="truncated", gamma=0.9, policy="optimal")
    states = [{"wear": wear, "site": "a"} for wear in (0, 4)]
    assert model.action(observations=states).tolist() == ["run", "fix"]


def noise_log(seed, pays):
    """Sixty episodes of 22 steps, in which no action makes any difference."""
    rng = np.random.default_rng(seed)
    rows = np.arange(60 * 22)
    cells = np.strings.add("c", rng.integers(60, size=len(rows)).astype(str))
    log = pd.DataFrame({"episode": rows // 22, "time": rows % 22, "cell": cells})
    return log.assign(action=rng.integers(2, size=len(rows)), reward=pays(rng, len(rows)))


@pytest.mark.parametrize(
    "pays", [lambda rng, n: rng.normal(size=n), lambda rng, n: rng.integers(2, size=n)]
)
def test_a_policy_is_not_measured_on_a_grown_export_of_its_own_data(pays):
    options = {"ending": "truncated", "gamma": 0.5, "basis": "one_hot", "method": "lstd"}
    log = noise_log(0, pays)
    model = sparsetd.fit(log[log.time < 20], policy="optimal", **options)
    assert sparsetd.fit(log, policy=model, **options).policy_value.reason == NOT_HELD_OUT
    fresh = sparsetd.fit(noise_log(1, pays), policy=model, **options)
    assert fresh.policy_value.reason != NOT_HELD_OUT
