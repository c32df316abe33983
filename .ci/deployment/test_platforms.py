"""The package installs on Windows and macOS, and all but the server works without Unix."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from tests.support.server import Server

REPOSITORY = Path(__file__).parents[2]
SUBSCRIPTIONS = REPOSITORY / "examples" / "subscriptions.csv"
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
ROLE_FLAGS = [f"--{role}={column}" for role, column in ROLES.items()]

LIBRARY_AND_CLIENT = f"""
import importlib, math, pkgutil, sys
import sparsetd

for module in pkgutil.walk_packages(sparsetd.__path__, "sparsetd."):
    importlib.import_module(module.name)

url, table = sys.argv[1:]
state = dict(plan="premium", active="yes", tickets=0)
local = sparsetd.fit(table, **{ROLES}, gamma=0.9)
local.report("report.html")
for _ in range(2):  # The second time replaces files that were just used.
    local.save("model.npz")
    saved = sparsetd.load("model.npz")
    saved.predict(table, to="scores.parquet")
with sparsetd.Client(url) as client:
    remote = client.fit(client.upload(table, **{ROLES}), gamma=0.9)
    remote.report("report.html")
    remote.predict(table, to="scores.parquet")
    assert math.isclose(remote.value(observations=state), saved.value(observations=state))
"""


@pytest.mark.parametrize(
    ("platform", "has_uvloop"),
    [
        ("x86_64-pc-windows-msvc", False),
        ("aarch64-apple-darwin", True),
        ("x86_64-apple-darwin", True),
    ],
)
@pytest.mark.parametrize("source", ["pyproject.toml", "requirements/runtime.txt"])
def test_every_dependency_has_a_wheel(uv, monkeypatch, source, platform, has_uvloop):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    wheels_only = ("--python-platform", platform, "--only-binary", ":all:")
    resolved = uv("pip", "compile", source, *wheels_only, "--no-header", cwd=REPOSITORY)
    assert "numpy==" in resolved
    assert ("uvloop==" in resolved) == has_uvloop


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture
def on_windows(tmp_path):
    """Runs a command as `like_windows.py` does, with the code page of a pipe there."""
    temporary = tmp_path / "temporary"
    temporary.mkdir()

    def run(*arguments, status=0):
        script = Path(__file__).with_name("like_windows.py")
        done = subprocess.run(
            [sys.executable, "-X", "warn_default_encoding", script, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONIOENCODING": "cp1252", "TMPDIR": str(temporary)},
            capture_output=True,
        )
        errors = done.stderr.decode("cp1252")
        assert done.returncode == status, errors
        assert "Traceback" not in errors
        assert status or not any(temporary.iterdir())
        return errors if status else done.stdout.decode("utf-8")

    return run


def test_the_library_and_the_client(on_windows, server, tmp_path):
    (tmp_path / "script.py").write_text(LIBRARY_AND_CLIENT)
    on_windows("script.py", server.url, SUBSCRIPTIONS)
    assert (tmp_path / "scores.parquet").read_bytes().startswith(b"PAR1")


def test_help(on_windows):
    assert "predict" in on_windows("sparsetd", "--help")
    assert "LSTD(λ)" in on_windows("sparsetd", "fit", "--help")


@pytest.mark.parametrize("is_local", [True, False])
def test_fit_and_predict(on_windows, server, tmp_path, is_local):
    (tmp_path / "log.csv").write_bytes(SUBSCRIPTIONS.read_bytes().replace(b"paid", "支払".encode()))
    where = "--local" if is_local else f"--url={server.url}"
    options = (*ROLE_FLAGS, "--reward=支払", "--gamma=0.9", "--save=model.npz", "--report=fit.html")
    assert "支払" in on_windows("sparsetd", "fit", "log.csv", where, *options)
    scores = on_windows("sparsetd", "predict", "model.npz", "log.csv")
    customers = set(pa.csv.read_csv(SUBSCRIPTIONS)["customer"].to_pylist())
    assert len(scores.splitlines()) == 1 + len(customers)


def test_a_compressed_npz_that_is_mapped_once_unpacked(on_windows, tmp_path):
    n = 10_000
    arrays = {"phi": np.ones((n, 1)), "phi_next": np.ones((n, 1)), "rewards": np.ones(n)}
    np.savez_compressed(tmp_path / "arrays.npz", **arrays)
    fit = ("sparsetd", "fit", "arrays.npz", "--local", "--method=lstd", "--json")
    (feature,) = json.loads(on_windows(*fit, "--gamma=0.5"))["features"]
    assert feature["weight"] == pytest.approx(1 / (1 - 0.5))
    assert "gamma" in on_windows(*fit, "--gamma=2", status=1)


def test_a_compressed_arrow_file_that_is_mapped_once_unpacked(on_windows, tmp_path):
    table = pa.csv.read_csv(SUBSCRIPTIONS)
    with gzip.open(tmp_path / "log.gz", "wb") as file, pa.ipc.new_stream(file, table.schema) as out:
        out.write_table(table)
    fit = ("sparsetd", "fit", "log.gz", "--local", "--gamma=0.9", *ROLE_FLAGS)
    assert json.loads(on_windows(*fit, "--json"))["dataset"]["rows"]["total"] == len(table)
    assert "absent" in on_windows(*fit, "--action=absent", status=1)


@pytest.mark.parametrize("command", [["serve"], ["backup", "copy"]])
def test_the_servers_commands_say_what_to_do(on_windows, command):
    assert "Docker or WSL" in on_windows("sparsetd", *command, status=1)
