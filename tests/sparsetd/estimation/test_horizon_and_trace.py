"""Finite horizons and eligibility traces, against the textbook recursions."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import ElasticNet

import sparsetd
from sparsetd.estimation import traces
from tests.support import worlds
from tests.support.scenarios import SCENARIOS

LENGTH = 6


def episodes(n=60, k=4, seed=0):
    """Arrays with a constant first column. Every other episode terminates."""
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(n, LENGTH + 1, k)).cumsum(axis=1)
    states[..., 0] = 1
    phi = states[:, :-1].reshape(-1, k)
    rows = np.arange(len(phi))
    return {
        "phi": phi,
        "phi_next": states[:, 1:].reshape(-1, k),
        "rewards": phi[:, 1] ** 2 + rng.normal(size=len(phi)),
        "terminated": rows % (2 * LENGTH) == LENGTH - 1,
        "episode": rows // LENGTH,
    }


def continuing(data):
    return data["phi_next"] * ~data["terminated"][:, None]


def lstd_lambda(data, gamma, trace):
    """Boyan's A and b, from eligibility vectors."""
    a, b, eligibility = 0, 0, 0
    rows = zip(data["phi"], continuing(data), data["rewards"], strict=True)
    for row, (phi, phi_next, reward) in enumerate(rows):
        eligibility = phi + gamma * trace * eligibility * (row % LENGTH > 0)
        a += np.outer(eligibility, phi - gamma * phi_next)
        b += eligibility * reward
    return a, b


def as_sparse(data):
    """The same with many columns that are always 0."""
    padding = sp.csr_array((len(data["phi"]), 60))
    padded = {name: sp.hstack([data[name], padding], "csr") for name in ("phi", "phi_next")}
    return data | padded


@pytest.mark.parametrize("trace", [0.4, 1])
@pytest.mark.parametrize("form", ["dense", "sparse", "chunks"])
def test_a_trace_gives_lstd_lambda(monkeypatch, form, trace):
    data = episodes()
    expected = np.linalg.solve(*lstd_lambda(data, 0.9, trace))
    if form == "chunks":
        monkeypatch.setattr(traces, "_CHUNK_CELLS", 200)
    given = as_sparse(data) if form == "sparse" else data
    model = sparsetd.fit(**given, gamma=0.9, method="lstd", trace=trace)
    assert model.weights[:4] == pytest.approx(expected)
    assert model.policy_value == sparsetd.fit(**given, gamma=0.9, method="lstd").policy_value


@pytest.mark.parametrize("k", [8, 400])
def test_a_penalised_trace_meets_its_conditions(k):
    data = episodes(k=k)
    options = {"lambda_": 900, "alpha": 0.5, "standardize": False}
    weights = sparsetd.fit(**data, gamma=0.7, trace=0.6, **options).weights
    a, b = lstd_lambda(data, 0.7, 0.6)
    pull = b - a @ weights - 450 * weights
    assert 0 < np.count_nonzero(weights) < k
    assert pull[weights != 0] == pytest.approx(450 * np.sign(weights[weights != 0]))
    assert np.abs(pull).max() < 450.001


def test_a_trace_is_chosen_where_one_step_is_biased():
    log = SCENARIOS["two_kinds"].world.log(2000)
    model = sparsetd.fit(sparsetd.read_table(log), gamma=0.9, basis="linear")
    assert model.settings["trace"] >= 0.9
    assert model.value(observations=[[0], [1]]) == pytest.approx([1.06, 5.84], abs=0.3)
    assert "one-step" in model.bound()["theorem"]["reason"]


def backups(data, gamma, horizon, regress):
    weights = np.zeros(data["phi"].shape[1])
    for _ in range(horizon):
        weights = regress(data["phi"], data["rewards"] + gamma * continuing(data) @ weights)
    return weights


def least_squares(phi, targets):
    return np.linalg.lstsq(phi, targets)[0]


@pytest.mark.parametrize("horizon", [1, 9])
@pytest.mark.parametrize("form", ["tall", "sparse", "wide"])
def test_a_horizon_is_so_many_regressions(form, horizon):
    data = episodes()
    if form == "wide":  # Every next state is then some row's state, whose value the rows decide.
        data = episodes(10, 300) | {"terminated": np.arange(60) % LENGTH == LENGTH - 1}
    given = as_sparse(data) if form == "sparse" else data
    model = sparsetd.fit(**given, horizon=horizon, method="lstd")
    assert model.settings["gamma"] == 1
    assert model.kkt_residual < 1e-9
    expected = data["phi"] @ backups(data, 1, horizon, least_squares)
    assert model.value(given["phi"]) == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(("method", "alpha"), [("lasso_td", 1), ("elastic_net_td", 0.3)])
def test_a_penalised_horizon_is_so_many_elastic_nets(method, alpha):
    data = episodes(k=8)

    def elastic_net(phi, targets):
        regression = ElasticNet(300 / len(phi), l1_ratio=alpha, fit_intercept=False, tol=1e-13)
        return regression.fit(phi, targets).coef_

    options = {"method": method, "alpha": alpha, "lambda_": 300, "standardize": False}
    model = sparsetd.fit(**data, gamma=0.9, horizon=5, **options)
    assert model.weights == pytest.approx(backups(data, 0.9, 5, elastic_net), abs=1e-6)


def test_with_a_whole_trace_a_horizon_regresses_its_returns():
    data = episodes() | {"terminated": np.arange(360) % LENGTH == LENGTH - 1}
    rewards = np.pad(data["rewards"].reshape(-1, LENGTH), ((0, 0), (0, 2)))
    returns = (rewards[:, :-2] + 0.8 * rewards[:, 1:-1] + 0.64 * rewards[:, 2:]).ravel()
    model = sparsetd.fit(**data, gamma=0.8, horizon=3, trace=1, method="lstd")
    assert model.weights == pytest.approx(least_squares(data["phi"], returns))


def test_a_default_fit_answers_for_twelve_months_with_an_error_of_the_right_size():
    def fit(seed, **options):
        log = worlds.SUBSCRIBERS.log(500, (1, 8), seed)
        return sparsetd.fit(sparsetd.read_table(log), horizon=12, **options)

    premium = {"premium": 1}
    model = fit(0)
    truth = 20 * (1 - 0.92**12) / 0.08
    assert model.value(premium) == pytest.approx(truth, abs=3 * model.sampling_error(premium))
    values = [fit(seed, method="lstd").value(premium) for seed in range(25)]
    assert model.sampling_error(premium) == pytest.approx(np.std(values, ddof=1), rel=0.4)


def test_the_service_takes_a_horizon_where_no_episode_ends(client):
    dataset = client.upload(episodes() | {"terminated": np.zeros(360, bool)})
    assert client.fit(dataset, horizon=4).settings["gamma"] == 1
    with pytest.raises(sparsetd.InputError, match="gamma"):
        client.fit(dataset)


@pytest.mark.parametrize("options", [{"gamma": 0.9}, {"horizon": 3}])
def test_a_trace_changes_nothing_in_loose_transitions(options):
    data = episodes() | {"episode": np.arange(360)}
    traced, plain = (sparsetd.fit(**data, **options, method="lstd", trace=t) for t in (0.5, 0))
    assert traced.weights == pytest.approx(plain.weights)
