"""Quantiles that stand for a numeric column without giving away one episode's numbers.

Rare numbers are replaced by the means of small groups of neighbours, which is microaggregation by
individual ranking (Defays and Nanopoulos, 1993).

Many variables are treated at once: each array has a row for each variable, and `ascending` ones
have their blanks last. A *run* is a stretch of equal numbers in a row, and a blank is a run alone.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask

_GROUP_SIZE = 3
"""The usual least size of a group: of two, either member could work out the other's number."""
_MAX_COUNT_RANGE = 32
"""Whole numbers that lie so close together are counts or grades, and tell no one apart."""


def is_personal(cells: Floats, episodes: Indices) -> Mask:
    """The cells whose number fewer than three episodes have; of very few episodes, three rows.

    A variable of counts has none, and nor has one with too few numbers to form two groups.
    """
    order = np.argsort(cells)
    ascending = np.take_along_axis(cells, order, axis=1)
    runs = run_bounds(ascending)
    is_rare = _are_rare(ascending, runs, episodes[order])
    personal = np.empty(cells.shape, bool)
    np.put_along_axis(personal, order, np.repeat(is_rare, np.diff(runs)).reshape(cells.shape), 1)
    return personal


def masked_quantiles(ascending: Floats, episodes: Indices, middles: Indices) -> Floats:
    """The cells at the evenly spaced positions `middles`, with rare numbers hidden.

    A quantile gives way to the mean of the stretch that it stands for if that has a rare number, or
    if the two lie over a standard deviation apart. So a skewed variable keeps its mean.
    """
    quantiles = ascending[:, middles]
    variables, places = np.nonzero(~np.isnan(quantiles))
    n_quantiles = np.bincount(variables)[variables]
    n_numbers = np.count_nonzero(~np.isnan(ascending), axis=1)[variables]
    lows = places * (n_numbers / n_quantiles)
    highs = np.where(places + 1 < n_quantiles, (places + 1) * (n_numbers / n_quantiles), n_numbers)
    firsts = np.floor(lows).astype(int)
    lasts = np.ceil(highs).astype(int) - 1

    runs = run_bounds(ascending)
    is_rare = _are_rare(ascending, runs, episodes)
    personal = np.repeat(is_rare, np.diff(runs)).reshape(ascending.shape)
    pooled = np.where(personal, _group_means(ascending, runs, is_rare), ascending)
    means = _stretch_means(pooled, variables, lows, highs)
    means = means.clip(pooled[variables, firsts], pooled[variables, lasts])

    n_personal = _running_sums(personal)
    has_personal = n_personal[variables, lasts + 1] > n_personal[variables, firsts]
    plain = quantiles[variables, places]
    is_misleading = np.abs(means - plain) > _deviations(ascending)[variables]
    means = np.where(_are_whole(ascending)[variables], means.round(), means)
    quantiles[variables, places] = np.where(is_misleading | has_personal, means, plain)
    return quantiles


def run_bounds(ascending: Floats) -> Indices:
    """Where each run begins in the flattened array, and where the last one ends."""
    is_bound = np.ones(ascending.size + 1, bool)
    is_bound[:-1].reshape(ascending.shape)[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    return np.flatnonzero(is_bound)


def _are_whole(cells: Floats) -> Mask:
    return np.asarray(~(cells > np.floor(cells)).any(axis=1))


def _deviations(cells: Floats) -> Floats:
    """The standard deviation of each variable's numbers."""
    is_number = ~np.isnan(cells)
    n_numbers = np.maximum(np.count_nonzero(is_number, axis=1), 1)
    means = np.where(is_number, cells, 0).sum(axis=1) / n_numbers
    centred = np.where(is_number, cells - means[:, None], 0)
    return np.asarray(np.sqrt(np.vecdot(centred, centred) / n_numbers))


def _are_rare(ascending: Floats, runs: Indices, episodes: Indices) -> Mask:
    """For each run, whether its number `is_personal`."""
    n_variables, n_cells = ascending.shape
    is_number = ~np.isnan(ascending)
    n_numbers = np.count_nonzero(is_number, axis=1)
    n_runs = np.diff(runs.searchsorted(np.arange(n_variables + 1) * n_cells))
    spans = ascending[np.arange(n_variables), n_numbers - 1] - ascending[:, 0]
    are_counts = (spans <= _MAX_COUNT_RANGE) & _are_whole(ascending)
    is_checked = (n_runs - (n_cells - n_numbers) >= 2 * _GROUP_SIZE) & ~are_counts
    is_number &= is_checked[:, None]

    has_episodes = np.zeros(n_variables, bool)
    has_episodes[is_checked] = _have_three(episodes[is_number], n_numbers[is_checked])
    lengths = np.diff(runs)
    is_rare = lengths < _GROUP_SIZE
    is_open = ~is_rare & np.repeat(has_episodes, n_runs)
    is_rare[is_open] = ~_have_three(episodes.ravel()[np.repeat(is_open, lengths)], lengths[is_open])
    return np.asarray(is_rare & is_number.take(runs[:-1]))


def _have_three(episodes: Indices, lengths: Indices) -> Mask:
    """Whether each stretch of these `lengths` has an episode between its least and its greatest."""
    starts = np.cumsum(lengths) - lengths
    least = np.repeat(np.minimum.reduceat(episodes, starts), lengths)
    greatest = np.repeat(np.maximum.reduceat(episodes, starts), lengths)
    return np.logical_or.reduceat((least < episodes) & (episodes < greatest), starts)


def _group_means(ascending: Floats, runs: Indices, is_rare: Mask) -> Floats:
    """For each cell, the mean of its group: three to five rare runs in a row, or else its run."""
    n_variables, n_cells = ascending.shape
    is_bound = np.ones(len(runs), bool)
    is_bound[1:-1] = ~(is_rare[1:] & is_rare[:-1])
    is_bound[runs.searchsorted(np.arange(n_variables) * n_cells)] = True
    stretches = np.flatnonzero(is_bound)
    n_groups = np.maximum(np.diff(stretches) // _GROUP_SIZE, 1)
    earlier_groups = np.cumsum(n_groups) - n_groups
    first_runs = np.repeat(stretches[:-1] - _GROUP_SIZE * earlier_groups, n_groups)
    first_runs += _GROUP_SIZE * np.arange(len(first_runs))
    starts = runs[first_runs]
    sizes = np.diff(starts, append=ascending.size)
    means = np.add.reduceat(ascending.ravel(), starts) / sizes
    return np.repeat(means, sizes).reshape(ascending.shape)


def _running_sums(cells: Floats | Mask) -> Floats:
    """The sum of the cells before each place, and at the end that of all."""
    return np.asarray(np.cumulative_sum(cells, axis=1, include_initial=True))


def _stretch_means(cells: Floats, variables: Indices, lows: Floats, highs: Floats) -> Floats:
    """The means of the `variables` from `lows` to `highs`, which may lie inside a cell."""
    sums = _running_sums(cells - cells[:, :1])

    def sums_up_to(bounds: Floats) -> Floats:
        below = sums[variables, np.floor(bounds).astype(int)]
        above = sums[variables, np.ceil(bounds).astype(int)]
        return np.asarray((above - below) * (bounds - np.floor(bounds)) + below)

    totals = sums_up_to(highs) - sums_up_to(lows)
    return np.asarray(cells[variables, 0] + totals / (highs - lows))
