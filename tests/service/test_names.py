"""A name stands for the newest model of that name that succeeded."""

import uuid
from urllib.parse import quote

import pytest

from tests.support.decisions import chain_walk
from tests.support.server import NPY, detail, expect, npy_bytes

# One state that pays 1 for ever, so that its value is 1/(1 − γ).
LOOP = {"phi": [[1]] * 3, "phi_next": [[1]] * 3, "rewards": [1] * 3}


@pytest.fixture
def name():
    return f"Wert für <b> {uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def dataset(server):
    return expect(201, server.post("/datasets", json=LOOP | {"name": "the <loop>"}))


def value_and_model(server, name):
    response = server.get(f"/models/{quote(name)}/value?phi=1")
    return round(expect(200, response)["value"], 9), response.headers["sparsetd-model-id"]


def test_a_name_follows_successes_and_deletions(server, dataset, name):
    assert "name" in detail(404, server.get(f"/models/{quote(name)}/value?phi=1"))
    old = server.fit(dataset, name=name, gamma=0.5, method="lstd")
    assert value_and_model(server, name) == value_and_model(server, name) == (2, old["id"])
    new = server.fit(dataset, name=name, gamma=0.75, method="lstd")
    assert value_and_model(server, name) == (4, new["id"])
    failed = expect(422, server.ask_fit(dataset, name=name, gamma=0.9, unpenalized=["absent"]))
    assert server.fit(dataset, **old["settings"])["name"] is None
    assert value_and_model(server, name) == (4, new["id"])
    listed = expect(200, server.get("/models", params={"name": name}))["items"]
    assert [model["id"] for model in listed] == [failed["model_id"], new["id"], old["id"]]
    server.delete(f"/models/{new['id']}")
    assert value_and_model(server, name) == (2, old["id"])
    server.delete(f"/models/{old['id']}")
    detail(404, server.get(f"/models/{quote(name)}/value?phi=1"))


def test_every_route_takes_a_name_and_lists_show_it(server, dataset, name):
    model = server.fit(dataset, name=name, gamma=0.5, method="lstd")
    assert (model["name"], model["dataset_name"]) == (name, "the <loop>")
    for route in "", "/value", "/weights", "/features.csv", "/bound", "/calibration", "/analyses":
        by_name = server.get(f"/models/{quote(name)}{route}")
        assert by_name.content == server.get(f"/models/{model['id']}{route}").content
        assert (by_name.status_code, by_name.headers["sparsetd-model-id"]) == (200, model["id"])
    response = server.post(f"/models/{quote(name)}/value", content=npy_bytes([[1.0]]), headers=NPY)
    assert response.headers["sparsetd-model-id"] == model["id"]
    assert model["id"] in server.get(f"/ui/models/{quote(name)}").text
    page = server.get("/ui/models").text
    assert name.replace("<b>", "&lt;b&gt;") in page
    assert "the &lt;loop&gt;" in page


def test_deleting_and_cancelling_take_an_id(server, dataset, name):
    model = server.fit(dataset, name=name, gamma=0.5, method="lstd")
    path = f"/models/{quote(name)}"
    for response in (
        server.delete(path),
        server.delete(f"{path}/", follow_redirects=True),
        server.post(f"{path}/cancel"),
    ):
        assert model["id"] in detail(422, response)
    assert value_and_model(server, name) == (2, model["id"])


@pytest.mark.parametrize(
    "bad", ["", "a/b", "..", "50%", "a?", " a", "a\n", "m_" + "0" * 20, "ds_1f", "a" * 201, 7]
)
def test_unusable_names_are_refused(server, dataset, bad):
    assert detail(422, server.ask_fit(dataset, name=bad, gamma=0.5)).startswith("name")


def test_a_policy_given_by_name_is_pinned(server, name):
    dataset = server.upload(chain_walk(4, [2, 3]).play(30, 10))
    options = {"gamma": 0.5, "method": "lstd", "basis": "one_hot"}
    learned = server.fit(dataset, name=name, policy="optimal", **options)
    policy = {"model_id": name}
    judged = server.fit(dataset, name=name, policy=policy, baseline=policy, **options)
    for field in "policy", "baseline":
        assert judged["settings"][field] == {"model_id": learned["id"]}
