"""A policy, learned and measured, beside peers that only learn one.

A whole fit learns six times, once without each fold, and then estimates the policy's value.
"""

import tempfile
from pathlib import Path

import numpy as np

import sparsetd
from benchmarks.measure import race, race_header, timed
from benchmarks.peers import dense_lspi
from benchmarks.peers.outside import run_peer
from sparsetd._utils.threads import thread_count
from tests.support.policy_scenarios import _dosing, dose_learn
from tests.support.server import Server

TREES = (True, 8, 20, 30)
"""One model for all actions, the leaves of a tree, the fewest rows in a leaf, and the trees.

With a model for each action, the policy is hardly better than the logged one.
"""
ROUNDS = 20
"""Twice the horizon 1/(1 − γ). Three rounds can do here, but only the true values would show it."""

_MIN_SHARE_OF_GAIN = 0.9
"""Each learned policy must close this much of the gap between the logged policy and the best."""
_GLUCOSE = np.linspace(-5, 5, 501)
_WEIGHT = np.linspace(-4, 4, 81)
"""The peer's policy comes back as its actions on this grid."""


def random_play(n_episodes, n_actions, n_features, length=20):
    """Random actions, each of which pays by one feature and shifts the state. No state recurs."""
    rng = np.random.default_rng(0)
    states = np.empty((n_episodes, length + 1, n_features))
    states[:, 0] = rng.normal(size=(n_episodes, n_features))
    actions = rng.integers(n_actions, size=(n_episodes, length))
    shifts = 0.3 * rng.normal(size=(n_actions, n_features))
    for step in range(length):
        noise = 0.6 * rng.normal(size=(n_episodes, n_features))
        states[:, step + 1] = 0.7 * states[:, step] + shifts[actions[:, step]] + noise
    states[:, :, 0] = 1
    actions = actions.ravel()
    phi = states[:, :-1].reshape(-1, n_features)
    paying_features = 1 + actions % (n_features - 1)
    return {
        "phi": phi,
        "phi_next": states[:, 1:].reshape(-1, n_features),
        "actions": actions,
        "rewards": phi[np.arange(len(phi)), paying_features] + rng.normal(size=len(phi)),
        "terminated": np.zeros(len(phi), bool),
    }


def run():
    race_header()
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch, "store")) as server:
        client = sparsetd.Client(server.url)
        _race_lspi(client, n_episodes=2500, n_actions=25, n_features=48, target=10)
        _race_lspi(client, n_episodes=25_000, n_actions=4, n_features=20, target=2)
        _race_lspi(client, n_episodes=250, n_actions=2, n_features=5, target=2)
        _race_trees(client, n_patients=300, target=5)
        _race_trees(client, n_patients=3000, target=5)


def _race_lspi(client, n_episodes, n_actions, n_features, target):
    data = random_play(n_episodes, n_actions, n_features)
    options = {"gamma": 0.8, "method": "lstd", "policy": "optimal"}
    shape = f"{len(data['phi']):,} × {n_features}, {n_actions} actions"
    repeats = 1 if n_episodes > 1000 else 3
    theirs, expected = timed(lambda: dense_lspi.fit(**data, gamma=0.8, count=n_actions), repeats)
    for interface, fit in (
        ("whole fit", lambda: sparsetd.fit(**data, **options)),
        ("upload and fit by client", lambda: client.fit(client.upload(data), **options)),
    ):
        ours, model = timed(fit, repeats)
        np.testing.assert_allclose(model.weights, expected, atol=1e-2)
        race(f"{shape}, {interface}", "dense NumPy", theirs, ours, target)


def _race_trees(client, n_patients, target):
    case = dose_learn(0, n_patients)
    enough = case.logged + _MIN_SHARE_OF_GAIN * (case.best - case.logged)
    n_threads = {1, thread_count()}
    theirs, their_value = min(fitted_q(case.log, TREES, [ROUNDS], each)[0] for each in n_threads)
    assert their_value > enough
    for interface, fit in (
        ("whole fit", lambda: sparsetd.fit(case.log, **case.options)),
        ("upload and fit by client", lambda: client.fit(client.upload(case.log), **case.options)),
    ):
        ours, model = timed(fit, 3)
        value = case.true_value(model)
        assert value > enough
        work = f"Dosing, {len(case.log):,} rows, {interface}: worth {value:.2f} of {case.best:.2f}"
        race(work, f"fitted Q with LightGBM: worth {their_value:.2f}", theirs, ours, target)


def fitted_q(log, trees, rounds, n_threads):
    """The peer's seconds, and its policy's true value, after each number of `rounds`."""
    states = log[["glucose", "weight"]].to_numpy()
    rows = np.flatnonzero(log["episode"].duplicated(keep="last"))
    result = run_peer(
        "fitted_q",
        states=states[rows],
        actions=log["action"].to_numpy()[rows],
        rewards=log["reward"].to_numpy()[rows],
        next_states=states[rows + 1],
        terminated=np.zeros(len(rows), bool),
        gamma=_dosing().gamma,
        is_numbered=False,
        asked=np.dstack(np.meshgrid(_GLUCOSE, _WEIGHT, indexing="ij")).reshape(-1, 2),
        n_threads=n_threads,
        model=trees,
        rounds=rounds,
    )
    values = [_dosing().value(_policy_on_grid(actions)) for actions in result["reports"]]
    return list(zip(result["seconds"].tolist(), values, strict=True))


def _policy_on_grid(actions):
    def nearest(grid, values):
        return np.searchsorted((grid[:-1] + grid[1:]) / 2, values)

    def policy(state, t):
        table = actions.reshape(len(_GLUCOSE), len(_WEIGHT))
        return table[nearest(_GLUCOSE, state["glucose"]), nearest(_WEIGHT, state["weight"])]

    return policy
