"""What the pages show, and that they cope with every kind of model."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import sparsetd
from tests.support.decisions import chain_walk
from tests.support.problems import complete_episodes, linear_system
from tests.support.server import detail, expect
from tests.support.stories import cohorts

SUBSCRIPTIONS = Path(__file__).parents[2] / "examples" / "subscriptions.csv"
PLAY = chain_walk(4, [2, 3]).play(100, 10)
WIDE = sp.eye_array(20_000, format="csr")
ONE = {"phi": [[1.0]], "phi_next": [[0.0]], "rewards": [0.0]}


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (ONE, {}),
        (complete_episodes(200, 10).arrays(), {"gamma": 0, "lambda_": 1e9}),
        (complete_episodes(200, 10).arrays(), {"criterion": "ebic", "lambda_": [0, 1, 10]}),
        (linear_system(100, 300).arrays(), {"method": "lasso_td"}),
        ({"phi": WIDE, "phi_next": 0 * WIDE, "rewards": np.arange(20_000)}, {"method": "lstd"}),
        (PLAY, {"policy": {"action": 1}, "baseline": {"action": 0}, "basis": "one_hot"}),
        (PLAY, {"policy": "logged", "basis": "tiles"}),
        (PLAY, {"gamma": 0.1, "method": "fitted_q", "regressor": "mlp", "hidden": [2]}),
    ],
    ids=["one row", "empty", "ebic", "wide", "sparse", "given", "logged", "network"],
)
@pytest.mark.slow
def test_every_model_has_small_pages(server, data, options):
    dataset = server.upload(data)
    model, other = (
        server.fit(dataset, **{"gamma": 0.9} | given)["id"] for given in (options, {"lambda_": 1})
    )
    paths = [
        f"/ui/models/{model}",
        f"/models/{model}/report",
        f"/ui/compare?model={model}&model={other}",
        f"/ui/compare/ranking?model={model}&model={other}",
    ]
    paths += [f"/ui/models/{model}/sections/{name}" for name in ("segments", "extremes")]
    for path in *paths, f"/ui/datasets/{dataset['id']}", "/", "/ui/models", "/ui/datasets":
        response = server.get(path)
        assert response.status_code == 200, path
        assert len(response.content) < 150_000
        assert not re.search(r"\b(nan|None|inf)\b", response.text.partition("<script")[0]), path


def test_calibration_is_held_out_returns_by_prediction(server):
    p = complete_episodes(2000, 10)
    dataset = server.upload(p.arrays())
    model, later = (server.fit(dataset, gamma=0.9, method="lstd") for _ in range(2))
    calibration = server.query(model, "calibration")
    returns = p.rewards.reshape(-1, 10) @ np.tril(0.9 ** np.subtract.outer(range(10), range(10)))
    assert np.mean([bin_["observed"] for bin_ in calibration["bins"]]) == pytest.approx(
        returns.mean()
    )
    assert calibration["bootstrapped"] == 0
    assert all(
        abs(bin_["observed"] - bin_["predicted"]) < 4 * bin_["standard_error"]
        for bin_ in calibration["bins"]
    )
    server.delete(f"/datasets/{dataset['id']}")
    assert server.query(model, "calibration") == calibration
    assert "deleted" in server.query(later, "calibration")["reason"]
    assert "A deleted dataset" in server.get(f"/models/{later['id']}/report").text


def test_calibration_exposes_a_fit_to_noise(server):
    rng = np.random.default_rng(0)
    phi = rng.normal(size=(400, 150))
    dataset = server.upload({"phi": phi, "phi_next": 0 * phi, "rewards": rng.normal(size=400)})
    top = server.query(server.fit(dataset, gamma=0.9, method="lstd"), "calibration")["bins"][-1]
    assert top["predicted"] > 1 > 0.5 > top["observed"]


def test_the_policys_actions_beside_the_logged_ones(server):
    model = server.fit(server.upload(PLAY), gamma=0.9, policy="optimal", basis="one_hot")
    shares = server.query(model, "actions")
    right = PLAY["observations"] < 2
    assert shares["agreement"] == pytest.approx(np.mean(PLAY["actions"] == right))
    assert shares["actions"][1] == pytest.approx(
        {"action": 1, "logged": PLAY["actions"].mean(), "policy": right.mean()}
    )
    assert len(server.query(model, "features", limit=3)["features"]) == 3


def test_a_preview_suggests_roles_and_stores_nothing(server):
    before = server.files()
    csv = {"Content-Type": "text/csv"}
    body = "Export\n\nPatient ID;Day;x;Reward;done\na;1;0,5;1;0\na;2;0,5;2;1\n"
    columns = expect(200, server.post("/datasets/preview", content=body, headers=csv))["columns"]
    assert [column["role"] for column in columns] == ["episode", "time", "feature", "reward", None]
    assert columns[2]["examples"] == ["0,5"]
    assert [column["reserved"] for column in columns] == [False, False, False, True, True]
    assert columns[1]["units"] == {"step_length": 1, "time_unit": "day"}
    assert "not a table" in detail(422, server.post("/datasets/preview", json=ONE))
    assert server.files() == before


def test_a_preview_finds_a_header_that_names_no_role(server):
    rows = "".join(f"{i};{i // 2};{i % 2};1{i},5\n" for i in range(8))
    body = f"Created;2024-01-01;by;Anna\nid;customer_id;month;paid\n{rows}"
    response = server.post("/datasets/preview", content=body, headers={"Content-Type": "text/csv"})
    roles = [(column["name"], column["role"]) for column in expect(200, response)["columns"]]
    assert roles == [
        ("id", "ignore"),
        ("customer_id", "episode"),
        ("month", "time"),
        ("paid", "reward"),
    ]


def test_a_page_that_is_not_there_says_so(server):
    response = server.get("/ui/models/<b>")
    assert response.status_code == 404
    assert "&lt;b&gt;" in response.text


def test_errors_are_pages_for_people_and_problems_for_programs(server):
    refused = server.post("/ui/models")
    assert (refused.status_code, refused.headers["allow"]) == (405, "GET, HEAD")
    assert refused.headers["content-type"].startswith("text/html")
    assert detail(404, server.get("/nothing", headers={"Accept": "text/html, image/gif, */*"}))
    browser = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
    assert "no such page" in server.get("/models/gone", headers=browser).text


def test_an_unseen_state_has_no_sampling_error(server):
    model = server.fit(server.upload(PLAY), gamma=0.9, basis="one_hot", method="lstd")
    path = f"/models/{model['id']}/value?sampling_error=true"
    seen, unseen = server.post(path, json={"observations": [[1], [1.5]]}).json()["sampling_errors"]
    assert seen > 0
    assert unseen is None
    answer = server.query(model, "value", observation=1.5, sampling_error=True)
    assert answer["sampling_error"] is None


def test_pages_show_a_horizon_and_a_trace(server):
    dataset = server.upload(complete_episodes(200, 10).arrays())
    model = server.fit(dataset, horizon=12, trace=0.5)["id"]
    other = server.fit(dataset, gamma=1, trace=0)["id"]
    for path in f"/ui/models/{model}", f"/models/{model}/report":
        assert "horizon 12 · trace 0.5" in server.get(path).text
    assert "· trace" not in server.get(f"/ui/models/{other}").text
    assert "different horizons" in server.get(f"/ui/compare?model={model}&model={other}").text


def test_calibration_keeps_unpenalized_columns_and_unknown_ones_are_refused(server):
    dataset = server.upload(complete_episodes(600, 10).arrays())
    models = (
        server.fit(dataset, gamma=0.9, lambda_=1e9, unpenalized=[1, 2]),
        server.fit(dataset, gamma=0.9, method="lstd", features=[1, 2]),
    )
    free, lstd = (server.query(model, "calibration")["bins"] for model in models)
    assert [each["predicted"] for each in free] == pytest.approx(
        [each["predicted"] for each in lstd]
    )
    request = {"dataset_id": dataset["id"], "gamma": 0.9, "unpenalized": ["age"]}
    assert "'age', which is not a column" in detail(422, server.post("/fit", json=request))


def test_the_reference_has_every_route_and_object(server):
    schema = server.get("/openapi.json")
    page = server.get("/docs")
    assert page.status_code == 200
    assert all(f"<code>{path}</code>" in page.text for path in schema.json()["paths"])
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', schema.text))
    assert referred <= schema.json()["components"]["schemas"].keys()


def test_pages_and_summaries_use_the_users_names_and_units(server):
    roles = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
    with sparsetd.Client(server.url) as client:
        dataset = client.upload(SUBSCRIPTIONS, name="export", **roles)
        model = client.fit(dataset, horizon=12, name="<monthly>")
        assert "What matters most: plan, active." in str(model)
        page = server.get(f"/ui/models/{model.id}").text
        assert f"/models/{model.id}/predictions.csv" in page
        client.delete(dataset)
        report = model.report()
    assert "<h1>&lt;monthly&gt;: export (deleted)</h1>" in report
    for html in page, report:
        assert re.search(r"A new customer is worth [\d.]+ in paid over 12 months on average", html)
        assert re.findall("<strong>(.*?)</strong>", html.partition("<script")[0]) == [
            "plan",
            "active",
        ]


def test_sections_follow_the_dataset_and_outlive_it(server):
    log, roles = cohorts(n_accounts=40)
    with sparsetd.Client(server.url) as client:
        dataset = client.upload(log[log.AccountID < 30], **roles)
        model = client.fit(dataset, horizon=3, basis="linear", method="lstd")

        def section(name, **params):
            response = server.get(f"/ui/models/{model.id}/sections/{name}", params=params)
            assert response.status_code == 200
            return response.text

        assert "the 30 accounts that had not ended" in section("extremes")
        client.append(dataset, log[log.AccountID >= 30], until=roles["until"])
        assert "the 40 accounts that had not ended" in section("extremes")
        assert re.search(r"(?s)<select.*&lt;b&gt;.*not a column", section("segments", by="<b>"))
        client.delete(dataset)
    for name in "extremes", "segments", "backtest":
        assert "The dataset has been deleted." in section(name)
