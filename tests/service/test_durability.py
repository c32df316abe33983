"""Killed workers, damaged files, a full disk, SIGTERM and backups."""

import shutil
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support.cluster import eventually
from tests.support.fits import start_long_fit, until_progress
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import COMMAND, NPZ, Server, detail, expect, npz_bytes

pytestmark = pytest.mark.slow

PROBLEM = complete_episodes(100, 10)
SMALL = PROBLEM.arrays()
LSTD = {"gamma": 0.9, "method": "lstd"}


def flip_a_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_a_fit_resumes_after_its_worker_is_killed_but_not_for_ever(server):
    _, model = start_long_fit(server)
    for _ in range(3):
        until_progress(server, model)
        for worker in server.workers():
            worker.kill()
        for _ in range(1000):
            record = server.query(model, "", wait=0.02)
            if not record["progress"] or record["error"]:
                break
    assert "killed 3 times" in server.query(model, "", wait=60)["error"]
    assert server.fit(server.upload(SMALL), **LSTD)["status"] == "succeeded"


def test_a_damaged_batch_is_not_fitted_and_a_damaged_cache_is_not_used(server, tmp_path):
    dataset = server.upload(SMALL)
    server.fit(dataset, **LSTD)
    folder = server.data_dir / "arrays" / dataset["id"]
    cache = folder / "summary.cache"
    (batch,) = folder.glob("*.batch")
    cache.write_bytes(
        cache.read_bytes().replace(np.float64(100).tobytes(), np.float64(90).tobytes())
    )
    assert server.weights(server.fit(dataset, **LSTD)) == pytest.approx(closed_form(PROBLEM))

    flip_a_bit(batch, offset=3000)
    assert f"{batch.name} among the arrays is damaged" in detail(
        422, server.ask_fit(dataset, **LSTD)
    )
    append = server.post(
        f"/datasets/{dataset['id']}/batches", content=npz_bytes(SMALL), headers=NPZ
    )
    assert "damaged" in detail(409, append)
    result = back_up(server.data_dir, tmp_path / "copy")
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert batch.name in result.stderr
    batch.unlink()
    assert "missing" in detail(422, server.ask_fit(dataset, **LSTD))
    assert server.delete(f"/datasets/{dataset['id']}").status_code == 204


def test_a_full_disk_gives_507_and_harms_nothing(tmp_path):
    mount = f'mount -t tmpfs -o size=12m small {tmp_path} && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("a small file system of its own needs Linux and user namespaces")
    with Server(tmp_path, prefix=prefix) as server:
        server.data_dir = Path(f"/proc/{server.process.pid}/root{tmp_path}")
        dataset = server.upload(SMALL)
        spare = server.upload(complete_episodes(2000, 50).arrays())
        model = server.fit(dataset, **LSTD)
        before = server.files()
        for n in 8000, 30_000:  # The first fits once as a body, but not again as a batch.
            body = npz_bytes(complete_episodes(n, 50).arrays())
            assert "full" in detail(507, server.post("/datasets", content=body, headers=NPZ))
        assert server.files() == before

        with pytest.raises(OSError, match="No space"):
            (server.data_dir / "filler").write_bytes(bytes(12 << 20))
        detail(507, server.post("/datasets", content=npz_bytes(SMALL), headers=NPZ))
        assert "full" in detail(507, server.ask_fit(dataset, **LSTD))
        assert server.weights(model) == pytest.approx(closed_form(PROBLEM))
        assert server.delete(f"/datasets/{spare['id']}").status_code == 204
        assert server.fit(server.upload(SMALL, to=dataset), **LSTD)["settings"]["n_batches"] == 2


def test_sigterm_finishes_what_is_running_and_keeps_what_is_queued(tmp_path):
    with Server(tmp_path, workers=1, drain_seconds=120) as server, ThreadPoolExecutor() as pool:
        dataset = server.upload(complete_episodes(1000, 2000).arrays())
        running = expect(202, server.ask_fit(dataset, wait=0, gamma=0.9))
        waiting = pool.submit(server.ask_fit, dataset, **LSTD)
        eventually(lambda: len(server.get("/models").json()["items"]) == 2)
        body = npz_bytes(SMALL)
        halfway = threading.Event()
        resume = threading.Event()

        def slowly():
            yield body[:100]
            halfway.set()
            resume.wait()
            yield body[100:]

        upload = pool.submit(server.post, "/datasets", content=slowly(), headers=NPZ)
        halfway.wait()
        until_progress(server, running)
        for process in server.process, *server.workers():
            process.send_signal(signal.SIGTERM)
        queued = expect(202, waiting.result())
        resume.set()
        expect(201, upload.result())
        assert server.process.wait() == 0
    with closing(sqlite3.connect(tmp_path / "sparsetd.sqlite3")) as database:
        rows = database.execute("select id, status from models order by sequence").fetchall()
    assert rows == [(running["id"], "succeeded"), (queued["id"], "queued")]


def test_a_fit_that_outlasts_the_drain_goes_back_to_the_queue(tmp_path):
    with Server(tmp_path, drain_seconds=0.2) as server:
        start_long_fit(server)
    with closing(sqlite3.connect(tmp_path / "sparsetd.sqlite3")) as database:
        assert database.execute("select status, interruptions from models").fetchall() == [
            ("queued", 0)
        ]


def back_up(source, target):
    command = [COMMAND, "backup", target, "--data-dir", source]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_backup_of_a_busy_server_opens(tmp_path):
    done = threading.Event()
    with Server(tmp_path / "live") as live, ThreadPoolExecutor() as pool:
        dataset = live.upload(SMALL)
        model = live.fit(dataset, **LSTD)

        def churn():
            while not done.is_set():
                live.delete(f"/datasets/{live.upload(SMALL, to=live.upload(SMALL))['id']}")

        busy = pool.submit(churn)
        result = back_up(live.data_dir, tmp_path / "copy")
        done.set()
        busy.result()
        assert result.returncode == 0, result.stderr
        assert "not empty" in back_up(live.data_dir, tmp_path / "copy").stderr
    with Server(tmp_path / "copy") as copy:
        assert copy.weights(model) == pytest.approx(closed_form(PROBLEM))
        for dataset in copy.get("/datasets").json()["items"]:
            assert copy.weights(copy.fit(dataset, **LSTD)) == pytest.approx(closed_form(PROBLEM))
