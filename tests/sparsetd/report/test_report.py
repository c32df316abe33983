"""What a report shows, in which order, and that it outlives its analyses."""

import io
import re
from pathlib import Path

import numpy as np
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


def plain_part(model):
    return model.report().partition("<main")[2].partition("Technical details")[0]


def test_a_model_that_predicts_nothing_says_so_plainly_and_ranks_nobody():
    log = LOG.drop(columns="cancelled")
    roles = {"episode": "customer", "time": "month", "reward": "paid", "ending": "truncated"}
    empty = sparsetd.fit(log, **roles, gamma=0.9, basis="linear", lambda_=1e6)
    plain = plain_part(empty)
    assert "No column was found to predict" in plain
    assert not re.search("lambda|terminated|Highest", plain)
    assert "so there is no ranking" in plain
    assert "selects no feature" in empty.report()


def test_one_episode_gives_no_verdict_on_the_forecast():
    rng = np.random.default_rng(0)
    phi = rng.normal(size=(301, 3))
    arrays = {"phi": phi[:-1], "phi_next": phi[1:], "rewards": phi[:-1, 0]}
    plain = plain_part(sparsetd.fit(arrays, gamma=0.5, method="lstd"))
    assert "for 1 episode. That is too few to tell" in plain
    assert "either simple forecast" not in plain


def test_many_segments_say_which_pairs_were_compared():
    rng = np.random.default_rng(0)
    region = np.repeat(list("aabcdef"), 40)
    log = pd.DataFrame({"id": range(280), "region": region, "paid": rng.normal(4500, 9, 280)})
    fitted = sparsetd.fit(log, episode="id", reward="paid", ending="terminated", gamma=0)
    plain = plain_part(fitted)
    assert "compared only with the largest, <b>a</b>" in plain
    assert re.search(r"is worth 4,\d{3}", plain)


def test_a_tiny_log_names_no_column_as_what_matters():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"customer": np.arange(24) // 6, "income": rng.normal(size=24)})
    log["paid"] = rng.normal(size=24)
    roles = {"episode": "customer", "reward": "paid", "ending": "terminated"}
    text = plain_part(sparsetd.fit(log, **roles, gamma=0.5, method="lstd"))
    assert "With only 24 steps" in text
    assert "What matters most" not in text
