"""Each episode's value as of the end of the data."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sparsetd
from tests.support import worlds
from tests.support.batches import read_batches


def as_frame(table):
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


def test_an_episode_is_worth_what_follows_its_last_reward():
    # A flag pays 1. The last row of a cut-off episode does not show whether it stayed on.
    log = worlds.symptoms(1).log(6000, (1, 6))
    model = sparsetd.fit(sparsetd.read_table(log), gamma=0.9)
    scores = model.predict().to_pandas()
    last = log.groupby("episode").last()
    assert scores["episode"].tolist() == last.index.tolist()
    assert scores["time"].tolist() == last["time"].tolist()
    chance_on = 0.04 + 0.8 * last["x0"]
    truth = (0.2 / 0.19 + (chance_on - 0.2) / (1 - 0.81 * 0.8)) * ~last["terminated"]
    assert scores["value"].to_numpy() == pytest.approx(truth.to_numpy(), abs=0.1)


def purchases(n=1500, months=14, seed=0):
    """Every other customer lapses for good after the third month. The others go on paying 10."""
    rng = np.random.default_rng(seed)
    buys = rng.random((n, months)) < 0.7
    buys[:, 0] = True
    buys[::2, 3:] = False
    customer, month = np.nonzero(buys)
    dates = np.datetime64("2024-01") + month.astype("m8[M]")
    return pd.DataFrame({"episode": customer, "time": dates.astype("datetime64[D]"), "reward": 10})


READING = {"period": "month", "until": "end", "ending": "truncated"}


def test_lapsed_and_active_customers_are_told_apart():
    model = sparsetd.fit(sparsetd.read_table(purchases(), **READING), horizon=6)
    scores = model.predict().to_pandas()
    assert scores["time"][0] == pd.Timestamp("2025-02-01")
    assert scores["value"][::2].mean() == pytest.approx(0, abs=2)
    assert scores["value"][1::2].mean() == pytest.approx(42, abs=3)
    assert scores["value"].min() >= 0

    lapsed = purchases(1)
    with pytest.raises(sparsetd.InputError, match="Say with until"):
        model.predict(lapsed)
    assert as_frame(model.predict(lapsed, until="2025-02"))["value"][0] == scores["value"][0]
    others = as_frame(model.predict(purchases(40, seed=1)))
    assert others["value"][1::2].median() > 35 > 5 > others["value"][::2].max()


def test_a_step_is_valued_without_its_own_or_later_rewards():
    model = sparsetd.fit(sparsetd.read_table(purchases(500), **READING), gamma=0.8)
    log = purchases(20, seed=1)
    changed = log.assign(reward=np.where(log["time"] >= "2024-08-01", 500, 10))
    before, after = (
        as_frame(model.predict(each, rows="all", until="end")) for each in (log, changed)
    )
    is_early = before["step"] <= 7
    assert after["value"][is_early].tolist() == before["value"][is_early].tolist()


def test_batches_and_episodes_with_no_reward_yet(tmp_path):
    log = worlds.SUBSCRIBERS.log(300, (0, 6), final_row=True)
    data = read_batches(tmp_path, [log[log["episode"] % 2 == 1], log[log["episode"] % 2 == 0]])
    model = sparsetd.fit(data, gamma=0.9, method="lstd")
    last = log.groupby("episode").last()
    expected = model.value(last[["premium"]]).to_numpy() * ~last["terminated"].to_numpy()
    assert model.predict()["value"].to_numpy() == pytest.approx(expected)


def test_arrays_are_scored_at_their_last_next_state():
    phi = np.column_stack([np.ones(9), np.arange(9)])
    model = sparsetd.fit(phi[:-1], phi[1:], np.arange(8), gamma=0.5, method="lstd")
    (score,) = model.predict().to_pylist()
    assert (score["episode"], score["time"]) == (0, None)
    assert score["value"] == pytest.approx(2 * 8 + 2)
    with pytest.raises(sparsetd.InputError, match="fitted to arrays"):
        model.predict(purchases())
    with pytest.raises(sparsetd.InputError, match='"last" or "all"'):
        model.predict(rows="every")


def test_sparse_features_are_scored_many_rows_at_a_time(monkeypatch):
    states = sp.eye_array(30_000, format="csr")
    now, later = np.random.default_rng(0).integers(30_000, size=(2, 8000))
    model = sparsetd.fit(states[now], states[later], np.sin(now), gamma=0.5, method="lstd")
    calls = []
    evaluate = type(model.function).evaluate
    monkeypatch.setattr(
        type(model.function), "evaluate", lambda *given: calls.append(1) or evaluate(*given)
    )
    with pytest.warns(UserWarning, match="no_ids"):
        values = model.predict(rows="all")["value"].to_numpy()
    assert np.sort(values) == pytest.approx(np.sort(model.weights[now]))
    assert len(calls) < 20
