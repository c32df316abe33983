"""How often the default fit's interval holds the logged policy's true value, on awkward logs."""

from functools import partial

import numpy as np

from benchmarks.measure import header, over_seeds, row
from tests.support.scenarios import SCENARIOS, UNTUNED

DRAWS = range(200)
ALL = SCENARIOS | UNTUNED

COVERAGE = 0.92
LOWER_COVERAGE = {"heavy_tails": 0.85}
MAY_WITHHOLD = {"rare_rewards", "churn_types_short"}
MAX_WIDTH = {"churn_control": 12}
NO_TARGET = {"dropout_hidden", *UNTUNED}


def draw(name, seed):
    """The estimate, the ends of its interval, and the share that is extrapolated."""
    found = ALL[name].policy_value(seed)
    return [found.estimate, *(found.interval or (np.nan, np.nan)), found.extrapolated]


def verdict(name, covered, withheld, width):
    if name in NO_TARGET:
        return "none"
    least = LOWER_COVERAGE.get(name, COVERAGE)
    if name in MAY_WITHHOLD:
        target, is_met = f"{least:.0%} covered or withheld", (covered | withheld).mean() >= least
    else:
        target, is_met = f"{least:.0%}", covered.mean() >= least and not withheld.any()
    if name in MAX_WIDTH:
        target += f", width {MAX_WIDTH[name]}"
        is_met &= width <= MAX_WIDTH[name]
    return target if is_met else f"{target}, missed"


def scenario_row(name, draws):
    truth = ALL[name].truth
    estimates, low, high, extrapolated = np.array(draws, float).T
    covered = (low <= truth) & (truth <= high)
    withheld = np.isnan(low)
    width = np.nan if withheld.all() else np.nanmedian(high - low)
    row(
        f"`{name}`",
        f"{truth:.4g}",
        f"{estimates.mean():.4g}",
        f"{covered.mean():.1%}",
        withheld.sum(),
        f"{width:.3g}",
        f"{extrapolated.mean():.0%}",
        verdict(name, covered, withheld, width),
    )


def run():
    header(
        "Scenario",
        "Truth",
        "Mean estimate",
        "Coverage",
        "Withheld",
        "Median width",
        "Extrapolated",
        "Target",
    )
    for name in ALL:
        scenario_row(name, over_seeds(partial(draw, name), DRAWS))
