"""From a CSV to a result, as a person would go."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support.decisions import chain_walk
from tests.support.fits import start_long_fit
from tests.support.pages import SUBSCRIPTIONS, click, drop
from tests.support.server import Server


def fit_subscriptions(page):
    page.get_by_label("Drop a file here").set_input_files(SUBSCRIPTIONS)
    page.get_by_role("button", name="Upload and fit").click()
    expect(page.get_by_label("The answer")).to_contain_text("95% interval")


def download(page, name):
    with page.expect_download() as event:
        page.get_by_role("link", name=name).click()
    return event.value.path()


def test_a_dropped_csv_becomes_a_model_a_report_and_a_comparison(server, page, look, tmp_path):
    page.goto(server.url)
    look("home")
    drop(page, {"subscriptions.csv": SUBSCRIPTIONS.read_text()})
    expect(page.get_by_label("Role of customer")).to_have_value("episode")
    page.get_by_label("Role of plan").select_option("reward")
    page.get_by_role("button", name="Upload and fit").click()
    expect(page.get_by_role("alert")).to_contain_text("Both plan and paid")
    page.get_by_label("Role of plan").select_option("feature")
    expect(page.get_by_label("Look ahead")).to_have_value("12")
    look("columns")
    page.get_by_label("Look ahead").fill("")
    expect(page.get_by_label("Discount", exact=True)).to_have_value("0.9")
    page.get_by_role("button", name="Upload and fit").click()

    expect(page.get_by_label("The answer")).to_be_visible()
    model = {"id": page.url.rpartition("/")[2]}
    estimate = server.query(model, "value")["estimate"]
    expect(page.get_by_label("The answer")).to_contain_text(f"worth {estimate:.0f} in paid")
    assert Path(download(page, "Download all")).read_text().startswith("episode,time,value")
    page.locator("[data-column=plan]").select_option("premium")
    page.locator("[data-column=tickets]").fill("0")
    page.get_by_role("button", name="Ask").click()
    value = server.query(model, "value", observation="plan:premium,active:yes,tickets:0")["value"]
    expect(page.get_by_role("status")).to_contain_text(f"worth {value:.4g}")
    look("model")

    report = Path(download(page, "Report")).rename(tmp_path / "report.html")
    page.get_by_role("link", name="subscriptions.csv").click()
    page.get_by_text("Name and method").click()
    page.get_by_label("Method").select_option("lstd")
    page.get_by_role("combobox", name="Features", exact=True).select_option("polynomial")
    page.get_by_role("button", name="Fit", exact=True).click()
    page.get_by_role("link", name="subscriptions.csv").click()
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_role("columnheader")).to_contain_text(["LSTD", "Elastic-Net-TD"])
    look("compare")
    page.get_by_role("link", name="Back to the dataset").click()
    click(page, "Delete this dataset")
    expect(page).to_have_url(re.compile("/ui/datasets$"))

    page.goto(report.as_uri())
    expect(page.get_by_label("The answer")).to_contain_text("A new customer is worth")
    assert "<script" not in report.read_text()
    page.goto(f"{server.url}/docs")
    page.get_by_text("/fit", exact=True).first.click()
    expect(page.get_by_text("The discount. It is required").first).to_be_visible()
    look("reference")


def test_the_keyboard_alone_learns_a_policy(server, page, look, tmp_path):
    data = chain_walk(20, [1, 20]).play(300, 20)
    log = {"episode": data["episode"], "position": data["observations"], "reward": data["rewards"]}
    frame = pd.DataFrame(log | {"action": np.array(["left", "right"])[data["actions"]]})
    frame.to_csv(tmp_path / "walks.csv", index=False, sep=";")

    def reach(control):
        for _ in range(40):
            page.keyboard.press("Tab")
            if control.evaluate("x => x === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {control}")

    page.goto(server.url)
    with page.expect_file_chooser() as chooser:
        reach(page.get_by_label("Drop a file here"))
        page.keyboard.press("Space")
    chooser.value.set_files(tmp_path / "walks.csv")
    expect(page.get_by_role("heading", name="Which column")).to_be_focused()
    for label, keys in (
        ("After an episode's last row", "It"),
        ("Question", "Which"),
    ):
        reach(page.get_by_label(re.compile(rf"^\s*{label}")))
        page.keyboard.type(keys)
    reach(page.get_by_text("Name and method"))
    page.keyboard.press("Enter")
    reach(page.get_by_role("combobox", name="Features", exact=True))
    page.keyboard.type("Smooth")
    reach(page.get_by_role("button", name="Upload and fit"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Recommended and logged actions")).to_be_visible()
    reach(page.locator("[data-column=position]"))
    page.keyboard.type("3\n")
    expect(page.get_by_role("status")).to_contain_text("action is left")
    look("policy")


def test_names_stay_text(server, page, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(2)>']
    x = np.random.default_rng(0).normal(size=(300, 3))
    frame = pd.DataFrame(x, columns=names).assign(
        episode=np.arange(300), reward=x @ [3, 2, 1] + np.sin(x[:, 0] * 99), terminated=1
    )
    frame.to_csv(path := tmp_path / "<b>bold.csv", index=False)
    page.goto(server.url)
    page.get_by_label("Drop a file here").set_input_files(path)
    expect(page.get_by_role("rowheader").first).to_have_text(names[0])
    page.get_by_role("button", name="Upload and fit").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(path.name)
    page.get_by_text("Technical details").click()
    for name in names:
        expect(page.get_by_role("rowheader", name=name).last).to_be_visible()
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_role("status")).to_contain_text("worth")
    rows = csv.DictReader(
        Path(download(page, "Features as CSV")).read_text("utf-8-sig").splitlines()
    )
    assert [row["name"] for row in rows][:3] == [names[0], "'=1+1", names[2]]
    assert names[0] not in Path(download(page, "Report")).read_text()


def test_a_fit_is_watched_and_cancelled(server, page, look):
    _, model = start_long_fit(server)
    page.goto(f"{server.url}/ui/models/{model['id']}")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.\d+"))
    look("running")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("The fit was cancelled")


def test_the_whole_way_with_a_key(page, look, tmp_path):
    with Server(tmp_path, api_key="open-sesame") as server:
        page.goto(server.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not this server's key")
        look("locked")
        page.get_by_label("API key").fill("open-sesame")
        page.keyboard.press("Enter")
        fit_subscriptions(page)
        expect(page.get_by_role("link", name="Download all")).to_be_visible()
        assert "A new customer is worth" in Path(download(page, "Report")).read_text()
        page.get_by_role("link", name="API").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("The API")
        assert "sesame" not in page.url
