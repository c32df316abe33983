"""Lists of models and datasets, comparisons, a fit that is under way, and pages for errors."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import sparsetd
from tests.support.decisions import chain_walk
from tests.support.fits import start_long_fit
from tests.support.server import Server

SUBSCRIPTIONS = Path(__file__).parents[2] / "examples" / "subscriptions.csv"
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
LONG_NAME = "subscriptions of all the customers in the northern region, as exported in "


def compare(page, server, *models):
    page.goto(f"{server.url}/ui/compare?" + "&".join(f"model={each['id']}" for each in models))
    return page.get_by_role("region", name="Which predicts better")


def column_headings(page):
    return page.get_by_role("region", name="Comparison").get_by_role("columnheader")


@pytest.fixture(scope="module")
def batches(server):
    """Two batches of customers who pay by their size, plus noise."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"customer": np.repeat(range(200), 9), "month": np.tile(range(9), 200)})
    log["size"] = rng.uniform(1, 10, 200)[log["customer"]]
    log["noise"] = rng.normal(size=len(log))
    log["paid"] = log["size"] + rng.normal(size=len(log))
    roles = {"episode": "customer", "time": "month", "reward": "paid", "ending": "truncated"}
    with sparsetd.Client(server.url) as client:
        dataset = client.upload(log[:900], name="sizes", **roles)
        client.append(dataset, log[900:])
    return {"id": dataset.id}


def test_lists_tell_models_apart_and_delete_them(server, page, look):
    with sparsetd.Client(server.url) as client:
        march, april = (
            {"id": client.upload(SUBSCRIPTIONS, name=LONG_NAME + month, **ROLES).id}
            for month in ("March", "April")
        )
    server.fit(march, horizon=12, method="lstd")
    named = server.fit(april, gamma=0.9, method="lstd", name="lifetime")
    walks = server.upload(chain_walk(4, [2, 3]).play(100, 10))
    server.fit(walks, gamma=0.9, policy="optimal", basis="one_hot")
    page.goto(f"{server.url}/ui/models")
    rows = page.locator("tbody tr")
    expect(rows.nth(0)).to_contain_text(re.compile(r"^\s*best action"))
    expect(rows.nth(1)).to_contain_text(re.compile(r"^\s*lifetime\s.*April\s.*10% per month"))
    expect(rows.nth(2)).to_contain_text(re.compile(r"^\s*paid over 12 months\s.*March"))
    look("models")

    questions = []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    rows.nth(1).get_by_role("button", name="Delete").click()
    expect(rows.nth(1)).to_contain_text("March")
    assert server.get(f"/models/{named['id']}").status_code == 404
    page.goto(f"{server.url}/ui/datasets")
    look("datasets")
    page.get_by_role("button", name=f"Delete the dataset “{LONG_NAME}March”").click()
    expect(page.get_by_role("link", name="March")).to_have_count(0)
    assert "“lifetime”" in questions[0]
    assert "March”" in questions[1]
    page.goto(f"{server.url}/ui/models")
    expect(rows.nth(1)).to_contain_text("March (deleted)")


def test_a_comparison_says_what_differs_and_which_predicts_better(server, page, look, batches):
    settings = {"horizon": 3, "method": "lstd"}
    blind = server.fit(batches, **settings, ignore=["size"], delta=0.2)
    early = server.fit(batches, **settings, n_batches=1)
    verdict = compare(page, server, blind, early)
    expect(verdict).to_contain_text("“all columns” predicts better")
    expect(verdict).to_contain_text("Only the batches that all of them saw")
    expect(column_headings(page)).to_have_text(["without size", "all columns"])
    expect(page.locator(".notes li")).to_have_text(
        [re.compile("different batches"), re.compile("different levels")]
    )
    expect(page.get_by_text("Weights of the leading features")).to_be_hidden()
    look("comparison")

    lean = server.fit(batches, **settings, ignore=["noise"], name="lean")
    expect(compare(page, server, early, lean)).to_contain_text("No winner")
    later = server.fit(batches, **settings)
    expect(compare(page, server, early, later)).to_contain_text("because it is the same")
    expect(column_headings(page)).to_have_text(["batches: the first of 2", "batches: all 2"])

    page.goto(f"{server.url}/ui/datasets/{batches['id']}")
    expect(page.get_by_role("cell", name="the first of 2", exact=True)).to_have_count(1)
    expect(page.get_by_role("cell", name="all 2", exact=True)).to_have_count(3)
    look("batches")


def test_policies_are_compared_by_their_gains(server, page, look):
    walks = server.upload(chain_walk(4, [2, 3]).play(100, 10))
    settings = {"gamma": 0.9, "policy": "optimal", "basis": "one_hot"}
    models = [server.fit(walks, **settings, baseline={"action": action}) for action in (0, 1)]
    expect(compare(page, server, *models)).to_contain_text("cannot be ranked")
    expect(column_headings(page)).to_have_text(["baseline: always 0", "baseline: always 1"])
    expect(page.locator(".notes")).to_contain_text("different baselines")
    expect(page.get_by_role("rowheader", name="Gain over the baseline")).to_be_visible()
    look("policies")


def test_a_fit_is_followed_through_lost_requests(server, page, look):
    dataset, model = start_long_fit(server)
    faults = [
        lambda route: route.abort(),
        lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"),
        lambda route: route.fulfill(status=503),
    ]
    page.route("**/models/*?wait=*", lambda x: faults.pop()(x) if faults else x.continue_())
    page.goto(f"{server.url}/ui/models/{model['id']}")
    expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    server.post(f"/models/{model['id']}/cancel")
    expect(page.get_by_role("heading", level=1)).to_have_text("The fit was cancelled")
    assert not faults
    expect(page.get_by_role("link", name="Try other settings")).to_have_attribute(
        "href", f"/ui/datasets/{dataset['id']}?from={model['id']}"
    )
    expect(page.get_by_role("main")).not_to_contain_text(re.compile("γ|Lasso"))
    look("cancelled")


@pytest.mark.slow
def test_a_fit_is_followed_through_a_restart(page, tmp_path):
    with Server(tmp_path, workers=1) as first:
        _, model = start_long_fit(first)
        page.goto(f"{first.url}/ui/models/{model['id']}")
    expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    with Server(tmp_path, workers=1, port=first.url.rpartition(":")[2]) as second:
        second.post(f"/models/{model['id']}/cancel")
        expect(page.get_by_role("link", name="Try other settings")).to_be_visible()


def test_a_deleted_fit_is_no_longer_followed(server, page):
    _, model = start_long_fit(server)
    page.goto(f"{server.url}/ui/models/{model['id']}")
    server.delete(f"/models/{model['id']}")
    expect(page.get_by_role("alert")).to_have_text("This fit has been deleted.")
    expect(page.get_by_role("progressbar")).to_be_hidden()


@pytest.mark.parametrize(
    ("path", "status"), [("/ui/nothing", 404), ("/nothing", 404), ("/ui/models?cursor=x", 422)]
)
def test_a_wrong_address_gets_a_page(server, page, look, path, status):
    assert page.goto(server.url + path).status == status
    look("error")
    page.get_by_role("link", name="See the models").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Models")
