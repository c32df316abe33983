"""The true value of the policy that fitted Q iteration with LightGBM learns.

`python -m benchmarks.gains.trees` searches the grid again, and prints what `TUNED` should be.
"""

import itertools

import numpy as np

from benchmarks.gains import gym, physics
from benchmarks.peers.outside import run_peer

MODELS = [*itertools.product((False, True), (8, 64), (1, 20)), (True, 256, 1)]
"""One model for all actions or not, the leaves of a tree, and the fewest rows in a leaf."""
ROUNDS = (10, 20, 40, 80)
TUNING_SEEDS = range(3)
TUNED = {
    "gym_taxi": ((True, 256, 1), 20),
    "gym_frozen_lake": ((True, 8, 20), 40),
    "gym_cartpole": ((False, 8, 20), 20),
}
"""The model and the number of rounds with the best mean true value on the tuning seeds."""
_NUMBERED = {"gym_taxi": "Taxi-v4", "gym_frozen_lake": "FrozenLake-v1"}


def true_values(name, seed, model, rounds):
    """After each of these numbers of rounds."""
    log = gym.SCENARIOS[name](seed).log
    truth = gym.table(_NUMBERED[name]) if name in _NUMBERED else None
    states, terminated = log.filter(like="obs").to_numpy(float), log["terminated"].to_numpy()
    rows = np.flatnonzero(terminated | log["episode"].duplicated(keep="last"))
    reports = run_peer(
        "fitted_q",
        states=states[rows],
        actions=log["action"].to_numpy()[rows],
        rewards=log["reward"].to_numpy(float)[rows],
        next_states=states[rows + ~terminated[rows]],
        terminated=terminated[rows],
        gamma=physics.GAMMA,
        is_numbered=truth is not None,
        asked=np.arange(len(truth.states) if truth else 0, dtype=float)[:, None],
        n_threads=1,
        model=model,
        rounds=rounds,
    )["reports"]
    if not truth:
        return reports.tolist()
    return [truth.value(lambda s, t, actions=actions: actions[s["obs0"]]) for actions in reports]


def true_value(name, seed):
    model, rounds = TUNED[name]
    return true_values(name, seed, model, [rounds])[0]


def tune(name):
    means = {}
    for model in MODELS:
        values = np.mean([true_values(name, seed, model, ROUNDS) for seed in TUNING_SEEDS], axis=0)
        print(name, model, values.round(3), flush=True)
        means |= {(model, rounds): value for rounds, value in zip(ROUNDS, values, strict=True)}
    return max(means, key=means.get)


if __name__ == "__main__":
    print({name: tune(name) for name in TUNED})
