"""Segments against returns that pandas adds up, and against the true values of simulated logs."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats

import sparsetd
from benchmarks.segments import draw
from sparsetd.analysis.segment_labels import Segmentation
from sparsetd.data.layout import Column
from sparsetd.errors import InputError
from tests.support.batches import read_batches
from tests.support.segments import members, segments_of
from tests.support.worlds import OFFERS, SUBSCRIBERS

PLAIN = {"gamma": 0.95, "method": "lstd"}


def fit(log, **options):
    return sparsetd.fit(sparsetd.read_table(log), **PLAIN | options)


def assert_near(found, truth):
    """Within 1.5 times the interval's reach, about three standard errors, and informative."""
    low, high = found.interval
    assert abs(found.estimate - truth) < 0.75 * (high - low) < 0.5 * abs(truth)


@pytest.fixture(scope="module")
def complete():
    log = SUBSCRIBERS.log(300)
    return log.assign(region=np.take(["north", "south", None], log["episode"] % 3))


def test_complete_episodes_give_mean_returns_and_simultaneous_welch_intervals(complete):
    log = complete.assign(reward=np.random.default_rng(0).normal(size=len(complete)))
    found = segments_of(fit(log, ignore=["region"]), "region")
    discounted = log["reward"] * 0.95 ** log["time"]
    by_episode = discounted.groupby([log["region"].fillna("(blank)"), log["episode"]]).sum()

    assert [each.label for each in found.segments] == ["north", "south", "(blank)"]
    for each in found.segments:
        assert each.n_episodes == 100
        assert each.estimate == pytest.approx(by_episode[each.label].mean())
    assert len(found.differences) == 3
    for each in found.differences:
        welch = stats.ttest_ind(by_episode[each.label], by_episode[each.versus], equal_var=False)
        assert each.interval == pytest.approx(welch.confidence_interval(1 - 0.05 / 3), abs=0.05)
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["by"] == "region"


@pytest.mark.parametrize(
    "options", [{"ignore": ["premium"]}, {"method": "lasso_td", "lambda": 1e9}]
)
def test_cut_off_episodes_are_valued_right_when_the_model_lacks_the_column(options):
    model = fit(SUBSCRIBERS.log(1500, (1, 8)), **options)
    basic, premium = segments_of(model, "premium").segments
    assert_near(basic, 10 / 0.126)
    assert_near(premium, 20 / 0.126)


def test_batches_change_nothing_and_later_ones_are_left_out(tmp_path):
    log = SUBSCRIBERS.log(300, (1, 12))
    later = SUBSCRIBERS.log(50, seed=1).eval("episode = episode + 1000")
    data = read_batches(tmp_path, [log[log["time"] < 4], log[log["time"] >= 4], later])
    model = sparsetd.fit(data, n_batches=2, **PLAIN)
    ours = segments_of(model, "premium").segments
    whole = segments_of(fit(log), "premium").segments
    assert sum(each.n_episodes for each in ours) == 300
    for one, other in zip(ours, whole, strict=True):
        assert one.interval == pytest.approx(other.interval, rel=0.01)


@pytest.mark.parametrize("matrix", [np.float32, sp.csr_array])
def test_a_feature_of_phi_is_a_column(matrix):
    log = SUBSCRIBERS.log(600, (1, 12))
    phi = matrix(np.column_stack([np.ones(len(log)), 0.1 * log["premium"]]))
    arrays = {name: log[name].to_numpy() for name in ("episode", "terminated")}
    model = sparsetd.fit(phi, phi, log["reward"].to_numpy(), **arrays, **PLAIN)
    found = segments_of(model, "phi_1")
    assert [each.label for each in found.segments] == ["0", "0.1"]
    assert_near(found.segments[1], 20 / 0.126)


def test_a_small_segment_of_a_large_table_is_not_valued_on_states_that_it_never_left():
    rng = np.random.default_rng(0)
    log = SUBSCRIBERS.log(1500, (1, 8), final_row=True)
    log = log.assign(spot=rng.integers(150, size=len(log)), few=log["episode"] < 100)
    model = fit(log, basis="one_hot", ignore=["few", "premium"])
    _, few = segments_of(model, "few").segments
    assert few.label == "true"
    assert few.interval[0] < SUBSCRIBERS.value < few.interval[1]


def test_a_given_policy_has_a_baseline_and_a_gain_in_each_segment():
    model = fit(OFFERS.log(1500, (1, 24)), gamma=0.9, policy={"action": 1}, ignore=["premium"])
    done = []
    found = segments_of(model, "premium", progress=done.append)
    for each, price in zip(found.segments, (10, 20), strict=True):
        ours, theirs = (price - 1) / 0.19, (price - 0.5) / 0.235
        assert_near(each, ours)
        assert_near(each.baseline, theirs)
        assert 0 < each.gain.interval[0] < ours - theirs < each.gain.interval[1]
    assert done == sorted(done)
    assert done[-1] == 1


def test_a_learned_policy_is_not_flattered_by_its_own_rows():
    """No action does anything, but the best of five in each of 30 states seems to earn 0.3."""
    rng = np.random.default_rng(0)
    n = 2400
    log = pd.DataFrame({"episode": range(n), "time": 0, "terminated": True})
    log["state"] = rng.integers(30, size=n)
    log["side"] = log["state"] % 2
    log = log.assign(action=rng.integers(5, size=n), reward=rng.normal(size=n))
    model = fit(log, policy="optimal", basis="one_hot", min_support=1)
    estimates = [each.estimate for each in segments_of(model, "side").segments]
    assert log.groupby(["state", "action"])["reward"].mean().groupby("state").max().mean() > 0.25
    assert abs(np.mean(estimates)) < 0.12


def test_a_model_is_not_measured_on_the_rows_that_it_was_fitted_to():
    log = OFFERS.log(300, (1, 12))
    learned = fit(log, policy="optimal")
    model = fit(log, policy=learned)
    found = segments_of(model, "premium", models={"policy": learned.function})
    assert all(each.estimate is None and "flatter" in each.reason for each in found.segments)


def test_hundreds_of_labels_leave_the_commonest_and_the_rest(complete):
    shop = np.where(complete["episode"] < 100, 0, complete["episode"])
    log = complete.assign(shop=[f"shop {each}" for each in shop])
    found = segments_of(fit(log, ignore=["shop"]), "shop")
    first, *single, rest = found.segments
    assert (first.label, first.n_episodes) == ("shop 0", 100)
    assert (rest.label, rest.n_episodes) == ("(182 others)", 182)
    assert all(each.estimate is None and "5 episodes" in each.reason for each in single)
    assert [(each.label, each.versus) for each in found.differences] == [(rest.label, first.label)]


def test_a_handful_of_episodes_have_an_estimate_but_no_interval(complete):
    log = complete.assign(few=complete["episode"] < 7)
    found = segments_of(fit(log, ignore=["few"]), "few")
    few = found.segments[1]
    assert few.estimate == pytest.approx(log[log["few"]].eval("reward * 0.95**time").sum() / 7)
    assert few.interval is None
    assert "10 episodes" in few.reason
    assert not found.differences


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (np.arange(10.0), ["under 5", "5 or more"]),
        (np.arange(100.0), ["under 33", "33 to under 67", "67 or more"]),
        (np.append(np.zeros(900), np.linspace(0.013, 9, 100)), ["0", "0.01 or more"]),
        (1e9 + np.arange(60.0), ["under 1000000030", "1000000030 or more"]),
    ],
)
def test_bands_are_what_their_labels_say(values, labels):
    found = Segmentation.of(Column(name="x"), values)
    assert found.labels == labels
    for code, label in enumerate(labels):
        assert np.array_equal(found.codes == code, members(label, values))


def test_an_unknown_column_lists_the_known(complete):
    model = fit(complete)
    with pytest.raises(InputError, match=r"'plan', which is not a column.*premium, region"):
        segments_of(model, "plan")
    with pytest.raises(InputError, match="role reward"):
        segments_of(model, "reward")


def test_a_leak_is_refused_unless_the_fit_lists_it(complete):
    log = complete.assign(spent=complete.groupby("episode")["reward"].transform("sum"))
    refused = segments_of(fit(log), "spent")
    assert not refused.segments
    assert "gives away the future" in refused.reason
    insisted = segments_of(fit(log, features=["spent"]), "spent")
    assert insisted.segments
    assert [each.code for each in insisted.diagnostics] == ["leaking_column"]


def test_one_trajectory_has_no_segments():
    phi = np.eye(2)[np.random.default_rng(0).integers(2, size=201)]
    model = sparsetd.fit(phi[:-1], phi[1:], phi[:-1, 0], **PLAIN)
    assert "no first states" in segments_of(model, "phi_0").reason


@pytest.mark.slow
@pytest.mark.parametrize("name", ["small_segment_ignored", "given_offers"])
def test_intervals_cover(name):
    """At a coverage of 95%, fewer than 34 of 40 intervals hold in one run of 300."""
    outcomes = np.concatenate([draw(name, seed)[0] for seed in range(20)])
    assert np.nansum(outcomes) >= 34
