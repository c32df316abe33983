"""Whole numbers that are labels: their values matter, but neighbouring ones are no more alike.

Let m be the mean of a target at each value. For a quantity, m lies near the line through its two
neighbours. For labels it is as far from that as from the mean of all. The ratio of those distances
is von Neumann's (1941), here on second differences and with the noise of the means taken out.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtrc

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.measuring import numbers_as_labels
from sparsetd.bases.terms import Term, Variables, term_values
from sparsetd.dictionary.sample import Sample
from sparsetd.dictionary.stepwise import least_squares

_MIN_VALUES = 3
_SIGNIFICANCE = 1e-4
"""Of the roughness. It is strict since a quantity that is taken for labels loses its order."""
_MIN_ROUGHNESS = 0.4
"""The ratio is about 1 for labels, and 0 for a line."""
_LARGEST_EXACT = 2**53


def with_labels(sample: Sample, base: Sequence[Term], returns: Callable[[], Floats]) -> Inputs:
    """The sample's inputs, with those that predict the `returns` as labels would made categories.

    Each is judged by its partial residuals: what the rest of the linear `base` leaves.
    """
    inputs = sample.inputs
    suspects = {
        index: factor.variable
        for index, (factor,) in enumerate(base)
        if factor.shape == "line"
        and not inputs.used[factor.variable].two_valued
        and _are_whole(sample.values[:, factor.variable])
    }
    if not suspects:
        return inputs

    target = returns()
    design = term_values(base, Variables(sample.values, inputs))
    design -= design.mean(axis=1, keepdims=True)
    weights = least_squares(design, target - target.mean())
    residuals = target - weights @ design
    used = list(inputs.used)
    for index, j in suspects.items():
        partial_residuals = residuals + weights[index] * design[index]
        if _are_labels(sample.values[:, j], partial_residuals, sample.clusters):
            used[j] = numbers_as_labels(used[j], sample.rows.batches)
    return Inputs(names=inputs.names, used=used)


def _are_whole(x: Floats) -> bool:
    x = x[~np.isnan(x)]
    return bool(len(x) and (x == np.floor(x)).all() and np.abs(x).max() < _LARGEST_EXACT)


def _are_labels(x: Floats, target: Floats, clusters: Indices) -> bool:
    """Whether `x` predicts `target` as labels would. Only values in several clusters count."""
    is_known = ~np.isnan(x)
    values, means, variances = _means_by_value(x[is_known], target[is_known], clusters[is_known])
    if len(values) < _MIN_VALUES or not np.ptp(means):
        return False

    left = (values[2:] - values[1:-1]) / (values[2:] - values[:-2])
    right = 1 - left
    bumps = means[1:-1] - left * means[:-2] - right * means[2:]
    bump_noise = variances[1:-1] + left**2 * variances[:-2] + right**2 * variances[2:]
    # Neighbouring bumps share means, so they have about half as many degrees of freedom.
    dof = max(len(bumps) / 2, 1)
    p_value = chdtrc(dof, dof * np.mean(bumps**2 / bump_noise))

    # Both variances weigh a value by its precision, up to where the signal is the greater part.
    spread = np.var(means)
    precisions = 1 / (variances + spread)
    deviations = means - np.average(means, weights=precisions)
    signal = np.average(deviations**2 - variances, weights=precisions**2)
    rough_signals = (bumps**2 - bump_noise) / (1 + left**2 + right**2)
    rough_signal = np.average(rough_signals, weights=(bump_noise + spread) ** -2)
    return bool(p_value < _SIGNIFICANCE and rough_signal > _MIN_ROUGHNESS * signal)


def _means_by_value(x: Floats, target: Floats, clusters: Indices) -> tuple[Floats, Floats, Floats]:
    """The values that occur in several clusters, and the target's mean at each with its variance.

    A variance is the cluster-robust one or the pooled one, whichever is larger.
    """
    values, value_of_row = np.unique(x, return_inverse=True)
    cells, cell_of_row = np.unique(clusters * len(values) + value_of_row, return_inverse=True)
    value_of_cell = cells % len(values)
    target = target / (np.abs(target).max(initial=0) or 1)
    n_rows = np.bincount(value_of_row)
    means = np.bincount(value_of_row, target) / n_rows
    cell_squares = np.bincount(cell_of_row, target - means[value_of_row]) ** 2
    cell_sizes = np.bincount(cell_of_row)

    is_shared = np.bincount(value_of_cell) > 1
    size_squares = np.bincount(value_of_cell, cell_sizes**2.0)[is_shared]
    n_rows = n_rows[is_shared]
    residual_shares = 1 - size_squares / n_rows**2
    squares = np.bincount(value_of_cell, cell_squares)[is_shared]
    pooled = squares.sum() / ((size_squares * residual_shares).sum() or 1)
    variances = np.maximum(squares / residual_shares, pooled * size_squares) / n_rows**2
    return values[is_shared], means[is_shared], variances + np.finfo(float).eps
