"""Datasets and fits from creation to deletion, across restarts."""

import os
import resource
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest

from tests.support.cluster import eventually
from tests.support.fits import LONG, start_long_fit, until_progress
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import COMMAND, Server, detail, expect

SMALL = complete_episodes(100, 10).arrays()


def test_the_api_answers_during_a_fit_and_cancels_it(server):
    dataset, model = start_long_fit(server)
    assert "running" in detail(409, server.get(f"/models/{model['id']}/value?phi=1"))
    assert model["id"] in detail(409, server.delete(f"/datasets/{dataset['id']}"))
    quick = server.fit(server.upload(SMALL), gamma=0.9, method="lstd")

    before = server.workers()
    assert expect(200, server.post(f"/models/{model['id']}/cancel"))["status"] == "cancelled"
    eventually(lambda: not all(worker.is_running() for worker in before))
    assert sum(not worker.is_running() for worker in before) == 1
    assert server.query(model, "")["status"] == "cancelled"
    assert "cancelled" in detail(409, server.get(f"/models/{model['id']}/weights"))
    assert "succeeded" in detail(409, server.post(f"/models/{quick['id']}/cancel"))


def test_a_request_that_waits_is_told_of_the_cancellation(server):
    dataset = server.upload(complete_episodes(600, 4000).arrays())
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(server.ask_fit, dataset, **LONG)
        listing = f"/models?dataset_id={dataset['id']}"
        (model,) = eventually(lambda: server.get(listing).json()["items"])
        expect(200, server.post(f"/models/{model['id']}/cancel"))
        assert expect(409, waiting.result())["model_id"] == model["id"]


def test_a_model_outlives_its_dataset(server):
    before = server.files()
    dataset = server.upload(SMALL)
    model = server.fit(dataset, gamma=0.9, lambda_=1)
    weights = server.weights(model)
    assert server.files() > before
    assert server.delete(f"/datasets/{dataset['id']}").status_code == 204
    assert server.files() == before
    detail(404, server.get(f"/datasets/{dataset['id']}"))
    assert server.query(model, "value", phi="1" + ",0" * 9)["value"] == weights[0]
    assert server.delete(f"/models/{model['id']}").status_code == 204
    detail(404, server.get(f"/models/{model['id']}/weights"))


def test_lists_are_paged_newest_first(server):
    dataset = server.upload(SMALL | {"name": "paged"})
    assert server.get("/datasets?limit=1").json()["items"][0]["name"] == "paged"
    made = [server.fit(dataset, gamma=0.9, lambda_=lam)["id"] for lam in range(5)]
    seen = []
    params = {"dataset_id": dataset["id"], "limit": 2}
    for _ in range(3):
        page = expect(200, server.get("/models", params=params))
        seen += [item["id"] for item in page["items"]]
        params["cursor"] = page["next_cursor"]
    assert seen == made[::-1]
    assert page["next_cursor"] is None


@pytest.mark.slow
def test_a_users_own_modules_neither_hide_ours_nor_are_hidden(tmp_path, monkeypatch):
    for name in "schemas", "storage", "service":
        (tmp_path / f"{name}.py").write_text("raise ImportError('this is the user’s own file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Server(tmp_path / "store", cwd=tmp_path, workers=1) as server:
        assert server.fit(server.upload(SMALL), gamma=0.9, lambda_=5)["status"] == "succeeded"
    project = tmp_path / "project" / "service"
    project.mkdir(parents=True)
    (project / "billing.py").write_text("")
    monkeypatch.delenv("PYTHONPATH")
    subprocess.check_call([sys.executable, "-c", "import service.billing"], cwd=project.parent)


def has_exited(process):
    """An orphan stays a zombie for as long as the container's first process does not reap it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_everything_is_there_after_the_server_is_killed(tmp_path):
    store = tmp_path / "store"
    questions = ("", "weights", "features", "bound")
    with Server(store, workers=1) as first:
        dataset = first.upload(complete_episodes(40_000, 10).arrays())  # Too large to pass a fit.
        model = first.fit(dataset, gamma=0.9, lambda_=5)
        answers = [first.query(model, what) for what in questions]
        _, interrupted = start_long_fit(first)
        waiting = expect(202, first.ask_fit(dataset, wait=0, gamma=0.9, lambda_=5))
        first.upload(SMALL | {"rewards": np.ones(100)}, to=dataset)
        children = first.workers()
        first.process.kill()
        eventually(lambda: all(map(has_exited, children)), seconds=5)

    with closing(sqlite3.connect(store / "sparsetd.sqlite3")) as database:
        rows = database.execute("select name from selected_features order by rank").fetchall()
        assert [name for (name,) in rows] == [feature["name"] for feature in answers[2]["features"]]
        stored = database.execute("select estimation_error from bounds where kind = 'theorem'")
        assert stored.fetchall() == [(answers[3]["theorem"]["estimation_error"],)]

    with Server(store) as second:
        assert [second.query(model, what) for what in questions] == answers
        assert second.get(f"/datasets/{dataset['id']}").json()["n_batches"] == 2
        # It sees only the batch that was there when it was asked for.
        assert second.query(waiting, "", wait=60)["status"] == "succeeded"
        np.testing.assert_allclose(second.weights(waiting), answers[1]["weights"], atol=1e-12)
        until_progress(second, interrupted)


@pytest.mark.parametrize("clash", ["folder", "port"])
@pytest.mark.slow
def test_a_second_server_is_refused(server, tmp_path, clash):
    port = server.url.rpartition(":")[2] if clash == "port" else "0"
    folder = server.data_dir if clash == "folder" else tmp_path
    command = [COMMAND, "serve", "--port", port, "--data-dir", folder]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "choose another" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_more_batches_than_open_files_are_fitted(tmp_path):
    p = complete_episodes(500, 10)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
    try:
        server = Server(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with server:
        dataset = None
        ids = np.array([f"é{e}".encode() for e in p.episode])
        for _ in range(110):
            dataset = server.upload(p.arrays() | {"episode": ids}, to=dataset)
        model = server.fit(dataset, gamma=0.9, method="lstd")
        np.testing.assert_allclose(server.weights(model), closed_form(p), atol=1e-9)
