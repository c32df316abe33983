"""The container set-up, as far as it can be tested without a Docker engine.

The Dockerfile's own instructions run in a scratch folder, on only the files that they copy, with a
Python of the base image's version.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from sparsetd_service.settings import Settings

REPOSITORY = Path(__file__).parents[2]
BASE = Path(os.environ["BASE_PREFIX"])


def services(*flags, wanted=()):
    compose = next(path for path in BASE.rglob("docker-compose") if path.is_file())
    command = [compose, *flags, "config", "--format", "json", *wanted]
    return json.loads(subprocess.check_output(command, cwd=REPOSITORY))["services"]


def test_the_cluster_profile():
    found = services("--profile", "cluster")
    assert {port["host_ip"] for each in found.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }
    settings = found["api"]["environment"]
    for name in "SPARSETD_DATABASE_URL", "SPARSETD_DASK_SCHEDULER", "AWS_ENDPOINT_URL":
        assert urlsplit(settings[name]).hostname in found
    assert {
        x.removeprefix("SPARSETD_").lower() for x in settings if x.startswith("SPARSETD_")
    } <= set(Settings.model_fields)
    assert found["dask-worker"]["environment"]["AWS_ENDPOINT_URL"] == settings["AWS_ENDPOINT_URL"]


def test_up_api_gives_two_like_servers_a_port_each():
    found = services("--profile", "cluster", wanted=["api"])
    assert set(found) == set(services("--profile", "cluster")) - {"sparsetd"}
    servers = [each for each in found.values() if "ports" in each]
    assert sorted(port["published"] for each in servers for port in each["ports"]) == [
        "8001",
        "8002",
    ]
    assert all(each.get("deploy", {}).get("replicas", 1) == 1 for each in servers)
    assert servers[0]["environment"] == servers[1]["environment"]


def test_the_compose_file():
    (service,) = services().values()
    assert [(port["host_ip"], port["target"]) for port in service["ports"]] == [("127.0.0.1", 8000)]
    assert service["environment"]["SPARSETD_PORT_IS_GUARDED"] == "true"
    assert [(each["type"], each["target"]) for each in service["volumes"]] == [("volume", "/data")]


class Image:
    """The state of a build, with the image's folders moved under `root`."""

    def __init__(self, root):
        self.root, self.user, self.workdir, self.commands = root, None, None, {}
        self.env = os.environ | {"PATH": f"{BASE}/bin:/usr/bin:/bin"}
        text = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", " ")
        text = re.sub(r"(?<=[ =])/(app|opt|data)\b", rf"{root}/\1", text)
        for line in filter(None, text.splitlines()):
            self.apply(*line.split(maxsplit=1))

    def apply(self, instruction, rest):
        if instruction == "FROM":
            shutil.rmtree(self.root / "app", ignore_errors=True)  # A new stage lacks the sources.
            self.workdir = self.root
        elif instruction == "WORKDIR":
            self.workdir = Path(rest)
            self.workdir.mkdir(exist_ok=True)
        elif instruction == "COPY" and not rest.startswith("--from"):
            *sources, target = rest.split()
            for source in (REPOSITORY / name for name in sources):
                (self.workdir / target).mkdir(exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, self.workdir / target, dirs_exist_ok=True)
                else:
                    shutil.copy(source, self.workdir / target)
        elif instruction == "RUN":
            assert self.start(["sh", "-c", rest]).wait() == 0, rest
        elif instruction in ("ARG", "ENV"):
            pairs = shlex.split(rest.replace("$PATH", self.env["PATH"]))
            self.env |= dict(pair.split("=", 1) for pair in pairs)
        elif instruction == "USER":
            self.user = int(rest.partition(":")[0])
        else:
            self.commands[instruction] = rest

    def start(self, command):
        return subprocess.Popen(
            command, cwd=self.workdir, env=self.env, user=self.user, group=self.user
        )

    def healthy(self):
        return (
            self.start(["sh", "-c", self.commands["HEALTHCHECK"].partition("CMD ")[2]]).wait() == 0
        )


def test_the_image_installs_starts_and_is_healthy():
    with tempfile.TemporaryDirectory(dir=BASE.parent) as folder:
        os.chmod(folder, 0o755)
        image = Image(Path(folder))
        assert image.user not in (None, 0)
        assert image.env["SPARSETD_HOST"] == "0.0.0.0"
        assert image.start(json.loads(image.commands["CMD"])).wait() == 1  # It has no key.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        image.env |= {"SPARSETD_HOST": "127.0.0.1", "SPARSETD_PORT": str(port)}
        assert not image.healthy()

        with (
            image.start(json.loads(image.commands["CMD"])) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
        ):
            try:
                assert any(time.sleep(1) or image.healthy() for _ in range(60))
                body = (REPOSITORY / "examples" / "subscribers.json").read_bytes()
                dataset = http.post("/datasets", content=body).json()
                request = {"dataset_id": dataset["id"], "gamma": 0.9, "method": "lstd"}
                assert http.post("/fit", json=request).json()["status"] == "succeeded"
            finally:
                server.terminate()
        assert (Path(folder) / "data" / "sparsetd.sqlite3").stat().st_uid == image.user
