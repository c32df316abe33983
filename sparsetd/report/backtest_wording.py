"""A backtest in plain words, from the JSON of the API."""

from collections.abc import Iterator, Mapping
from typing import Any

from sparsetd.analysis.accuracy import MIN_EPISODES
from sparsetd.report.numbers import format_number
from sparsetd.report.units import Units

_MIN_ADVANTAGE = 0.02
"""Errors that differ by a smaller share are called about the same."""


def backtest_sentences(backtest: Mapping[str, Any], units: Units, delta: float) -> Iterator[str]:
    """What was tested, how the total came out, and whether a simple forecast did better."""
    span = units.step if backtest["steps"] == 1 else units.steps(backtest["steps"])
    counts_steps = any(note["code"] == "steps_as_time" for note in backtest["diagnostics"])
    cutoff = cutoff_words(backtest["cutoff"], counts_steps, units)
    yield (
        f"Fitted again on what was known up to {cutoff}, the model predicted the "
        f"next {span} for {units.count(backtest['n_episodes'])}."
    )
    if backtest["n_episodes"] < MIN_EPISODES:
        yield "That is too few to tell how well it predicts."
        return
    if backtest["total_ratio"] is not None:
        interval = ""
        if ends := backtest["total_ratio_interval"]:
            interval = f" ({100 * (1 - delta):g}% interval {ends[0]:.0%} to {ends[1]:.0%})"
        yield f"Its total was {backtest['total_ratio']:.0%} of the actual one{interval}."
    error = backtest["rmse"]
    simplest = min(baseline["rmse"] for baseline in backtest["baselines"].values())
    if abs(error - simplest) <= _MIN_ADVANTAGE * simplest:
        verdict = "about the same as the better of two simple forecasts"
    elif error < simplest:
        verdict = "less than either simple forecast"
    else:
        verdict = "so a simple forecast did better"
    yield f"For one {units.episode} it was typically off by {format_number(error, 3)}, {verdict}."


def cutoff_words(cutoff: str | float, counts_steps: bool, units: Units) -> str:
    """A date as it is, and a number with what it counts, as in "week 15"."""
    if isinstance(cutoff, str):
        return cutoff
    return f"{'step' if counts_steps else units.time_unit or 'time'} {cutoff:.15g}"
