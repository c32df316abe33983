"""Deleting gives the disk back, and a backup goes to a mount point."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from sparsetd_storage.errors import StoreError
from sparsetd_storage.store import Store
from tests.storage.test_released import STORES
from tests.storage.test_store import add_dataset
from tests.support.cluster import eventually, running
from tests.support.problems import complete_episodes
from tests.support.reference import closed_form
from tests.support.server import COMMAND, Server, expect, json_bytes

pytestmark = pytest.mark.slow

EMPTY_BYTES = 200_000
"""The tables and indices with no rows, and SQLite's shared memory."""
PROBLEM, LSTD = complete_episodes(100, 10), {"gamma": 0.9, "method": "lstd"}


def stored_bytes(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".reserve"]
    return b"".join(path.read_bytes() for path in files)


def delete_everything(server):
    for kind in "models", "datasets":
        for item in server.get(f"/{kind}").json()["items"]:
            assert server.delete(f"/{kind}/{item['id']}").status_code == 204


def fit_named(server, name, k):
    names = {"name": name, "feature_names": [f"{name} {j}" for j in range(k)]}
    body = json_bytes(complete_episodes(2 * k + 20, k).arrays() | names)
    return server.fit(expect(201, server.post("/datasets", content=body)), **LSTD)


def on_own_disk(folder, size):
    """The start of a command that runs with a small file system mounted at `folder`."""
    mount = f'mount -t tmpfs -o size={size} small {folder} && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("a small file system of its own needs Linux and user namespaces")
    return prefix


def test_what_is_deleted_takes_no_room_and_cannot_be_read(tmp_path):
    with Server(tmp_path) as server:
        models = {
            f"secret-{i}-": fit_named(server, f"secret-{i}-", k)
            for i, k in enumerate([150, 10, 200, 30, 100, 20])
        }
        weights = {name: server.weights(model) for name, model in models.items()}
        for name in list(models)[::2] + list(models)[1::2]:
            traces = name.encode(), weights[name][:2].tobytes()
            before = stored_bytes(tmp_path)
            assert all(trace in before for trace in traces)
            model = models.pop(name)
            server.delete(f"/models/{model['id']}").raise_for_status()
            server.delete(f"/datasets/{model['dataset_id']}").raise_for_status()
            eventually(
                lambda traces=traces: not any(x in stored_bytes(tmp_path) for x in traces), 10
            )
            for other, model in models.items():
                np.testing.assert_array_equal(server.weights(model), weights[other])
        assert len(stored_bytes(tmp_path)) < EMPTY_BYTES


@pytest.mark.parametrize("folder", STORES, ids=lambda folder: folder.name)
def test_a_released_store_shrinks_too(folder, tmp_path):
    store = shutil.copytree(folder, tmp_path / "store", ignore=shutil.ignore_patterns("*.json"))
    with closing(sqlite3.connect(store / "sparsetd.sqlite3", autocommit=True)) as database:
        database.execute("create table old as select ? as x", [b"deleted long ago" * 100_000])
        database.execute("drop table old")
    with Server(store) as server:
        assert b"deleted long ago" not in stored_bytes(store)
        fit_named(server, "large", 300)
        delete_everything(server)
        assert len(stored_bytes(store)) < EMPTY_BYTES


def test_a_large_released_store_is_rebuilt_only_at_a_start_that_frees_much(tmp_path):
    folder = shutil.copytree(STORES[-1], tmp_path / "store")
    file = folder / "sparsetd.sqlite3"

    def run(statement):
        with closing(sqlite3.connect(file, autocommit=True)) as database:
            return database.execute(statement).fetchall()

    run("create table old (megabyte)")
    for _ in range(24):
        run("insert into old values (zeroblob(1 << 20))")
    with closing(Store(folder)) as store:
        assert run("pragma auto_vacuum") == [(0,)]
        run("delete from old where rowid > 12")
        store.delete_dataset(add_dataset(store).id)
        assert run("pragma auto_vacuum") == [(0,)]
    with closing(Store(folder)) as store:
        assert file.stat().st_size < 16 << 20
        run("delete from old where rowid > 10")
        before = file.stat().st_size
        store.delete_dataset(add_dataset(store).id)
        assert file.stat().st_size < before - (1 << 20)


def test_a_reader_delays_the_shrinking_but_not_the_deletion(tmp_path):
    with Server(tmp_path) as server:
        fit_named(server, "large", 300)
        with closing(sqlite3.connect(tmp_path / "sparsetd.sqlite3", autocommit=True)) as reader:
            reader.execute("begin")
            reader.execute("select * from models").fetchall()
            delete_everything(server)
            assert len(stored_bytes(tmp_path)) > EMPTY_BYTES
        eventually(lambda: len(stored_bytes(tmp_path)) < EMPTY_BYTES, 20)


def test_deleting_a_model_frees_a_full_disk(tmp_path):
    with Server(tmp_path, prefix=on_own_disk(tmp_path, "64m")) as server:
        disk = Path(f"/proc/{server.process.pid}/root{tmp_path}")
        dataset = server.upload(complete_episodes(1000, 400).arrays())
        *doomed, kept = (server.fit(dataset, **LSTD) for _ in range(4))
        weights = server.weights(kept)
        database = [disk / f"sparsetd.sqlite3{suffix}" for suffix in ("", "-wal")]
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(64 << 20))
        for model in doomed:
            before = sum(path.stat().st_size for path in database)
            assert server.delete(f"/models/{model['id']}").status_code == 204
            assert sum(path.stat().st_size for path in database) < before - 8 * 400**2 / 10
        np.testing.assert_array_equal(server.weights(kept), weights)
        delete_everything(server)
        (disk / "filler").unlink()
        assert (
            shutil.disk_usage(disk).used < EMPTY_BYTES + (disk / "sparsetd.reserve").stat().st_size
        )


def test_a_backup_goes_to_an_empty_mount_point(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    script = 'mkdir "$1/lost+found" && "$0" backup "$1" --data-dir "$2" >&2 && shift 2 && exec "$@"'
    with Server(tmp_path / "live") as live:
        dataset = live.upload(PROBLEM.arrays())
        model = live.fit(dataset, **LSTD)
        backup = ["sh", "-c", script, COMMAND, mount_point, live.data_dir]
        with Server(mount_point, prefix=[*on_own_disk(mount_point, "16m"), *backup]) as copy:
            for each in model, copy.fit(dataset, **LSTD):
                assert copy.weights(each) == pytest.approx(closed_form(PROBLEM))

        live.upload(complete_episodes(2000, 100).arrays())
        script = '"$0" backup "$1" --data-dir "$2"; ls -A "$1"'
        backup = ["sh", "-c", script, COMMAND, mount_point, live.data_dir]
        result = subprocess.run(
            [*on_own_disk(mount_point, "1m"), *backup], capture_output=True, text=True
        )
        assert "No space" in result.stderr
        assert result.stdout == ""


def test_a_killed_backup_is_not_served(tmp_path):
    source, target = tmp_path / "live", tmp_path / "copy"
    with closing(Store(source)) as store:
        add_dataset(store)
    command = [COMMAND, "backup", target, "--data-dir", source]
    with closing(sqlite3.connect(source / "sparsetd.sqlite3", autocommit=True)) as database:
        database.executescript("pragma locking_mode=exclusive; begin exclusive")  # It must wait.
        with running(command):
            eventually(lambda: any(target.rglob("sparsetd.sqlite3")))
    assert not (target / "sparsetd.sqlite3").exists()
    with pytest.raises(StoreError, match="has not finished"):
        Store(target)
    assert "has not finished" in subprocess.run(command, capture_output=True, text=True).stderr
