"""Analyses and scorings as jobs: shared, limited, cancelled, stopped by deletions, remembered."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import orjson
import pytest

from tests.storage.test_released import RELEASED
from tests.support.cluster import eventually
from tests.support.probes import Probe, probe_server
from tests.support.problems import complete_episodes
from tests.support.server import Server, detail, expect

ARRAYS = complete_episodes(200, 10).arrays()
LSTD = {"gamma": 0.9, "method": "lstd"}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    limits = {"max_queued_fits": 2, "max_fit_memory": "400MB", "max_scoring_cache_size": 10_000}
    with probe_server(tmp_path_factory.mktemp("probed"), workers=1, **limits) as server:
        yield server


@pytest.fixture
def model(probed):
    return probed.fit(probed.upload(ARRAYS), **LSTD)


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor()
    yield pool
    pool.shutdown(wait=False)  # After a failure, a request may be waiting for a held task.


def ask(server, model, probe, route="probe", **params):
    return server.get(f"/models/{model['id']}/{route}", params=probe.parameters | params)


def statuses(server, model):
    return [item["status"] for item in server.query(model, "analyses")["items"]]


def staged(server):
    return list((server.data_dir / "arrays" / "incoming").iterdir())


def test_identical_requests_share_a_run_that_holds_up_nothing_stored(
    probed, model, threads, tmp_path
):
    other = probed.fit({"id": model["dataset_id"]}, **LSTD)
    calibration = probed.query(other, "calibration")
    probe = Probe(tmp_path / "probe", held=True)
    waiting = [threads.submit(ask, probed, model, probe) for _ in range(3)]
    eventually(lambda: expect(202, ask(probed, model, probe, wait=0.05))["progress"] == 0.5, 30)
    assert statuses(probed, model) == ["running"]
    assert probed.query(other, "calibration") == calibration
    assert probed.get(f"/models/{other['id']}/report").status_code == 200
    probe.release()
    answer = {"weights": probed.weights(model).tolist(), "unknown": None}
    assert [expect(200, each.result()) for each in waiting] == [answer] * 3
    assert expect(200, ask(probed, model, probe, wait=0, retry=True)) == answer
    assert len(probe.runs()) == 1
    assert statuses(probed, model) == []


def test_a_failure_is_remembered_until_a_retry(probed, model, tmp_path):
    probe = Probe(tmp_path / "probe", then="fail")
    for retry, n_runs in (False, 1), (False, 1), (True, 2), (False, 2):
        assert expect(200, ask(probed, model, probe, retry=retry)) == {"reason": "No solution."}
        assert len(probe.runs()) == n_runs


def test_a_bad_request_is_refused_and_not_remembered(probed, model, tmp_path):
    probe = Probe(tmp_path / "probe", then="refuse")
    assert detail(422, ask(probed, model, probe)) == "No such column."
    expect(202, ask(probed, model, probe, wait=0))
    eventually(lambda: not statuses(probed, model), 30)
    assert detail(422, ask(probed, model, probe, wait=0)) == "No such column."
    assert len(probe.runs()) == 2


@slow
def test_the_queue_is_bounded_and_can_be_cancelled(probed, threads, tmp_path):
    too_large_for_the_express_lane = complete_episodes(40_000, 10).arrays()
    model = probed.fit(probed.upload(too_large_for_the_express_lane), **LSTD)
    probe = Probe(tmp_path / "probe", held=True)
    waiting = threads.submit(ask, probed, model, probe)
    probe.until_running()
    expect(202, ask(probed, model, probe, size=2, wait=0))
    expect(202, probed.get(f"/models/{model['id']}/calibration?wait=0"))
    assert statuses(probed, model) == ["running", "queued", "queued"]
    assert "MAX_QUEUED_FITS" in detail(429, ask(probed, model, probe, size=3))
    cancelled = expect(200, probed.post(f"/models/{model['id']}/analyses/cancel?kind=probe"))
    assert [item["status"] for item in cancelled["items"]] == ["cancelled"] * 2
    assert "cancelled" in detail(409, waiting.result())
    probe.until_killed()
    assert probed.query(model, "calibration")["bins"]
    assert len(probe.runs()) == 1
    probe.release()
    assert "weights" in expect(200, ask(probed, model, probe))


@slow
@pytest.mark.parametrize(
    ("route", "deleted", "status"),
    [
        ("probe", "models/{id}", 404),
        ("probe", "datasets/{dataset_id}", 200),
        ("scoring", "models/{id}", 409),
        ("scoring", "datasets/{dataset_id}", 409),
    ],
)
def test_a_deletion_kills_the_worker(probed, model, threads, tmp_path, route, deleted, status):
    probe = Probe(tmp_path / "probe", held=True)
    waiting = threads.submit(ask, probed, model, probe, route)
    probe.until_running()
    assert probed.delete("/" + deleted.format(**model)).status_code == 204
    answer = expect(status, waiting.result())
    assert status != 200 or answer == {"reason": "The dataset has been deleted."}
    probe.until_killed()
    assert staged(probed) == []


@slow
def test_running_out_of_memory_is_remembered(probed, model, tmp_path):
    probe = Probe(tmp_path / "probe", then="swell")
    for _ in range(2):
        assert "MAX_FIT_MEMORY" in expect(200, ask(probed, model, probe))["reason"]
    assert len(probe.runs()) == 1


def test_a_scored_file_is_kept_until_its_data_changes_or_goes(probed, model, tmp_path):
    probe = Probe(tmp_path / "probe")
    other = probed.upload(complete_episodes(30, 10).arrays())
    for _ in range(2):
        assert ask(probed, model, probe, "scoring").text == "200,"
        assert ask(probed, model, probe, "scoring", dataset_id=other["id"]).text == "30,"
    assert len(probe.runs()) == 2
    probed.upload(complete_episodes(30, 10).arrays() | {"episode": ARRAYS["episode"][-30:]}, other)
    assert ask(probed, model, probe, "scoring", dataset_id=other["id"]).text == "60,"
    probed.delete(f"/datasets/{other['id']}")
    assert len(staged(probed)) == 1
    detail(404, ask(probed, model, probe, "scoring", dataset_id=other["id"]))
    for size in 1000, 1001, 1002:  # Two of these fit.
        assert ask(probed, model, probe, "scoring", size=size).text == "200," * size
    assert sorted(path.stat().st_size for path in staged(probed)) == [4004, 4008]
    probed.delete(f"/models/{model['id']}")
    assert staged(probed) == []


def test_a_failed_scoring_is_remembered(probed, model, tmp_path):
    probe = Probe(tmp_path / "probe", then="fail")
    for retry, n_runs in (False, 1), (False, 1), (True, 2):
        assert "No solution" in detail(422, ask(probed, model, probe, "scoring", retry=retry))
        assert len(probe.runs()) == n_runs
    assert staged(probed) == []


def test_a_scored_body_is_streamed_and_removed(probed, model, tmp_path):
    params = Probe(tmp_path / "probe", size=1_000_000).parameters
    response = probed.post(f"/models/{model['id']}/scoring", params=params, content=b"abc")
    assert response.content == b"abc" * 1_000_000
    assert staged(probed) == []


@slow
def test_a_scoring_stops_when_its_client_leaves(probed, model, tmp_path):
    probe = Probe(tmp_path / "probe", held=True)
    with closing(HTTPConnection(probed.url.removeprefix("http://"))) as connection:
        connection.request("POST", f"/models/{model['id']}/scoring?{urlencode(probe.parameters)}")
        probe.until_running()
    probe.until_killed()
    eventually(lambda: not staged(probed) and not statuses(probed, model), 30)


def test_a_warm_query_by_name_stays_off_the_database(probed, model):
    probed.fit({"id": model["dataset_id"]}, name="warm", **LSTD)
    counts = [probed.query(model, "statements")]
    for _ in range(2):
        probed.query({"id": "warm"}, "value", phi=",".join("0" * 10))
        counts.append(probed.query(model, "statements"))
    assert counts[0] < counts[1] == counts[2]


def test_added_arrays_reach_a_cached_function_once(probed, model):
    assert probed.query(model, "given-name") is None
    for name in "first", "second":
        expect(200, probed.post(f"/models/{model['id']}/given-name", params={"name": name}))
        assert probed.query(model, "given-name") == ["first"]


@slow
def test_a_restart_keeps_a_failure_and_forgets_what_was_running(threads, tmp_path):
    late, interrupted = (Probe(tmp_path / name, held=True) for name in ("late", "interrupted"))
    with probe_server(tmp_path / "store", max_fit_seconds=3, drain_seconds=3600) as server:
        model = server.fit(server.upload(ARRAYS), **LSTD)
        assert "MAX_FIT_SECONDS" in expect(200, ask(server, model, late))["reason"]
        waiting = threads.submit(ask, server, model, interrupted)
        interrupted.until_running()
        server.process.terminate()
        assert "stopping" in detail(503, waiting.result())
        assert server.process.wait(60) == 0
    with probe_server(tmp_path / "store") as server:
        assert "MAX_FIT_SECONDS" in expect(200, ask(server, model, late))["reason"]
        assert len(late.runs()) == 1
        interrupted.release()
        assert "weights" in expect(200, ask(server, model, interrupted))


@slow
def test_released_calibrations_and_dataset_names_are_carried_over(tmp_path):
    folder = shutil.copytree(RELEASED / "0005", tmp_path / "store")
    with closing(sqlite3.connect(folder / "sparsetd.sqlite3")) as database:
        query = "SELECT id, calibration FROM models WHERE calibration IS NOT NULL"
        stored = dict(database.execute(query).fetchall())
        names = dict(database.execute("SELECT id, name FROM datasets").fetchall())
    assert stored
    with Server(folder) as server:
        for model_id, calibration in stored.items():
            model = server.query({"id": model_id}, "")
            assert model["dataset_name"] == names[model["dataset_id"]]
            assert server.query(model, "calibration", wait=0) == orjson.loads(calibration)
