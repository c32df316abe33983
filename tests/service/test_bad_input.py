"""Bad input gets a problem that names its cause, and leaves nothing behind."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.server import NPY, NPZ, detail, expect, json_bytes, npy_bytes, npz_bytes

GOOD = {"phi": [[1, 0], [0, 1], [1, 1]], "phi_next": [[0, 1], [1, 1], [1, 0]], "rewards": [1, 2, 3]}
NAN = float("nan")
INF = float("inf")
CSR = {
    "phi_data": [1.0, 1, 1],
    "phi_indices": [0, 1, 0],
    "phi_indptr": [0, 1, 2, 3],
    "phi_shape": [3, 2],
}

EITHER_FORMAT = [
    ({"phi_next": [[0, 1], [1, 1]]}, ["phi_next", "2 rows"]),
    ({"phi_next": [[0], [1], [1]]}, ["phi_next", "1 columns"]),
    ({"rewards": [1, 2]}, ["rewards", "2 entries", "3 rows"]),
    ({"phi": [[1, 0], [0, NAN], [1, 1]]}, ["phi row 1, column 1", "NaN"]),
    ({"phi_next": [[1, 0], [0, 1], [-INF, 1]]}, ["phi_next row 2, column 0", "infinite"]),
    ({"rewards": [1, NAN, 3]}, ["rewards row 1"]),
    ({"phi": [[1, 0], [1e200, 1], [1, 1]]}, ["phi row 1", "overflow"]),
    ({"phi": [], "phi_next": [], "rewards": []}, ["phi", "no rows"]),
    ({"phi": [1, 2, 3]}, ["phi"]),
    ({"phi": [[], [], []]}, ["phi", "0 columns"]),
    ({"terminated": [0, 2, 0]}, ["terminated row 1"]),
    ({"terminated": [0, 1, 0], "episode": [7, 7, 7]}, ["episode 7", "row 1", "row 2"]),
    ({"episode": [1, 2]}, ["episode", "2 entries"]),
    ({"feature_names": ["a"]}, ["feature_names", "2 columns"]),
    ({"feature_names": ["a", "a"]}, ["feature_names", "'a'"]),
    ({"reward": [1, 2, 3]}, ["reward", "unknown field"]),
    ({"rewards": None}, ["rewards", "required"]),
]
JSON_ONLY = [
    ({"phi": [[1, 0], [0], [1, 1]]}, ["phi row 1", "length 1"]),
    ({"phi": [[1, 0], [0, "x"], [1, 1]]}, ["phi row 1, column 1"]),
    ({"rewards": [1, None, 3]}, ["rewards row 1"]),
]
NPZ_ONLY = [
    ({"rewards": np.array([1, 2, 3j])}, ["rewards", "complex"]),
    ({"phi": None, **CSR, "phi_indices": [0, 5, 0]}, ["phi", "CSR"]),
    ({"phi": None, **CSR, "phi_indptr": [0, 3, 1, 3]}, ["phi", "CSR"]),
    ({"phi": None, **CSR, "phi_data": [1, 1, NAN]}, ["phi row 2, column 0"]),
    ({"phi": None, **CSR, "phi_shape": None}, ["phi_shape", "required"]),
    (CSR, ["phi", "both"]),
]


@pytest.fixture(scope="module")
def dataset(server):
    return server.upload(GOOD)


@pytest.fixture(scope="module")
def model(server, dataset):
    return server.fit(dataset, gamma=0.5, method="lstd")


@pytest.mark.parametrize(
    ("encode", "change", "words"),
    [(json_bytes, *case) for case in EITHER_FORMAT + JSON_ONLY]
    + [(npz_bytes, *case) for case in EITHER_FORMAT + NPZ_ONLY],
)
def test_bad_upload(server, dataset, encode, change, words):
    body = encode({name: value for name, value in (GOOD | change).items() if value is not None})
    before = server.files(), server.get("/datasets").json()
    for path in ("/datasets", f"/datasets/{dataset['id']}/batches"):
        text = detail(
            422, server.post(path, content=body, headers=NPZ if encode is npz_bytes else {})
        )
        assert all(word in text for word in words), text
    assert (server.files(), server.get("/datasets").json()) == before


def test_a_batch_must_have_the_datasets_columns(server):
    path = f"/datasets/{server.upload(GOOD | {'feature_names': ['a', 'b']})['id']}/batches"
    narrow = {"phi": [[1]], "phi_next": [[1]], "rewards": [1]}
    assert "dataset has 2" in detail(422, server.post(path, json=narrow))
    assert "column 0" in detail(422, server.post(path, json=GOOD | {"feature_names": ["b", "a"]}))


def test_unreadable_bodies(server):
    def post(body, headers=None):
        return server.post("/datasets", content=body, headers=headers)

    pickled = npz_bytes(GOOD | {"rewards": np.array([1, 2, {}], dtype=object)})
    assert "pickled" in detail(400, post(pickled, NPZ))
    assert "application/x-npz" in detail(400, post(b"\xfe" + npz_bytes(GOOD)))
    assert "np.savez" in detail(400, post(json_bytes(GOOD), NPZ))
    assert "np.savez" in detail(400, post(b"", NPZ))
    assert "nested" in detail(422, post(b"[" * 100_000))
    assert "object" in detail(422, post(b"[1]"))
    assert "application/json" in detail(415, post(b"<a/>", {"Content-Type": "text/xml"}))


@settings(max_examples=150)
@given(st.data(), st.sampled_from([np.savez, np.savez_compressed]))
def test_a_damaged_npz_is_refused_or_read_intact(server, dataset, data, save):
    body = bytearray(npz_bytes(GOOD, save))
    body[data.draw(st.integers(0, len(body) - 1))] ^= data.draw(st.integers(1, 255))
    response = server.post("/datasets", content=bytes(body), headers=NPZ)
    if response.status_code == 201:
        assert response.json()["digest"] == dataset["digest"]
    else:
        assert response.status_code in (400, 413, 422), response.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gamma": 1.5}, ["gamma"]),
        ({"gamma": -0.1}, ["gamma"]),
        ({"gamma": NAN}, ["gamma"]),
        ({"gamma": True}, ["gamma"]),
        ({"gamma": 1}, ["gamma", "terminated"]),
        ({"lambda": -1}, ["lambda"]),
        ({"lamda": 1}, ["lamda", "unknown field"]),
        ({"alpha": 2}, ["alpha"]),
        ({"method": "sarsa"}, ["method", "lstd"]),
        ({"method": "lstd"}, ["lstd", "lambda"]),
        ({"method": "lasso_td", "alpha": 0.5}, ["alpha"]),
        ({"lambda": "theory", "relax": 1}, ["relax"]),
        ({"features": ["nope"]}, ["features", "nope"]),
        ({"ignore": [0, 1]}, ["no column"]),
        ({"n_batches": 2}, ["n_batches"]),
    ],
)
def test_bad_fit(server, dataset, options, words):
    before = server.get("/models").json()
    body = json_bytes({"dataset_id": dataset["id"], "gamma": 0.9, "lambda": 1} | options)
    text = detail(422, server.post("/fit", content=body))
    assert all(word in text for word in words), text
    assert server.get("/models").json() == before


def test_unknown_ids_and_routes(server):
    for what in ("", "/value?phi=1", "/weights", "/features", "/bound"):
        assert "m_none" in detail(404, server.get(f"/models/m_none{what}"))
    assert "m_none" in detail(404, server.post("/models/m_none/cancel"))
    assert "m_none" in detail(404, server.delete("/models/m_none"))
    assert "ds_none" in detail(404, server.get("/datasets/ds_none"))
    assert "incoming" in detail(404, server.delete("/datasets/incoming"))
    assert "ds_none" in detail(404, server.post("/datasets/ds_none/batches", json=GOOD))
    assert "ds_none" in detail(404, server.ask_fit({"id": "ds_none"}, gamma=0.9, method="lstd"))
    assert "/docs" in detail(404, server.get("/nothing"))
    assert "GET /fit" in detail(405, server.get("/fit"))


def test_bad_queries(server, model):
    path = f"/models/{model['id']}"
    assert "2 features" in detail(422, server.get(f"{path}/value?phi=1,2,3"))
    assert "NaN" in detail(422, server.get(f"{path}/value?phi=1,nan"))
    assert "'x'" in detail(422, server.get(f"{path}/value?phi=1,x"))
    assert "psi" in detail(422, server.get(f"{path}/value?psi=1,2"))
    assert "row 1" in detail(422, server.post(f"{path}/value", json={"phi": [[1, 2], [1], [1, 2]]}))
    wide = npy_bytes(np.ones((4, 3)))
    assert "2 features" in detail(422, server.post(f"{path}/value", content=wide, headers=NPY))
    assert "shorter" in detail(400, server.post(f"{path}/value", content=wide[:-8], headers=NPY))
    assert "delta" in detail(422, server.get(f"{path}/bound?delta=1"))
    assert "detla" in detail(422, server.get(f"{path}/bound?detla=0.1"))


def test_a_fit_without_a_solution_fails_and_says_why(server):
    endless = {"phi": np.eye(2), "phi_next": np.eye(2), "rewards": [1, 1], "terminated": [0, 1]}
    response = server.ask_fit(server.upload(endless), gamma=1, method="lstd")
    assert "never lead to a terminated row" in detail(422, response)
    path = f"/models/{response.json()['model_id']}"
    assert expect(200, server.get(path))["status"] == "failed"
    assert "no solution" in detail(409, server.get(f"{path}/weights"))


def test_web_pages_cannot_reach_the_service(server):
    foreign = {"Origin": "https://example.org"}
    assert "origin" in detail(403, server.post("/datasets", json=GOOD, headers=foreign))
    assert "ALLOWED_HOSTS" in detail(403, server.get("/datasets", headers={"Host": "example.org"}))
    expect(201, server.post("/datasets", json=GOOD, headers={"Origin": server.url}))
    expect(200, server.get("/health", headers={"Host": "localhost:8000"}))
