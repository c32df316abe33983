"""No job waits behind a much longer one, or pays for the memory of an earlier one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from sparsetd_service.jobs import process
from sparsetd_service.jobs.lanes import Lanes
from sparsetd_service.jobs.memory import private_bytes
from sparsetd_service.jobs.messages import Reply
from sparsetd_service.jobs.process import SliceExpiredError, Worker
from tests.support.cluster import eventually
from tests.support.fits import LONG, start_long_fit
from tests.support.logs import encoded, upload_table, ward_log
from tests.support.probes import Probe, probe_server
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import Server, expect

PROBLEM = complete_episodes(1000, 20)
LSTD = {"gamma": 0.9, "method": "lstd"}
LARGE = 1e9
slow = pytest.mark.slow


def test_small_jobs_pass_by_size_and_the_rest_keep_their_order():
    lanes = Lanes(1)
    starts = []
    gates = {"long": threading.Event(), "first small": threading.Event()}

    def submit(name, n_cells):
        def work(job_class):
            starts.append((name, job_class))
            assert name not in gates or gates[name].wait(30)
            if (name, job_class) == ("misjudged", "express"):
                raise SliceExpiredError
            return name

        return lanes.submit(work, n_cells)

    submit("long", LARGE)
    eventually(lambda: starts)
    submit("first small", 500)
    submit("earlier", LARGE)
    misjudged = submit("misjudged", 200)
    submit("later", LARGE)
    small = submit("small", 300)
    submit("tiny", 100)
    assert submit("unwanted", 1).cancel()
    gates["first small"].set()
    assert small.result(30) == "small"
    gates["long"].set()
    lanes.wait_until_idle()
    assert misjudged.result() == "misjudged"
    assert starts == [
        ("long", "large"),
        *((name, "express") for name in ("first small", "tiny", "misjudged", "small")),
        *((name, "large") for name in ("earlier", "misjudged", "later")),
    ]


def test_a_time_slice_is_no_shorter_on_many_cores(monkeypatch):
    """32 threads that spin for a tenth of a second have used a tenth of a second of the slice."""
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(process, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    monkeypatch.setattr(Worker, "_cpu_seconds", lambda _: 32 * clock.seconds)
    replies = iter([Reply("ready"), Reply("progress", 0.5), Reply("result")])
    monkeypatch.setattr(Worker, "_read_reply", lambda _: next(replies))
    used = []

    def progress(_):
        clock.seconds += 0.1
        used.append(worker.slice_seconds())

    with closing(Worker(niceness=15)) as worker:
        worker.run(print, progress=progress)
        assert [*used, worker.slice_seconds()] == [0.1, 0]


def status(server, model):
    return server.query(model, "")["status"]


def ask(server, model, probe, **params):
    return server.get(f"/models/{model['id']}/probe", params=probe.parameters | params)


def pause_busy_worker(server):
    """Suspend the first worker, so that its job is long on any machine."""
    worker = min(server.workers(), key=lambda each: each.create_time())
    worker.suspend()
    return worker


@slow
def test_small_fits_finish_while_long_ones_run(tmp_path):
    with Server(tmp_path, workers=1) as server:
        dataset, running = start_long_fit(server)
        pause_busy_worker(server)
        queued = expect(202, server.ask_fit(dataset, wait=0, **LONG))
        small = server.upload(PROBLEM.arrays())
        wide = {"kind": "polynomial", "degree": 3}
        states = {"observations": PROBLEM.phi, "next_observations": PROBLEM.phi_next}
        raw = server.upload(states | {"rewards": PROBLEM.rewards})
        expanded = expect(202, server.ask_fit(raw, wait=0, basis=wide, **LSTD))
        model = server.fit(small, wait=30, **LSTD)
        np.testing.assert_allclose(server.weights(model), closed_form(PROBLEM), atol=1e-8)
        server.fit(upload_table(server, ward_log()), wait=30, gamma=0.9)
        statuses = [status(server, each) for each in (running, queued, expanded)]
        assert statuses == ["running", "queued", "queued"]
        assert len(server.workers()) == 2


@slow
def test_a_misjudged_fit_leaves_the_express_lane_and_runs_in_its_turn(tmp_path):
    with Server(tmp_path, workers=1) as server:
        _, running = start_long_fit(server)
        pause_busy_worker(server)
        deceptive = server.upload(complete_episodes(500, 2000).arrays())
        misjudged = expect(202, server.ask_fit(deceptive, wait=0, **LONG))
        eventually(lambda: status(server, misjudged) == "running", 30)
        server.fit(server.upload(PROBLEM.arrays()), **LSTD)
        assert [status(server, each) for each in (running, misjudged)] == ["running", "queued"]
        expect(200, server.post(f"/models/{running['id']}/cancel"))
        eventually(lambda: status(server, misjudged) == "running", 30)


def wide_log(n_rows):
    rows = np.arange(n_rows)
    values = np.random.default_rng(0).integers(1000, size=(n_rows, 30)) / 8
    log = pd.DataFrame(values).add_prefix("x")
    return log.assign(episode=rows // 10, reward=log["x0"], terminated=rows % 10 == 9)


@slow
def test_a_small_upload_passes_a_long_one(tmp_path):
    body = encoded(wide_log(60_000))
    with ThreadPoolExecutor(1) as pool, Server(tmp_path, workers=1) as server:
        worker = pause_busy_worker(server)
        long = pool.submit(upload_table, server, body)
        eventually(lambda: len(server.workers()) == 2, 30)
        assert server.upload(PROBLEM.arrays())["n_transitions"] == 1000
        assert not long.done()
        worker.resume()
        assert long.result()["n_transitions"] == 60_000


@slow
def test_a_small_analysis_passes_a_long_one_and_a_misjudged_one(tmp_path):
    with probe_server(tmp_path / "store", workers=1) as server:
        model = server.fit(server.upload(PROBLEM.arrays()), **LSTD)
        long = Probe(tmp_path / "long", held=True)
        misjudged = Probe(tmp_path / "misjudged", held=True, then="spin")
        for probe in long, misjudged:
            expect(202, ask(server, model, probe, wait=0))
            probe.until_running()
        assert server.query(model, "calibration", wait=60)["bins"]
        misjudged.until_killed()
        for probe in long, misjudged:
            probe.release()
            assert "weights" in expect(200, ask(server, model, probe))
        assert [len(long.runs()), len(misjudged.runs())] == [1, 2]


@slow
def test_a_long_job_hands_the_reserve_on_and_loses_its_priority(tmp_path):
    with probe_server(tmp_path / "store", workers=1) as server:
        server.fit(server.upload(complete_episodes(40_000, 10).arrays()), **LSTD)  # Starts it.
        model = server.fit(server.upload(PROBLEM.arrays()), **LSTD)
        probe = Probe(tmp_path / "probe", held=True, then="spin")
        expect(202, ask(server, model, probe, wait=0))
        worker = psutil.Process(probe.until_running())
        niceness = worker.nice()
        eventually(lambda: worker.nice() > niceness)
        eventually(lambda: [each.nice() for each in server.workers()].count(niceness) == 1)
        probe.release()
        assert "weights" in expect(200, ask(server, model, probe))
        assert len(probe.runs()) == 1


@slow
def test_a_worker_gives_back_the_memory_of_an_upload_and_stays_warm(tmp_path):
    with Server(tmp_path, workers=1) as server:
        (worker,) = server.workers()
        upload_table(server, wide_log(100))  # This imports what reading a table needs.
        before = private_bytes(worker)
        upload_table(server, wide_log(300_000), "parquet")
        assert private_bytes(worker) - before < 40 << 20
        assert worker.is_running()


@slow
def test_memory_that_a_job_keeps_does_not_fail_the_next(tmp_path):
    with probe_server(tmp_path / "store", workers=1, max_fit_memory="400MB") as server:
        model = server.fit(server.upload(PROBLEM.arrays()), **LSTD)
        assert "weights" in expect(200, ask(server, model, Probe(tmp_path / "leak", then="leak")))
        probes = [Probe(tmp_path / name, then="use") for name in ("first", "second")]
        for probe in probes:
            assert expect(200, ask(server, model, probe)) == {"total": 25_000_000}
        assert probes[0].runs() == probes[1].runs()
