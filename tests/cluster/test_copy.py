"""`sparsetd copy-to-postgres`, and servers on its copies."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest

from sparsetd_storage.db.postgres import _WRITER_LOCK_KEY
from sparsetd_storage.errors import StoreError
from sparsetd_storage.store import Store
from sparsetd_storage.to_postgres import copy_to_postgres
from tests.storage.test_released import STORES
from tests.storage.test_store import add_dataset
from tests.support import worlds
from tests.support.cluster import eventually, running
from tests.support.compare import assert_within
from tests.support.logs import upload_table
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import COMMAND, NPZ, Server, expect, json_bytes, npz_bytes

PROBLEM, LSTD = complete_episodes(100, 10), {"gamma": 0.9, "method": "lstd"}
SMALL = PROBLEM.arrays()
ODD_NAME = "a\0b \ufdd00 \ufdd0"


def command(source, urls):
    variables = {f"SPARSETD_{name.upper()}": value for name, value in urls.items()}
    return [COMMAND, "copy-to-postgres", "--data-dir", source], os.environ | variables


def copy(source, urls):
    arguments, env = command(source, urls)
    return subprocess.run(arguments, env=env, capture_output=True, text=True, timeout=120)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def answers(server):
    """What every GET route of the API, and each page, says of each dataset and model."""
    routes = [
        path for path, item in server.get("/openapi.json").json()["paths"].items() if "get" in item
    ]
    routes += ["/", "/ui/datasets/{dataset_id}", "/ui/models/{model_id}"]
    routes += [
        "/models/{model_id}/segments?by=premium",
        "/models/{model_id}/value?observation=premium:1",
    ]
    paths = {
        route.format(dataset_id=dataset["id"], model_id=model["id"])
        for route in set(routes) - {"/metrics"}
        for dataset in server.get("/datasets").json()["items"]
        for model in server.get("/models").json()["items"]
    }
    responses = {path: server.get(path) for path in sorted(paths)}
    assert all(response.status_code < 500 for response in responses.values())
    return {path: (each.status_code, each.content) for path, each in responses.items()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The folder of a server that was killed, with what it answered."""
    folder = tmp_path_factory.mktemp("original")
    with Server(folder, workers=1) as server:
        keyed = {"content": npz_bytes(SMALL), "headers": NPZ | {"Idempotency-Key": "first"}}
        plain = expect(201, server.post("/datasets", **keyed))
        server.fit(server.upload(SMALL, to=plain), **LSTD, name="current")
        names = {"name": ODD_NAME, "feature_names": [f"{ODD_NAME}{j}" for j in range(10)]}
        odd = expect(201, server.post("/datasets", content=json_bytes(SMALL | names)))
        server.fit(odd, gamma=0.9)
        log = upload_table(server, worlds.OFFERS.log(300, (2, 8)))
        server.fit(log, gamma=0.9)
        server.fit(log, gamma=0.9, policy="optimal")
        for _ in range(2):
            assert server.delete(f"/datasets/{server.upload(SMALL)['id']}").status_code == 204
        server.fit(plain, **LSTD)  # This one is only in the write-ahead log.
        found = answers(server)
        server.process.kill()
    return folder, found, (plain, odd, keyed)


@pytest.fixture(params=["s3", "shared folder"])
def urls(request, new_urls, tmp_path):
    return new_urls() | ({} if request.param == "s3" else {"array_url": str(tmp_path / "shared")})


@pytest.fixture
def small_store(tmp_path):
    with closing(Store(tmp_path / "source")) as store:
        datasets = [add_dataset(store) for _ in range(2)]
    return tmp_path / "source", datasets


def test_a_server_on_the_copy_gives_the_same_answers_and_goes_on(original, new_urls, tmp_path):
    urls = new_urls()
    folder, found, (plain, odd, keyed) = original
    before = contents(folder)
    result = copy(folder, urls)
    assert "Datasets: 3. Models: 5." in result.stdout, result.stderr
    assert contents(folder) == before
    assert "not empty" in copy(folder, urls).stderr
    with Server(tmp_path / "own", workers=1, **urls) as server:
        again = answers(server)
        assert [path for path in found if again[path] != found[path]] == []
        assert server.post("/datasets", **keyed).json()["id"] == plain["id"]
        newest = server.upload(SMALL)
        page = server.get("/datasets", params={"limit": 1}).json()
        assert (page["items"][0]["id"], page["next_cursor"]) == (newest["id"], "6")
        for dataset in newest, server.upload(SMALL, to=plain), odd:
            model = server.fit(dataset, **LSTD)
            assert server.weights(model) == pytest.approx(closed_form(PROBLEM))
        assert server.query(model, "features")["features"][0]["name"].startswith(ODD_NAME)


@pytest.mark.parametrize("folder", STORES, ids=lambda folder: folder.name)
def test_a_released_store_is_copied_to_a_shared_folder(folder, new_urls, tmp_path):
    urls = new_urls() | {"array_url": str(tmp_path / "shared")}
    source = shutil.copytree(folder, tmp_path / "source")
    before = contents(source)
    copy_to_postgres(source, **urls)
    assert contents(source) == before
    with Server(tmp_path / "own", workers=1, **urls) as server:
        for path, answer in json.loads((folder / "answers.json").read_text()).items():
            assert_within(answer, expect(200, server.get(path)))
        for dataset in server.get("/datasets").json()["items"]:
            assert server.fit(dataset, gamma=0.9)["status"] == "succeeded"


def test_queued_and_running_fits_finish_on_the_copy(new_urls, tmp_path):
    with Server(tmp_path / "source", workers=1) as server:
        dataset = server.upload(SMALL)
        for worker in (workers := eventually(server.workers)):
            worker.suspend()
        models = [expect(202, server.ask_fit(dataset, wait=0, **LSTD)) for _ in range(2)]
        eventually(lambda: server.query(models[0], "")["status"] == "running")
        urls = new_urls()
        assert "stop it first" in copy(server.data_dir, urls).stderr
        for process in server.process, *workers:
            process.kill()
    copy_to_postgres(tmp_path / "source", **urls)
    with Server(tmp_path / "own", workers=1, **urls) as server:
        for model in models:
            assert server.query(model, "", wait=120)["status"] == "succeeded"
            assert server.weights(model) == pytest.approx(closed_form(PROBLEM))


def test_a_killed_copy_is_not_served_and_is_taken_up_again(small_store, urls, tmp_path):
    source, (kept, gone) = small_store
    with psycopg.connect(urls["database_url"], autocommit=True) as admin:
        admin.execute(f"select pg_advisory_lock({_WRITER_LOCK_KEY})")
        arguments, env = command(source, urls)
        with running(arguments, env=env):
            eventually(lambda: admin.execute("select 1 from pg_locks where not granted").fetchall())
    with pytest.raises(StoreError, match="has not finished"):
        Store(tmp_path / "own", **urls)
    with closing(Store(source)) as store:
        store.delete_dataset(gone.id)
    assert copy_to_postgres(source, **urls) == (1, 0)
    with closing(Store(tmp_path / "own", **urls)) as store:
        assert store.arrays.contents() == store.datasets.files() == {kept.id: set(kept.files)}


def test_a_damaged_batch_or_a_row_that_changes_stops_the_copy(small_store, urls):
    source, _ = small_store
    batch = next(source.glob("arrays/*/*.batch"))
    intact = batch.read_bytes()
    batch.write_bytes(intact[:-1] + b"x")
    with pytest.raises(StoreError, match=f"{batch.name} is damaged"):
        copy_to_postgres(source, **urls)
    batch.write_bytes(intact)
    # PostgreSQL rounds a fraction in a column of integers, which SQLite keeps.
    with closing(sqlite3.connect(source / "sparsetd.sqlite3", autocommit=True)) as database:
        database.execute("update datasets set n_episodes = n_episodes + 0.25")
    with pytest.raises(StoreError, match="table datasets differs"):
        copy_to_postgres(source, **urls)
    with psycopg.connect(urls["database_url"]) as connection:
        assert not connection.execute(
            "select 1 from pg_tables where schemaname = 'public'"
        ).rowcount


def test_arrays_in_use_are_refused_unless_they_are_the_sources(
    small_store, new_urls, urls, tmp_path
):
    with closing(Store(tmp_path / "moved", array_url=urls["array_url"])) as store:
        dataset = add_dataset(store)
    with pytest.raises(StoreError, match="ARRAY_URL is not empty"):
        copy_to_postgres(small_store[0], **urls)
    with pytest.raises(StoreError, match="somewhere else"):
        copy_to_postgres(tmp_path / "moved", **new_urls())
    copy_to_postgres(tmp_path / "moved", **urls)
    with closing(Store(tmp_path / "own", **urls)) as store:
        assert store.arrays.contents() == store.datasets.files() == {dataset.id: set(dataset.files)}


def test_a_wrong_address_is_named_without_its_password(small_store, new_urls):
    source, _ = small_store
    urls = new_urls()
    for wrong, cause in (
        (
            {"database_url": urls["database_url"].replace("test@", "nobody:hunter2@")},
            "cannot be used",
        ),
        (
            {"database_url": urls["database_url"].replace("postgresql://test", "x:hunter2")},
            "must look like",
        ),
        ({"database_url": ""}, "Set SPARSETD_DATABASE_URL"),
        ({"array_url": "s3://no-such-bucket/x"}, "bucket exists"),
        ({"array_url": str(source / "arrays")}, "must be outside"),
    ):
        result = copy(source, urls | wrong)
        assert result.returncode == 1
        assert cause in result.stderr
        assert "hunter2" not in result.stdout + result.stderr
