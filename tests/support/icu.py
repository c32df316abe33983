"""The ICU-Sepsis MDP (Choudhary, Gupta and Thomas 2024; MIT licence), which is not shipped here."""

import functools
import os
from pathlib import Path

import numpy as np

from tests.support.problems import Problem, sample_rows

DATA = Path(os.environ.get("OUTSIDE_DATA", Path(__file__).parents[3] / "shared" / "data"))
FILE = DATA / "icu_dynamics.npz"
N_STATES, SURVIVAL = 713, 714


@functools.cache
def _mdp():
    with np.load(FILE) as file:
        moves, start, policy = (
            file[name][:N_STATES] for name in ("tx_mat", "d_0", "expert_policy")
        )
        features = np.c_[np.ones(716), file["state_cluster_centers"]]
    chain = np.einsum("sa,sat->st", policy, moves)
    system = np.eye(N_STATES) - chain[:, :N_STATES]
    values, visits = np.linalg.solve(system, chain[:, SURVIVAL]), np.linalg.solve(system.T, start)
    return moves, start, policy, features, values, visits


def _play(n_episodes, rng):
    moves, start, policy = _mdp()[:3]
    episode, state, steps = np.arange(n_episodes), rng.choice(N_STATES, n_episodes, p=start), []
    while len(episode):
        action = sample_rows(policy[state], rng)
        after = sample_rows(moves[state, action], rng)
        steps.append(np.c_[episode, state, action, after])
        episode, state = episode[after < N_STATES], after[after < N_STATES]
    rows = np.vstack(steps)
    return rows[np.argsort(rows[:, 0], kind="stable")].T


def icu_decisions(n_episodes, seed=0, measurements=True):
    """An upload of the clinicians' episodes with actions, and each state's observation."""
    episode, state, action, after = _play(n_episodes, np.random.default_rng(seed))
    seen = _mdp()[3][:, 1:] if measurements else np.arange(716.0)[:, None]
    return {
        "observations": seen[state],
        "next_observations": seen[after],
        "actions": action,
        "rewards": (after == SURVIVAL).astype(float),
        "terminated": after >= N_STATES,
        "episode": episode,
    }, seen[:N_STATES]


def icu_survival(actions):
    """The true value of these actions in the 713 states. For None, the clinicians act."""
    moves, start, clinicians = _mdp()[:3]
    shares = [
        usual if a is None else np.eye(25)[a] for a, usual in zip(actions, clinicians, strict=True)
    ]
    chain = np.einsum("sa,sat->st", shares, moves)
    return start @ np.linalg.solve(np.eye(N_STATES) - chain[:, :N_STATES], chain[:, SURVIVAL])


def icu_sepsis(n_episodes, *, n_noise=0, seed=0):
    """Whole episodes under the clinicians' policy: a constant, 47 measurements, then noise."""
    _, start, _, features, values, visits = _mdp()
    rng = np.random.default_rng(seed)
    episode, state, _, after = _play(n_episodes, rng)
    noise = rng.standard_normal((len(state) + 1, n_noise))
    test_states = rng.choice(N_STATES, 2000, p=visits / visits.sum())
    return Problem(
        phi=np.c_[features[state], noise[:-1]],
        phi_next=np.c_[features[after], noise[1:]],
        rewards=(after == SURVIVAL).astype(float),
        terminated=after >= N_STATES,
        episode=episode,
        gamma=1.0,
        test_phi=np.c_[features[test_states], rng.standard_normal((2000, n_noise))],
        test_values=values[test_states],
        policy_value=float(start @ values),
    )
