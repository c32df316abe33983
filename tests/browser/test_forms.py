"""The forms describe what they will send, and remember what was chosen."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.pages import (
    SUBSCRIPTIONS,
    choose,
    click,
    drop,
    fitted,
    start_with,
    upload_and_fit,
)

LOG = pd.read_csv(SUBSCRIPTIONS)


def test_back_and_other_settings_bring_the_choices_back(server, page):
    page.goto(server.url)
    choose(page, SUBSCRIPTIONS)
    page.get_by_label("Role of tickets").select_option("ignore")
    page.get_by_label("Look ahead").fill("6")
    page.get_by_label("Discount", exact=True).fill("20")
    page.get_by_text("Name and method").click()
    page.get_by_label("Method").select_option("lstd")
    first, dataset = upload_and_fit(page, server)
    assert first["settings"]["gamma"] ** 12 == pytest.approx(1 / 1.2)

    page.go_back()
    expect(page.get_by_label("Role of tickets")).to_have_value("ignore")
    expect(page.get_by_label("Discount", exact=True)).to_have_value("20")
    page.get_by_label("Look ahead").fill("3")
    second, _ = upload_and_fit(page, server)
    assert second["dataset_id"] == dataset["id"]
    assert second["settings"] == first["settings"] | {"horizon": 3}

    page.get_by_role("link", name="Try other settings").click()
    expect(page.get_by_label("Look ahead")).to_have_value("3")
    click(page, "Fit")
    assert fitted(page, server)[0]["settings"] == second["settings"]

    page.goto(server.url)
    choose(page, SUBSCRIPTIONS)
    upload_and_fit(page, server)
    page.go_back()
    page.reload()
    page.get_by_label("Role of plan").select_option("ignore")
    click(page, "Upload and fit")
    expect(page.get_by_role("alert")).to_contain_text("Choose subscriptions.csv again")
    choose(page, SUBSCRIPTIONS)
    assert upload_and_fit(page, server)[1]["roles"]["plan"] == "ignored"


def test_the_form_describes_the_file_that_is_fitted(server, page):
    first = LOG.to_csv(index=False)
    second = LOG.head(600).replace("basic", "starter").to_csv(index=False)
    page.goto(server.url)
    drop(page, {"a.csv": first, "b.csv": second})
    expect(page.get_by_role("alert")).to_contain_text("2 files")

    drop(page, {"a.csv": first})
    expect(page.get_by_role("cell", name="basic")).to_be_visible()
    held = []
    page.route("**/preview*", lambda route: held.append(route), times=1)
    with page.expect_request("**/preview*"):
        drop(page, {"slow.csv": "other,columns\n1,2\n"})
    drop(page, {"b.csv": second})
    expect(page.get_by_role("cell", name="starter")).to_be_visible()
    with page.expect_response("**/preview*"):
        held[0].continue_()
    _, dataset = upload_and_fit(page, server)
    assert (dataset["name"], dataset["rows"]["total"]) == ("b.csv", 600)


def test_next_months_file_is_added(server, page, tmp_path):
    is_late = LOG.month == LOG.month.max()
    start_with(page, server, LOG[~is_late], tmp_path / "so_far.csv")
    _, dataset = upload_and_fit(page, server)
    page.goto(f"{server.url}/ui/datasets/{dataset['id']}")
    drop(page, {"late.csv": LOG[is_late].drop(columns="paid").to_csv(index=False)})
    click(page, "Add it")
    expect(page.get_by_role("alert")).to_contain_text("paid")

    drop(page, {"late.csv": LOG[is_late].to_csv(index=False)})
    click(page, "Add it")
    expect(page.get_by_text(f"late.csv added {is_late.sum()} steps")).to_be_visible()
    expect(page.get_by_role("cell", name="the first of 2")).to_be_visible()
    choose(page, SUBSCRIPTIONS)
    click(page, "Add it")
    expect(page.get_by_text("has nothing new")).to_be_visible()


def test_numbers_typed_for_another_unit_are_asked_again(server, page, tmp_path):
    weekly = LOG.assign(month=pd.Timestamp("2024-01-01") + pd.Timedelta(days=7) * LOG.index)
    start_with(page, server, weekly.rename(columns={"month": "date"}), tmp_path / "weeks.csv")

    def as_if_daily(route):
        preview = route.fetch(post_data=(tmp_path / "weeks.csv").read_bytes()).json()
        preview["columns"][1]["units"] = {"step_length": 1, "time_unit": "day"}
        route.fulfill(json=preview)

    expect(page.get_by_text("the next 26 weeks")).to_be_visible()
    page.route("**/preview*", as_if_daily)
    choose(page, tmp_path / "weeks.csv")
    expect(page.get_by_text("the next 30 days")).to_be_visible()
    page.get_by_label("Look ahead").fill("70")
    click(page, "Upload and fit")
    expect(page.get_by_role("alert")).to_contain_text("one week, not one day")
    page.get_by_label("Look ahead").fill("10")
    click(page, "Continue")
    assert fitted(page, server)[0]["settings"]["horizon"] == 10
