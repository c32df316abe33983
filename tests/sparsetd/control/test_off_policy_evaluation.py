"""The values of given policies, their intervals, and when they are withheld."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import sparsetd
from tests.support import icu
from tests.support.decisions import Mdp, chain_walk, cliff_walk, with_features

CHAIN = chain_walk(4, [2, 3])
STATES = np.arange(4)[:, None]
RIGHT = np.array([0.9, 0.6, 0.3, 0])


def evaluate(data, policy, **options):
    return sparsetd.fit(**data, **{"gamma": 0.9, "method": "lstd", "policy": policy} | options)


def with_columns(data):
    table = np.c_[STATES, [1, 1, 0, 0], 1 - RIGHT, RIGHT]
    states = {name: table[data[name]] for name in ("observations", "next_observations")}
    return data | states | {"feature_names": ["s", "plan", "p0", "p1"]}


@pytest.mark.parametrize(
    ("policy", "table"),
    [
        ({"action": 1}, [1] * 4),
        ({"column": "plan"}, [1, 1, 0, 0]),
        ({"columns": {0: "p0", 1: "p1"}}, np.c_[1 - RIGHT, RIGHT]),
    ],
    ids=["action", "column", "columns"],
)
@pytest.mark.parametrize("method", ["lstd", "fitted_q", "q_learning"])
def test_a_given_policy_has_the_values_of_the_observed_mdp(policy, table, method):
    data = CHAIN.play(200, 10)
    options = {"method": method, "lambda_": 0, "basis": "one_hot", "features": ["s"]}
    model, mdp = evaluate(with_columns(data), policy, **options), CHAIN.estimated(data)
    assert model.q(observations=STATES) == pytest.approx(mdp.q(table), abs=1e-6)
    assert model.value(observations=STATES) == pytest.approx(mdp.values(table), abs=1e-6)
    first = data["observations"][::10]
    assert model.policy_value.estimate == pytest.approx(mdp.values(table)[first].mean())


def test_the_policys_columns_are_not_features():
    model = evaluate(with_columns(CHAIN.play(50, 10)), {"column": "plan"}, ignore=["p0", "p1"])
    assert model.feature_names == ["constant", "s"]


def padded(phi, actions):
    return (np.eye(3)[actions][:, :, None] * phi[:, None]).reshape(len(phi), -1)


@pytest.fixture(scope="module")
def sarsa():
    rng = np.random.default_rng(0)
    states, actions = rng.normal(2, 3, (60, 11, 4)), rng.integers(3, size=(60, 11))
    states[:, :, 0] = 1
    phi = states[:, :-1].reshape(-1, 4)
    return {
        "phi": phi,
        "phi_next": states[:, 1:].reshape(-1, 4),
        "actions": actions[:, :-1].ravel(),
        "next_actions": actions[:, 1:].ravel(),
        "rewards": phi[:, 1] * actions[:, :-1].ravel() + rng.normal(size=600),
        "terminated": np.arange(600) % 20 == 19,
    }


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_sarsa_is_lstd_on_zero_padded_blocks(sarsa, store):
    now = padded(sarsa["phi"], sarsa["actions"])
    ahead = padded(sarsa["phi_next"], sarsa["next_actions"]) * ~sarsa["terminated"][:, None]
    expected = np.linalg.solve(now.T @ (now - 0.9 * ahead), now.T @ sarsa["rewards"])
    model = evaluate(sarsa | {x: store(sarsa[x]) for x in ("phi", "phi_next")}, "logged")
    assert model.weights.ravel() == pytest.approx(expected)
    plain = sparsetd.fit(**sarsa, gamma=0.9, method="lstd")
    assert model.policy_value.estimate == pytest.approx(plain.policy_value.estimate)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_the_penalised_equation_has_a_shared_block(sarsa, store):
    pairs = ("phi", "actions"), ("phi_next", "next_actions")
    now, ahead = (np.c_[sarsa[x], padded(sarsa[x], sarsa[a])] for x, a in pairs)
    options = {"gamma": 0.9, "lambda_": 40.0, "alpha": 0.5, "standardize": False}
    weights = sparsetd.fit(now, ahead, sarsa["rewards"], terminated=sarsa["terminated"], **options)
    blocks = weights.weights.reshape(4, 4)
    data = sarsa | {x: store(sarsa[x]) for x in ("phi", "phi_next")}
    model = sparsetd.fit(**data, policy="logged", **options)
    assert model.weights == pytest.approx(blocks[0] + blocks[1:], abs=1e-7)


@pytest.mark.parametrize(
    "features", [np.eye(4), np.vander(np.arange(4.0), 4)], ids=["table", "cubic"]
)
def test_standard_errors_agree_with_refits_that_each_leave_an_episode_out(features):
    data = CHAIN.play(200, 10)

    def values(rows):
        kept = {name: column[rows] for name, column in data.items()}
        mdp, starts = CHAIN.estimated(kept), kept["observations"][::10].ravel()
        counts = np.zeros((4, 2))
        np.add.at(counts, (kept["observations"], kept["actions"]), 1)
        logged = mdp.values(counts / counts.sum(axis=1, keepdims=True))[starts].mean()
        value = mdp.values([1] * 4)[starts].mean()
        return value, value - logged

    left_out = np.array([values(np.arange(2000) // 10 != episode) for episode in range(200)])
    found = evaluate(with_features(data, features), {"action": 1}).policy_value
    errors = found.standard_error, found.difference.standard_error
    assert errors == pytest.approx(left_out.std(axis=0) * np.sqrt(199), rel=0.03)


def test_a_policy_learned_from_noise_is_not_flattered():
    rng, estimates, claims = np.random.default_rng(0), [], []
    for _ in range(10):
        phi = np.c_[np.ones(1500), rng.normal(size=(1500, 15))]
        data = {"actions": rng.integers(3, size=1500), "rewards": rng.normal(size=1500)}
        model = evaluate(data | {"phi": phi, "phi_next": 0 * phi}, "optimal")
        estimates.append(model.policy_value.estimate)
        claims.append(model.value(phi).mean())
    assert abs(np.mean(estimates)) < 0.05 < 0.12 < np.mean(claims)


def test_another_models_policy_is_measured_on_rows_it_has_not_seen():
    data = CHAIN.play(200, 10)
    learned = evaluate(data, "optimal", basis="one_hot")
    fresh = CHAIN.play(200, 10, seed=1)
    model = evaluate(fresh, learned, baseline={"action": 0}, basis="one_hot")
    assert model.q(observations=STATES) == pytest.approx(CHAIN.estimated(fresh).q([1, 1, 0, 0]))
    low, high = model.policy_value.difference.interval
    assert low < 8.6 - CHAIN.values([0] * 4).mean() < high
    # A model keeps its held-out error by group, so the pairing with a baseline is coarser.
    again, held_out = evaluate(data, learned, basis="one_hot").policy_value, learned.policy_value
    assert replace(again, difference=None) == replace(held_out, difference=None)
    assert again.difference.estimate == held_out.difference.estimate
    assert again.difference.interval == pytest.approx(held_out.difference.interval, abs=0.05)
    other = evaluate(data, learned, basis="one_hot", gamma=0.5).policy_value
    assert other.estimate is None
    assert "these very rows" in other.reason


def test_another_model_reads_columns_and_labels_by_name():
    def table(data, order):
        words = np.array(["d", "c", "b", "a"])
        own = {"room": words[data["observations"]], "junk": np.ones(len(data["rewards"]))}
        own |= {"next_room": words[data["next_observations"]], "next_junk": own["junk"]}
        own |= {"action": data["actions"], "reward": data["rewards"], "episode": data["episode"]}
        own |= {"terminated": data["terminated"]}
        return sparsetd.read_table(dict(list(own.items())[::order]))

    options = {"gamma": 0.9, "method": "lstd"}
    learned = sparsetd.fit(table(CHAIN.play(200, 10, start=0), 1), policy="optimal", **options)
    fresh = table(CHAIN.play(500, 10, start=3), -1)
    value = sparsetd.fit(fresh, policy=learned, **options).policy_value
    assert value.estimate == pytest.approx(8.1, abs=0.2)


@pytest.mark.parametrize(
    "features", [np.eye(20), np.vander(np.arange(20.0), 3)], ids=["table", "quadratic"]
)
def test_a_value_that_rests_on_untried_actions_is_null(features):
    logging = np.where(np.arange(20)[:, None] < 10, [1, 0], [0.5, 0.5])
    data = with_features(chain_walk(20, [1, 20]).play(1000, 3, policy=logging), features)
    value = evaluate(data, {"action": 1}).policy_value
    assert (value.estimate, value.interval, value.difference.estimate) == (None, None, None)
    assert "lacks" in value.reason
    assert value.support < 0.95
    assert value.baseline.interval
    assert evaluate(data, {"action": 0}).policy_value.support == pytest.approx(1)


@pytest.mark.slow
def test_always_action_five_has_no_value_in_a_table_of_icu_states(outside_data):
    data, _ = icu.icu_decisions(5000, measurements=False)
    value = evaluate(data, {"action": 5}, gamma=1, basis="one_hot").policy_value
    assert value.estimate is None
    assert value.baseline.estimate == pytest.approx(0.782, abs=0.02)


def test_a_policy_that_never_ends_has_no_value():
    data = cliff_walk().play(300, 200, start=36)
    with pytest.raises(sparsetd.FitError, match="never lead to a terminated row"):
        evaluate(data, {"action": 0}, gamma=1, basis="one_hot")
    mdp = Mdp(np.array([[[1.0, 0], [0, 1]]]), np.array([[0, 1.0]]), 1)
    value = evaluate(mdp.play(300, 100), {"action": 0}, gamma=1, basis="one_hot").policy_value
    assert "never end" in value.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "best"}, '"logged", "optimal"'),
        ({"policy": {"action": 0, "column": "plan"}}, '"logged", "optimal"'),
        ({"policy": {"action": 7}}, "'7', which the data lacks; it has 0, 1"),
        ({"policy": {"column": "nope"}}, "'nope', which is not a column"),
        ({"policy": {"columns": {0: "p0"}}}, "add up to 1"),
        ({"policy": {"columns": {"p0": "p0"}}}, "write {ACTION: COLUMN}"),
        ({"policy": {"model_id": "m_1"}}, "policy=model"),
        ({"policy": "logged", "baseline": "optimal"}, "baseline: use"),
        ({"baseline": {"action": 0}}, "need a policy"),
        ({"policy": "optimal", "lambda": "theory"}, "for state values"),
        ({"method": "q_learning", "basis": "linear", "features": ["s"]}, "one_hot"),
        ({"regressor": "mlp"}, "fitted_q"),
        ({"policy": "optimal", "actions": None}, "upload it with actions"),
    ],
)
def test_bad_requests_name_the_cause(options, message):
    with pytest.raises(sparsetd.InputError) as caught:
        sparsetd.fit(**with_columns(CHAIN.play(20, 10)) | options, gamma=0.9)
    assert message in str(caught.value)


def independent_states(n, count, seed=0, k=2):
    rng = np.random.default_rng(seed)
    phi, phi_next = (np.c_[np.ones(n), rng.normal(size=(n, k))] for _ in range(2))
    actions = rng.integers(count, size=n)
    rewards = actions % 2 + 0.3 * phi[:, 1] + rng.normal(size=n)
    return {"phi": phi, "phi_next": phi_next, "actions": actions, "rewards": rewards}


@pytest.mark.parametrize(("count", "gamma"), [(2, 0.999), (25, 0.99)])
def test_a_long_horizon_is_not_pulled_toward_the_logged_value(count, gamma):
    low, high = evaluate(
        independent_states(6000, count), "optimal", gamma=gamma
    ).policy_value.interval
    assert 0.8 < low * (1 - gamma) < 1 < high * (1 - gamma) < 1.3


def test_recurring_states_are_measured_as_a_table_whatever_the_basis():
    model = evaluate(CHAIN.play(200, 10), "optimal", basis={"kind": "polynomial", "degree": 2})
    low, high = model.policy_value.interval
    assert low < CHAIN.values(model.action(observations=STATES)).mean() < high < low + 0.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_far_worse_logged_policy_does_not_stand_in(seed):
    data = cliff_walk().play(10, 20_000, start=36, seed=seed)
    value = evaluate(data, "optimal", gamma=1, basis="one_hot").policy_value
    assert value.estimate is None or value.estimate == pytest.approx(-13, abs=2.1)


@pytest.mark.parametrize("change", ["shuffled", "a tenth", "rescaled"])
def test_a_models_own_rows_are_recognised_in_disguise(change):
    data = independent_states(2000, 2)
    learned = evaluate(data, "optimal")
    rows = np.random.default_rng(0).permutation(2000)[: 200 if change == "a tenth" else None]
    data = {name: values[rows] for name, values in data.items()}
    data["rewards"] *= 3 if change == "rescaled" else 1
    assert "these very rows" in evaluate(data, learned).policy_value.reason
    assert evaluate(independent_states(2000, 2, seed=1), learned).policy_value.interval


def test_wide_features_solve_the_same_equation():
    data = independent_states(150, 3, k=500)
    pairs = ("phi", data["actions"]), ("phi_next", np.ones(150, int))
    now, ahead = (np.c_[data[x], padded(data[x], actions)] for x, actions in pairs)
    options = {"gamma": 0.5, "lambda_": 60.0, "alpha": 0.5, "standardize": False}
    blocks = sparsetd.fit(now, ahead, data["rewards"], **options).weights.reshape(4, -1)
    model = sparsetd.fit(**data, policy={"action": 1}, **options)
    assert model.weights == pytest.approx(blocks[0] + blocks[1:], abs=1e-7)
    moved = data | {"rewards": data["rewards"] + 7}
    plain, higher = (
        sparsetd.fit(**x, gamma=0.5, lambda_=30.0, policy="optimal") for x in (data, moved)
    )
    assert higher.q(data["phi"]) == pytest.approx(plain.q(data["phi"]) + 14)


def test_as_many_collinear_features_as_states_are_not_taken_for_a_table():
    mdp = chain_walk(20, [1, 20])
    slopes = np.outer(np.linspace(-1, 1, 20), np.arange(1, 21))
    data = with_features(mdp.play(400, 20), np.column_stack([np.ones(20), slopes]))
    value = sparsetd.fit(**data, gamma=mdp.gamma, policy={"action": 1}).policy_value
    assert value.interval[0] < mdp.values([1] * 20).mean() < value.interval[1]
    assert value.standard_error < 0.3
