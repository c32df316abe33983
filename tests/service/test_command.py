"""`sparsetd fit` and the example script, against a running server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sparsetd
from sparsetd.readers.tables.options import TableOptions
from tests.support import worlds
from tests.support.logs import ward_log
from tests.support.server import COMMAND

LOG = ward_log().rename(columns={"episode": "patient", "score": "\x1b[2Jscore"})


def run(server, *arguments):
    environment = os.environ | {"SPARSETD_URL": server.url, "COLUMNS": "200"}
    return subprocess.run(arguments, env=environment, capture_output=True, text=True)


def test_fit_prints_a_summary_or_json(server, tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    command = COMMAND, "fit", tmp_path / "log.csv", "--gamma", "0", "--lambda", "1,2"
    refusal = run(server, *command)
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "episode=COLUMN" in refusal.stderr

    command += "--episode", "patient", "--ignore", "pulse,fever", "--no-standardize"
    data = sparsetd.read_table(LOG, episode="patient", ignore=["pulse", "fever"])
    expected = sparsetd.fit(data, gamma=0, lambda_=[1, 2], standardize=False)
    result = json.loads(run(server, *command, "--json").stdout)
    assert {feature["name"]: feature["weight"] for feature in result["features"]} == pytest.approx(
        {feature.name: feature.weight for feature in expected.features}
    )
    summary = run(server, *command).stdout
    assert f"is worth {expected.policy_value.estimate:.2f} on average (95% interval" in summary
    assert "\x1b" not in summary


@pytest.mark.slow
def test_the_summary_says_how_much_is_extrapolated(server, tmp_path):
    log = worlds.SUBSCRIBERS.log(300, (4, 4))
    log.to_csv(tmp_path / "log.csv", index=False)
    share = sparsetd.fit(sparsetd.read_table(log), horizon=12).policy_value.extrapolated
    summary = run(server, COMMAND, "fit", tmp_path / "log.csv", "--horizon", "12").stdout
    assert " over 12 steps on average (95% interval" in summary
    assert f"About {share:.0%} of that is extrapolated" in summary


def test_fit_takes_every_option(server):
    names = {*TableOptions.model_fields, *sparsetd.FitOptions.model_fields} - {"n_batches"}
    offered = set(re.findall(r"--([a-z-]+)", run(server, COMMAND, "fit", "--help").stdout))
    assert {name.rstrip("_").replace("_", "-") for name in names} <= offered


@pytest.mark.slow
def test_fit_reads_a_minari_folder(server, outside_data):
    result = run(server, COMMAND, "fit", outside_data / "icu20_minari", "--gamma", "1")
    assert "151 transitions in 20 episodes" in result.stdout


@pytest.mark.slow
def test_the_lifetime_value_example_beats_a_constant(server, outside_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = Path(__file__).parents[2] / "examples" / "lifetime_value.py"
    result = run(server, sys.executable, script, outside_data / "CDNOW_master.txt")
    assert float(re.search(r"([\d.]+) of a constant's", result.stdout)[1]) <= 0.78, result
    assert len(Path("scores.csv").read_text().splitlines()) == 1 + 23_570


@pytest.mark.slow
def test_fit_takes_a_horizon_in_the_place_of_gamma(server, tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    command = COMMAND, "fit", tmp_path / "log.csv", "--episode", "patient"
    assert "'--gamma' or '--horizon'" in run(server, *command).stderr

    command += "--horizon", "3", "--trace", "0.5", "--no-history"
    summary = run(server, *command, "--unpenalized", "pulse,fever").stdout
    assert "gamma 1, horizon 3, trace 0.5, lambda" in summary
    model_id = re.search(r"Model +(\w+)", summary)[1]
    settings = server.get(f"/models/{model_id}").json()["settings"]
    assert (settings["history"], settings["unpenalized"]) == (False, ["pulse", "fever"])
