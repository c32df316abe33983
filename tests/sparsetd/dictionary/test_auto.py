"""The basis auto finds what a log needs, and no more."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from benchmarks.values import untuned
from tests.support import worlds
from tests.support.batches import read_batches
from tests.support.scenarios import SCENARIOS


def fit(log, **options):
    return sparsetd.fit(sparsetd.read_table(log), **{"gamma": 0.9} | options)


def codes(model):
    return [diagnostic.code for diagnostic in model.diagnostics]


def one_step(columns, rewards):
    """A log of one-row episodes, whose values are the mean rewards."""
    log = pd.DataFrame(columns)
    return log.assign(episode=log.index, time=0, reward=rewards, terminated=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_markov_log_gets_the_linear_model(seed):
    log = worlds.symptoms(1 + seed).log(3000, (1, 6), seed)
    auto, linear = fit(log), fit(log, basis="linear")
    assert (auto.settings["basis"], auto.settings["history"]) == ("auto", True)
    assert auto.feature_names == linear.feature_names
    assert auto.weights == pytest.approx(linear.weights)


def test_a_given_lambda_or_lstd_keeps_the_linear_basis_and_one_step():
    log = SCENARIOS["early_churn"].world.log(300)
    for options in {"lambda_": 5}, {"method": "lstd"}:
        settings = fit(log, **options).settings
        assert (settings["basis"], settings["history"], settings["trace"]) == ("linear", False, 0)


def test_a_curved_value_is_followed():
    # The reward is x², and x′ = 0.8x + noise, so the value is a parabola.
    model = fit(worlds.recovering(2).log(1500))
    x = np.linspace(-1.5, 3.5, 11)
    curvature = 1 / (1 - 0.81 * 0.64)
    truth = 1 / 0.19 + curvature * (x**2 - 1)
    assert model.value(pd.DataFrame({"x0": x, "x1": 0})).to_numpy() == pytest.approx(truth, abs=0.7)
    assert not model.function.basis.history


def test_the_first_step_is_told_from_later_ones():
    model = fit(SCENARIOS["early_churn"].log())
    values = model.predict(rows="all").to_pandas().groupby("step")["value"].mean()
    later = 10 / (1 - 0.9 * 0.95)
    assert values[[0, 5]].tolist() == pytest.approx([10 + 0.9 * 0.6 * later, later], rel=0.04)
    assert "step=0" in model.feature_names


def test_without_history_a_state_is_its_own_columns():
    model = fit(SCENARIOS["early_churn"].log(), history=False)
    assert model.feature_names == ["constant", "plus"]


def test_a_query_without_history_gets_the_average_for_such_rows():
    log = SCENARIOS["two_kinds"].world.log(1500)
    model = fit(log)
    assert any("so far" in name or "steps" in name for name in model.feature_names)
    # Customers buy with chance 0.1 or 0.9 for good, and after one row the odds are 9 to 1.
    later = 0.855 / (1 - 0.855)
    assert model.value(observations=[[0], [1]]) == pytest.approx(
        [0.18 * later, 1 + 0.82 * later], abs=0.25
    )
    by_row = model.predict(rows="all")["value"].to_numpy()
    averages = pd.Series(by_row).groupby(log["bought"]).mean()
    assert model.value(observations=[[0], [1]]) == pytest.approx(averages.to_numpy())


def test_an_id_is_taken_as_labels_and_a_count_as_a_quantity():
    rng = np.random.default_rng(0)
    product, count = rng.integers(30, size=(2, 4000))
    prices = rng.normal(0, 5, 30)
    rewards = prices[product] + 0.3 * count + rng.normal(size=4000)
    model = fit(one_step({"a": 1000 + 7 * product, "b": count}, rewards))
    assert {"a=1000", "b"} <= set(model.feature_names)
    assert "a" not in model.feature_names
    every_product = pd.DataFrame({"a": 1000 + 7 * np.arange(30), "b": 10})
    assert model.value(every_product).to_numpy() == pytest.approx(prices + 3, abs=0.4)
    new_product = {"a": 1003, "b": 10}
    assert model.value(new_product) == pytest.approx(prices[product].mean() + 3, abs=0.1)
    assert [note.code for note in model.check(new_product)] == ["unseen_label"]


def test_no_answer_is_outside_what_the_rewards_allow():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    log = one_step(x, 1.0 * (x.sum(axis=1) + rng.normal(size=200) > 0)).rename(columns=str)
    corners = [[3, 3, 3], [-3, -3, -3], [1e6, 1e6, 1e6]]
    assert fit(log, basis="linear").value(observations=corners)[1] < 0
    values = fit(log).value(observations=corners)
    assert ((values >= 0) & (values <= 1)).all()


def test_a_risk_is_found_in_the_logarithms_of_skewed_columns():
    def start(rng, n):
        return {name: rng.lognormal(0, 1, n) for name in ("first", "second", "idle")}

    def hazard(s):
        odds = 0.05 * s["first"] * s["second"] ** 0.7
        return odds / (1 + odds)

    def step(rng, s, a, t):
        return s, np.ones(len(a)), rng.random(len(a)) < hazard(s)

    model = fit(worlds.World(start, step, 0.9).log(600, (5, 30)))
    patients = start(np.random.default_rng(1), 500)
    errors = model.value(pd.DataFrame(patients)) - 1 / (1 - 0.9 * (1 - hazard(patients)))
    assert "risk of ending (from first, second)" in model.features[0].name
    assert np.sqrt(np.mean(errors**2)) < 0.35  # The values' own deviation is 2.3.


def test_a_wide_log_says_what_was_left_out():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(2000, 40))).add_prefix("x")
    model = fit(one_step(x, x["x39"] ** 2 + rng.normal(size=2000)))
    (note,) = (note for note in model.diagnostics if note.code == "limited_dictionary")
    assert "get no curves" in note.message
    assert "x39" not in note.message
    assert model.value(x.assign(x39=2.0)).mean() == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_the_unit_of_reward_changes_no_term(unit):
    log = SCENARIOS["early_churn"].world.log(800)
    plain, scaled = fit(log), fit(log.assign(reward=log["reward"] * unit))
    assert scaled.feature_names == plain.feature_names


def test_settings_and_a_saved_file_give_the_same_model(tmp_path):
    log = SCENARIOS["two_kinds"].world.log(500)
    model = fit(log)
    assert model.function.basis.history
    assert fit(log, **model.settings).weights == pytest.approx(model.weights, rel=1e-9)
    model.save(tmp_path / "model.npz")
    loaded = sparsetd.load(tmp_path / "model.npz")
    assert loaded.value({"bought": 1}) == model.value({"bought": 1})
    assert loaded.function.value_range == model.function.value_range


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"history": True, "basis": "linear"}, 'needs the basis "auto"'),
        ({"horizon": 5, "policy": "optimal"}, "state values"),
        ({"horizon": 0}, "horizon"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, words):
    with pytest.raises(sparsetd.InputError, match=words):
        fit(worlds.OFFERS.log(20), **options)


def test_a_column_that_changes_with_each_purchase_does_not_give_the_purchase_away():
    rng = np.random.default_rng(0)
    buys = rng.random((800, 12)) < 0.25
    buys[:, 0] = True
    customer, month = np.nonzero(buys)
    channel = rng.choice(["web", "app", "shop"], len(month))
    log = pd.DataFrame({"episode": customer, "time": month, "channel": channel, "reward": 100})
    data = sparsetd.read_table(log, period=1, until="end", ending="truncated")
    steps = sparsetd.fit(data, horizon=3).predict(rows="all").to_pandas()
    assert steps["value"][steps["step"] > 0].to_numpy() == pytest.approx(75, abs=8)


def test_a_deadline_inside_the_horizon_is_told_from_one_outside():
    def step(rng, s, a, t):
        return {"left": s["left"] - 1}, 10.0 + 100 * (s["left"] == 1), s["left"] == 1

    contracts = worlds.World(lambda rng, n: {"left": rng.integers(1, 13, n)}, step, 1)
    model = fit(contracts.log(600, (1, 12)), gamma=1, horizon=4)
    assert model.value(observations=[[3], [4], [5], [6]]) == pytest.approx(
        [130, 140, 40, 40], abs=3
    )


def test_the_error_of_an_average_over_histories_is_that_of_a_mean():
    rng = np.random.default_rng(0)
    rewards = rng.random((500, 10)) < rng.choice([0.1, 0.8], (500, 1))
    episode, time = np.indices(rewards.shape).reshape(2, -1)
    log = pd.DataFrame({"episode": episode, "time": time, "reward": 1.0 * rewards.ravel()})
    model = fit(log.assign(x=rng.normal(size=5000), terminated=False), horizon=1)
    assert model.function.basis.history
    error_of_mean = rewards.mean(axis=1).std() / np.sqrt(500)
    assert model.sampling_error({"x": 0}) == pytest.approx(error_of_mean, rel=0.3)


@pytest.mark.slow
def test_the_terms_do_not_depend_on_how_a_log_with_blanks_was_batched(tmp_path):
    scenario = untuned.SCENARIOS["hospital_bills"]
    log = scenario.log(77)
    batches = read_batches(tmp_path, [log[log["time"] < 4], log[log["time"] >= 4]])
    whole = sparsetd.fit(sparsetd.read_table(log), **scenario.fit)
    batched = sparsetd.fit(batches, **scenario.fit)
    assert batched.feature_names == whole.feature_names
    assert batched.weights == pytest.approx(whole.weights, rel=1e-5, abs=1e-5)


@pytest.mark.slow
def test_a_column_that_always_starts_at_zero_gets_no_empty_term_for_the_first_step():
    scenario = untuned.SCENARIOS["silent_shoppers"]
    model = sparsetd.fit(sparsetd.read_table(scenario.log(77)), **scenario.fit)
    assert model.function.basis.history
    assert "zero_columns" not in codes(model)
