"""`sparsetd fit --local` beside the same command with a server, and the files that both write."""

import json
import re
from importlib.metadata import version

import numpy as np
import pytest
from typer.testing import CliRunner

import sparsetd
from sparsetd_service.cli.main import app
from tests.support.logs import ward_log

ARRAYS = {"phi": [[1, 0], [0, 1]], "phi_next": [[0, 1], [0, 0]], "rewards": [0, 1]}


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def log(tmp_path):
    ward_log().to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_both_ways_print_and_write_the_same(server, log, tmp_path):
    outputs = []
    weights = []
    for way, flags in ("local", ["--local"]), ("remote", ["--url", server.url]):
        files = "--save", tmp_path / way, "--report", tmp_path / f"{way}.html"
        result = run("fit", log, "--gamma", 0.9, "--method", "lstd", *flags, *files)
        outputs.append(re.sub(r"\b(ds|m)_\w+: ", "", result.stdout))
        weights.append(sparsetd.load(tmp_path / way).weights)
        assert "<h1>log.csv</h1>" in (tmp_path / f"{way}.html").read_text()
    assert "is worth" in outputs[0]
    assert outputs[0] == outputs[1]
    assert weights[0] == pytest.approx(weights[1])


@pytest.mark.parametrize("mistake", [("--reward", "nothing"), ("--alpha", 2)])
def test_both_ways_refuse_alike(server, log, mistake):
    local = run("fit", log, "--gamma", 0.9, *mistake, "--local")
    remote = run("fit", log, "--gamma", 0.9, *mistake, "--url", server.url)
    assert (local.exit_code, local.stdout, local.stderr) == (1, "", remote.stderr)


@pytest.mark.parametrize("name", ["arrays.npz", "arrays.json"])
def test_arrays_are_fitted_locally(name, tmp_path):
    np.savez_compressed(tmp_path / "arrays.npz", **ARRAYS)
    (tmp_path / "arrays.json").write_text(json.dumps(ARRAYS))
    result = run("fit", tmp_path / name, "--local", "--gamma", 0.9, "--method", "lstd", "--json")
    weights = {each["index"]: each["weight"] for each in json.loads(result.stdout)["features"]}
    assert weights == pytest.approx({0: 0.9, 1: 1})
    assert len(list(tmp_path.iterdir())) == 2
    refusal = run("fit", tmp_path / name, "--local", "--gamma", 0.9, "--episode", "id")
    assert "episode says how to read a table" in refusal.stderr


def test_outputs_are_checked_before_the_fit(log):
    command = "fit", log, "--gamma", 0.9, "--local"
    assert "would overwrite" in run(*command, "--save", log).stderr
    assert "no folder" in run(*command, "--report", log.parent / "missing" / "report.html").stderr


def test_the_name_goes_to_the_dataset_and_the_fit(server, log, monkeypatch):
    names = []
    fit_record = sparsetd.Client.fit_record

    def recording(client, dataset, name, **options):
        names.append((dataset.name, name))
        return fit_record(client, dataset, **options)

    monkeypatch.setattr(sparsetd.Client, "fit_record", recording)
    command = "fit", log, "--gamma", 0.9, "--method", "lstd", "--url", server.url
    run(*command)
    run(*command, "--name", "ward")
    assert names == [("log.csv", None), ("ward", "ward")]


def test_version():
    assert run("--version").stdout == f"sparsetd {version('sparsetd')}\n"
