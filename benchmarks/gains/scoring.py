"""What fits claim about policies, beside the truth. DRAWS and SCENARIOS shorten a run."""

import os
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import sparsetd
from benchmarks.measure import duration, header, over_seeds, row

SEEDS = range(1000, 1000 + int(os.environ.get("DRAWS") or 100))
COVERAGE = 0.9
FALSE_PROOFS = 0.025
_ROUNDING = 1e-9
_LEGEND = f"""{len(SEEDS)} draws each. Gains are over the logged policy.
Of the intervals given, {COVERAGE:.0%} should hold the truth, and at most {FALSE_PROOFS:.1%} of
draws should prove a gain for a worse policy. A policy is clearly worse if it truly loses more than
two standard errors of the log's mean return. A failed fit gives no interval and no share of the
best gain.
"""


@dataclass(frozen=True)
class Targets:
    """Those that only some scenarios have, as shares."""

    least_intervals: float | None = None
    most_proven: float | None = None
    most_worse: float | None = None
    least_of_best: float | None = None


def chosen(names):
    """Those of `names` that the variable SCENARIOS lists, or all if it is not set."""
    listed = os.environ.get("SCENARIOS")
    return [name for name in names if not listed or name in listed.replace(" ", "").split(",")]


def draw(scenario, seed):
    """The figures of one fit. Those that it does not give are NaN."""
    case = scenario(seed)
    data, start = sparsetd.read_table(case.log), time.perf_counter()
    try:
        model = sparsetd.fit(data, **case.options)
    except sparsetd.FitError:
        model = None
    figures = {"seconds": time.perf_counter() - start, "failed": model is None}
    value = np.nan if model is None else case.true_value(model)
    claim = None if model is None else model.policy_value
    difference = claim and claim.difference
    gain, interval = value - case.logged, difference and difference.interval
    return figures | {
        "value": value,
        "gain": gain,
        "best_gain": np.nan if case.best is None else case.best - case.logged,
        "claimed": np.nan if not difference or difference.estimate is None else difference.estimate,
        "holds_value": _holds(claim and claim.interval, value),
        "holds_gain": _holds(interval, gain),
        "proven": bool(interval and interval[0] > 0),
        "clearly_worse": gain < -2 * _standard_error(case),
    }


def _holds(interval, truth):
    if not interval:
        return np.nan
    return float(interval[0] - _ROUNDING <= truth <= interval[1] + _ROUNDING)


def _standard_error(case):
    log = case.log
    return (
        (log["reward"] * case.options["gamma"] ** log["time"]).groupby(log["episode"]).sum().sem()
    )


def _number(value):
    return "" if np.isnan(value) else f"{value:.4g}"


def _share(value, least=None, most=None):
    if np.isnan(value):
        return ""
    if least is not None and value < least:
        return f"{value:.1%}, missed {least * 100:g}%"
    if most is not None and value > most:
        return f"{value:.1%}, missed {most * 100:g}%"
    return f"{value:.1%}"


def gains_header():
    print(_LEGEND)
    header(
        "Scenario",
        "True gain",
        "Claimed gain",
        "Intervals",
        "That hold the value",
        "That hold the gain",
        "Proven gain",
        "Proven but worse",
        "Clearly worse",
        "Share of best gain",
        "Failed",
        "Time",
    )


def gains_row(name, scenario, targets):
    """Prints the scenario's row, and returns its draws."""
    draws = pd.DataFrame(over_seeds(partial(draw, scenario), SEEDS))
    has_intervals = draws["holds_value"].notna() & draws["holds_gain"].notna()
    row(
        f"`{name}`",
        _number(draws["gain"].mean()),
        _number(draws["claimed"].mean()),
        _share(has_intervals.mean(), least=targets.least_intervals),
        _share(draws["holds_value"].mean(), least=COVERAGE),
        _share(draws["holds_gain"].mean(), least=COVERAGE),
        _share(draws["proven"].mean(), most=targets.most_proven),
        _share((draws["proven"] & (draws["gain"] < -_ROUNDING)).mean(), most=FALSE_PROOFS),
        _share(draws["clearly_worse"].mean(), most=targets.most_worse),
        _share((draws["gain"].fillna(0) / draws["best_gain"]).mean(), least=targets.least_of_best),
        draws["failed"].sum(),
        duration(draws["seconds"].median()),
    )
    return draws
