"""PostgreSQL and S3 are stopped under a fit, and started again."""

from contextlib import contextmanager

import psycopg
import pytest

from tests.support.cluster import eventually
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import NPZ, Server, detail, expect, npz_bytes

PROBLEM, LSTD = complete_episodes(100, 10), {"gamma": 0.9, "method": "lstd"}
N_LANES = 2
NO_CLAIM = "queue cannot be updated"


def column(urls, name):
    with psycopg.connect(urls["database_url"]) as connection:
        return [x for (x,) in connection.execute(f"select {name} from models order by sequence")]


@contextmanager
def outage_under_a_fit(engine, server, dataset):
    """Yields a fit that was under way, and had yet to read its batch, when the engine stopped."""
    workers = eventually(server.workers)
    for worker in workers:
        worker.suspend()
    model = expect(202, server.ask_fit(dataset, wait=0, **LSTD))
    eventually(lambda: server.query(model, "")["status"] == "running")
    with engine.outage():
        for worker in workers:
            worker.resume()
        yield model


def test_a_fit_that_ends_while_the_database_is_away_starts_again(engines, new_urls, tmp_path):
    urls = new_urls()
    log = tmp_path / "log"
    with log.open("w") as file, Server(tmp_path / "own", log=file, workers=1, **urls) as server:
        dataset = server.upload(PROBLEM.arrays())
        with outage_under_a_fit(engines.database, server, dataset) as model:
            detail(503, server.get("/health"))
            detail(503, server.ask_fit(dataset, **LSTD))
            eventually(lambda: "lost its store" in log.read_text(), 240)
            eventually(lambda: NO_CLAIM in log.read_text())
        finished = server.query(model, "", wait=240)
        assert finished["status"] == "succeeded"
        assert column(urls, "interruptions") == [1]
        assert server.weights(model) == pytest.approx(closed_form(PROBLEM))


def test_fits_wait_for_s3_however_long_it_is_away(engines, new_urls, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # Retries would only delay each failure.
    urls = new_urls()
    log = tmp_path / "log"
    with (
        log.open("w") as file,
        Server(tmp_path / "own", log=file, workers=N_LANES, **urls) as server,
    ):
        dataset = server.upload(PROBLEM.arrays())
        with outage_under_a_fit(engines.s3, server, dataset) as first:
            models = [first, expect(202, server.ask_fit(dataset, wait=0, **LSTD))]
            body = npz_bytes(PROBLEM.arrays())
            assert "array store" in detail(503, server.post("/datasets", content=body, headers=NPZ))
            eventually(lambda: any(column(urls, "interruptions")), 240)
            # The lanes go on looking at the queue, and start neither fit.
            n_looks = log.read_text().count(NO_CLAIM)
            eventually(lambda: log.read_text().count(NO_CLAIM) > n_looks + 2 * N_LANES)
            assert column(urls, "status") == ["queued", "queued"]
            assert column(urls, "attempt") == [1, 0]
        for model in models:
            finished = server.query(model, "", wait=120)
            assert finished["status"] == "succeeded", finished["error"]
            assert server.weights(model) == pytest.approx(closed_form(PROBLEM))
        assert column(urls, "interruptions") == [1, 0]
        assert server.upload(PROBLEM.arrays(), to=dataset)["n_batches"] == 2
