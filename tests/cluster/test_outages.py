"""PostgreSQL and S3 are stopped under a fit, and started again."""

import time

import numpy as np
import psycopg
import pytest

from tests.support.cluster import eventually
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import NPZ, Server, detail, expect, npz_bytes

PROBLEM, LSTD = complete_episodes(100, 10), {"gamma": 0.9, "method": "lstd"}
OUTAGE_SECONDS = 40
"""Time enough for a fit to start and lose its store three times."""


def interruptions(urls):
    with psycopg.connect(urls["database_url"]) as connection:
        return [n for (n,) in connection.execute("select interruptions from models")]


def test_a_fit_that_ends_while_the_database_is_away_starts_again(engines, new_urls, tmp_path):
    urls = new_urls()
    log = tmp_path / "log"
    with log.open("w") as file, Server(tmp_path / "own", log=file, **urls) as server:
        dataset = server.upload(complete_episodes(1000, 2000).arrays())
        model = expect(202, server.ask_fit(dataset, wait=0, gamma=0.9))
        eventually(lambda: server.query(model, "")["progress"])
        with engines.database.outage():
            detail(503, server.get("/health"))
            detail(503, server.ask_fit(dataset, **LSTD))
            eventually(lambda: "lost its store" in log.read_text(), 240)
            eventually(lambda: "queue cannot be updated" in log.read_text())
        finished = server.query(model, "", wait=240)
        assert finished["status"] == "succeeded"
        assert interruptions(urls) == [1]
        again = server.fit(dataset, **finished["settings"])
        np.testing.assert_allclose(server.weights(model), server.weights(again), atol=1e-10)


def test_fits_wait_for_s3_however_long_it_is_away(engines, new_urls, tmp_path):
    urls = new_urls()
    with Server(tmp_path, **urls, workers=4) as server:
        dataset = server.upload(PROBLEM.arrays())
        workers = eventually(server.workers)
        for worker in workers:  # So that a fit is under way, and has yet to read its batch.
            worker.suspend()
        models = [expect(202, server.ask_fit(dataset, wait=0, **LSTD))]
        eventually(lambda: server.query(models[0], "")["status"] == "running")
        with engines.s3.outage():
            for worker in workers:
                worker.resume()
            models.append(expect(202, server.ask_fit(dataset, wait=0, **LSTD)))
            body = npz_bytes(PROBLEM.arrays())
            assert "array store" in detail(503, server.post("/datasets", content=body, headers=NPZ))
            eventually(lambda: any(interruptions(urls)), 240)
            time.sleep(OUTAGE_SECONDS)
        for model in models:
            finished = server.query(model, "", wait=120)
            assert finished["status"] == "succeeded", finished["error"]
            assert server.weights(model) == pytest.approx(closed_form(PROBLEM))
        assert sorted(interruptions(urls)) == [0, 1]
        assert server.upload(PROBLEM.arrays(), to=dataset)["n_batches"] == 2
