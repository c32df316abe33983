"""Each limit, on a server whose memory is capped."""

import itertools
import json
import re
import resource
import sys

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from tests.support.fits import LONG, start_long_fit
from tests.support.problems import complete_episodes
from tests.support.server import NPY, NPZ, Server, detail, expect, npy_bytes, npz_bytes

SMALL = complete_episodes(100, 10).arrays()
LSTD = {"gamma": 0.9, "method": "lstd"}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    limits = {
        "max_upload_size": "50MB",
        "max_json_size": "3MB",
        "max_query_size": "32MB",
        "max_features": 10_000,
        "max_query_rows": 1000,
        "max_queued_fits": 2,
        "max_fit_memory": "400MB",
    }
    with Server(tmp_path_factory.mktemp("capped"), workers=1, **limits) as server:
        if sys.platform == "linux":
            used = psutil.Process(server.process.pid).memory_info().data
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + (700 << 20), hard))
        yield server


def test_a_large_body_is_refused_whether_or_not_it_states_its_length(capped):
    before = capped.files()
    for body in bytes(50_000_001), itertools.repeat(bytes(1 << 20), 200):
        assert "MAX_UPLOAD_SIZE" in detail(413, capped.post("/datasets", content=body, headers=NPZ))
    large_json = json.dumps({"rewards": [0] * 1_100_000})
    assert "npz" in detail(413, capped.post("/datasets", content=large_json))
    assert capped.files() == before


def test_small_files_that_unpack_to_a_great_deal(capped):
    before = capped.files()
    zeros = np.zeros((16_000, 200))
    sink = pa.BufferOutputStream()
    npz = npz_bytes({"phi": zeros, "phi_next": zeros, "rewards": zeros[:, 0]}, np.savez_compressed)
    columns = dict.fromkeys(["episode", "reward", *map(str, range(100))], np.zeros(200_000))
    pq.write_table(pa.table(columns), sink)
    parquet = sink.getvalue().to_pybytes()
    for body, headers, params in (
        (npz, NPZ, None),
        (parquet, {"Content-Type": "application/x-parquet"}, {"ending": "truncated"}),
    ):
        assert len(body) < 200_000
        response = capped.post("/datasets", content=body, headers=headers, params=params)
        assert re.search("unpacks.*MAX_UPLOAD_SIZE", detail(413, response))
    assert capped.files() == before


@pytest.mark.parametrize("route", ["/datasets", "/fit"])
@pytest.mark.parametrize("depth", [16, 1_000_000])
def test_nesting(capped, route, depth):
    body = '{"a\\"\\\\": "]]", "observations": ' + "[" * depth + "]" * depth + "}"
    assert "MAX_JSON_DEPTH" in detail(422, capped.post(route, content=body))


def test_brackets_in_text_are_not_nesting(capped):
    body = json.dumps({"name": '"' + "[" * 99, "phi": [[1]], "phi_next": [[0]], "rewards": [1]})
    expect(201, capped.post("/datasets", content=body))


def test_features(capped):
    wide = sp.eye_array(3, 10_001, format="csr")
    body = npz_bytes({"phi": wide, "phi_next": wide, "rewards": np.ones(3)})
    assert "MAX_FEATURES" in detail(413, capped.post("/datasets", content=body, headers=NPZ))
    states = np.arange(10_001)
    dataset = capped.upload(
        {"observations": states, "next_observations": states, "rewards": states}
    )
    assert "MAX_FEATURES" in detail(422, capped.ask_fit(dataset, basis="one_hot", **LSTD))


@pytest.mark.slow
def test_rows_and_numbers_in_a_query(capped):
    path = f"/models/{capped.fit(capped.upload(SMALL), **LSTD)['id']}/value"
    expect(200, capped.post(path, json={"phi": [[0] * 10] * 1000}))
    for body, headers, limit in (
        (json.dumps({"phi": [[0] * 10] * 1001}), None, "ROWS"),
        (npy_bytes(np.zeros((1001, 10))), NPY, "ROWS"),
        ('{"phi": [' + "[0]," * 7_000_000 + "[0]]}", None, "ROWS"),
        ('{"phi": [[' + "0," * 15_000_000 + "0]]}", None, "SIZE"),
    ):
        assert f"MAX_QUERY_{limit}" in detail(413, capped.post(path, content=body, headers=headers))


def test_queued_fits(capped):
    dataset, running = start_long_fit(capped)
    waiting = [expect(202, capped.ask_fit(dataset, wait=0, **LONG)) for _ in range(2)]
    response = capped.ask_fit(dataset, wait=0, **LONG)
    assert "MAX_QUEUED_FITS" in detail(429, response)
    assert response.headers["retry-after"]
    for model in *waiting, running:
        expect(200, capped.post(f"/models/{model['id']}/cancel"))


@pytest.mark.slow
def test_a_fit_that_outgrows_its_memory_fails_alone(capped):
    states = np.random.default_rng(0).normal(size=(6000, 2))
    dataset = capped.upload(
        {"observations": states, "next_observations": -states, "rewards": states[:, 0]}
    )
    large = expect(
        202, capped.ask_fit(dataset, wait=0, basis={"kind": "rbf", "centers": 6000}, **LSTD)
    )
    assert capped.fit(dataset, **LSTD)["status"] == "succeeded"
    assert "MAX_FIT_MEMORY" in capped.query(large, "", wait=120)["error"]


@pytest.mark.slow
def test_a_fit_that_takes_too_long(tmp_path):
    with Server(tmp_path, max_fit_seconds=2) as server:
        dataset = server.upload(complete_episodes(600, 4000).arrays())
        assert "MAX_FIT_SECONDS" in detail(422, server.ask_fit(dataset, **LONG))
