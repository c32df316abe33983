"""LSPI beside the dense NumPy version. A whole fit also measures the policy, by five more runs."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import sparsetd
from benchmarks.measure import race, race_header, timed
from benchmarks.peers import dense_lspi
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.lspi import least_squares_policy_iteration
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.methods import fit_by_lstdq
from sparsetd.control.training_set import ControlTask, TrainingSet
from sparsetd.estimation.fixed_point import Hyperparameters
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.readers.arrays import read_arrays
from tests.support.server import Server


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
        _race(client, n_episodes=2500, n_actions=25, n_features=48, target=10)
        _race(client, n_episodes=25_000, n_actions=4, n_features=20, target=2)
        _race(client, n_episodes=250, n_actions=2, n_features=5, target=2)


def _policy_iteration(data, options):
    """The peer's job and no more: from the arrays to the weights."""
    problem = prepare(read_arrays(data), sparsetd.FitOptions(**options), Cache(), lambda done: None)
    task = ControlTask.of(DecisionData.of(problem))
    training = TrainingSet(task, task.mdp)
    unpenalised = Hyperparameters(lam=0, alpha=0, relax=0)
    logged = fit_by_lstdq(training, training.logged_policy, unpenalised)
    fit = least_squares_policy_iteration(training, logged, unpenalised)
    weights, _ = LstdqProblem.of(training, training.logged_policy).reported_weights(
        fit.model.weights
    )
    return SimpleNamespace(weights=weights.reshape(training.data.n_actions, -1))


def _race(client, n_episodes, n_actions, n_features, target):
    data = random_play(n_episodes, n_actions, n_features)
    options = {"gamma": 0.8, "method": "lstd", "policy": "optimal"}
    shape = f"{len(data['phi']):,} × {n_features}, {n_actions} actions"
    repeats = 1 if n_actions > 20 else 3
    theirs, expected = timed(lambda: dense_lspi.fit(**data, gamma=0.8, count=n_actions), repeats)
    for interface, fit in (
        ("LSPI alone", lambda: _policy_iteration(data, options)),
        ("whole fit", lambda: sparsetd.fit(**data, **options)),
        ("upload and fit by client", lambda: client.fit(client.upload(data), **options)),
    ):
        ours, model = timed(fit, 3)
        np.testing.assert_allclose(model.weights, expected, atol=1e-2)
        race(f"{shape}, {interface}", "dense NumPy", theirs, ours, target)
