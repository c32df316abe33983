"""The package installs and serves away from its checkout."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support import server
from tests.support.problems import boyan_chain

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installing_from(source, uv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    requirement = f"sparsetd @ git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, REPOSITORY)
        (requirement,) = tmp_path.glob("*.whl")
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", requirement)

    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert not any((packages / name).exists() for name in ("service", "schemas", "storage"))

    check_served_fit(tmp_path, monkeypatch)


def test_the_lowest_allowed_dependencies_work(uv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = REPOSITORY / "pyproject.toml"
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", "--resolution", "lowest-direct", "-r", project)
    uv("pip", "install", "--python", "env", "--no-deps", REPOSITORY)

    listed = json.loads(uv("pip", "list", "--python", "env", "--format", "json"))
    installed = {package["name"]: Version(package["version"]) for package in listed}
    for line in tomllib.loads(project.read_text("utf-8"))["project"]["dependencies"]:
        requirement = Requirement(line)
        (floor,) = requirement.specifier
        assert installed[requirement.name].release[:2] == Version(floor.version).release[:2], line

    for arguments, status, expected in (
        (["--help"], 0, "serve"),
        (["fit", "--help"], 0, "gamma"),
        (["serve", "--prot", "1"], 2, "No such option"),
        (["serve", "--port", "many"], 2, "Invalid value"),
    ):
        done = subprocess.run(["env/bin/sparsetd", *arguments], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert expected in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
    check_served_fit(tmp_path, monkeypatch)


def check_served_fit(tmp_path, monkeypatch):
    """The server that is installed in `env` finds the weights of Boyan's chain."""
    monkeypatch.setattr(server, "COMMAND", str(tmp_path / "env" / "bin" / "sparsetd"))
    with server.Server(tmp_path / "data", cwd=tmp_path) as running:
        model = running.fit(running.upload(boyan_chain()), gamma=1, method="lstd")
        assert running.weights(model) == pytest.approx([-24, -16, -8, 0], abs=1e-9)
