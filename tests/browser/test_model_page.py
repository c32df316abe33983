"""A model's page: its sections, each of which loads and fails on its own."""

import itertools
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.stories import cohorts, offers

SUBSCRIPTIONS = Path(__file__).parents[2] / "examples" / "subscriptions.csv"
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}


@pytest.fixture
def open_model(page, server, client):
    def fit_and_open(table, roles, **options):
        model = client.fit(client.upload(table, name="export", **roles), **options)
        page.goto(f"{server.url}/ui/models/{model.id}")
        return model

    return fit_and_open


def wait_for_sections(page):
    expect(page.locator("[data-load][aria-busy]")).to_have_count(0)


def test_the_page_answers_first_and_refits_only_when_asked(page, open_model, look):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    model = open_model(SUBSCRIPTIONS, ROLES, gamma=0.9)
    expect(page.get_by_label("The answer")).to_contain_text("A new customer is worth")
    expect(page.get_by_label("Would it have been right?")).to_contain_text("79 customers")
    segments = page.get_by_label("Value by segment")
    expect(segments.get_by_role("rowheader").first).to_contain_text("basic")
    wait_for_sections(page)
    look("model")
    page.get_by_label("Divide by").select_option("active")
    page.get_by_role("button", name="Show").press("Enter")
    expect(segments.get_by_role("columnheader").first).to_have_text("active")
    expect(page.get_by_role("button", name="Show")).to_be_focused()
    expect(page.get_by_role("link", name="Try other settings")).to_have_attribute(
        "href", f"/ui/datasets/{model.dataset_id}?from={model.id}"
    )
    assert not any("calibration" in url for url in requests)
    page.get_by_text("Technical details").click()
    expect(page.get_by_role("img", name="Predicted value against return")).to_be_visible()
    look("model-technical")


def test_a_section_fails_and_recovers_on_its_own(page, open_model):
    page.route("**/sections/backtest", lambda route: route.abort())
    page.route("**/sections/segments", lambda route: route.abort(), times=1)
    page.route("**/sections/extremes", lambda route: route.fulfill(status=202), times=2)
    open_model(SUBSCRIPTIONS, ROLES, horizon=12, method="lstd")
    expect(page.get_by_label("Divide by")).to_be_visible()
    expect(page.get_by_role("heading", name="Lowest", exact=True)).to_be_visible()
    again = page.get_by_role("button", name="Try again")
    expect(again).to_be_visible()
    page.unroute("**/sections/backtest")
    again.click()
    expect(page.get_by_text("the model predicted")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_policy_shows_its_gain_its_rule_and_what_to_do(page, open_model, look):
    log, roles = offers(effect=3)
    open_model(log, roles | {"ending": "truncated"}, gamma=0.5, policy="optimal", basis="linear")
    expect(page.get_by_label("The answer")).to_contain_text("The policy gains")
    expect(page.get_by_role("columnheader", name="When")).to_be_visible()
    expect(page.get_by_role("columnheader", name="Recommended").first).to_be_visible()
    wait_for_sections(page)
    look("model-policy")


def test_years_and_millions_read_well_on_a_phone(page, open_model, look):
    open_model(*cohorts(), horizon=3, basis="linear")
    wait_for_sections(page)
    look("model-millions")
    assert not re.search(r"\b2,0\d\d\b(?!,)", page.locator("main").inner_text())
    page.set_viewport_size({"width": 360, "height": 860})
    labels = page.get_by_role("img", name="The value against joined").locator("text")
    assert {"2020", "5M"} <= set(labels.all_text_contents())
    boxes = [label.bounding_box() for label in labels.all()]
    assert min(box["x"] for box in boxes) >= 0
    years = [label.bounding_box() for label in labels.filter(has_text=re.compile("^20")).all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in itertools.pairwise(years))
