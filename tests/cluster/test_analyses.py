"""Names and analyses on two servers that share PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.test_analyses import ARRAYS, LSTD, ask, staged, statuses
from tests.service.test_names import LOOP, value_and_model
from tests.support.cluster import eventually
from tests.support.probes import Probe, probe_server
from tests.support.server import detail, expect


@pytest.fixture(scope="module")
def urls(new_urls):
    return new_urls()


@pytest.fixture(scope="module")
def replicas(urls, tmp_path_factory):
    with (
        probe_server(tmp_path_factory.mktemp("one"), **urls) as one,
        probe_server(tmp_path_factory.mktemp("other"), **urls) as other,
    ):
        yield one, other


@pytest.fixture
def model(replicas):
    return replicas[0].fit(replicas[0].upload(ARRAYS), **LSTD)


def test_a_name_moves_on_every_server(replicas):
    one, other = replicas
    dataset = expect(201, one.post("/datasets", json=LOOP))
    old = one.fit(dataset, name="ltv", gamma=0.5, method="lstd")
    assert value_and_model(other, "ltv") == (2, old["id"])
    new = one.fit(dataset, name="ltv", gamma=0.75, method="lstd")
    assert value_and_model(one, "ltv") == (4, new["id"])
    eventually(lambda: value_and_model(other, "ltv") == (4, new["id"]), 10)
    one.delete(f"/models/{new['id']}")
    eventually(lambda: value_and_model(other, "ltv") == (2, old["id"]), 10)


def test_servers_share_a_run(replicas, model, tmp_path):
    one, other = replicas
    probe = Probe(tmp_path / "probe", held=True)
    expect(202, ask(one, model, probe, wait=0))
    probe.until_running()
    assert expect(202, ask(other, model, probe, wait=0.3))["status"] == "running"
    probe.release()
    assert expect(200, ask(other, model, probe))["weights"] == one.weights(model).tolist()
    assert len(probe.runs()) == 1


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("DELETE", "/models/{id}", 404),
        ("DELETE", "/datasets/{dataset_id}", 200),
        ("POST", "/models/{id}/analyses/cancel", 409),
    ],
)
def test_another_server_stops_a_run(replicas, model, tmp_path, method, path, status):
    one, other = replicas
    probe = Probe(tmp_path / "probe", held=True)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(ask, one, model, probe)
        probe.until_running()
        assert statuses(other, model) == ["running"]
        other.http.request(method, path.format(**model)).raise_for_status()
        expect(status, waiting.result())
    probe.until_killed()


def test_cached_files_and_functions_follow_another_server(replicas, model, tmp_path):
    one, other = replicas
    assert one.query(model, "given-name") is None
    expect(200, other.post(f"/models/{model['id']}/given-name?name=new"))
    eventually(lambda: one.query(model, "given-name") == ["new"], 10)
    probe = Probe(tmp_path / "probe")
    assert ask(one, model, probe, "scoring").text == "200,"
    other.delete(f"/models/{model['id']}")
    eventually(lambda: not staged(one), 10)
    detail(404, ask(one, model, probe, "scoring"))


def test_the_run_of_a_dead_server_is_taken_over(replicas, urls, model, tmp_path):
    probe = Probe(tmp_path / "probe", held=True)
    with probe_server(tmp_path / "doomed", **urls) as doomed:
        expect(202, ask(doomed, model, probe, wait=0))
        probe.until_running()
        doomed.process.kill()
    probe.release()
    assert "weights" in expect(200, ask(replicas[0], model, probe))
    assert len(probe.runs()) == 2
