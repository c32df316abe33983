"""How often the intervals of segments, and of their differences, hold the true values."""

import functools

import numpy as np

from benchmarks.measure import header, over_seeds, row
from tests.support.segments import TUNED, UNTUNED

DRAWS = range(50)
ALL = TUNED | UNTUNED
COVERAGE = 0.92


def _outcome(found, truth):
    """1 if the interval holds the truth, 0 if it does not, and NaN if there is none."""
    return float(found.interval[0] <= truth <= found.interval[1]) if found.interval else np.nan


def draw(name, seed):
    """The outcomes of the segments, of the smallest, of all differences together and of the gains.

    Last comes the gap from the segments' weighted mean to `policy_value`, in its standard errors.
    """
    study = ALL[name]
    model, found = study.run(seed)
    truths = study.truths(model, found)
    values = [_outcome(each, truths[each.label][0]) for each in found.segments]
    sizes = [each.n_episodes for each in found.segments]
    differences = [
        _outcome(each, truths[each.label][0] - truths[each.versus][0]) for each in found.differences
    ]
    gains = [
        _outcome(each.gain, np.subtract(*truths[each.label]))
        for each in found.segments
        if each.gain
    ]
    whole = model.policy_value
    gap = np.nan
    if whole.interval and not np.isnan(values).any():
        mean = np.average([each.estimate for each in found.segments], weights=sizes)
        gap = (mean - whole.estimate) / whole.standard_error
    together = [np.min(differences)] if differences else []
    return values, [values[np.argmin(sizes)]], together, gains, [gap]


def study_row(name, draws):
    *outcomes, gaps = (np.concatenate(each) for each in zip(*draws, strict=True))
    given = [each[~np.isnan(each)] for each in outcomes]
    gaps = gaps[~np.isnan(gaps)]
    is_met = all(each.mean() >= COVERAGE for each in given if len(each))
    row(
        f"`{name}`",
        *(f"{each.mean():.1%}" if len(each) else "" for each in given),
        f"{np.isnan(outcomes[0]).mean():.1%}",
        f"{np.sqrt(np.mean(gaps**2)):.2f}" if len(gaps) else "",
        f"{COVERAGE:.0%}" + ("" if is_met else ", missed"),
    )


def run():
    header(
        "Scenario",
        "Segments",
        "The smallest",
        "All differences",
        "Gains",
        "Withheld",
        "Gap to the whole",
        "Target",
    )
    for name in ALL:
        study_row(name, over_seeds(functools.partial(draw, name), DRAWS))
