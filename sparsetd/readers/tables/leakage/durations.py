"""Whether a column equals the duration of its episodes, as a total follow-up time does."""

from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.readers.tables.leakage.ranks import spearman_correlation
from sparsetd.readers.tables.leakage.sample import MIN_AGREEMENT, MIN_EPISODES, EpisodeSample, Match
from sparsetd.readers.tables.parsing.dates import DAY

_CLEAR_CORRELATION = 0.7
_MIN_CORRELATION = 0.4
"""Of ranks. Durations that a known window merely bounds reach about 0.5 with it. So do those of a
few visits with their follow-up time, so between these two limits a further test decides."""

_MAX_EVEN_GAPS = 1.5
_MAX_UNEVEN_GAPS = 3
_MIN_UNEVEN_SHARE = 0.75
"""How many mean gaps after its last row an episode may end, and what share of uneven episodes must.
Even rows run up to the end. Random visits leave over three gaps in 5% of episodes, and patients who
stay away in more."""

_SCHEDULE_TOLERANCE = 0.15
_MIN_GAPS_EARLY = 0.5
"""In mean gaps. A monthly payment may move by a few days, and an early end misses a whole one."""

_UNITS_IN_DAYS = (1 / 86_400, 1 / 1440, 1 / 24, 1, 7, 30, 365.25 / 12, 365.25)
"""The units in which a duration may be written, from seconds to years."""

_UNIT_RATIOS = (7, 12, 24, 30, 365.25 / 12, 60, 365.25)
"""The usual ratios between two units, for times whose own unit is not known."""


def match_duration(values: Floats, sample: EpisodeSample) -> Match:
    """Whether, in some unit of time, no row lies beyond the value and endings come just before it.

    `values` has one entry for each episode. Only episodes that terminated can show a leak: for
    those cut off, the time since joining, which is known from the start, does as much.
    """
    is_known = ~np.isnan(values)
    terminated = sample.terminated[is_known]
    if terminated.sum() < MIN_EPISODES:
        return Match.NONE
    values = values[is_known]
    first_time = sample.steps.time[sample.first_steps][is_known]
    last_time = sample.steps.time[sample.last_steps][is_known]
    # The column may count from each episode's first row, or from time 0.
    observed_durations = [last_time - first_time, last_time] if first_time.any() else [last_time]
    excesses = [
        excess[terminated]
        for observed in observed_durations
        for excess in _tight_excesses(values, observed, terminated, sample)
    ]
    if not excesses:
        return Match.NONE
    # Units as close as 30 days and a month may both fit, and the right one fits more evenly.
    excess = min(excesses, key=lambda excess: np.abs(excess - np.median(excess)).mean())
    return Match.PLAN if _some_end_early(excess, float(sample.gaps.mean())) else Match.EQUAL


def _some_end_early(excess: Floats, mean_gap: float) -> bool:
    """Whether most episodes end on schedule, at one distance from the value, and some before it.

    A death falls anywhere between two visits, so follow-up time shows no such schedule.
    """
    gaps_early = (excess - np.median(excess)) / mean_gap
    has_schedule = np.mean(np.abs(gaps_early) <= _SCHEDULE_TOLERANCE) >= _MIN_UNEVEN_SHARE
    return bool(has_schedule and (gaps_early > _MIN_GAPS_EARLY).any())


def _tight_excesses(
    values: Floats, observed: Floats, terminated: Mask, sample: EpisodeSample
) -> Iterator[Floats]:
    """`values` less the `observed` durations, in each unit that makes them a tight upper bound."""
    correlation = spearman_correlation(values[terminated], observed[terminated])
    if correlation < _MIN_CORRELATION:
        return
    if sample.is_evenly_spaced:
        max_excess = float(sample.gaps.mean()) * _MAX_EVEN_GAPS
        min_tight_share = MIN_AGREEMENT
    else:
        max_excess = float(sample.gaps.mean()) * _MAX_UNEVEN_GAPS
        min_tight_share = _MIN_UNEVEN_SHARE
    precision = 0.1 if (values % 1).any() else 1  # Rounded to one decimal, or to whole units.
    for unit in _candidate_units(sample.dated):
        excess = unit * values - observed
        rounding_error = unit * precision
        is_bound = np.mean(excess > -rounding_error) >= MIN_AGREEMENT
        if not is_bound:
            continue
        is_tight = np.mean(excess[terminated] <= max(max_excess, rounding_error)) >= min_tight_share
        if is_tight and (correlation >= _CLEAR_CORRELATION or _is_no_window(excess, terminated)):
            yield excess


def _candidate_units(dated: bool) -> list[float]:
    """What one unit of the column may be, in the units of the times."""
    if dated:
        return [DAY * days for days in _UNITS_IN_DAYS]
    return [1, *_UNIT_RATIOS, *(1 / ratio for ratio in _UNIT_RATIOS)]


def _is_no_window(excess: Floats, terminated: Mask) -> bool:
    """Whether the excess over the last row rules out a window of observation set beforehand.

    Such a window outlasts the episodes that terminated by more than those that it cut off.
    """
    if (~terminated).sum() < MIN_EPISODES:
        return False
    return bool(excess[terminated].mean() <= excess[~terminated].mean())
