"""Backtests, against pandas and against simulations whose drift is known."""

import json
import shutil
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import sparsetd
from sparsetd.analysis.accuracy import Accuracy
from sparsetd.analysis.backtest import backtest
from sparsetd.data.layout import Data
from sparsetd.errors import InputError
from sparsetd.options.fit import FitOptions
from sparsetd_storage.store import Store
from tests.support.batches import read_batches
from tests.support.calendars import staggered, subscribers
from tests.support.scenarios import SCENARIOS, UNTUNED
from tests.support.worlds import OFFERS, SUBSCRIBERS

QUICK = {"gamma": 0.9, "method": "lstd"}


def run(log, options=QUICK, cutoff=None, steps=None, **reading):
    data = sparsetd.read_table(log, **reading) if isinstance(log, pd.DataFrame) else log
    return backtest(data, FitOptions.parse(**options), cutoff, steps)


def codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def figures(result):
    return [result.n_episodes, result.rmse, result.rank_correlation, result.total_ratio]


@pytest.mark.parametrize("timing", ["leaving", pytest.param("arriving", marks=pytest.mark.slow)])
def test_the_figures_are_those_of_a_fit_on_the_earlier_file(timing):
    log = subscribers(300)
    past = log[log.time <= 15]
    later = log[log.time.between(16, 20) & log.episode.isin(past.episode)]
    actual = (later.reward * 0.9 ** (later.time - 16)).groupby(later.episode).sum()
    model = sparsetd.fit(sparsetd.read_table(past, reward_timing=timing), gamma=0.9, horizon=5)
    scores = model.predict().to_pandas().astype({"episode": int})
    predicted = scores.set_index("episode").value[actual.index]

    result = run(log, {"gamma": 0.9}, 15, 5, reward_timing=timing)
    rmse = np.sqrt(np.mean((predicted - actual) ** 2))
    correlation = spearmanr(predicted.round(7), actual.round(7)).statistic
    expected = [len(actual), rmse, correlation, predicted.sum() / actual.sum()]
    assert figures(result) == pytest.approx(expected)

    paid = past[past.episode.duplicated()] if timing == "arriving" else past
    recent = paid[paid.time > 10]
    own = recent.groupby("episode").reward.mean().reindex(actual.index)
    going_on = own.fillna(recent.reward.mean()) * (1 - 0.9**5) / 0.1
    assert result.baselines.recent_past.rmse == pytest.approx(
        np.sqrt(np.mean((going_on - actual) ** 2))
    )
    survival = 1 - recent.terminated.mean()
    constant = sum(recent.reward.mean() * (0.9 * survival) ** j for j in range(5))
    assert result.baselines.constant.total_ratio == pytest.approx(constant / actual.mean())
    assert result.baselines.constant.rank_correlation is None
    assert json.loads(json.dumps(asdict(result), allow_nan=False)) == asdict(result)


def test_settings_that_were_tuned_on_later_data_are_tuned_again():
    data = sparsetd.read_table(subscribers(150, price=3))
    asked = sparsetd.fit(data, gamma=0.9).function.profile.options
    assert run(data, asked) == run(data, {"gamma": 0.9})
    assert run(data, {"gamma": 0.9, "lambda": 1e9}).rank_correlation is None


def test_batches_count_up_to_n_batches(tmp_path):
    log = subscribers(150)
    data = read_batches(tmp_path, [part for _, part in log.groupby(log.time // 6)])
    expected = run(log[log.time < 18])
    assert figures(run(data, QUICK | {"n_batches": 3})) == pytest.approx(figures(expected))


@pytest.mark.parametrize(
    ("options", "given", "window"),
    [
        ({"gamma": 0.99}, {}, (15, 8)),
        ({"gamma": 0.75}, {}, (19, 4)),
        ({"horizon": 12}, {}, (11, 12)),
        ({"horizon": 36}, {}, (15, 8)),
        ({"gamma": 1.0}, {"cutoff": "20"}, (20, 3)),
        ({"gamma": 0.9}, {"steps": 2}, (21, 2)),
    ],
)
def test_the_default_window(options, given, window):
    result = run(subscribers(100), options | {"method": "lstd"}, **given)
    assert (result.cutoff, result.steps, result.n_censored) == (*window, 0)


def test_a_dated_cutoff_is_a_date():
    log = subscribers(100)
    dated = log.assign(
        time=pd.date_range("2023-01-15", periods=24, freq=pd.DateOffset(months=1))[log.time]
    )
    assert run(dated).cutoff == "2024-04-15"
    assert figures(run(dated, cutoff="2024-04")) == pytest.approx(figures(run(log)))
    with pytest.raises(InputError, match="the times are dates"):
        run(dated, cutoff=15)


def test_censoring_inside_the_window_does_not_favour_those_that_ended():
    log = SUBSCRIBERS.log(6000, observed=(3, 14))
    result = run(log, cutoff=2, steps=8)
    assert result.n_censored > 0.3 * result.n_episodes
    assert result.total_ratio == pytest.approx(1, abs=0.04)


def test_weights_count_as_repeats():
    rng = np.random.default_rng(0)
    predicted, actual, weights = rng.integers(1, 6, (3, 40))
    weighted = Accuracy.of(1.0 * predicted, 1.0 * actual, 1.0 * weights)
    repeated = predicted.repeat(weights), actual.repeat(weights)
    assert weighted.rank_correlation == pytest.approx(spearmanr(*repeated).statistic)


def test_without_times_the_cutoff_is_a_step():
    log = SUBSCRIBERS.log(300, observed=(12, 12))
    log["truncated"] = (log.time == 11) & ~log.terminated
    timed = run(log)
    with_ids = run(log.drop(columns="time"))
    without_ids = run(log.drop(columns=["time", "episode"]), episode="endings")
    for result in with_ids, without_ids:
        assert (result.cutoff, result.steps, codes(result)) == (7, 4, ["steps_as_time"])
        assert figures(result) == pytest.approx(figures(timed))

    phi = np.column_stack([np.ones(len(log)), log.premium])
    arrays = {"terminated": log.terminated.to_numpy(), "episode": log.episode.to_numpy()}
    data = sparsetd.fit(phi, phi, log.reward.to_numpy(), **arrays, **QUICK).data
    assert figures(run(data)) == pytest.approx(figures(timed))


@pytest.mark.parametrize(
    ("change", "words"), [({"price": 0.8}, "mean reward"), ({"churn": 2.5}, "chance of ending")]
)
def test_drift_is_found_and_named(change, words):
    (finding,) = run(subscribers(1000, **change)).diagnostics
    assert finding.code == "drift"
    assert words in finding.message


def test_a_miss_at_unseen_ages_is_no_drift():
    (finding,) = run(UNTUNED["growing_spend"].world.log(1000, (18, 18))).diagnostics
    assert finding.code == "missed_total"
    assert "100% of the predicted steps" in finding.message


def test_a_model_that_is_too_simple_is_no_drift():
    log = staggered(SCENARIOS["early_churn"].world.log(4000, (24, 24)), 24)
    assert codes(run(log)) == ["missed_total"]


@pytest.mark.slow
def test_a_stationary_log_is_covered_and_seldom_called_drift():
    results = [run(subscribers(400, seed=seed)) for seed in range(100)]
    intervals = np.array([result.total_ratio_interval for result in results])
    assert 0.9 <= np.mean((intervals[:, 0] <= 1) & (intervals[:, 1] >= 1)) < 1
    assert np.mean([codes(result) == ["drift"] for result in results]) <= 0.05


def test_a_reason_is_given_where_the_data_cannot_answer():
    log = subscribers(50)
    assert "too short" in run(log, cutoff=0).reason
    assert "No episode" in run(log, cutoff=23).reason
    assert "beyond step 3" in run(log, cutoff=20, steps=5).reason
    offers = OFFERS.log(100, (9, 9))
    assert "logged policy" in run(offers, {"gamma": 0.9, "policy": "optimal"}).reason
    assert run(offers, QUICK | {"policy": "logged"}) == run(offers)
    phi, phi_next = np.random.default_rng(0).normal(size=(2, 50, 2))
    assert "episodes" in run(sparsetd.fit(phi, phi_next, phi[:, 0], **QUICK).data).reason


@pytest.mark.parametrize("given", [{"steps": 0}, {"steps": 1.5}, {"cutoff": "2024-01-31"}])
def test_a_bad_window_is_refused(given):
    with pytest.raises(InputError, match=f"^{next(iter(given))} is"):
        run(subscribers(20), **given)


@pytest.mark.slow
def test_episodes_that_were_there_before_the_log_began_are_no_drift():
    log = staggered(SCENARIOS["early_churn"].world.log(6000, (48, 48)), 48)
    log["reward"] = np.where(log.groupby("episode").cumcount() < 3, 1.0, 10.0)
    assert codes(run(log[log.time >= 24])) == ["missed_total"]


def test_logs_that_release_0_2_stored_without_their_last_steps(tmp_path):
    released = Path(__file__).parents[2] / "storage/released/0005-logs-and-policies"
    with closing(Store(shutil.copytree(released, tmp_path / "store"))) as store:
        record = store.datasets.get("ds_f33d3e0a2c21101f9102")
        assert record.layout.reading.lost_last_steps
        result = run(Data(store.arrays.batches(record.id, record.files, None), record.layout))
    assert (result.cutoff, result.steps, result.n_episodes) == ("2024-02-29", 1, 36)
    assert result.total_ratio == pytest.approx(1)


def test_steps_may_be_a_numpy_integer():
    log = pd.DataFrame({"episode": np.repeat(np.arange(5), 6), "time": np.tile(np.arange(6), 5)})
    log = log.assign(x=np.arange(30) % 4, reward=np.arange(30) % 4 + 1)
    result = run(log, steps=np.int64(2), ending="truncated")
    assert json.dumps([result.steps, result.n_episodes]) == "[2, 5]"
