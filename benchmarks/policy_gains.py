"""Whether the default fit claims only gains that are there, and how much of them it finds."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.gains import gym, trees
from benchmarks.gains.scoring import SEEDS, Targets, chosen, gains_header, gains_row
from benchmarks.measure import header, over_seeds, row
from tests.support import policy_scenarios

PEER_SEEDS = SEEDS[:10]
"""The peer takes several seconds a draw."""


def replacement_one_hot(seed):
    case = policy_scenarios.replacement(seed)
    return replace(case, options=case.options | {"basis": "one_hot"})


ALL = policy_scenarios.SCENARIOS | {"replacement_one_hot": replacement_one_hot} | gym.SCENARIOS


def targets(name):
    if name in gym.SCENARIOS:
        return Targets(most_worse=0)
    if name.startswith("null_"):
        return Targets(most_proven=0.05)
    if name in ("trial_learn", "dose_learn", "two_states", "replacement", "replacement_one_hot"):
        return Targets(least_intervals=0.9, least_of_best=0.95)
    return Targets() if name == "dose_always" else Targets(least_intervals=0.9)


def peer_table(draws):
    print(f"\nMean true values over the first {len(PEER_SEEDS)} draws.\n")
    header("Scenario", "Logged policy", "Fitted Q with tuned LightGBM", "sparsetd", "Target")
    for name in chosen(trees.TUNED):
        logged = ALL[name](PEER_SEEDS[0]).logged
        theirs = np.mean(over_seeds(partial(trees.true_value, name), PEER_SEEDS))
        ours = draws[name]["value"][: len(PEER_SEEDS)].fillna(logged).mean()
        verdict = "the peer's" + ("" if ours >= theirs - 1e-9 else ", missed")
        row(f"`{name}`", f"{logged:.4g}", f"{theirs:.4g}", f"{ours:.4g}", verdict)


def run():
    gains_header()
    draws = {name: gains_row(name, ALL[name], targets(name)) for name in chosen(ALL)}
    if chosen(trees.TUNED):
        peer_table(draws)
