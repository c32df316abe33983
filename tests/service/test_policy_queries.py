"""The step of a state, and states with no recommendation, over HTTP and through the client."""

import io

import numpy as np
import pytest

import sparsetd
from tests.support.server import NPY, expect, npy_bytes
from tests.support.staged import BEST, machine, trial


@pytest.fixture(scope="module")
def models(server):
    with sparsetd.Client(server.url) as client:
        staged = client.fit(client.upload(trial()), gamma=1, policy="optimal")
        dataset = client.upload(machine().drop(columns="site"), ending="truncated")
        yield staged, client.fit(dataset, gamma=0.9, policy="optimal", basis="one_hot")


def test_a_query_gives_the_step(server, models):
    model, _ = models
    path = f"/models/{model.id}/value"
    for name in "step", "time":
        for step, action in enumerate(BEST):
            answer = expect(200, server.get(f"{path}?observation=score:0,{name}:{step}"))
            assert answer["action"] == action
            assert "diagnostics" not in answer
    states = [{"score": 0, "step": step} for step in range(3)]
    assert expect(200, server.post(path, json={"observations": states}))["actions"] == BEST
    assert model.action(trial(2)).tolist() == BEST * 2
    assert model.action(trial(300)).tolist() == BEST * 300  # So many are answered by a download.
    (diagnostic,) = expect(200, server.get(f"{path}?observation=score:0"))["diagnostics"]
    assert diagnostic["code"] == "step_needed"
    refusal = expect(422, server.get(f"{path}?observation=score:0,step:1.5"))
    assert "whole number" in refusal["detail"]
    assert 'data-column="step"' in server.get(f"/ui/models/{model.id}").text


def test_a_stored_model_is_evaluated_with_the_step(client, models):
    value = client.fit(client.upload(trial(seed=1)), gamma=1, policy=models[0]).policy_value
    assert value.estimate == pytest.approx(12, abs=0.3)


def test_an_unknown_state_gets_no_action(server, models):
    _, model = models
    path = f"/models/{model.id}/value"
    one = expect(200, server.get(f"{path}?observation=wear:9"))
    assert [item["code"] for item in one.pop("diagnostics")][-1] == "no_recommendation"
    assert one == {"value": 0, "action": None, "q": {}, "supported": []}

    many = expect(200, server.post(path, json={"observations": [[8], [9]]}))
    assert many["actions"] == ["run", None]
    assert many["supported"] == {"repair": [False, False], "run": [True, False]}
    assert many["q"]["run"][1] is None

    body = npy_bytes(np.array([[8.0], [9.0]]))
    response = server.post(f"{path}?q=true", content=body, headers=NPY)
    assert np.load(io.BytesIO(response.content))[:, 1].tolist() == [1, -1]
    assert "no_recommendation" in response.headers["Sparsetd-Diagnostics"]

    assert model.action({"wear": 9}) is None
    assert model.action(observations=[[8], [9]]).tolist() == ["run", None]
