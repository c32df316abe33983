"""What HTTP clients other than ours send and expect."""

import contextlib
import json
import subprocess

import pytest

from sparsetd_service.http.paths import OWN_FIRST_SEGMENTS
from tests.support.problems import complete_episodes
from tests.support.server import Server, detail, expect, json_bytes
from tests.support.wire import connect, head, read_response

ARRAYS = complete_episodes(3000, 10).arrays()
H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2_Settings": "AAEAAEAA"}


@pytest.mark.parametrize("piece", [7, 1 << 30])
def test_an_offer_of_h2c_is_ignored_on_a_connection_that_stays_open(server, piece):
    model = server.fit(server.upload(ARRAYS), gamma=0.9, method="lstd")
    path = f"/models/{model['id']}/value"
    body = json.dumps({"phi": [[1] + [0] * 9]}).encode()
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    requests = [
        head("POST", path, Content_Length=len(body), **H2C) + body,
        head("POST", path, Transfer_Encoding="chunked", **H2C) + chunks,
        head("GET", f"{path}?phi=1,0,0,0,0,0,0,0,0,0", **H2C),
        head("POST", path, Content_Length=len(body), Connection="Upgrade, close", Upgrade="h2c")
        + body,
    ]
    with connect(server) as connection:
        for request in requests:
            for start in range(0, len(request), piece):
                connection.sendall(request[start : start + piece])
            answer = expect(200, read_response(connection))
            assert answer.get("values", [answer.get("value")]) == [server.weights(model)[0]]


def test_headers_cannot_grow_without_end(server):
    with connect(server) as connection:
        for _ in range(4):  # The limit is for each request.
            connection.sendall(head("GET", "/health", Cookie="a" * 600_000))
            expect(200, read_response(connection))
        with contextlib.suppress(ConnectionError):
            connection.sendall(head("GET", "/health", Cookie="a" * 2_000_000))
        assert "headers" in detail(431, read_response(connection))


def test_curl_uploads_while_it_offers_http2(server):
    command = ["curl", "-s", "--noproxy", "*", "--http2", "--data-binary", "@-"]
    output = subprocess.check_output([*command, f"{server.url}/datasets"], input=json_bytes(ARRAYS))
    assert json.loads(output)["n_transitions"] == 3000


def test_allow_has_every_method_of_a_path(server):
    paths = server.get("/openapi.json").json()["paths"]
    del paths["/datasets/preview"]  # It could also be a dataset's id.
    for path, operations in paths.items():
        response = server.http.put(path.replace("{", "").replace("}", ""))
        detail(405, response)
        documented = {method.upper() for method in operations}
        assert set(response.headers["allow"].split(", ")) - {"HEAD"} == documented
        assert path.split("/")[1] in OWN_FIRST_SEGMENTS


def test_a_final_slash_needs_no_redirect(server):
    assert "items" in expect(200, server.get("/datasets/"))


@pytest.mark.slow
def test_which_pages_count_as_the_servers_own(tmp_path):
    listed = "tools.example.org, lab.example.org:8080"
    with Server(tmp_path, allowed_hosts=listed, root_path="models/") as server:

        def status(origin, **headers):
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            return server.get("/models", headers={"Origin": origin, **headers}).status_code

        assert status("https://proxy.example.org", Sec_Fetch_Site="same-origin") == 200
        assert status("http://tools.example.org") == 200
        assert status("http://lab.example.org:8080", Host="lab.example.org") == 200
        assert status("https://tools.example.org", Sec_Fetch_Site="same-site") == 403
        assert status("http://tools.example.org:8888") == 403
        assert status("http://proxy.example.org") == status("null") == status("http://") == 403
        assert 'href="/models/ui/models"' in server.get("/").text
