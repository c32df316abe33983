"""Scoring tables that the model was not fitted to, and writing the scores."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsetd
from sparsetd.scoring import states
from sparsetd.scoring.files import write_predictions
from sparsetd.scoring.predictions import Predictions
from sparsetd.scoring.tables import read_for
from tests.support.batches import read_batches

ROLES = {"episode": "who", "time": "month", "reward": "paid", "terminated": "status:left"}


def customers(n, seed=0):
    """Each pays at a hidden rate of their own, which only their past shows."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 10, n)
    who = np.repeat(np.arange(n), lengths)
    month = np.concatenate([np.arange(length) for length in lengths])
    plan = rng.integers(0, 2, n)[who]
    leaves = (month == lengths[who] - 1) & (rng.random(n) < 0.4)[who]
    pays = rng.random(len(who)) < rng.beta(1, 1, n)[who]
    return pd.DataFrame(
        {
            "who": who,
            "month": month,
            "plan": np.array(["basic", "plus"])[plan],
            "paid": pays * (10.0 + 10 * plan),
            "status": np.where(leaves, "left", "here"),
        }
    )


@pytest.fixture(scope="module")
def model():
    fitted = sparsetd.fit(sparsetd.read_table(customers(1500), **ROLES), gamma=0.8)
    assert any(summary.statistic == "mean" for summary in fitted.function.basis.history)
    return fitted


def predictions(model, table, rows="last", **options):
    data = read_for(model.function, table, options)
    return Predictions(model.function, data, rows)


def scores(model, table, rows="last", **options):
    return predictions(model, table, rows, **options).table().to_pandas()


def test_the_value_after_a_month_is_that_of_the_next_months_row(model):
    log = customers(200, seed=1)
    steps = scores(model, log, "all")
    assert steps[["episode", "step"]].values.tolist() == log[["who", "month"]].values.tolist()
    assert steps["time"].tolist() == log["month"].tolist()
    for month in 0, 4:
        expected = steps[steps["step"] == month + 1].set_index("episode")["value"]
        so_far = log[(log["month"] <= month) & log["who"].isin(expected.index)]
        found = scores(model, so_far).set_index("episode")
        assert found["value"].to_dict() == pytest.approx(expected.to_dict())
        assert set(found["time"]) == {month}


def test_an_episode_does_not_depend_on_its_company_or_on_the_pieces(model, monkeypatch):
    log = customers(60, seed=2)
    together = scores(model, log)
    for who in range(8):
        alone = scores(model, log[log["who"] == who].iloc[::-1, ::-1])
        assert alone.iloc[0].tolist() == pytest.approx(together.iloc[who].tolist())
    monkeypatch.setattr(states, "_CHUNK_CELLS", 40)
    pd.testing.assert_frame_equal(scores(model, log), together)


@pytest.mark.parametrize("rows", ["last", "all"])
def test_monthly_batches_score_as_one_upload(model, tmp_path, rows):
    log = customers(120, seed=3)
    arrival = (log["month"] + log["who"] % 3).clip(lower=2)
    data = read_batches(tmp_path, [part for _, part in log.groupby(arrival)], **ROLES)
    found = Predictions(model.function, data, rows).table().to_pandas()
    pd.testing.assert_frame_equal(found, scores(model, log, rows))


def test_a_saved_model_scores_as_the_fitted_one(model, tmp_path):
    model.save(tmp_path / "model.npz")
    log = customers(1500)
    log.assign(note="new").to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    found = scores(sparsetd.load(tmp_path / "model.npz"), tmp_path / "log.csv")
    pd.testing.assert_frame_equal(
        found, Predictions(model.function, model.data).table().to_pandas()
    )


@pytest.mark.parametrize(
    "ids", [[9, 10], ["9", "10"], ["007", "008"], ["Zoë", "山田太郎"], [2**62, 2**62 + 1]]
)
def test_ids_come_back_as_they_were_written(model, ids):
    log = pd.DataFrame({"who": ids, "month": 0, "plan": "plus", "paid": 20, "status": "here"})
    assert scores(model, log)["episode"].tolist() == ids


def test_a_file_keeps_text_from_running_as_a_formula(model):
    ids = ["-7", "=1+1", 'é,"x"']
    log = pd.DataFrame({"who": ids, "month": 0, "plan": "plus", "paid": 20, "status": "here"})
    files = {"csv": io.BytesIO(), "parquet": io.BytesIO()}
    for table_format, file in files.items():
        write_predictions(predictions(model, log), file, table_format)
    written = list(csv.DictReader(io.StringIO(files["csv"].getvalue().decode("utf-8-sig"))))
    table = pq.read_table(pa.BufferReader(files["parquet"].getvalue()))
    assert [row["episode"] for row in written] == ["-7", "'=1+1", 'é,"x"']
    assert table["episode"].to_pylist() == ids
    assert [float(row["value"]) for row in written] == table["value"].to_pylist()


def test_a_table_of_other_steps_or_columns_is_refused(model):
    log = customers(30)
    with pytest.raises(sparsetd.InputError, match="'plan'"):
        scores(model, log.drop(columns="plan"))
    with pytest.raises(sparsetd.InputError, match="3 apart"):
        scores(model, log.assign(month=3 * log["month"]))
    for other in {"period": "2", "until": "last_row"}, {"reward_timing": "arriving"}:
        with pytest.raises(sparsetd.InputError, match="as the model's data was read"):
            Predictions(model.function, sparsetd.read_table(log, **ROLES | other))


def test_strange_states_and_missing_histories_are_reported(model):
    log = customers(30).query("month == 0").assign(status="here")
    log.loc[log["who"] == 7, "plan"] = "gold"
    found = predictions(model, log)
    found.table()
    history, outside = found.diagnostics()
    assert history.code == "no_history"
    assert "1 of the states, in episodes 7," in outside.message


def test_a_state_that_a_table_lacks_has_no_value():
    data = sparsetd.read_table(customers(100), **ROLES)
    model = sparsetd.fit(data, gamma=0.8, basis="one_hot", method="lstd")
    log = pd.DataFrame({"who": [1, 2], "month": 0, "plan": ["plus", "gold"], "paid": 0})
    found = scores(model, log, terminated="none", ending="truncated")
    assert found["value"].isna().tolist() == [False, True]


@pytest.mark.parametrize("reward_timing", ["leaving", "arriving"])
def test_a_period_that_is_not_over_is_still_to_come(reward_timing):
    log = customers(300).drop(columns="status")
    log["month"] = pd.Timestamp("2024-01-05") + log["month"] * pd.Timedelta(days=30)
    reading = {"period": "month", "ending": "truncated", "reward_timing": reward_timing}
    roles = {"episode": "who", "time": "month", "reward": "paid"}
    data = sparsetd.read_table(log, until="2024-09-30", **roles | reading)
    model = sparsetd.fit(data, gamma=0.8)
    in_mid_may = scores(model, log, until="2024-05-15")
    assert set(in_mid_may["time"]) == {pd.Timestamp("2024-04-01")}
    pd.testing.assert_frame_equal(in_mid_may, scores(model, log, until="2024-04-30"))


def messages(model, table, **options):
    found = predictions(model, table, **options)
    found.table()
    return {diagnostic.code: diagnostic.message for diagnostic in found.diagnostics()}


def test_a_table_of_recent_rows_is_reported(model):
    log = customers(200, seed=4)
    assert messages(model, log) == {}
    assert "more than 3 steps" in messages(model, log.groupby("who").tail(3))["no_history"]
    assert messages(model, log[log["who"] < 5].groupby("who").tail(3)) == {}


def test_last_rows_are_reported_though_silent_periods_follow():
    log = customers(600).drop(columns="status").query("paid > 0")
    roles = {"episode": "who", "time": "month", "reward": "paid", "ending": "truncated"}
    model = sparsetd.fit(log, **roles, period=1, until="end", gamma=0.8)
    assert "no_history" not in messages(model, log)
    assert "one row" in messages(model, log.groupby("who").tail(1))["no_history"]


def test_blanks_that_the_model_never_saw_are_reported(model):
    log = customers(30)
    n_live = (log.groupby("who").tail(1)["status"] == "here").sum()
    assert f"plan ({n_live})" in messages(model, log.assign(plan=None))["unseen_blank"]


def test_an_inherited_ending_that_leaves_no_value_is_reported():
    log = customers(50).drop(columns="status")
    roles = {"episode": "who", "time": "month", "reward": "paid"}
    model = sparsetd.fit(log, **roles, ending="terminated", gamma=0.8, basis="linear")
    assert "ending=truncated" in messages(model, log)["all_terminated"]
    assert messages(model, log, ending="truncated") == {}


@pytest.mark.parametrize("period", [None, "hour", "day"])
def test_times_with_a_zone_come_back_as_the_same_moments(period):
    log = customers(50)
    hours = pd.to_timedelta(log["month"] * (1 if period == "hour" else 24), "h")
    log["month"] = pd.Timestamp("2024-03-05", tz="Asia/Tokyo") + hours
    reading = {"period": period, "until": "last_row"} if period else {}
    model = sparsetd.fit(log, **ROLES | reading, gamma=0.8, basis="linear")
    expected = log["month"].dt.tz_localize(None) if period == "day" else log["month"]
    assert scores(model, log, "all")["time"].tolist() == expected.tolist()
    for table_format in "csv", "json":
        file = io.BytesIO()
        write_predictions(predictions(model, log), file, table_format)
        assert (b"00Z" in file.getvalue()) == (period != "day")


def test_other_steps_are_refused_by_the_models_own(model):
    log = customers(30)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(log["month"], "D")
    with pytest.raises(sparsetd.InputError, match="model's steps are 1 apart, but this log's"):
        scores(model, log.assign(month=days))


def test_a_tables_times_have_a_zone_only_if_it_gives_one():
    log = customers(50)
    log["month"] = pd.Timestamp("2024-03-05") + pd.to_timedelta(log["month"], "D")
    zoned = log.assign(month=log["month"].dt.tz_localize("Asia/Tokyo"))
    for fitted, scored in (log, zoned), (zoned, log):
        model = sparsetd.fit(fitted, **ROLES, gamma=0.8, basis="linear")
        assert scores(model, scored, "all")["time"].tolist() == scored["month"].tolist()


def test_ids_stay_literal_beside_other_options():
    log = customers(50)
    log["who"] = log["who"].astype(str).replace("0", "NA")
    model = sparsetd.fit(log, **ROLES, categorical="who", gamma=0.8, basis="linear")
    renamed = log.rename(columns={"who": "country"})
    found = scores(model, renamed, episode="country", categorical="plan")
    assert set(found["episode"]) == set(log["who"])


def test_a_refusal_names_what_the_model_needs(model):
    log = customers(30)
    with pytest.raises(sparsetd.InputError, match="'plan', so it cannot be ignored"):
        scores(model, log, ignore="plan")
    with pytest.raises(sparsetd.InputError, match="where the dataset has"):
        scores(model, log.assign(plan=log["plan"].str.upper()))


def test_a_newer_table_is_not_cut_at_the_models_until():
    log = customers(200)
    model = sparsetd.fit(log, **ROLES, period=1, until=5, horizon=2, basis="linear")
    with pytest.raises(sparsetd.InputError, match="say with until"):
        model.backtest(log)
    assert model.backtest(log, until=5) == model.backtest()


def test_earlier_actions_that_the_model_does_not_know_are_reported():
    log = customers(300)
    log["action"] = np.random.default_rng(0).choice(["call", "wait"], len(log))
    log["paid"] += 30 * (log.groupby("who")["action"].shift() == "call")
    model = sparsetd.fit(log, **ROLES, gamma=0.8)
    assert "unseen_label" not in messages(model, log.assign(action="wait"))
    assert "counts ring as" in messages(model, log.replace("call", "ring"))["unseen_label"]
