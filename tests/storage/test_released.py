"""Each folder in `released` has a store or model files as a release wrote them, and answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sparsetd
from tests.support import worlds
from tests.support.compare import assert_within
from tests.support.logs import upload_table
from tests.support.server import Server, expect

RELEASED = Path(__file__).with_name("released")
STORES = sorted(file.parent for file in RELEASED.glob("*/sparsetd.sqlite3"))
DOWNLOADS = sorted(RELEASED.glob("*/*.npz"))

WITH_OPEN_STEPS = {"ds_47b7558fed465685b56f"}
"""Logs whose last rows their release left out, so that a refit now differs."""


@pytest.mark.parametrize("folder", STORES, ids=lambda folder: folder.name)
@pytest.mark.slow
def test_a_released_store_opens_whole(folder, tmp_path):
    with Server(shutil.copytree(folder, tmp_path / "store")) as server:
        for path, answer in json.loads((folder / "answers.json").read_text()).items():
            assert_within(answer, expect(200, server.get(path)))
        for model in expect(200, server.get("/models"))["items"]:
            assert server.get(f"/models/{model['id']}/report").status_code == 200
            for value in model["policy_value"], server.query(model, "value"):
                assert value["method"] is value["extrapolated"] is None
            again = server.fit({"id": model["dataset_id"]}, **model["settings"])
            if model["dataset_id"] not in WITH_OPEN_STEPS:
                assert server.weights(again) == pytest.approx(server.weights(model))
        datasets = expect(200, server.get("/datasets"))["items"]
        dataset = next(item for item in datasets if item["n_features"] == 3)
        more = {"phi": np.eye(3), "phi_next": np.eye(3), "rewards": np.ones(3)}
        grown = server.upload(more, to=dataset)
        assert server.fit(grown, gamma=0.9)["settings"]["n_batches"] == dataset["n_batches"] + 1


@pytest.mark.parametrize("file", DOWNLOADS, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_released_model_file_answers_and_saves_as_it_did(file, tmp_path):
    recorded = json.loads(file.with_name("answers.json").read_text())[file.stem]
    query = recorded["query"]
    answer = recorded["answer"]
    model = sparsetd.load(file)
    assert model.value(**query) == pytest.approx(answer["values"], rel=1e-9)
    assert model.sampling_error(**query) == pytest.approx(answer["sampling_errors"])
    if "actions" in answer:
        assert model.action(**query).tolist() == answer["actions"]
        q = np.array(list(answer["q"].values()), float).T
        assert model.q(**query) == pytest.approx(q, rel=1e-9, nan_ok=True)
    model.save(tmp_path / "again.npz")
    with np.load(file) as old, np.load(tmp_path / "again.npz") as new:
        assert sorted(new) == sorted(old)
        for name in old:
            np.testing.assert_array_equal(new[name], old[name], name)


@pytest.mark.slow
def test_released_logs_get_their_open_steps_or_say_that_they_are_lost(tmp_path):
    log = worlds.SUBSCRIBERS.log(40, (4, 4))  # Each of the stored logs is this one.
    churn = log.groupby("premium").terminated.mean().to_numpy()
    with Server(shutil.copytree(RELEASED / "0005-logs-and-policies", tmp_path / "store")) as server:
        datasets = {item["name"]: item for item in expect(200, server.get("/datasets"))["items"]}
        for name in "export", "whole months", "no until", "endings":
            dataset = expect(200, server.get(f"/datasets/{datasets[name]['id']}"))
            model = server.fit(dataset, gamma=0.95, method="lstd")
            lost = name in ("no until", "endings")
            for answer in dataset, model:
                assert (
                    "lost_last_steps" in [note["code"] for note in answer["diagnostics"]]
                ) == lost
            value = server.query(model, "value", observation="premium:1")["value"]
            assert (value == pytest.approx(20 / (0.05 + 0.95 * churn[1]))) != lost
        later = log[(log.time == 3) & ~log.terminated].assign(time=4)
        grown = upload_table(server, later, to=datasets["export"])
        assert grown["n_transitions"] == len(log) + len(later)


def test_a_value_stored_without_open_steps_is_not_compared_with_one_that_has_them():
    world = worlds.OFFERS
    data = sparsetd.read_table(world.log(600, (1, 8)))  # The stored policy was learned from it.
    stored = sparsetd.load(RELEASED / "0005-model-files" / "offers.npz")
    assert sparsetd.fit(data, gamma=world.gamma, policy=stored).policy_value.estimate is None
    learned = sparsetd.fit(data, gamma=world.gamma, policy="optimal", method="lstd")
    again = sparsetd.fit(data, gamma=world.gamma, policy=learned)
    assert again.policy_value.estimate == learned.policy_value.estimate
