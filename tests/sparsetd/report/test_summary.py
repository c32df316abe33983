"""What a model says of itself: its summary, its units, its calibration and its report."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.report.units import Units
from tests.support.decisions import chain_walk
from tests.support.logs import ward_log

LOG = ward_log().rename(columns={"pulse": "<b>\x1b[2J", "reward": "<i>paid"})
ROLES = {"reward": "<i>paid"}
OPTIONS = {"gamma": 0.5, "basis": "linear", "lambda_": [0.01, 0.1, 1]}


def regular_log(times):
    """Ten episodes that each have a row at these times, and then end."""
    return pd.DataFrame([(i, t) for i in range(10) for t in times], columns=["episode", "when"])


def dates(frequency):
    return pd.date_range("2024-01-01", periods=6, freq=frequency)


@pytest.mark.parametrize(
    ("times", "options", "phrase"),
    [
        (dates("30D"), {"period": 30}, "6 periods of 30 days"),
        (dates("30D"), {}, "6 periods of 30 days"),
        (dates("MS"), {}, "6 months"),
        (dates("MS"), {"period": "Months"}, "6 months"),
        (dates("QS"), {}, "6 quarters"),
        (dates("YS"), {}, "6 years"),
        (dates("14D"), {}, "6 periods of 2 weeks"),
        (dates("90min"), {}, "6 periods of 90 minutes"),
        (dates("MS"), {"period": "row"}, "6 steps"),
        (range(0, 60, 10), {}, "6 steps"),
        (range(0, 60, 10), {"time": "Day"}, "6 periods of 10 days"),
        (range(6), {"time": "week"}, "6 weeks"),
    ],
)
def test_a_lifetime_is_stated_in_the_logs_time(times, options, phrase):
    options = {"time": "when"} | options
    log = regular_log(times).rename(columns={"when": options["time"]})
    model = sparsetd.fit(log, reward=1, ending="terminated", gamma=1, method="lstd", **options)
    assert f"A new episode lasts {phrase} on average" in str(model)


def test_a_horizon_and_a_discount_are_stated_in_the_logs_time():
    log = regular_log(dates("30D")).assign(paid=2)
    roles = {"time": "when", "reward": "paid", "ending": "terminated"}
    text = str(sparsetd.fit(log, **roles, horizon=2, gamma=0.5, method="lstd"))
    assert "worth 3 in paid over 2 periods of 30 days on average" in text
    assert "a reward counts half after 30 days." in text
    assert Units.of(None).of_value() == ""


@pytest.fixture(scope="module")
def model():
    return sparsetd.fit(LOG, **ROLES, **OPTIONS)


def test_a_printed_model_is_short_and_names_stay_text(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    for each in model, sparsetd.load(file):
        assert len(repr(each).splitlines()) < 25
        assert "\x1b" not in repr(each)
        assert "<table>" in each._repr_html_()
        assert not re.search("<[bi]>", each._repr_html_())
    assert "&lt;b&gt;" in sparsetd.load(io.BytesIO(file.getvalue()))._repr_html_()
    assert model.features[0].name[:3] in repr(model)


@pytest.mark.slow
def test_local_and_remote_models_say_the_same(model, server, tmp_path):
    with sparsetd.Client(server.url) as client:
        remote = client.fit(client.upload(LOG, name="Value function", **ROLES), **OPTIONS)
        assert str(remote).replace(f"{remote.id}: ", "") == str(model)
        assert remote._repr_html_().replace(f"{remote.id}: ", "") == model._repr_html_()
        assert [each.predicted for each in remote.calibration().bins] == pytest.approx(
            [each.predicted for each in model.calibration().bins]
        )
        remote.report(tmp_path / "remote.html")
        assert remote.value(LOG[5:8]).index.tolist() == LOG.index[5:8].tolist()
    assert "is worth" in str(remote)  # The client is closed.
    model.report(tmp_path / "local.html")
    local, served = ((tmp_path / f"{name}.html").read_text() for name in ("local", "remote"))
    assert local.partition("Technical details")[0] == served.partition("Technical details")[0]
    assert not re.search(r"<script|<i>paid|\bNone\b", local)


def test_calibration_sets_predictions_beside_the_returns():
    x = np.random.default_rng(0).normal(size=(200, 1))
    bins = sparsetd.fit(x, 0 * x, 3 * x[:, 0], gamma=0.9, method="lstd").calibration().bins
    deciles = 3 * np.sort(x[:, 0]).reshape(10, -1).mean(axis=1)
    assert [each.observed for each in bins] == pytest.approx(deciles)
    assert [each.predicted for each in bins] == pytest.approx(deciles)


def test_a_policy_has_a_report_and_no_calibration():
    play = chain_walk(4, [2, 3]).play(100, 10)
    model = sparsetd.fit(play, gamma=0.9, policy="optimal", basis="one_hot", method="lstd")
    assert "Under the learned policy" in str(model)
    assert "Recommended and logged actions" in model.report()
    assert "state values" in model.calibration().reason
