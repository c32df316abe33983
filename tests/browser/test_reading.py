"""The roles that the form shows are the roles that the table is read with."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.support.files import sheet_rows, workbook
from tests.support.logs import ward_log
from tests.support.pages import choose, click, start_with, upload_and_fit


def submit(page, server):
    return upload_and_fit(page, server)[1]


def test_next_plan_and_timeout_may_be_measurements(server, page, look, tmp_path):
    rng, step = np.random.default_rng(0), np.arange(90)
    log = pd.DataFrame(rng.integers(2, size=(90, 4)), columns=["plan", "next_plan", "timeout", "x"])
    log = log.assign(episode=step // 3, reward=log.x, terminated=step % 3 == 2)
    start_with(page, server, log, tmp_path / "plans.csv")
    page.get_by_label("Role of timeout").select_option("feature")
    page.get_by_role("button", name="Upload and fit").click()
    expect(page.get_by_role("alert")).to_contain_text("give next_plan another role")
    page.get_by_label("Role of next_plan").select_option("feature")
    page.get_by_text("Uneven times").click()
    look("reading")
    assert submit(page, server)["feature_names"] == ["plan", "next_plan", "timeout", "x"]

    start_with(page, server, log.drop(columns=["timeout", "x"]), tmp_path / "pairs.csv")
    assert submit(page, server)["roles"]["next_plan"] == "next"


def test_a_time_zone_is_sent_and_a_leak_may_be_kept(server, page, tmp_path):
    lifetimes = np.random.default_rng(0).geometric(0.2, 60)
    log = pd.DataFrame({"episode": np.arange(60), "stay": lifetimes, "reward": 1})
    log = log.loc[log.index.repeat(lifetimes)]
    days = pd.to_timedelta(log.groupby("episode").cumcount(), unit="D")
    log["time"] = pd.Timestamp("2024-01-01 12:00Z") + days
    for leaks, role in ("", "leak"), ("keep", "feature"):
        start_with(page, server, log, tmp_path / "stays.csv")
        page.get_by_label("After an episode's last row").select_option("terminated")
        page.get_by_text("Uneven times").click()
        page.get_by_label("One step is").fill("day")
        page.get_by_label("gives away the future").select_option(leaks)
        page.get_by_label("Periods start in").fill("Mars")
        page.get_by_role("button", name="Upload and fit").click()
        expect(page.get_by_role("alert")).to_contain_text("'Mars' is unknown")
        page.get_by_label("type another").or_(page.get_by_label("Your answer")).fill("Asia/Tokyo")
        assert submit(page, server)["roles"]["stay"] == role


def test_a_workbook_asks_for_its_sheet(server, page, tmp_path):
    sheets = {"2023": sheet_rows(ward_log(9)), "2024": [["Ward log"], *sheet_rows(ward_log(30))]}
    (path := tmp_path / "wards.xlsx").write_bytes(workbook(sheets))
    page.goto(server.url)
    choose(page, path)
    page.get_by_role("radio", name="2024").check()
    click(page, "Continue")
    expect(page.get_by_label("Role of reward")).to_have_value("reward")
    assert submit(page, server)["n_episodes"] == 30
