"""Workbooks, compressed files and folders through HTTP, the client and the command line."""

import gzip
import io
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import sparsetd
from sparsetd_service.cli.main import app
from tests.support.files import COMPRESSORS, sheet_rows, workbook, zipped
from tests.support.logs import by_hand, encoded, post_table, upload_table, ward_log
from tests.support.server import NPZ, Server, detail, expect, json_bytes

LOG = ward_log(20)
CSV = encoded(LOG)
FILES = {codec: compress(CSV) for codec, compress in COMPRESSORS.items()}
FILES["xlsx"] = workbook({"Log": [["Ward log"], [], *sheet_rows(LOG)]})
GZIPPED = {"Content-Encoding": "gzip", "Content-Type": "text/csv"}


@pytest.fixture(scope="module")
def clean(server):
    dataset = upload_table(server, CSV)
    model = server.fit(dataset, gamma=0.9, lambda_=1.0)
    return dataset, model


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_clean_dataset_preview_and_predictions(
    server, client, clean, kind, tmp_path
):
    dataset, model = clean
    (path := tmp_path / "log").write_bytes(FILES[kind])
    form = {"file": ("log", FILES[kind])}
    assert upload_table(server, FILES[kind])["digest"] == dataset["digest"]
    assert expect(201, server.post("/datasets", files=form))["digest"] == dataset["digest"]
    assert client.upload(path).digest == dataset["digest"]
    for route in "/datasets/preview", f"/models/{model['id']}/predictions":
        expected = expect(200, server.post(route, files={"file": ("log", CSV)}))
        assert expect(200, server.post(route, files=form)) == expected


def test_a_body_may_be_encoded_by_gzip(server, clean):
    body = gzip.compress(CSV[:500]) + gzip.compress(CSV[500:])
    dataset = expect(201, server.post("/datasets", content=body, headers=GZIPPED))
    assert dataset["digest"] == clean[0]["digest"]
    assert "ends early" in detail(400, server.post("/datasets", content=body[:-4], headers=GZIPPED))
    brotli = GZIPPED | {"Content-Encoding": "br"}
    assert "use gzip" in detail(415, server.post("/datasets", content=body, headers=brotli))
    arrays = gzip.compress(json_bytes(by_hand(LOG)))
    expect(201, server.post("/datasets", content=arrays, headers={"Content-Encoding": "gzip"}))


def test_an_image_is_named_whatever_type_is_declared(server):
    image = b"\xff\xd8\xff\xe0\0\x10JFIF"
    assert "an image" in detail(422, post_table(server, image))
    assert "an image" in detail(422, server.post("/datasets", content=image))


def test_npy_of_version_3_is_read(server):
    members = {}
    for name, array in by_hand(LOG).items():
        np.lib.format.write_array(file := io.BytesIO(), array, version=(3, 0))
        members[f"{name}.npy"] = file.getvalue()
    dataset = expect(201, server.post("/datasets", content=zipped(members), headers=NPZ))
    assert dataset["digest"] == server.upload(by_hand(LOG))["digest"]
    undeclared = expect(201, server.post("/datasets", content=zipped(members)))
    assert undeclared["digest"] == dataset["digest"]


def test_the_client_and_the_command_take_a_folder(server, client, clean, tmp_path):
    LOG.to_parquet(folder := tmp_path / "log", partition_cols=["time"], index=False)
    expected = pytest.approx(server.weights(clean[1]))
    assert client.fit(client.upload(folder), gamma=0.9, lambda_=1.0).weights == expected
    saved = str(tmp_path / "model.npz")
    fit = ["fit", str(folder), "--gamma", "0.9", "--lambda", "1", "--local", "--save", saved]
    assert json.loads(CliRunner().invoke(app, [*fit, "--json"]).stdout)["dataset"]["name"] == "log"
    assert sparsetd.load(saved).weights == expected
    (path := tmp_path / "log.xlsx").write_bytes(FILES["xlsx"])
    scores = [CliRunner().invoke(app, ["predict", saved, str(table)]) for table in (folder, path)]
    assert scores[0].stdout == scores[1].stdout
    assert len(scores[0].stdout.splitlines()) > 1


@pytest.mark.slow
def test_what_unpacks_past_the_limit_is_refused_and_removed(tmp_path):
    long = CSV + b"\n" * 200_000
    bombs = [compress(long) for compress in COMPRESSORS.values()]
    bombs.append(workbook({"Log": [["a", "b"], *[["x" * 30_000, 1]] * 100]}))
    with Server(tmp_path, max_upload_size=100_000, workers=1) as server:
        for route in "/datasets", "/datasets/preview":
            responses = [server.post(route, files={"file": ("log", bomb)}) for bomb in bombs]
            responses.append(server.post(route, content=gzip.compress(long), headers=GZIPPED))
            for response in responses:
                assert "unpacks to more than the limit of 100,000" in detail(413, response)
        assert not server.files()
