"""Midranks, and the correlation of ranks."""

import numpy as np

from sparsetd._utils.arrays import Floats


def centred_ranks(values: Floats) -> Floats:
    """Each value's rank less the mean rank (n + 1)/2. Ties share the mean of their ranks."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts + len(values)) / 2)[level])


def spearman_correlation(x: Floats, y: Floats) -> float:
    """The correlation of the ranks of x and y (Spearman, 1904); 0 if either is constant."""
    x_ranks = centred_ranks(x)
    y_ranks = centred_ranks(y)
    scale = np.sqrt((x_ranks @ x_ranks) * (y_ranks @ y_ranks))
    return float(x_ranks @ y_ranks / scale) if scale else 0.0
