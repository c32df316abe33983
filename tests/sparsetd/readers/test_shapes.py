"""Tables in the shapes that fields publish them give what the tidied table gives."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sparsetd
from tests.support import calendars
from tests.support.batches import read_batches

LSTD = {"gamma": 0.9, "method": "lstd"}
LOG = calendars.subscribers(80)


def assert_same_fit(data, clean):
    ours, theirs = (sparsetd.fit(each, **LSTD) for each in (data, clean))
    assert ours.feature_names == theirs.feature_names
    assert ours.weights == pytest.approx(theirs.weights)
    assert ours.policy_value.estimate == pytest.approx(theirs.policy_value.estimate)


def test_a_key_of_several_columns():
    log = LOG.assign(shop=LOG.episode // 10, card=LOG.episode % 10).drop(columns="episode")
    data = sparsetd.read_table(log, episode="shop,card")
    assert data.layout.reading.roles["card"] == "episode"
    ids = LOG.assign(episode=log.shop.astype(str) + "|" + log.card.astype(str))
    assert_same_fit(data, ids)
    assert sparsetd.fit(data, **LSTD).predict(log)["episode"][:2].tolist() == ["0|0", "0|1"]
    kept = sparsetd.read_table(log, episode=["shop", "card"], features="shop,premium")
    assert kept.layout.feature_names == ["shop", "premium"]

    log.loc[5, "card"] = np.nan
    with pytest.raises(sparsetd.InputError, match="Row 5, column 'card' is blank"):
        sparsetd.read_table(log, episode="shop,card")


def test_keys_that_would_read_alike_stay_apart():
    log = {"a": ["x|y", "x"], "b": ["z", "y|z"], "reward": [1, 3]}
    model = sparsetd.fit(log, episode="a,b", ending="terminated", **LSTD)
    assert model.policy_value.estimate == 2


def test_each_row_of_a_bandit_log_is_an_episode(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"time": rng.integers(5, size=200), "x": rng.normal(size=200)})
    log["reward"] = 2 * log.x + 1
    model = sparsetd.fit(log, episode="row", **LSTD)
    assert model.weights == pytest.approx([1, 2])
    assert_same_fit(read_batches(tmp_path, [log[:50], log[50:]], episode="row"), model.data)


@pytest.mark.parametrize(
    ("formula", "reward"),
    [
        ("units*price", lambda log: log.units * log.price.fillna(0)),
        ("units * price * 0.01", lambda log: log.units * log.price.fillna(0) / 100),
        ("choice:Acme: Lite", lambda log: log.choice == "acme: lite"),
        ("choice:b,c", lambda log: log.choice.isin(["b", "c"])),
    ],
)
def test_a_reward_is_a_product_or_an_event(formula, reward):
    rng = np.random.default_rng(0)
    log = LOG.drop(columns="reward").assign(
        units=rng.integers(3, size=len(LOG)),
        choice=rng.choice(["acme: lite", "b", "c", None], len(LOG)),
    )
    log["price"] = np.where(log.units, rng.uniform(1, 9, len(LOG)), np.nan)
    unused = "choice" if "*" in formula else "units,price"
    data = sparsetd.read_table(log, reward=formula, ignore=unused)
    assert_same_fit(data, LOG.assign(reward=1.0 * reward(log)))
    assert f"in {formula}" in repr(sparsetd.fit(data, **LSTD))


def test_a_formula_that_cannot_be_worked_out_is_refused():
    with pytest.raises(sparsetd.InputError, match="'cost', which is not a column"):
        sparsetd.read_table(LOG, reward="usage*cost")
    with pytest.raises(sparsetd.InputError, match="holds only 0, 1"):
        sparsetd.read_table(LOG, reward="premium:yes")
    with pytest.raises(sparsetd.InputError, match="is the reward"):
        sparsetd.read_table(LOG, reward="premium:1", features="premium")


def intervals(n=60):
    """Start/stop rows, and the same people with a row for each month that they lived."""
    rng = np.random.default_rng(0)
    rows, months = [], []
    for person in range(n):
        bounds = np.cumsum([rng.integers(3), *rng.integers(1, 5, rng.integers(1, 4))])
        dies = rng.random() < 0.6
        for start, stop in itertools.pairwise(bounds):
            dose = round(rng.normal(), 2)
            rows.append((person, start, stop, dose, dies and stop == bounds[-1]))
            for month in range(start, stop):
                months.append((person, month, dose, dies and month == bounds[-1] - 1))
    return (
        pd.DataFrame(rows, columns=["episode", "tstart", "tstop", "dose", "terminated"]),
        pd.DataFrame(months, columns=["episode", "time", "dose", "terminated"]),
    )


def test_start_stop_rows_count_the_periods_between(tmp_path):
    rows, months = intervals()
    clean = sparsetd.read_table(months, reward=1)
    options = {"time": "tstart", "stop": "tstop", "reward": 1}
    assert_same_fit(sparsetd.read_table(rows.sample(frac=1, random_state=0), **options), clean)
    halves = [rows[rows.tstart < 3], rows[rows.tstart >= 3]]
    assert_same_fit(read_batches(tmp_path, halves, **options), clean)

    def dates(column):
        return pd.to_datetime((np.datetime64("2020-01") + column.to_numpy("m8[M]")).astype("M8[D]"))

    dated = rows.assign(tstart=dates(rows.tstart), tstop=dates(rows.tstop))
    assert_same_fit(sparsetd.read_table(dated, period="month", **options), clean)
    tenths = rows.assign(tstart=rows.tstart / 10, tstop=rows.tstop / 10)
    assert_same_fit(sparsetd.read_table(tenths, period=0.1, **options), clean)
    with pytest.raises(sparsetd.InputError, match="say with period"):
        sparsetd.read_table(tenths, **options)


def test_intervals_with_no_time_named_are_not_counted_as_one_step_each():
    rows = intervals()[0].rename(columns={"tstart": "start", "tstop": "stop"})
    with pytest.raises(sparsetd.InputError, match="time=start with stop=stop"):
        sparsetd.read_table(rows.groupby("episode").tail(1), reward=1)


def test_death_at_time_three_is_three_periods():
    rows = {"episode": [1, 2, 2], "start": [0, 0, 1], "stop": [3, 1, 3], "terminated": [1, 0, 1]}
    model = sparsetd.fit(rows, time="start", stop="stop", reward=1, gamma=1)
    assert model.policy_value.estimate == 3


@pytest.mark.parametrize(
    "options", [{"time": "tstop"}, {"time": "tstart"}, {"time": "tstart", "until": "tstop"}]
)
def test_start_stop_rows_are_not_taken_for_moments(options):
    with pytest.raises(sparsetd.InputError, match="time=tstart with stop=tstop"):
        sparsetd.read_table(intervals()[0], reward=1, period=1, **options)


@pytest.mark.parametrize(
    ("stops", "message"),
    [
        ([2, 3], "Row 1, column 'stop' is '3'"),
        ([None, 5], "Row 0.*blank"),
        ([2, 5], "fill the gap"),
    ],
)
def test_intervals_must_follow_one_another(stops, message):
    rows = {"episode": [1, 1], "start": [0, 3], "stop": stops, "terminated": [0, 1]}
    with pytest.raises(sparsetd.InputError, match=message):
        sparsetd.read_table(rows, time="start", stop="stop", reward=1)


@pytest.mark.parametrize("reward_timing", ["leaving", "arriving"])
def test_summed_columns_add_up_and_are_zero_in_silence(tmp_path, reward_timing):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": rng.integers(30, size=300), "day": rng.permutation(300) + 0.0})
    log = pd.concat([pd.DataFrame({"episode": range(30), "day": 0.0}), log[log.day > 0]])
    log = log.assign(items=rng.integers(1, 6, len(log)), reward=rng.uniform(1, 9, len(log)))
    log["segment"] = log.episode % 3
    months = log.groupby(["episode", log.day // 30])[["items", "reward"]].sum()
    every = pd.MultiIndex.from_product([range(30), range(10)], names=["episode", "time"])
    months = months.reindex(every, fill_value=0).reset_index()
    months["segment"] = months.episode % 3

    shared = {"ending": "truncated", "reward_timing": reward_timing}
    clean = sparsetd.read_table(months, **shared)
    options = shared | {"time": "day", "period": 30, "summed": "items"}
    assert_same_fit(sparsetd.read_table(log, until=299, **options), clean)
    first = read_batches(tmp_path, [log[log.day < 150]], until=149, **options)
    assert_same_fit(read_batches(tmp_path, [log[log.day >= 150]], first, until=299), clean)


def test_summed_needs_a_period_and_numbers():
    with pytest.raises(sparsetd.InputError, match="needs one"):
        sparsetd.read_table(LOG, summed="usage")
    with pytest.raises(sparsetd.InputError, match="holds labels"):
        sparsetd.read_table(LOG, summed="premium", categorical="premium", period=2, until="end")


def test_incomplete_rows_are_dropped_and_counted_only_on_request(tmp_path):
    LOG.to_csv(path := tmp_path / "log.csv", index=False)
    with path.open("a") as file:
        file.write("3,,1,oops,5,False\n,4,1,0,5,False\nNA,4,1,0,5,False\n,,,,,\n")
    data = sparsetd.read_table(path, drop_incomplete=True)
    assert_same_fit(data, LOG)
    rows = data.layout.reading.rows
    assert (rows.incomplete, rows.total - rows.empty) == (3, len(LOG) + 3)
    with pytest.raises(sparsetd.InputError, match="drop_incomplete"):
        sparsetd.read_table(LOG.assign(time=LOG.time.where(LOG.index != 7)))


@pytest.mark.parametrize("time", ["tstart", "tstop"])
def test_evenly_spaced_intervals_are_steps_without_stop(time):
    months = intervals()[1]
    rows = months.rename(columns={"time": "tstart"}).assign(tstop=months.time + 1)
    data = sparsetd.read_table(rows, time=time, reward=1, features="dose")
    assert_same_fit(data, sparsetd.read_table(months, reward=1))


def test_an_end_date_may_be_the_last_day_watched():
    rows = {"episode": [1, 2], "start_date": "2024-01-01", "end_date": "2024-01-03"}
    options = {"time": "start_date", "until": "end_date", "period": "day"}
    log = pd.DataFrame(rows).assign(terminated=True)
    assert sparsetd.fit(log, reward=1, gamma=1, **options).policy_value.estimate == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": "dose"}, "uneven.*stop=COLUMN"),
        ({"reward": 1}, "uneven.*stop=COLUMN"),
        ({"reward": "terminated", "period": 1}, "stop=tstop"),
        ({"reward": "terminated", "stop": "tstop"}, "too early"),
        ({"reward": "terminated:true", "stop": "tstop"}, "too early"),
    ],
)
def test_intervals_that_would_be_mistimed_are_refused(options, message):
    with pytest.raises(sparsetd.InputError, match=message):
        sparsetd.read_table(intervals()[0], time="tstart", terminated="terminated", **options)


@pytest.mark.parametrize(
    ("column", "blank"), [("episode", None), ("episode", "NA"), ("tstop", None)]
)
def test_a_blank_id_or_stop_names_the_option_that_drops_it(column, blank):
    rows = intervals()[0].astype({column: str})
    rows.loc[0, column] = blank
    with pytest.raises(sparsetd.InputError, match=r"Row 0.*drop_incomplete"):
        sparsetd.read_table(rows, time="tstart", stop="tstop", reward=1)


def test_a_literal_part_of_a_key_stays_literal_in_predictions():
    log = LOG.assign(country=np.where(LOG.episode % 2, "NA", "ZA"))
    model = sparsetd.fit(log, episode="country,episode", categorical="country", **LSTD)
    assert "NA|1" in model.predict(log)["episode"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"time": "tstop"}, "stop=tstop"), ({"stop": "tstop"}, "stop needs the time")],
)
def test_lone_intervals_need_both_ends_named(options, message):
    rows = intervals()[0].drop_duplicates("episode")
    with pytest.raises(sparsetd.InputError, match=message):
        sparsetd.read_table(rows, reward=1, **options)
