"""The form "Try a state"."""

from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import sparsetd

SUBSCRIPTIONS = Path(__file__).parents[2] / "examples" / "subscriptions.csv"
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
LONG_NAME = "the number of visits that the customer made to any of our shops in "


def open_form(server, page, data, roles, **settings):
    with sparsetd.Client(server.url) as client:
        model = server.fit({"id": client.upload(data, **roles).id}, **settings)
    page.goto(f"{server.url}/ui/models/{model['id']}")
    return model, page.locator("form[data-submit=value]")


def ask(form):
    form.get_by_role("button", name="Ask").click()
    return form.get_by_role("status")


def test_any_state_of_a_wide_table_can_be_entered(server, page, look):
    rng = np.random.default_rng(0)
    n = 1800
    names = [*(f"x{j}" for j in range(63)), f"{LONG_NAME}May", f"{LONG_NAME}June"]
    table = pd.DataFrame(rng.normal(size=(n, 65)), columns=names).assign(
        shop=[f"s{i % 600:03}" for i in range(n)],
        plan=rng.choice(["basic", "premium", None], n),
        founded=rng.integers(2015, 2025, n),
    )
    paid = 50 * table["x62"] + 20 * table["plan"].isna() + 30 * (table["shop"] == "s599")
    table = table.assign(episode=range(n), paid=paid + rng.normal(size=n), terminated=1)
    _, form = open_form(server, page, table, {"reward": "paid"}, gamma=0.9, method="lstd")
    expect(form.locator("label").first).to_contain_text("x62")
    expect(form.locator("label:visible")).to_have_count(8)
    look("wide-state")
    form.get_by_text("60 more columns").click()
    expect(form).to_contain_text("2015 to 2024 in the data")
    form.get_by_label("shops in June").fill("1")
    form.get_by_label("x62").fill("2")
    form.get_by_label("plan").select_option(label="(blank)")
    form.get_by_role("combobox", name="shop").fill("s599")
    assert abs(float(ask(form).locator("b").inner_text()) - 150) < 3
    look("wide-state-open")


def test_an_answer_goes_with_its_question(server, page):
    _, form = open_form(server, page, SUBSCRIPTIONS, ROLES, horizon=12, method="lstd")
    answer = ask(form)
    expect(answer).to_contain_text("paid")
    expect(answer).to_contain_text("over 12 months")
    form.get_by_label("tickets").fill("0")
    expect(answer).to_be_empty()

    held = []
    page.route("**/value?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/value?*"):
        ask(form)
    with page.expect_event("requestfailed"):
        form.get_by_label("tickets").fill("50")
    expect(answer).to_be_empty()
    expect(form.get_by_role("alert")).to_be_hidden()
    expect(ask(form)).to_contain_text("tickets lies far outside")


def test_an_unseen_state_is_unknown(server, page):
    _, form = open_form(server, page, SUBSCRIPTIONS, ROLES, gamma=0.9, basis="one_hot")
    expect(ask(form)).to_contain_text("is worth")
    form.get_by_label("tickets").fill("0.5")
    expect(ask(form)).to_have_text(
        "The value of this state is unknown: it never occurs in the data."
    )


def test_an_rbf_model_gives_a_possible_value_between_levels(server, page):
    _, form = open_form(server, page, SUBSCRIPTIONS, ROLES, gamma=0.9, basis="rbf")
    form.get_by_label("plan").select_option("premium")
    form.get_by_label("active").select_option("yes")
    form.get_by_label("tickets").fill("0.5")
    assert 0 < float(ask(form).locator("b").inner_text()) < 250
