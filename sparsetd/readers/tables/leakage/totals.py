"""Whether a column equals a total over its episode's rows, as a final number of orders does."""

from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, row_slices
from sparsetd.data.layout import Column
from sparsetd.readers.tables.leakage.sample import MIN_AGREEMENT, MIN_EPISODES, EpisodeSample, Match

_MAX_COUNTED_LABELS = 20
"""A category with more labels names things, and not kinds of event that someone would count."""

_CENT = 0.011
_MAX_ROUNDING_SHARE = 0.01
_FLOAT32_ERROR = 1e-6
"""A total may be off by a rounded cent, if that is within 1% of it, and by the error of a float."""

_MIN_PROBE_AGREEMENT = 0.5
"""Totals that fail in half of the first few episodes are not compared with the rest."""


def episode_totals(sample: EpisodeSample, columns: list[Column]) -> Floats:
    """A row for each episode, and a column for each count or sum that builds up over its rows."""
    n_rows = (sample.last_steps - sample.first_steps + 1.0)[:, None]
    blocks = [n_rows, n_rows - 1]  # The second counts repeat purchases.
    for increments in _increments(sample, columns):
        sums = np.add.reduceat(increments, sample.first_steps)
        n_events = np.add.reduceat(increments != 0, sample.first_steps, dtype=float)
        # A single payment equals its price, which is no total.
        builds_up = (n_events > 1).sum(axis=0) >= MIN_EPISODES
        blocks += [sums[:, builds_up], n_events[:, builds_up]]
    totals = np.hstack(blocks)
    if sample.is_evenly_spaced:  # What grows by 1 at every step only restates the duration.
        totals = totals[:, np.ptp(totals - n_rows, axis=0) > 0]
    return totals


def _increments(sample: EpisodeSample, columns: list[Column]) -> Iterator[Floats]:
    """Matrices of what each step adds: its reward, a measurement, a count's rise, or a label."""
    steps = sample.steps
    varying = np.flatnonzero(~sample.is_constant)
    is_category = np.array([columns[j].kind == "category" for j in varying], bool)
    numeric = varying[~is_category]
    yield np.nan_to_num(steps.reward)[:, None]
    for block in row_slices(len(numeric), len(steps)):
        values = np.nan_to_num(sample.states[:, numeric[block]])
        yield values
        rises = np.diff(values, axis=0, prepend=0)
        rises[sample.first_steps] = values[sample.first_steps]
        is_running_count = (rises >= 0).all(axis=0)
        yield rises[:, is_running_count]
    for codes in steps.action, *sample.states[:, varying[is_category]].T:
        distinct_codes = np.unique(codes[codes >= 0])
        if len(distinct_codes) <= _MAX_COUNTED_LABELS:
            yield (codes[:, None] == distinct_codes).astype(float)


def match_total(values: Floats, totals: Floats, terminated: Mask) -> Match:
    """Whether `values`, one for each episode, equal one column of `totals` in nearly all episodes.

    Episodes at the mode do not count, since two columns that are mostly 0 agree by chance.
    """
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    mode = levels[counts.argmax()]
    episodes = np.flatnonzero(~np.isnan(values) & (values != mode))
    if len(episodes) < MIN_EPISODES:
        return Match.NONE
    probe = episodes[:MIN_EPISODES]
    candidates = totals[:, _agreement(values[probe], totals[probe]) > _MIN_PROBE_AGREEMENT]
    matches = candidates[:, _agreement(values[episodes], candidates[episodes]) >= MIN_AGREEMENT]
    if not matches.size:
        return Match.NONE
    magnitude = np.abs(values[terminated, None])
    ends_short = magnitude - np.abs(matches[terminated]) > _CENT + _FLOAT32_ERROR * magnitude
    return Match.PLAN if ends_short.any(axis=0).all() else Match.EQUAL


def _agreement(values: Floats, totals: Floats) -> Floats:
    """For each column of `totals`, the share of its rows that equal `values` up to rounding."""
    values = values[:, None]
    magnitude = np.abs(values)
    tolerance = np.minimum(_CENT, _MAX_ROUNDING_SHARE * magnitude) + _FLOAT32_ERROR * magnitude
    return np.asarray((np.abs(totals - values) <= tolerance).mean(axis=0))
