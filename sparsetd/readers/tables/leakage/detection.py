"""The columns that leak so plainly that fits leave them out.

A close association is not enough, since a risk factor has that too. The column must *equal* the
episode's duration, one of its totals, or its ending, and nothing may show that it was known from
the start. One that may be a plan is only named.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.data.layout import Column, Leak
from sparsetd.data.scalars import name_words
from sparsetd.readers.tables.leakage.durations import match_duration
from sparsetd.readers.tables.leakage.sample import (
    MIN_EPISODES,
    EpisodeSample,
    Match,
    sample_episodes,
)
from sparsetd.readers.tables.leakage.totals import episode_totals, match_total
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log

_MIN_QUANTITY_LEVELS = 4
"""A quantity with fewer values is likely set by design, as a trial's arm sets its doses."""

_MAX_OUTCOME_LEVELS = 5
"""An outcome has few labels. A cohort, which may part the ended from the rest, has more."""

_PLAN_WORD = re.compile(
    r"\b(budget|cohort|contract|goal|horizon|limit|plan(ned)?|quota|scheduled|"
    r"(?<!long )(?<!short )term)\b"
)
"""Words for what is settled beforehand. A term that is always served equals the duration too."""

_MIN_REPEATED_STARTS = 4
"""So many episodes that begin like another, and all share its value, are unlikely to be chance."""


@dataclass(frozen=True)
class Finding:
    """What a column gives away."""

    leak: Leak
    may_be_plan: bool
    """Whether it may instead have been settled beforehand, so that it should stay in fits."""


def find_leaks(scan: Scan, log: Log, terminated: Mask) -> Iterator[tuple[int, Finding]]:
    """The position in the state of each leaking column, and what it gives away."""
    sample = sample_episodes(scan.states, log, terminated)
    if sample is None or not len(sample.gaps) or not sample.is_constant.any():
        return
    totals = episode_totals(sample, scan.columns)
    for j in np.flatnonzero(sample.is_constant).tolist():
        column = scan.columns[j]
        values = sample.states[sample.first_steps, j]
        finding = _matching_outcome(column, values, sample, totals)
        if finding is None or _is_known_at_start(values, sample):
            continue
        if _PLAN_WORD.search(" ".join(name_words(column.name))):
            finding = replace(finding, may_be_plan=True)
        yield j, finding


def _matching_outcome(
    column: Column, values: Floats, sample: EpisodeSample, totals: Floats
) -> Finding | None:
    """The outcome that a column equals, given its value in each episode; None if there is none."""
    levels = np.unique(values)
    if column.kind == "number" and np.isfinite(levels).sum() >= _MIN_QUANTITY_LEVELS:
        duration_match = match_duration(values, sample)
        total_match = match_total(values, totals, sample.terminated)
        may_be_plan = Match.PLAN in (duration_match, total_match)
        if duration_match != Match.NONE:
            return Finding("length", may_be_plan)
        if total_match != Match.NONE:
            return Finding("total", may_be_plan)
    if len(levels) <= _MAX_OUTCOME_LEVELS and _separates_endings(values, sample.terminated):
        return Finding("ending", may_be_plan=False)
    return None


def _separates_endings(values: Floats, terminated: Mask) -> bool:
    """Whether no value occurs both in an episode that terminated and in one that did not."""
    if min(terminated.sum(), (~terminated).sum()) < MIN_EPISODES:
        return False
    values = _blank_as_level(values)
    return not np.isin(values[terminated], values[~terminated]).any()


def _is_known_at_start(values: Floats, sample: EpisodeSample) -> bool:
    """Whether the first state or the first time settles the value, as in a deterministic world."""
    first_states = _blank_as_level(sample.states[sample.first_steps][:, ~sample.is_constant])
    first_times = sample.steps.time[sample.first_steps, None]
    values = _blank_as_level(values)
    copies_a_first_value = (first_states == values[:, None]).all(axis=0).any()
    if copies_a_first_value:
        return True
    return _is_function_of(values, first_states) or _is_function_of(values, first_times)


def _is_function_of(values: Floats, keys: Floats) -> bool:
    """Whether enough rows of `keys` repeat, and equal rows always have equal `values`."""
    _, first_of_group, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    n_repeats = len(values) - len(first_of_group)
    if n_repeats < _MIN_REPEATED_STARTS:
        return False
    return bool((values == values[first_of_group][group]).all())


def _blank_as_level(values: Floats) -> Floats:
    """NaN as infinity, so that one blank equals another."""
    return np.nan_to_num(values, nan=np.inf)
