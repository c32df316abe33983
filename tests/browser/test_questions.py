"""What is wrong with a file is said plainly, and answered in the form."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.pages import (
    SAVED_BY_LIBREOFFICE,
    SUBSCRIPTIONS,
    choose,
    click,
    drop,
    fitted,
    start_with,
    upload_and_fit,
)

OPTION_SYNTAX = re.compile(r"\w=\w|curl|Content-Type")


def purchases():
    rng = np.random.default_rng(0)
    days = np.sort(rng.integers(0, 350, 900))
    return pd.DataFrame(
        {
            "order_id": 5000 + np.arange(900),
            "customer_id": rng.integers(100, size=900),
            "order_date": (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).date,
            "amount": rng.gamma(2, 20, 900).round(2),
        }
    )


def test_uneven_times_lead_to_a_period_and_an_end(server, page, look, tmp_path):
    log = purchases()
    start_with(page, server, log, tmp_path / "orders.csv")
    roles = {"order_id": "ignore", "customer_id": "episode", "order_date": "time"}
    for name, role in (roles | {"amount": "reward"}).items():
        expect(page.get_by_label(f"Role of {name}")).to_have_value(role)
    page.get_by_label("After an episode's last row").select_option("truncated")
    click(page, "Upload and fit")

    expect(page.locator(".question")).to_have_count(2)
    assert not OPTION_SYNTAX.search(page.locator("form").first.inner_text())
    page.locator(".question").first.get_by_label("month").check()
    page.get_by_role("radio", name=str(log.order_date.max())).check()
    expect(page.get_by_text("the rewards of the next 12 months")).to_be_visible()
    look("questions")
    click(page, "Continue")
    model, dataset = fitted(page, server)
    assert model["settings"]["horizon"] == 12

    page.goto(f"{server.url}/ui/datasets/{dataset['id']}")
    for fact in "one month", str(log.order_date.max()), "goes on", "follows its measurements":
        expect(page.get_by_label("How it was read")).to_contain_text(fact)
    look("dataset")


def test_an_image_is_called_one(server, page, tmp_path):
    page.goto(server.url)
    page.screenshot(path=tmp_path / "chart.png")
    choose(page, tmp_path / "chart.png")
    expect(page.get_by_role("alert")).to_contain_text("image")
    expect(page.get_by_role("alert")).not_to_contain_text(OPTION_SYNTAX)


def test_a_column_that_marks_where_records_stop(server, page, tmp_path):
    log = pd.read_csv(SUBSCRIPTIONS)
    is_last = log.customer != log.customer.shift(-1)
    n_cancelled = (log.cancelled == "yes").sum()
    log = log.assign(lost=is_last & (log.cancelled == "no")).drop(columns="cancelled")
    start_with(page, server, log, tmp_path / "lost.csv")
    page.get_by_label("Role of lost").select_option("truncated")
    page.get_by_label("unless it is marked").select_option("terminated")
    assert upload_and_fit(page, server)[1]["n_terminated"] == n_cancelled


@pytest.mark.parametrize("name", ["abonnements.csv", "abonnements.xlsx"])
def test_what_libreoffice_saved_gives_the_examples_answer(server, page, name):
    page.goto(server.url)
    choose(page, SUBSCRIPTIONS)
    original, _ = upload_and_fit(page, server)

    page.goto(server.url)
    choose(page, SAVED_BY_LIBREOFFICE / name)
    if name.endswith("csv"):
        page.get_by_role("radio", name="Western").check()
        click(page, "Continue")
    roles = {"Kunde": "episode", "Monat": "time", "Umsatz": "reward", "gekündigt": "terminated"}
    for column, role in roles.items():
        page.get_by_label(f"Role of {column}").select_option(role)
    model, dataset = upload_and_fit(page, server)
    assert dataset["feature_names"] == ["Tarif", "aktiv", "Rückfragen"]
    assert model["policy_value"]["estimate"] == pytest.approx(original["policy_value"]["estimate"])

    page.go_back()
    drop(page, {"subscriptions.csv": SUBSCRIPTIONS.read_text()})
    expect(page.get_by_label("Role of customer")).to_be_visible()
    expect(page.get_by_label("The file's encoding")).to_have_value("")


def test_any_of_400_columns_can_get_a_role(server, page, tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 399)).round(2)
    log = pd.DataFrame(x).add_prefix("x").assign(episode=np.arange(60) // 3)
    start_with(page, server, log, tmp_path / "wide.csv")
    page.get_by_label("more columns").fill("x250")
    page.keyboard.press("Enter")
    page.get_by_label("Role of x250").select_option("reward")
    page.get_by_label("After an episode's last row").select_option("terminated")
    page.get_by_text("Name and method").click()
    page.get_by_role("combobox", name="Features", exact=True).select_option("linear")
    assert upload_and_fit(page, server)[1]["roles"]["x250"] == "reward"


def test_a_status_column_is_asked_for_its_value_and_rows_may_be_steps(server, page, tmp_path):
    log = pd.read_csv(SUBSCRIPTIONS)
    days = np.cumsum(np.random.default_rng(0).integers(1, 4, len(log)))
    status = log.pop("cancelled").map({"yes": "cancelled", "no": "active"})
    log = log.drop(columns="month").assign(day=days, status=status)
    start_with(page, server, log, tmp_path / "status.csv")
    page.get_by_label("Role of status").select_option("terminated")
    click(page, "Upload and fit")
    wanted = re.compile("cancelled|One row|last")
    for _ in range(2):  # One question is about the status and one about the times, in any order.
        expect(page.locator(".question").first).to_be_visible()
        for answer in page.locator(".question").get_by_label(wanted).all():
            answer.check()
        click(page, "Continue")
    _, dataset = fitted(page, server)
    assert dataset["n_terminated"] == (status == "cancelled").sum()
    assert dataset["reading"]["period"] == "row"
