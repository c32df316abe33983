"""The fit is the one that the form showed, on tables of several kinds."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.pages import click, drop, fitted, start_with, upload_and_fit


def visits():
    """Four visits of 30 patients, of whom 10 die and 10 are discharged."""
    log = pd.DataFrame({"patient": np.arange(120) // 4, "week": np.arange(120) % 4})
    outcome = np.array(["died", "discharged", "ongoing"])[log.patient % 3]
    return log.assign(
        cost=np.random.default_rng(0).integers(1, 50, 120),
        status=np.where(log.week == 3, outcome, "ongoing"),
    )


def test_a_unit_that_only_the_upload_finds_is_shown_before_the_fit(server, page, tmp_path):
    log = visits().drop(columns="status")
    log["date"] = [f"0{month + 1}/01/2024" for month in log.pop("week")]
    start_with(page, server, log, tmp_path / "months.csv")
    page.get_by_label("After an episode's last row").select_option("truncated")
    click(page, "Upload and fit")
    page.get_by_role("radio", name="The month").check()
    expect(page.get_by_label("Look ahead")).to_have_value("")
    click(page, "Continue")
    expect(page.get_by_role("alert")).to_have_text("A step of this table is one month.")
    expect(page.get_by_label("Look ahead")).to_have_value("12")
    page.keyboard.press("Enter")
    assert fitted(page, server)[0]["settings"]["horizon"] == 12


def test_several_values_may_mark_an_ending_and_a_rate_comes_back(server, page, look, tmp_path):
    start_with(page, server, visits(), tmp_path / "visits.csv")
    page.get_by_label("Role of status").select_option("terminated")
    page.get_by_label("Discount", exact=True).fill("7.5")
    click(page, "Upload and fit")
    for answer in "None", "died", "discharged":
        page.locator(".question").get_by_label(answer).check()
    look("endings")
    click(page, "Continue")
    model, dataset = fitted(page, server)
    assert dataset["n_terminated"] == 20

    page.get_by_role("link", name="Try other settings").click()
    expect(page.get_by_label("Discount", exact=True)).to_have_value("7.5")
    click(page, "Fit")
    assert fitted(page, server)[0]["settings"] == model["settings"]


def test_a_status_that_marks_no_ending_is_a_measurement(server, page, tmp_path):
    log = visits().assign(status=np.resize(["mild", "severe", "mild"], 120))
    start_with(page, server, log, tmp_path / "visits.csv")
    page.get_by_label("Role of status").select_option("terminated")
    click(page, "Upload and fit")
    page.get_by_role("radio", name="is a measurement").check()
    page.get_by_label("After an episode's last row").select_option("truncated")
    click(page, "Continue")
    assert "status" in fitted(page, server)[1]["feature_names"]


def test_a_quantity_multiplies_a_price(server, page, tmp_path):
    log = visits()[["patient", "week"]].assign(price=2.5, quantity=np.tile([3, 2, -1, 4], 30))
    start_with(page, server, log, tmp_path / "lines.csv")
    page.get_by_label("Role of quantity").select_option("factor")
    page.get_by_label("After an episode's last row").select_option("terminated")
    model, _ = upload_and_fit(page, server)
    assert model["policy_value"]["estimate"] == pytest.approx(2.5 * 8, rel=0.02)


def test_a_survival_table_is_recognised_and_its_step_is_said(server, page, tmp_path):
    log = visits()
    log = pd.DataFrame({"id": log.patient, "start": 5 * log.week, "stop": 5 * log.week + 5})
    log = log.assign(event=(visits().status == "died").astype(int), age=40 + log.id % 7)
    start_with(page, server, log, tmp_path / "survival.csv")
    expect(page.get_by_text("One step is 1 in the units of start")).to_be_visible()
    expect(page.get_by_label("Role of event")).to_have_value("")
    page.get_by_label("Role of event").select_option("terminated")
    page.get_by_label("No column is the reward").select_option("1")
    model, dataset = upload_and_fit(page, server)
    assert model["settings"]["gamma"] == 1
    assert (dataset["roles"]["stop"], dataset["n_terminated"]) == ("stop", 10)


def test_a_file_that_completes_no_period_says_so(server, page):
    log = "customer,date,amount\na,2024-01-05,3\nb,2024-01-09,4\na,2024-02-20,5\n"
    options = {"episode": "customer", "time": "date", "reward": "amount", "ending": "truncated"}
    options |= {"period": "month", "until": "2024-03-31"}
    csv = {"Content-Type": "text/csv"}
    dataset = server.post("/datasets", params=options, content=log, headers=csv).json()
    page.goto(f"{server.url}/ui/datasets/{dataset['id']}")
    drop(page, {"april.csv": "customer,date,amount\na,2024-04-10,6\n"})
    click(page, "Add it")
    page.get_by_role("radio", name="last time in the file").check()
    click(page, "Continue")
    expect(page.get_by_text("april.csv was added, but completes no step yet")).to_be_visible()


def test_settings_that_the_form_cannot_repeat_are_named(server, page, tmp_path):
    start_with(page, server, visits().assign(age=np.arange(120) // 4), tmp_path / "visits.csv")
    page.get_by_label("Role of status").select_option("feature")
    page.get_by_label("After an episode's last row").select_option("terminated")
    model = server.fit(upload_and_fit(page, server)[1], horizon=3, ignore=["status"])
    page.goto(f"{server.url}/ui/models/{model['id']}")
    page.get_by_role("link", name="Try other settings").click()
    expect(page.get_by_text("goes without its choice of columns")).to_be_visible()


def test_a_period_is_followed_as_it_is_typed(server, page, tmp_path):
    start_with(page, server, visits(), tmp_path / "visits.csv")
    page.get_by_text("Uneven times").click()
    page.get_by_label("One step is").press_sequentially("2")
    expect(page.get_by_text("the next 12 periods of 2 weeks")).to_be_visible()
