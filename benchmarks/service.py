"""Fits and queries over HTTP, beside NumPy and a bare FastAPI route."""

import io
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.measure import race, race_header, timed
from benchmarks.wire import Wire, load
from tests.support import icu
from tests.support.problems import linear_system
from tests.support.reference import closed_form
from tests.support.server import Server, json_bytes, npy_bytes, npz_bytes

SCRIPT = """
import sys, numpy as np
data = np.load(sys.argv[1])
phi = data["phi"]
drift = phi - ~data["terminated"][:, None] * data["phi_next"]
print(np.linalg.solve(phi.T @ drift, phi.T @ data["rewards"]))
"""


def numpy_lstd(phi, phi_next, rewards, gamma=0.9):
    return np.linalg.solve(phi.T @ (phi - gamma * phi_next), phi.T @ rewards)


def tall_fits(wire, folder):
    p, file = linear_system(500_000, 100), folder / "tall.npz"
    arrays = {"phi": p.phi, "phi_next": p.phi_next, "rewards": p.rewards}
    body, datasets = npz_bytes(arrays), []

    def save_load_solve():
        file.unlink(missing_ok=True)
        with file.open("wb") as target:
            np.savez(target, **arrays)
            target.flush()
            os.fsync(target.fileno())
        with np.load(file) as source:
            return numpy_lstd(**source)

    def upload_and_fit():
        if datasets:  # Like the peer, which replaces its file.
            wire.send("DELETE", f"/datasets/{datasets.pop()}")
        datasets.append(wire.upload(body))
        return wire.fit(datasets[0], gamma=0.9, method="lstd")

    theirs, expected = timed(save_load_solve, 5)
    ours, model = timed(upload_and_fit, 5)
    np.testing.assert_allclose(wire.get(f"/models/{model}/weights")["weights"], expected, atol=1e-9)
    race(
        "Upload as npz and first LSTD, 500,000 × 100",
        "NumPy: save, fsync, load, solve",
        theirs,
        ours,
        0.5,
    )

    def refit(**options):
        fitted = wire.fit(datasets[0], **options)
        return wire.get(f"/models/{fitted}/bound")

    steps, theirs = itertools.count(), timed(lambda: numpy_lstd(**arrays))[0]
    ours = timed(lambda: refit(gamma=0.8 + next(steps) / 1000, method="lstd"), 21)[0]
    race("LSTD at a new γ, with its bounds", "NumPy in memory", theirs, ours, 10)
    after_pauses = []
    for _ in range(5):
        time.sleep(1)  # With the pause of `timed`, the worker has closed the dataset's files.
        after_pauses.append(
            timed(lambda: refit(gamma=0.8 + next(steps) / 1000, method="lstd"), 1)[0]
        )
    race("The same after a pause", "NumPy in memory", theirs, np.median(after_pauses), 10)
    ours = timed(lambda: refit(gamma=0.9, **{"lambda": 1000 + next(steps)}), 21)[0]
    race("Elastic-Net-TD at a new λ, with its bounds", "the same LSTD", theirs, ours, 10)
    return model, expected


@contextmanager
def bare_server(weights, folder):
    np.save(folder / "weights.npy", weights)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        "-m",
        "uvicorn",
        "benchmarks.peers.bare_app:app",
        "--port",
        str(port),
        "--no-access-log",
    ]
    env = os.environ | {"WEIGHTS": str(folder / "weights.npy")}
    with subprocess.Popen([sys.executable, *command], env=env, stderr=subprocess.PIPE) as process:
        try:
            assert any(b"running on" in line for line in process.stderr)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def queries(server, model, weights, folder):
    rows, path = np.random.default_rng(1).standard_normal((10_000, 100)), f"/models/{model}/value"
    query, as_json, as_npy = (
        "?phi=" + ",".join(f"{x:.4f}" for x in rows[0]),
        json_bytes({"phi": rows}),
        npy_bytes(rows),
    )
    with bare_server(weights, folder) as url:
        bare, wire = Wire(url), Wire(server.url)
        assert np.isclose(bare.get("/value" + query)["value"], wire.get(path + query)["value"])
        theirs, ours = (
            4 / len(load(at, to + query, 16, 4)) for at, to in ((url, "/value"), (server.url, path))
        )
        race("One value, 16 connections, per answer", "bare async route", theirs, ours, 0.7)
        theirs, expected = timed(lambda: json.loads(bare.send("POST", "/value", as_json))["values"])
    ours, values = timed(
        lambda: np.load(io.BytesIO(wire.send("POST", path, as_npy, "application/x-npy"))), 21
    )
    np.testing.assert_allclose(values, expected, atol=1e-8)
    race("10,000 × 100 values as npy", "that route with JSON", theirs, ours, 15)
    ours, values = timed(lambda: json.loads(wire.send("POST", path, as_json))["values"])
    np.testing.assert_allclose(values, expected, atol=1e-8)
    race("10,000 × 100 values as JSON", "that route with JSON", theirs, ours, 2)


def sepsis(server, folder):
    p, file = icu.icu_sepsis(5000), folder / "icu.npz"
    np.savez(file, **p.arrays())

    def curl(path, *arguments):
        return json.loads(subprocess.check_output(["curl", "-s", server.url + path, *arguments]))

    def upload_and_fit():
        dataset = curl(
            "/datasets", "--data-binary", f"@{file}", "-H", "Content-Type: application/x-npz"
        )
        return curl(
            "/fit", "-d", json.dumps({"dataset_id": dataset["id"], "gamma": 1, "method": "lstd"})
        )

    theirs = timed(lambda: subprocess.check_output([sys.executable, "-c", SCRIPT, file]))[0]
    ours, model = timed(upload_and_fit)
    np.testing.assert_allclose(server.weights(model), closed_form(p), atol=1e-8)
    race("Upload and LSTD by curl, 5,000 ICU episodes", "NumPy script", theirs, ours, 1)


def run():
    race_header()
    with tempfile.TemporaryDirectory() as name, Server(Path(name, "store")) as server:
        queries(server, *tall_fits(Wire(server.url), Path(name)), Path(name))
        if icu.FILE.exists():
            sepsis(server, Path(name))
