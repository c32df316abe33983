"""Generated requests and damaged files meet a 4xx or an answer, and never an internal error."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsetd
from tests.support.decisions import chain_walk, with_features
from tests.support.server import Server, json_bytes, npy_bytes, npz_bytes

PLAY = chain_walk(4, [2, 3]).play(6, 4)
LOG = pa.table(
    {
        "episode": [f"é{e}" for e in PLAY["episode"]],
        "time": np.datetime64("2020-01-01") + (np.arange(24) % 4).astype("m8[D]"),
        "x": PLAY["observations"] + 0.5,
        "ward": pa.array(np.array(["a", "b"])[PLAY["observations"] % 2]).dictionary_encode(),
        "action": PLAY["actions"],
        "reward": PLAY["rewards"],
        "terminated": np.arange(24) % 8 == 7,
    }
)


def written(write, **options):
    write(LOG, file := io.BytesIO(), **options)
    return file.getvalue()


def arrow_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)


CSV = written(arrow_csv.write_csv)
FORM = b'--b\r\nContent-Disposition: form-data; name="file"; filename="x"\r\n\r\n%s\r\n--b--\r\n'
UPLOADS = {
    "json": ("application/json", json_bytes(PLAY)),
    "npz": ("application/x-npz", npz_bytes(PLAY)),
    "sparse": ("application/x-npz", npz_bytes(with_features(PLAY, sp.csr_array(np.eye(4))))),
    "packed": ("application/x-npz", npz_bytes(PLAY, np.savez_compressed)),
    "csv": ("text/csv", CSV),
    "parquet": ("application/x-parquet", written(pq.write_table, compression="none")),
    "feather": (
        "application/octet-stream",
        written(feather.write_feather, compression="uncompressed"),
    ),
    "stream": ("application/x-arrow", written(arrow_stream)),
    "form": ("multipart/form-data; boundary=b", FORM % CSV),
}
PIECES = st.binary(max_size=4) | st.sampled_from(
    [
        b"\xff" * 8,
        b"\0" * 8,
        b"1e999",
        b"-",
        b'"',
        b"\n",
        b",",
        b"null",
        b"[",
        b"9" * 25,
        b"\\ud800",
    ]
)


@st.composite
def damaged(draw, body):
    body, rng = bytearray(body), draw(st.randoms(use_true_random=True))
    for piece in draw(st.lists(PIECES, min_size=1, max_size=3)):
        at = rng.randrange(len(body) + 1)
        body[at : at + rng.choice([0, len(piece), len(piece), len(piece), 20, len(body)])] = piece
    return bytes(body)


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    with (
        (folder / "log").open("w") as log,
        Server(folder / "store", log=log, max_fit_seconds=10, max_fit_memory="2GB") as server,
    ):
        yield server
    assert '"level":"error"' not in (folder / "log").read_text()


@pytest.mark.parametrize("name", UPLOADS)
@settings(max_examples=250)
@given(data=st.data())
def test_damaged_uploads(fuzzed, name, data):
    media, body = UPLOADS[name]
    response = fuzzed.post(
        "/datasets", content=data.draw(damaged(body)), headers={"Content-Type": media}
    )
    assert response.status_code in (201, 400, 413, 422), response.text
    assert "memory" not in response.text, "the reader crashed"
    if response.status_code == 201:
        answer = fuzzed.ask_fit(response.json(), gamma=0.9, method="lstd", policy="optimal")
        assert answer.status_code in (201, 422)
        assert "internal error" not in answer.text


@pytest.fixture(scope="module")
def model(fuzzed):
    headers = {"Content-Type": "text/csv"}
    return fuzzed.fit(
        fuzzed.post("/datasets", content=CSV, headers=headers).json(), gamma=0.9, policy="optimal"
    )


@pytest.mark.parametrize(
    ("media", "body"),
    [
        ("application/x-npy", npy_bytes(np.ones((3, 4)))),
        (
            "application/json",
            b'{"observations": [{"x": 1, "ward": "a"}, {"x": 2, "ward": null}],'
            b'"allowed_actions": [[1, 0], [true, true]]}',
        ),
    ],
    ids=["npy", "json"],
)
@settings(max_examples=500)
@given(data=st.data())
def test_damaged_queries(fuzzed, model, media, body, data):
    path, headers = f"/models/{model['id']}/value", {"Content-Type": media}
    assert fuzzed.post(path, content=data.draw(damaged(body)), headers=headers).status_code < 500


SAVED = io.BytesIO()
sparsetd.fit(**PLAY, gamma=0.9, policy="optimal", method="lstd").save(SAVED)


@settings(max_examples=500)
@given(body=damaged(SAVED.getvalue()))
def test_damaged_saved_models(body):
    try:
        found = sparsetd.load(io.BytesIO(body)).weights
    except sparsetd.InputError:
        return
    np.testing.assert_array_equal(found, sparsetd.load(io.BytesIO(SAVED.getvalue())).weights)


def test_schemathesis_finds_no_server_error(fuzzed, model, tmp_path):
    real = {"path.model_id": "id", "path.dataset_id": "dataset_id", "body.dataset_id": "dataset_id"}
    lines = ["[[operations]]", 'exclude-method = "DELETE"', "[operations.parameters]"]
    lines += [f'"{place}" = "{model[field]}"' for place, field in real.items()]
    (tmp_path / "schemathesis.toml").write_text("\n".join(lines))
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{fuzzed.url}/openapi.json"]
    flags = ["--checks", checks, "--max-examples", "60", "--seed", "0", "--no-color"]
    result = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
