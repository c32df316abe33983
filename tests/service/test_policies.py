"""Action values over HTTP, through the client and on the command line."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest

import sparsetd
from tests.support.decisions import chain_walk
from tests.support.server import COMMAND, NPY, Server, expect, npy_bytes

CHAIN = chain_walk(4, [2, 3])
STATES = [[0], [1], [2], [3]]
OPTIONS = {"gamma": 0.9, "policy": "optimal", "method": "lstd", "basis": "one_hot"}
KINDS = {
    "table": OPTIONS,
    "penalised": OPTIONS | {"method": "elastic_net_td", "basis": "polynomial"},
    "network": OPTIONS | {"method": "fitted_q", "regressor": "mlp", "hidden": [8], "gamma": 0.5},
}


def play(seed=0):
    data = CHAIN.play(300, 10, seed=seed)
    return data | {"actions": np.array(["left", "right"])[data["actions"]]}


def test_queries_give_each_actions_value_and_the_best(server, client):
    model = client.fit(client.upload(play()), **OPTIONS)
    path = f"/models/{model.id}/value"
    truth = CHAIN.estimated(CHAIN.play(300, 10)).optimal_q()
    assert expect(200, server.get(f"{path}?observation=0")) == {
        "value": pytest.approx(truth[0, 1]),
        "action": "right",
        "q": pytest.approx({"left": truth[0, 0], "right": truth[0, 1]}),
        "supported": ["left", "right"],
    }
    masked = expect(200, server.get(f"{path}?observation=0&allowed_actions=1,0"))
    assert (masked["action"], list(masked["q"])) == ("left", ["left"])
    for mask, cause in ("0,0", "allows no action"), ("left", "for each of left, right"):
        answer = expect(422, server.get(f"{path}?observation=0&allowed_actions={mask}"))
        assert cause in answer["detail"]
    masks = [[True, True]] * 3 + [[False, True]]
    many = expect(200, server.post(path, json={"observations": STATES, "allowed_actions": masks}))
    assert many["actions"] == ["right", "right", "left", "right"]
    assert many["q"]["left"] == pytest.approx([*truth[:3, 0], None])
    response = server.post(f"{path}?q=true", content=npy_bytes(np.eye(4)), headers=NPY)
    table = np.load(io.BytesIO(response.content))
    assert table == pytest.approx(np.c_[truth.max(axis=1), [1, 1, 0, 0], truth])
    assert expect(200, server.get(path))["difference"]["interval"][0] > 3
    assert model.bound().theorem.reason


@pytest.fixture(scope="module")
def stored_models(tmp_path_factory):
    """A model of each kind, fitted by one server and then served by another."""
    folder = tmp_path_factory.mktemp("restarted")
    with Server(folder) as server, sparsetd.Client(server.url) as client:
        dataset = client.upload(play())
        ids = {kind: client.fit(dataset, **options).id for kind, options in KINDS.items()}
    with Server(folder) as server, sparsetd.Client(server.url) as client:
        yield {kind: client.model(model_id) for kind, model_id in ids.items()}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_stored_model_answers_as_the_library_does(stored_models, kind):
    local = sparsetd.fit(**play(), **KINDS[kind])
    remote = stored_models[kind]
    for model in remote, remote.download():
        assert model.actions == ["left", "right"]
        assert model.weights == pytest.approx(local.weights)
        assert model.q(observations=STATES) == pytest.approx(local.q(observations=STATES), rel=1e-3)
        assert model.action(observations=[0], allowed_actions=[True, False]) == "left"
    assert [(feature.action, feature.name) for feature in remote.features] == [
        (feature.action, feature.name) for feature in local.features
    ]
    assert len(remote.path) == len(local.path)


def test_a_models_policy_is_measured_on_the_batches_that_came_after_it(client):
    dataset = client.upload(play())
    learned = client.fit(dataset, **OPTIONS)
    later = play(seed=1)
    later["episode"] = later["episode"] + 300
    client.append(dataset, later)
    given = OPTIONS | {"policy": learned}
    both, alone = (
        client.fit(data, **given).policy_value for data in (dataset, client.upload(later))
    )
    assert both.estimate == pytest.approx(alone.estimate)
    client.delete(learned)
    with pytest.raises(sparsetd.InputError, match="model_id"):
        client.fit(dataset, **given)


def test_a_diverged_fit_is_failed(server, client):
    dataset = client.upload([[1], [2]], [[2], [2]], [1, 1], actions=[0, 0])
    request = {"dataset_id": dataset.id, "gamma": 0.9, "method": "fitted_q", "lambda": 0}
    problem = expect(422, server.post("/fit", json=request))
    assert "diverged" in problem["detail"]
    assert client.model(problem["model_id"]).status == "failed"


def test_the_command_compares_a_column_of_a_log_with_a_fixed_action(server, tmp_path):
    data = play()
    log = {"episode": data["episode"], "room": data["observations"], "action": data["actions"]}
    plan = np.where(data["observations"] < 2, "right", "left")
    pd.DataFrame(log | {"reward": data["rewards"], "plan": plan}).to_csv(
        tmp_path / "log.csv", index=False
    )
    flags = (
        "--gamma 0.9 --ending truncated --basis one_hot --policy column:plan --baseline action:left"
    )
    command = [COMMAND, "fit", tmp_path / "log.csv", "--url", server.url, *flags.split()]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[0].startswith("Under the given policy, a new episode is worth 8.")
    assert lines[2].startswith("The policy gains 6.")
