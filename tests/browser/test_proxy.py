"""The pages and the API behind nginx, with TLS and under a prefix."""

import httpx
import pytest
from playwright.sync_api import expect

import sparsetd
from tests.support.nginx import documented_location, nginx
from tests.support.pages import SUBSCRIPTIONS
from tests.support.problems import complete_episodes
from tests.support.server import NPZ, Server, npz_bytes

# This one neither passes the Host on nor removes the prefix.
BARE_LOCATION = "location /sparsetd/ { proxy_pass http://127.0.0.1:8000; }"


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("prefixed"), root_path="/sparsetd") as server:
        yield server


@pytest.mark.parametrize("location", [documented_location(), BARE_LOCATION], ids=["manual", "bare"])
def test_the_pages_stay_under_the_prefix(prefixed, page, tmp_path, location):
    with nginx(prefixed, tmp_path, location) as (address, _):
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{address}/sparsetd")
        page.get_by_label("Drop a file here").set_input_files(SUBSCRIPTIONS)
        page.get_by_role("button", name="Upload and fit").click()
        expect(page.get_by_label("The answer")).to_contain_text("95% interval")
        for path in page.url.partition("/sparsetd")[2], "/ui/datasets", "/ui/models", "/docs":
            page.goto(f"{address}/sparsetd{path}")
            requested += page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")
        assert [url for url in requested if not url.startswith(f"{address}/sparsetd")] == []


def test_the_api_and_the_client(prefixed, tmp_path):
    arrays = complete_episodes(20_000, 10).arrays()
    with (
        nginx(prefixed, tmp_path, documented_location()) as (address, trust),
        httpx.Client(verify=trust, trust_env=False, timeout=120) as http,
    ):
        url = f"{address}/sparsetd"
        created = http.post(f"{url}/datasets/", content=npz_bytes(arrays), headers=NPZ)
        assert created.status_code == 201
        assert http.get(address + created.headers["location"]).json() == created.json()
        assert http.get(f"{url}/openapi.json").json()["servers"] == [{"url": "/sparsetd"}]
        with sparsetd.Client(url, verify=str(tmp_path / "certificate.pem")) as client:
            model = client.fit(created.json()["id"], gamma=0.9, method="lstd")
            assert model.weights == pytest.approx(prefixed.weights({"id": model.id}))
