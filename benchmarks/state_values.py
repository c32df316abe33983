"""The state values of the default fit, against true values and beside the specialists."""

from functools import partial

import numpy as np

from benchmarks.measure import header, over_seeds, row
from benchmarks.values import linear, markov, nonlinear, purchases, survival, two_kinds

SEEDS = range(5)
LINEAR_SEEDS = range(20)
"""A difference of 5% between two small errors takes more draws to see."""


def _verdict(target, met):
    return target + ("" if met else ", missed")


def _mean(function, seeds=SEEDS):
    return np.mean(over_seeds(function, seeds), axis=0)


def hidden_kinds():
    header("Two kinds of customer", "After bought = 0", "After 1", "Worst error", "Target")
    row("Truth", *(f"{value:.2f}" for value in two_kinds.TRUTH), "", "")
    for name, values_of in (("From the log", two_kinds.from_log), ("From φ", two_kinds.from_phi)):
        values = np.array(over_seeds(values_of, SEEDS))
        worst = np.abs(values - two_kinds.TRUTH).max()
        means = (f"{value:.2f}" for value in values.mean(axis=0))
        row(name, *means, f"{worst:.2f}", _verdict("0.25", worst <= 0.25))


def lifetime_value():
    if not purchases.FILE.exists():
        print(f"Skipped: {purchases.FILE.name} is not in the outside data.")
        return
    header("CDNOW, next nine months", "RMSE over a constant's", "Target", "Total", "Target")
    error, total = purchases.score()
    error_verdict = _verdict("0.73", error <= 0.73)
    total_verdict = _verdict("0.85 to 1.15", abs(total - 1) <= 0.15)
    row("sparsetd", f"{error:.3f}", error_verdict, f"{total:.2f}", total_verdict)
    peers = ("BG/NBD with Gamma-Gamma", "LightGBM, best time split in hindsight")
    for name, (error, total) in zip(peers, purchases.peer_scores(), strict=True):
        row(name, f"{error:.3f}", "", f"{total:.2f}", "")


def survival_ranking():
    header("Patients", "C-index of Cox, given the logs of the labs", "sparsetd", "Target")
    for n in survival.SIZES:
        cox = _mean(partial(survival.cox_c_index, n))
        ours = _mean(partial(survival.c_index, n))
        target = cox - 0.005
        row(f"{n:,}", f"{cox:.3f}", f"{ours:.3f}", _verdict(f"{target:.3f}", ours >= target))


def curved_values():
    peer = "LightGBM, tuned in hindsight"
    header("Nonlinear log", "RMSE of `linear`", peer, "sparsetd", "Over LightGBM's", "Target")
    for name in nonlinear.SCENARIOS:
        straight = _mean(partial(markov.error, name, basis="linear"))
        theirs = np.mean(markov.lightgbm_errors(name, SEEDS)[0])
        ours = _mean(partial(markov.error, name))
        errors = (f"{error:.3g}" for error in (straight, theirs, ours))
        row(f"`{name}`", *errors, f"{ours / theirs:.2f}", _verdict("1", ours <= theirs))


def straight_values():
    header("Linear log", "RMSE of `linear`", "sparsetd", "Over `linear`'s", "Target")
    for name in linear.SCENARIOS:
        straight = _mean(partial(markov.error, name, basis="linear"), LINEAR_SEEDS)
        ours = _mean(partial(markov.error, name), LINEAR_SEEDS)
        ratio = ours / straight
        verdict = _verdict("1.05", ratio <= 1.05)
        row(f"`{name}`", f"{straight:.3g}", f"{ours:.3g}", f"{ratio:.3f}", verdict)


def run():
    for table in (hidden_kinds, lifetime_value, survival_ranking, curved_values, straight_values):
        table()
        print()
