"""What a report shows, in which order, and that it outlives its analyses."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest

import sparsetd
from sparsetd.api import report_sections
from sparsetd.scoring import predictions
from sparsetd.scoring.extremes import find_extremes
from tests.support.stories import offers

LOG = pd.read_csv(Path(__file__).parents[3] / "examples" / "subscriptions.csv")
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}


@pytest.fixture(scope="module")
def model():
    return sparsetd.fit(LOG, **ROLES, gamma=0.9, basis="linear", lambda_=0.01)


def test_the_answer_leads_and_the_solver_is_folded_away(model):
    plain, _, technical = model.report().partition("<main")[2].partition("Technical details")
    parts = [
        "A new customer is worth",
        "What moves",
        "the model predicted",
        "by <b>plan",
        "Highest",
    ]
    positions = [plain.index(part) for part in parts]
    assert positions == sorted(positions)
    assert not re.search("λ|γ|theorem|Elastic", plain)
    assert f"{(LOG.cancelled == 'yes').sum()} customers had ended" in plain
    assert "guarantees nothing" in technical
    assert "The rows form one trajectory" in technical
    assert "gamma is below 1" not in technical


def test_the_ranking_is_that_of_all_live_predictions_across_pieces(model, monkeypatch):
    scores = model.predict(LOG)
    live = scores[~scores.episode.isin(LOG.customer[LOG.cancelled == "yes"])]
    monkeypatch.setattr(predictions, "_PIECE_ROWS", 7)
    found = find_extremes(predictions.Predictions(model.function, model.data))
    assert [row["value"] for row in found.highest] == pytest.approx(list(live.value.nlargest(10)))
    assert [row["value"] for row in found.lowest] == pytest.approx(list(live.value.nsmallest(10)))
    assert (found.n_ranked, found.total) == (len(live), pytest.approx(live.value.sum()))


def test_a_report_outlives_late_and_broken_analyses(model, monkeypatch):
    assert model.report(wait=0).count("not ready in time") == 4
    monkeypatch.setattr(report_sections, "backtest", lambda *_, **__: 1 / 0)
    report = model.report()
    assert report.count("could not be worked out") == 1
    assert "Highest" in report


def test_a_key_of_several_columns_names_no_noun():
    roles = ROLES | {"episode": ["shop", "customer"]}
    model = sparsetd.fit(LOG.assign(shop=1), **roles, gamma=0.9, basis="linear", method="lstd")
    assert str(model).startswith("A new episode is worth")


def test_a_saved_policy_reports_its_rule():
    log, roles = offers(effect=3, n_users=100)
    file = io.BytesIO()
    sparsetd.fit(log, **roles, gamma=0.5, policy="optimal", basis="one_hot", method="lstd").save(
        file
    )
    report = sparsetd.load(io.BytesIO(file.getvalue())).report()
    assert re.search(r"kind[^<]*</th><td><b>(coupon|nothing)", report)
    assert "What moves the value" in report
