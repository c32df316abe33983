"""Learned policies against exact solutions."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparsetd
from tests.support import icu, pendulum
from tests.support.decisions import (
    Mdp,
    chain_walk,
    cliff_walk,
    noisy_quartic,
    share_of_optimal,
    with_features,
)

METHODS = ["elastic_net_td", "lasso_td", "lstd", "fitted_q", "q_learning"]


def learn(data, gamma=0.9, **options):
    return sparsetd.fit(**data, gamma=gamma, policy="optimal", **options)


def column(n):
    return np.arange(n)[:, None]


def codes(model):
    return [each.code for each in model.diagnostics]


@pytest.mark.parametrize("method", METHODS)
def test_the_four_state_chain(method):
    model = learn(chain_walk(4, [2, 3]).play(1000, 20), method=method, basis="one_hot")
    assert model.action(observations=column(4)).tolist() == [1, 1, 0, 0]
    assert model.value(observations=column(4)) == pytest.approx([8.1, 9.1, 9.1, 8.1], abs=0.06)
    low, high = model.policy_value.interval
    assert low < 8.6 < high < low + 0.2
    assert model.kkt_residual <= 1e-9


@pytest.mark.parametrize("method", ["lstd", "elastic_net_td", "fitted_q"])
def test_the_twenty_state_chain_on_a_quartic(method):
    data = chain_walk(20, [1, 20]).play(5000, 1)
    model = learn(data, method=method, basis={"kind": "polynomial", "degree": 4})
    assert model.action(observations=column(20)).tolist() == [0] * 10 + [1] * 10


@pytest.mark.parametrize("method", ["lstd", "elastic_net_td"])
def test_the_fifty_state_chain_on_ten_rbfs(method):
    mdp, basis = chain_walk(50, [10, 41]), {"kind": "rbf", "centers": 10}
    actions = learn(mdp.play(10_000, 1), method=method, basis=basis).action(observations=column(50))
    assert np.mean(actions == [1] * 9 + [0] * 16 + [1] * 16 + [0] * 9) >= 0.9


@pytest.mark.slow
def test_selection_finds_the_policy_among_noise_features():
    shares = {"lstd": [], "elastic_net_td": []}
    for seed in range(3):
        mdp, data, features = noisy_quartic(seed)
        for method, found in shares.items():
            found.append(share_of_optimal(mdp, learn(data, method=method), features))
    assert np.median(shares["elastic_net_td"]) > 0.9 > 0.5 > np.median(shares["lstd"])


@pytest.mark.parametrize("gamma", [0.95, 1])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_the_cliff_matches_value_iteration(method, gamma):
    mdp = cliff_walk(gamma)
    model = learn(mdp.play(500, 200, start=36), gamma, method=method, basis="one_hot")
    assert model.q(observations=column(37)) == pytest.approx(mdp.optimal_q(), abs=1e-7)
    assert cliff_walk().values(model.action(observations=column(37)))[36] == pytest.approx(-13)


@pytest.mark.slow
def test_a_network_finds_the_path_along_the_cliff(tmp_path):
    data = cliff_walk().play(500, 200, start=36)
    model = learn(data, 0.9, method="fitted_q", regressor="mlp", basis="one_hot")
    actions = model.action(observations=column(37))
    assert cliff_walk(0.999999).values(actions)[36] == pytest.approx(-13, abs=0.01)
    assert model.kkt_residual is None
    model.save(tmp_path / "model.npz")
    again = sparsetd.load(tmp_path / "model.npz")
    assert np.array_equal(again.q(observations=column(37)), model.q(observations=column(37)))


def random_mdp(seed, n=6, count=3, gamma=0.8):
    rng = np.random.default_rng(seed)
    return Mdp(rng.dirichlet(np.ones(n + 1), (n, count)), rng.normal(size=(n, count)), gamma)


@pytest.mark.parametrize("method", ["lstd", "q_learning"])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_a_table_solves_the_observed_mdp(method, store):
    data = (mdp := random_mdp(1)).play(800, 10)
    model = learn(with_features(data, store(np.eye(6))), 0.8, method=method)
    assert model.q(np.eye(6)) == pytest.approx(mdp.estimated(data).optimal_q(), abs=1e-7)


def test_q_learning_is_sweeps_with_a_step_of_one_over_t():
    data, q = random_mdp(2).play(150, 10), np.zeros((6, 3))
    names = "observations", "actions", "rewards", "next_observations", "terminated"
    for _ in range(90):
        best, visits = q.max(axis=1), np.zeros((6, 3))
        for s, a, r, after, ended in zip(*(data[name] for name in names), strict=True):
            visits[s, a] += 1
            q[s, a] += (r + 0.8 * best[after] * (not ended) - q[s, a]) / visits[s, a]
    model = sparsetd.fit(**data, gamma=0.8, method="q_learning", min_support=1)
    assert model.q(observations=column(6)) == pytest.approx(q, abs=1e-6)


@pytest.mark.slow
def test_the_pendulum_stays_up_and_its_value_is_withheld():
    model = learn(pendulum.random_episodes(1000, 1), 0.95, basis=pendulum.BASIS)
    assert pendulum.balanced_steps(model, 0, n=10, most=300) == 300
    assert model.policy_value.estimate is None
    assert "extrapolation" in model.policy_value.reason


@pytest.mark.parametrize("method", METHODS)
def test_an_absent_action_is_never_best_among_negative_rewards(method):
    mdp = random_mdp(3)
    data = Mdp(mdp.moves, -1 - np.abs(mdp.rewards), 0.8).play(500, 10)
    data["actions"] = np.array([0, 2, 3])[data["actions"]]
    data["allowed_actions"] = np.ones((len(data["actions"]), 4), bool)
    model = learn(data, 0.8, method=method, basis="one_hot")
    assert model.actions == [0, 2, 3]
    assert (model.value(observations=column(6)) < -1).all()
    assert model.action(observations=[0], allowed_actions=[0, 1, 0, 1]) == 3


@pytest.mark.parametrize("method", ["lstd", "fitted_q"])
def test_a_masked_action_stays_out_of_the_backup(method):
    # The prize for action 1 is open only to those who do not come from state 0.
    data = {
        "observations": [0, 1, 1] * 60,
        "next_observations": [1, 1, 1] * 60,
        "actions": ["wait", "wait", "win"] * 60,
        "rewards": [0, 1, 10] * 60,
        "terminated": [False, True, True] * 60,
        "episode": np.arange(180),
    }
    masks = {"next_allowed_actions": [[True, False]] * 180}
    assert learn(data, method=method, basis="one_hot").value(observations=[0]) == pytest.approx(9)
    model = learn(data | masks, method=method, basis="one_hot")
    assert model.q(observations=[0]) == {"wait": pytest.approx(0.9)}
    assert model.action(observations=[1]) == "win"
    assert model.value(observations=[1], allowed_actions=[True, False]) == pytest.approx(1)


def bandit(x, actions, rewards):
    phi, ends = np.c_[np.ones(len(x)), x], np.ones(len(x), bool)
    return {"phi": phi, "phi_next": phi, "actions": actions, "rewards": rewards, "terminated": ends}


def test_a_lucky_rare_action_is_not_recommended():
    rng = np.random.default_rng(0)
    actions = np.repeat(["usual", "rare"], [500, 4])
    data = bandit(rng.normal(size=504), actions, rng.normal(size=504) + 3 * (actions == "rare"))
    model = learn(data, method="lstd")
    assert model.q([1, 0])["rare"] > 2
    assert model.action([1, 0]) == "usual"
    assert "little_choice" in codes(model)
    assert learn(data, method="lstd", min_support=3).action([1, 0]) == "rare"


def test_an_action_is_not_recommended_where_it_was_never_tried():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    treated = (x.sum(axis=1) > 0) & (rng.random(6000) < 0.5)
    model = learn(bandit(x, treated * 1, treated + rng.normal(size=6000)))
    queries = rng.normal(size=(2000, 4))
    actions, side = model.action(np.c_[np.ones(2000), queries]), queries.sum(axis=1)
    assert actions[side > 0.5].mean() > 0.99
    assert actions[side < -0.5].mean() < 0.01


def test_a_penalty_pulls_a_rare_action_toward_the_others():
    actions = np.repeat([0, 1], [1000, 20])
    data = bandit(np.random.default_rng(0).normal(size=1020), actions, -9.0 - actions)
    q = learn(data, lambda_=50.0, alpha=0.0).q([1, 0])
    assert -10 < q[1] < q[0] <= -9


def test_a_state_that_was_never_left_is_no_lure():
    data = chain_walk(4, [2, 3]).play(200, 20)
    data["rewards"] = data["rewards"] - 5
    stray = {"observations": 0, "next_observations": 9, "actions": 2, "rewards": -5, "episode": 999}
    data = {name: np.append(rows, stray.get(name, False)) for name, rows in data.items()}
    model = learn(data, method="lstd", basis="one_hot", min_support=1)
    assert model.action(observations=[0]) == 1


@pytest.mark.parametrize("method", ["lstd", "q_learning"])
def test_without_a_discount_a_tie_goes_to_the_way_out(method):
    moves = np.zeros((3, 2, 4))
    moves[:, 0, 0], moves[[0, 1, 2], 1, [1, 2, 3]] = 1, 1
    mdp = Mdp(moves, np.array([[0, 0], [0, 0], [0, 1.0]]), 1)
    data = mdp.play(60, 500, start=0, policy=np.tile([0.6, 0.4], (3, 1)))
    model = learn(data, 1, method=method, basis="one_hot")
    assert model.action(observations=column(3)).tolist() == [1, 1, 1]
    assert model.policy_value.estimate == pytest.approx(1)


@pytest.mark.parametrize("basis", ["one_hot", {"kind": "polynomial", "degree": 4}], ids=str)
@pytest.mark.parametrize("options", [{}, {"lambda_": 20.0}, {"method": "fitted_q"}], ids=str)
def test_a_constant_added_to_every_reward_changes_no_choice(basis, options):
    data = chain_walk(20, [1, 20]).play(40, 20)
    plain, moved = (
        learn(data | {"rewards": data["rewards"] + c}, basis=basis, **options) for c in (0, -50)
    )
    states = column(20)
    assert np.array_equal(plain.action(observations=states), moved.action(observations=states))
    assert moved.q(observations=states) == pytest.approx(plain.q(observations=states) - 500)


@pytest.mark.parametrize("actions", [{}, {"actions": [0, 0]}], ids=["values", "one action"])
def test_fitted_q_diverges_on_the_example_of_tsitsiklis_and_van_roy(actions):
    data = {"phi": [[1], [2]], "phi_next": [[2], [2]], "rewards": [1, 1], **actions}
    with pytest.raises(sparsetd.FitError, match="diverged"):
        sparsetd.fit(**data, gamma=0.9, method="fitted_q", lambda_=0)
    stable = sparsetd.fit(**data, gamma=0.5, method="fitted_q", lambda_=0)
    assert stable.value([1]) == pytest.approx(3 / (5 - 6 * 0.5))


@pytest.mark.parametrize("method", ["lstd", "q_learning"])
def test_endless_reward_is_named_as_divergence(method):
    moves = np.array([[[1.0, 0], [0, 1]]])
    data = Mdp(moves, np.array([[1.0, 0]]), 1).play(100, 100)
    with pytest.raises(sparsetd.FitError, match="diverged"):
        learn(data, 1, method=method, basis="one_hot")


def test_cycling_is_named():
    assert "policy_cycle" in codes(learn(noisy_quartic(0)[1], method="lstd"))


@pytest.mark.parametrize("options", [{}, {"basis": "tiles"}, {"method": "fitted_q"}], ids=str)
@pytest.mark.slow
def test_settings_reproduce_the_weights(options):
    data = chain_walk(20, [1, 20]).play(60, 20)
    model = learn(data, **{"basis": "rbf"} | options)
    assert sparsetd.fit(**data, **model.settings).weights == pytest.approx(model.weights)


def test_features_are_reported_by_action():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(2000, 6)), rng.choice(["a", "b"], 2000)
    rewards = np.where(actions == "a", 3 * x[:, 0], -2 * x[:, 1]) + rng.normal(size=2000)
    found = learn(bandit(x, actions, rewards)).features[:2]
    assert [(each.action, each.index) for each in found] == [("a", 1), ("b", 2)]
    assert [each.weight for each in found] == pytest.approx([3, -2], abs=0.15)


@pytest.mark.parametrize(("basis", "target"), [("linear", 0.785), ("one_hot", 0.8)])
@pytest.mark.slow
def test_a_better_policy_than_the_clinicians(outside_data, basis, target):
    data, states = icu.icu_decisions(5000, measurements=basis == "linear")
    model = learn(data, 1, basis=basis)
    truth = icu.icu_survival(model.action(observations=states))
    assert truth >= target
    low, high = model.policy_value.interval
    assert low < truth < high


@pytest.mark.parametrize("method", ["q_learning", "fitted_q"])
def test_a_long_horizon_is_not_taken_for_divergence(method):
    data = chain_walk(20, [1, 20]).play(5000, 1)
    options = {"gamma": 0.9999, "basis": "one_hot", "lambda_": 0}
    expected = learn(data, method="lstd", **options).weights
    assert learn(data, method=method, **options).weights == pytest.approx(expected)


def test_loose_rows_take_their_next_mask_from_another_visit():
    data = chain_walk(4, [2, 3]).play(3000, 1, policy=np.array([[0.5, 0.5], [1, 0]] * 2))
    masks = np.array([[True, True], [True, False]] * 2)
    data["allowed_actions"] = masks[data["observations"]]
    both = data | {"next_allowed_actions": masks[data["next_observations"]]}
    assert learn(data, method="lstd").weights == pytest.approx(learn(both, method="lstd").weights)
    data["next_observations"] = data["next_observations"] + 0.5
    with pytest.raises(sparsetd.InputError, match="next_allowed_actions"):
        learn(data)


def test_boolean_actions_stay_booleans():
    actions = np.arange(400) % 2 == 0
    assert learn(bandit(np.arange(400) % 7, actions, -1.0 * actions)).action([1, 3]) is False
