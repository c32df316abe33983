"""Through HTTP, the service gives the answers that are known from elsewhere."""

import io
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import ElasticNet

import sparsetd
from tests.support.problems import boyan_chain, complete_episodes, linear_system
from tests.support.reference import closed_form, drift, kkt_residual
from tests.support.server import NPY, NPZ, expect, json_bytes, npy_bytes, npz_bytes

METHODS = [
    {"method": "lstd"},
    {"method": "lasso_td", "lambda_": 5},
    {"method": "elastic_net_td", "lambda_": 5},
]


def codes(model):
    return {diagnostic["code"]: diagnostic["message"] for diagnostic in model["diagnostics"]}


def test_boyan_chain(server):
    dataset = expect(201, server.post("/datasets", content=json_bytes(boyan_chain())))
    model = server.fit(dataset, gamma=1, method="lstd")
    np.testing.assert_allclose(server.weights(model), [-24, -16, -8, 0], atol=1e-10)


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 1)])
def test_one_state(server, options, terminated, value):
    body = {"phi": [[1]], "phi_next": [[1]], "rewards": [1], "terminated": [terminated]}
    model = server.fit(expect(201, server.post("/datasets", json=body)), gamma=0.9, **options)
    assert server.query(model, "value", phi=1)["value"] == pytest.approx(value, abs=1e-12)


@pytest.mark.slow
def test_icu_sepsis(server, icu_sepsis):
    p = icu_sepsis(5000)
    dataset = server.upload(p.arrays())
    assert dataset["n_episodes"] == 5000
    weights = server.weights(server.fit(dataset, gamma=1, method="lstd"))
    np.testing.assert_allclose(weights, closed_form(p), atol=1e-8, rtol=0)
    assert p.error(weights) < 0.04

    model = server.fit(dataset, gamma=1, lambda_=50, standardize=False)
    assert 1 < model["n_selected"] < 48
    assert kkt_residual(p, server.weights(model), 50, 0.5) < 1e-9


@pytest.mark.parametrize("solver", ["auto", "admm"])
@pytest.mark.parametrize(("n", "k", "alpha"), [(300, 40, 0.5), (100, 300, 0.7), (300, 40, 1)])
def test_without_discount_it_is_the_elastic_net(server, n, k, alpha, solver):
    p = linear_system(n, k)
    options = {"gamma": 0, "lambda_": 20, "alpha": alpha, "standardize": False, "solver": solver}
    peer = ElasticNet(alpha=20 / n, l1_ratio=alpha, fit_intercept=False, tol=1e-14, max_iter=10**5)
    weights = server.weights(server.fit(server.upload(p.arrays()), **options))
    np.testing.assert_allclose(weights, peer.fit(p.phi, p.rewards).coef_, atol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
def test_solvers_agree(server, standardize):
    p = complete_episodes(500, 60)
    matrix = p.phi.T @ drift(p)
    assert np.linalg.eigvalsh(matrix + matrix.T).min() > 0
    dataset = server.upload(p.arrays())
    options = {"gamma": 0.9, "standardize": standardize}
    auto, admm = (server.fit(dataset, lambda_=30, solver=s, **options) for s in ("auto", "admm"))
    assert max(auto["kkt_residual"], admm["kkt_residual"]) <= 1e-9
    np.testing.assert_allclose(server.weights(auto), server.weights(admm), atol=1e-9)


def test_elastic_net_selects_groups_where_lasso_cannot(server):
    p = complete_episodes(40, 150)
    twice = p.arrays() | {"phi": np.tile(p.phi, 2), "phi_next": np.tile(p.phi_next, 2)}
    dataset = server.upload(twice)
    net = server.fit(dataset, gamma=0.9, lambda_=1, alpha=0.2)
    lasso = server.fit(dataset, gamma=0.9, lambda_=0.2, method="lasso_td")
    assert 20 < lasso["n_selected"] <= 40 < net["n_selected"]
    np.testing.assert_allclose(*server.weights(net).reshape(2, -1), atol=1e-10)


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize("standardize", [True, False])
def test_degenerate_columns(server, options, standardize):
    def widen(phi):
        return np.c_[phi, phi[:, :3], np.full((len(phi), 2), [1, -3]), np.zeros(len(phi))]

    p = complete_episodes(200, 10)
    p = replace(p, phi=widen(p.phi), phi_next=widen(p.phi_next))
    model = server.fit(server.upload(p.arrays()), gamma=0.9, standardize=standardize, **options)
    lam = model["settings"]["lambda"]
    alpha = model["settings"]["alpha"] or 0
    assert kkt_residual(p, server.weights(model), lam, alpha, standardize) < 1e-9
    assert server.weights(model)[-1] == 0
    assert "phi_15" in codes(model)["zero_columns"]


@pytest.mark.parametrize("options", METHODS)
def test_a_state_seen_only_as_a_successor(server, options):
    states = np.eye(3)
    arrays = {"phi": states[[0, 1] * 20], "phi_next": states[[1, 2] * 20], "rewards": np.ones(40)}
    dataset = server.upload(arrays | {"feature_names": ["ward", "theatre", "home"]})
    model = server.fit(dataset, gamma=0.9, **options)
    assert server.weights(model)[2] == 0
    assert server.weights(model)[:2].min() > 0
    assert "home" in codes(model)["successor_only"]


@pytest.mark.parametrize(("n", "k"), [(200, 10), (50, 100)])
@pytest.mark.parametrize("gamma", [0, 0.9])
def test_an_empty_model_never_has_a_bound_of_zero(server, n, k, gamma):
    model = server.fit(server.upload(linear_system(n, k).arrays()), gamma=gamma, lambda_=1e9)
    assert model["n_selected"] == 0
    assert "empty_model" in codes(model)
    theorem = server.query(model, "bound")["theorem"]
    if n > k and gamma:
        assert theorem["estimation_error"] > 1
    else:
        assert theorem["estimation_error"] is None
        assert theorem["reason"]


@pytest.mark.parametrize("options", METHODS)
@pytest.mark.parametrize(("n", "k"), [(600, 30), (200, 400)])
@pytest.mark.slow
def test_batches_give_the_weights_of_one_upload(server, options, n, k):
    p = complete_episodes(n, k)
    whole = server.upload(p.arrays())
    pieces = server.upload(p.arrays(slice(1)))
    first = server.upload(p.arrays(slice(1, 95)), to=pieces)
    early = server.fit(pieces, gamma=0.9, **options)
    pieces = server.upload(p.arrays(slice(95, None)), to=pieces)
    assert (pieces["n_transitions"], pieces["n_episodes"]) == (n, whole["n_episodes"])
    assert pieces["digest"] != first["digest"]
    one, many = (server.weights(server.fit(d, gamma=0.9, **options)) for d in (whole, pieces))
    np.testing.assert_allclose(many, one, atol=1e-9)
    again = server.fit(pieces, **early["settings"])
    np.testing.assert_allclose(server.weights(again), server.weights(early), atol=1e-12)


def test_every_encoding_gives_the_same_weights(server):
    p = complete_episodes(100, 10)
    p = replace(p, phi=p.phi.round(), phi_next=p.phi_next.round())

    def as_(convert):
        return p.arrays() | {"phi": convert(p.phi), "phi_next": convert(p.phi_next)}

    converters = [np.asfortranarray, sp.csr_array, np.float32, np.int8, lambda m: m.astype(">f8")]
    bodies = [(npz_bytes(as_(convert)), NPZ) for convert in converters]
    bodies += [(npz_bytes(p.arrays(), np.savez_compressed), NPZ)]
    bodies += [(b"\xef\xbb\xbf" + json_bytes(p.arrays()), {"Content-Type": "text/plain"})]
    for body, headers in bodies:
        dataset = expect(201, server.post("/datasets", content=body, headers=headers))
        weights = server.weights(server.fit(dataset, gamma=0.9, method="lstd"))
        np.testing.assert_allclose(weights, closed_form(p), atol=1e-11)


def test_queries_agree_with_the_library(server):
    p = complete_episodes(300, 20)
    names = [f"größe {j}" for j in range(20)]
    options = {"gamma": 0.9, "lambda_": 40, "relax": 0.5}
    local = sparsetd.fit(**p.arrays(), feature_names=names, **options)
    model = server.fit(server.upload(p.arrays() | {"feature_names": names}), **options)
    weights = server.weights(model)
    path = f"/models/{model['id']}/value"
    rows = p.phi[:7]
    np.testing.assert_allclose(weights, local.weights, atol=1e-12)

    text = ",".join(f"{value:.17e}" for value in rows[0])
    assert expect(200, server.get(f"{path}?phi={text}"))["value"] == pytest.approx(
        rows[0] @ weights
    )
    values = expect(200, server.post(path, json={"phi": rows.tolist()}))["values"]
    np.testing.assert_allclose(values, rows @ weights)
    answer = server.post(path, content=npy_bytes(rows), headers=NPY)
    assert answer.headers["content-type"] == "application/x-npy"
    np.testing.assert_allclose(np.load(io.BytesIO(answer.content)), rows @ weights)

    features = server.query(model, "features")["features"]
    importance = np.abs(weights) * p.phi.std(axis=0)
    order = np.argsort(-importance)[: model["n_selected"]]
    assert [feature["name"] for feature in features] == [names[j] for j in order]
    np.testing.assert_allclose([feature["importance"] for feature in features], importance[order])
    bound = server.query(model, "bound", delta=0.01)["theorem"]
    assert bound["estimation_error"] == pytest.approx(
        local.bound(0.01)["theorem"]["estimation_error"]
    )
