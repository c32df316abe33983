"""Quantiles that stand for a numeric column without giving away one episode's numbers.

Rare numbers are replaced by the means of small groups of neighbours, which is microaggregation by
individual ranking (Defays and Nanopoulos, 1993).
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask

_GROUP_SIZE = 3
"""The usual least size of a group: of two, either member could work out the other's number."""
_MAX_COUNT_RANGE = 32
"""Whole numbers that lie so close together are counts or grades, and tell no one apart."""


def is_personal(cells: Floats, episodes: Indices) -> Mask:
    """The cells whose number fewer than three episodes have; of very few episodes, three rows.

    A column of counts has none, and nor has one with too few numbers to form two groups.
    """
    is_number = ~np.isnan(cells)
    numbers, codes = np.unique(cells[is_number], return_inverse=True)
    personal = np.zeros(len(cells), bool)
    if len(numbers) < 2 * _GROUP_SIZE:
        return personal
    if _are_whole(numbers) and np.ptp(numbers) <= _MAX_COUNT_RANGE:
        return personal
    distinct, owners = np.unique(episodes[is_number], return_inverse=True)
    if len(distinct) < _GROUP_SIZE:
        owners = np.arange(len(codes))
    n_owners = np.bincount(np.unique(codes * len(codes) + owners) // len(codes))
    personal[is_number] = n_owners[codes] < _GROUP_SIZE
    return personal


def masked_quantiles(ascending: Floats, episodes: Indices, middles: Indices) -> Floats:
    """The cells at the evenly spaced positions `middles`, blanks last, with rare numbers hidden.

    A quantile gives way to the mean of the stretch that it stands for if that has a rare number, or
    if the two lie over a standard deviation apart. So a skewed column keeps its mean.
    """
    quantiles = ascending[middles]
    n_quantiles = np.count_nonzero(~np.isnan(quantiles))
    if not n_quantiles:
        return quantiles
    numbers = ascending[~np.isnan(ascending)]
    personal = is_personal(ascending, episodes)[: len(numbers)]
    pooled = _pooled(numbers, personal)
    bounds = np.linspace(0, len(numbers), n_quantiles + 1)
    firsts = np.floor(bounds[:-1]).astype(int)
    stops = np.ceil(bounds[1:]).astype(int)
    means = _stretch_means(pooled, bounds).clip(pooled[firsts], pooled[stops - 1])
    n_personal = np.append(0, np.cumsum(personal))
    is_misleading = np.abs(means - quantiles[:n_quantiles]) > numbers.std()
    is_replaced = is_misleading | (n_personal[stops] > n_personal[firsts])
    if _are_whole(numbers):
        means = means.round()
    quantiles[:n_quantiles][is_replaced] = means[is_replaced]
    return quantiles


def _are_whole(numbers: Floats) -> bool:
    return bool((numbers == numbers.round()).all())


def _pooled(ascending: Floats, personal: Mask) -> Floats:
    """Each run of personal numbers as the means of groups of three to five distinct ones."""
    _, firsts, codes = np.unique(ascending, return_index=True, return_inverse=True)
    is_rare = personal[firsts]
    continues_run = np.append(False, is_rare[1:] & is_rare[:-1])
    run = np.cumsum(~continues_run) - 1
    run_start = np.flatnonzero(~continues_run)[run]
    n_groups = np.maximum(np.bincount(run) // _GROUP_SIZE, 1)[run]
    place = (np.arange(len(run)) - run_start) // _GROUP_SIZE
    group = (run_start + np.minimum(place, n_groups - 1))[codes]
    means = np.bincount(group, ascending)[group] / np.bincount(group)[group]
    return np.where(personal, means, ascending)


def _stretch_means(cells: Floats, bounds: Floats) -> Floats:
    """The means of `cells` between neighbouring `bounds`, which may lie inside a cell."""
    sums = np.append(0, np.cumsum(cells - cells[0]))
    totals = np.diff(np.interp(bounds, np.arange(len(sums)), sums))
    return np.asarray(cells[0] + totals / np.diff(bounds))
