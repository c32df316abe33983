"""A client that is generated from /openapi.json does the main job."""

import importlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import sparsetd
from tests.support.server import Server

GENERATOR = "openapi-python-client==0.29.1"
FILE_TYPES = (
    "text/csv",
    "application/x-npy",
    "application/x-npz",
    "application/vnd.apache.parquet",
    "application/vnd.apache.arrow.stream",
)
"""The generator must be told that these are plain bytes."""

SUBSCRIPTIONS = Path(__file__).parents[2] / "examples" / "subscriptions.csv"
ROLES = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store"), api_key="secret") as running:
        yield running


@pytest.fixture(scope="module")
def api(server, uv, tmp_path_factory):
    """The generated classes, and a function for each operation of the document."""
    folder = tmp_path_factory.mktemp("client")
    document = server.get("/openapi.json").json()
    overrides = dict.fromkeys(FILE_TYPES, "application/octet-stream")
    (folder / "openapi.json").write_text(json.dumps(document))
    (folder / "config.json").write_text(json.dumps({"content_type_overrides": overrides}))
    uv("venv", "--python", sys.executable, folder / "env")
    uv("pip", "install", "--python", folder / "env", GENERATOR)
    command = "openapi-python-client generate --path openapi.json --config config.json --meta none"
    subprocess.run(
        [*command.split(), "--output-path", "generated", "--fail-on-warning"],
        cwd=folder,
        env=os.environ | {"PATH": str(folder / "env" / "bin")},
        check=True,
    )
    # What the generated code needs beside httpx.
    uv("pip", "install", "--python", sys.executable, "--target", folder, "attrs")

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        client = importlib.import_module("generated").AuthenticatedClient(
            server.url, token="secret", httpx_args={"trust_env": False}
        )

        def function_of(operation):
            name = f"generated.api.{operation['tags'][0]}.{operation['operationId']}"
            send = importlib.import_module(name).sync_detailed
            return lambda *ids, **given: send(*ids, client=client, **given).parsed

        functions = {
            operation["operationId"]: function_of(operation)
            for path in document["paths"].values()
            for operation in path.values()
        }
        with client:
            yield SimpleNamespace(
                **functions,
                models=importlib.import_module("generated.models"),
                File=importlib.import_module("generated.types").File,
            )


def subscriptions(api):
    return api.File(io.BytesIO(SUBSCRIPTIONS.read_bytes()), SUBSCRIPTIONS.name, "text/csv")


def test_arrays_as_json(api):
    upload = api.models.JsonUpload(phi=[[1, 0], [0, 1]], phi_next=[[0, 1], [0, 0]], rewards=[2, 10])
    dataset = api.create_dataset(body=upload, idempotency_key="once")
    assert api.create_dataset(body=upload, idempotency_key="once") == dataset

    lstd = api.models.FitRequestMethod.LSTD
    model = api.fit(body=api.models.FitRequest(dataset.id, gamma=0.5, method=lstd), wait=120)
    assert api.read_value(model.id, phi="1,0").value == pytest.approx(2 + 0.5 * 10)
    answer = api.read_values(model.id, body=api.models.ValuesRequest(phi=[[1, 0], [0, 1]]))
    assert answer.values == pytest.approx([7, 10])


def test_a_log_as_a_form(api):
    dataset = api.create_dataset(body=api.models.UploadForm(subscriptions(api)), **ROLES)
    model = api.fit(body=api.models.FitRequest(dataset.id, gamma=0.9), wait=120)
    local = sparsetd.fit(SUBSCRIPTIONS, **ROLES, gamma=0.9)

    state = {"plan": "premium", "active": "yes", "tickets": 0}
    answer = api.read_value(model.id, observation=json.dumps(state))
    assert answer.value == pytest.approx(local.value(observations=state))
    assert api.read_value(model.id).interval == pytest.approx(local.policy_value.interval)
    saved = sparsetd.load(api.download_model(model.id).payload)
    assert saved.value(observations=state) == pytest.approx(answer.value)

    for name, kind in {
        "read_model": "Model",
        "read_weights": "Weights",
        "read_features": "Features",
        "read_effects": "Effects",
        "read_path": "Path",
        "read_bound": "Bound",
        "read_calibration": "Calibration",
        "read_backtest": "Backtest",
        "read_predictions": "Predictions",
    }.items():
        assert isinstance(getattr(api, name)(model.id), getattr(api.models, kind)), name


def test_a_raw_table_to_score_is_read_with_the_options_of_the_models_dataset(api):
    arriving = api.models.CreateDatasetRewardTiming.ARRIVING
    dataset = api.create_dataset(body=subscriptions(api), **ROLES, reward_timing=arriving)
    model = api.fit(body=api.models.FitRequest(dataset.id, gamma=0.9), wait=120)
    scored = api.score_to_json(model.id, body=subscriptions(api))
    assert scored.items == api.read_predictions(model.id).items != []


def test_errors_are_typed(api):
    missing = api.read_model("nothing")
    assert isinstance(missing, api.models.Problem)
    assert missing.status == 404

    no_discount = api.fit(body=api.models.FitRequest("ds_0"))
    assert no_discount.status == 422
    assert "gamma" in no_discount.detail
