"""No client holds up another: not by stalling, and not by asking for much."""

import io
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.support.problems import complete_episodes
from tests.support.server import NPY, Server, detail, expect, npy_bytes
from tests.support.wire import begin_post, connect, head, n_bytes_until_closed, read_response

SMALL = complete_episodes(100, 10).arrays()
LSTD = {"gamma": 0.9, "method": "lstd"}
PHI = np.random.default_rng(0).normal(size=(25_000, 10))
AS_NPY = {"Content_Type": "application/x-npy"}
FORM_START = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'


def value_route(model):
    return f"/models/{model['id']}/value"


def ask(server, model, phi):
    response = server.post(value_route(model), content=npy_bytes(phi), headers=NPY)
    return np.load(io.BytesIO(response.content))


def wait_for(condition):
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("it never happened")


def open_files(server):
    """Also those that have no name any more."""
    links = Path(f"/proc/{server.process.pid}/fd").iterdir()
    return [Path(os.path.realpath(link)) for link in links]


def test_stalled_queries_block_no_other_and_may_still_finish(server):
    model = server.fit(server.upload(SMALL), **LSTD)
    truth = PHI @ server.weights(model)
    body = npy_bytes(PHI)
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(
                begin_post(server, value_route(model), Content_Length=len(body), **AS_NPY)
            )
            for _ in range(5)
        ]
        assert ask(server, model, PHI) == pytest.approx(truth)
        chunked = server.post(value_route(model), content=iter([body]), headers=NPY)
        assert np.load(io.BytesIO(chunked.content)) == pytest.approx(truth)
        stalled[0].sendall(body)
        assert np.load(io.BytesIO(read_response(stalled[0]).content)) == pytest.approx(truth)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_bodies_past_their_memory_and_forms_go_to_the_data_folder(tmp_path):
    with Server(tmp_path, workers=1, max_query_size="2100kB") as server:
        model = server.fit(server.upload(SMALL), **LSTD)
        body = npy_bytes(PHI)

        def n_spooled():
            incoming = tmp_path / "arrays" / "incoming"
            return sum(file.parent == incoming for file in open_files(server))

        query = {"start": body[:-1], "Content_Length": len(body), **AS_NPY}
        with (
            begin_post(server, value_route(model), **query) as first,
            begin_post(server, value_route(model), **query) as second,
        ):
            wait_for(n_spooled)
            for connection in first, second:
                connection.sendall(body[-1:])
                values = np.load(io.BytesIO(read_response(connection).content))
                assert values == pytest.approx(PHI @ server.weights(model))
        wait_for(lambda: not n_spooled())

        form = {"Content_Type": "multipart/form-data; boundary=b", "Content_Length": 9_000_000}
        with begin_post(server, "/datasets", FORM_START + b"1\n" * 1_000_000, **form):
            assert wait_for(n_spooled) == 1


@pytest.mark.slow
def test_idle_clients_are_let_go_and_slow_ones_are_not(tmp_path):
    with Server(tmp_path, max_idle_seconds=1) as server:
        one_feature = {"phi": PHI[:99, :1], "phi_next": PHI[1:100, :1], "rewards": PHI[:99, 1]}
        narrow = server.fit(server.upload(one_feature), **LSTD)
        many = npy_bytes(np.ones((4_000_000, 1)))
        with (
            connect(server) as silent,
            connect(server) as half_a_head,
            begin_post(server, "/datasets", b"a,b\n", Content_Length=99) as upload,
            begin_post(server, "/fit", b"{", Transfer_Encoding="chunked") as not_http,
            begin_post(
                server, value_route(narrow), many, Content_Length=len(many), **AS_NPY
            ) as not_reading,
        ):
            half_a_head.sendall(head("GET", "/health")[:-4])

            def trickle():
                for byte in b'{"phi": [[2.5], [1.0]]}':
                    time.sleep(0.3)
                    yield bytes([byte])

            slow = expect(200, server.post(value_route(narrow), content=trickle()))
            assert slow["values"] == pytest.approx(server.weights(narrow) * [2.5, 1])
            assert "SPARSETD_MAX_IDLE_SECONDS" in detail(408, read_response(upload))
            assert "not valid HTTP" in detail(400, read_response(not_http))
            assert n_bytes_until_closed(silent) == n_bytes_until_closed(half_a_head) == 0
            assert n_bytes_until_closed(not_reading) < len(many)
        assert list((tmp_path / "arrays" / "incoming").iterdir()) == []


@pytest.mark.slow
def test_a_client_that_reads_slowly_gets_the_whole_answer(tmp_path):
    with Server(tmp_path, max_idle_seconds=1) as server:
        one_feature = {"phi": PHI[:99, :1], "phi_next": PHI[1:100, :1], "rewards": PHI[:99, 1]}
        narrow = server.fit(server.upload(one_feature), **LSTD)
        many = npy_bytes(np.ones((1_500_000, 1)))
        headers = {"Content_Length": len(many), "Connection": "close", **AS_NPY}
        with begin_post(server, value_route(narrow), many, **headers) as connection:
            n_bytes = 0
            for _ in range(60):
                n_bytes += len(connection.recv(20_000))
                time.sleep(0.1)
            assert n_bytes + n_bytes_until_closed(connection) > len(many)


@pytest.mark.slow
def test_stalled_uploads_cannot_use_up_the_file_descriptors(tmp_path):
    with_few_files = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    with Server(tmp_path, prefix=with_few_files) as server, ExitStack() as stack:
        for _ in range(500):
            upload = {"Content_Type": "text/csv", "Content_Length": 99}
            stack.enter_context(begin_post(server, "/datasets", b"a,b\n", **upload))
        wait_for(lambda: psutil.Process(server.process.pid).cpu_percent(0.2) < 5)
        model = server.fit(server.upload(SMALL), **LSTD)
        assert ask(server, model, PHI) == pytest.approx(PHI @ server.weights(model))


@pytest.mark.slow
def test_short_queries_pass_long_ones_whose_bodies_are_small(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(201, 1))
    log = {"observations": x[:-1], "next_observations": x[1:], "rewards": np.sin(6 * x[1:, 0])}
    with Server(tmp_path, workers=1) as server, ThreadPoolExecutor() as threads:
        basis = {"kind": "fourier", "order": 20_000}
        wide = server.fit(server.upload(log), gamma=0.5, lambda_=0.3, basis=basis)
        small = server.fit(server.upload(SMALL), **LSTD)
        server.query(wide, "value", observation="0.5")
        body = json.dumps({"observations": [[1]] * 4000}, separators=(",", ":"))
        assert len(body) < 1 << 14
        process = psutil.Process(server.process.pid)
        busy_after = process.cpu_times().user + 0.2
        long = [threads.submit(server.post, value_route(wide), content=body) for _ in range(2)]
        wait_for(lambda: process.cpu_times().user > busy_after)

        server.query(wide, "value", observation="0.5")
        ask(server, small, PHI)
        assert not any(query.done() for query in long)
        assert [len(expect(200, query.result())["values"]) for query in long] == [4000, 4000]


@pytest.mark.slow
def test_the_server_leaves_the_parsing_of_long_json_to_a_worker(server):
    x = np.random.default_rng(0).normal(size=(400_000, 2))
    log = {"observations": x[:300], "next_observations": x[1:301], "rewards": x[:300, 0] ** 2}
    model = server.fit(server.upload(log), gamma=0.5)
    truth = ask(server, model, x)
    rows = x.tolist()

    def worker_seconds():
        return sum(worker.cpu_times().user for worker in server.workers())

    before = worker_seconds()
    answer = expect(200, server.post(value_route(model), json={"observations": rows}))
    assert answer["values"] == pytest.approx(truth)
    assert worker_seconds() - before > 0.1
    bad = server.post(value_route(model), json={"observations": [*rows, [1, "x"]]})
    assert "row 400000" in detail(422, bad)


@pytest.mark.slow
def test_a_request_that_outlasts_the_shutdown_gets_a_problem(tmp_path):
    with Server(tmp_path) as server, begin_post(server, "/datasets", Content_Length=99) as upload:
        wait_for(lambda: list((tmp_path / "arrays" / "incoming").iterdir()))
        server.process.terminate()
        response = read_response(upload)
        assert "stopping" in detail(503, response)
        assert {"retry-after", "x-request-id"} <= set(response.headers)
        assert server.process.wait(60) == 0
