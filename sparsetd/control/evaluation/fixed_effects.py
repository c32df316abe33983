"""Indicators of the labels, and pairs of labels, that are too many for a dictionary of terms."""

import itertools

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix
from sparsetd.control.indexing import unique_inverse
from sparsetd.dictionary.evaluation import EvaluationTerms

_CROSSED_CATEGORIES = 3
_MIN_ROWS_PER_CROSS = 20
"""So many categories are crossed in pairs, where each combination has so many rows on average."""

_MIN_CLUSTERS = 3
"""A label of fewer episodes is all but an id, and its effect would only fit their luck."""


def fixed_effects(terms: EvaluationTerms, values: Floats, clusters: Indices) -> Matrix | None:
    """A sparse row for each row of the matrix of inputs `values`; None if there is no need.

    The first of those are the states of the data's rows, which lie in these `clusters`.
    """
    n_rows = len(clusters)
    labels = {
        j: np.nan_to_num(values[:, j], nan=-2).astype(np.int64) + 2
        for j, column in enumerate(terms.inputs.used)
        if column.is_category
    }
    factors: list[Indices] = [] if terms.has_all_labels else list(labels.values())
    main = [labels[j] for j in terms.by_promise if j in labels][:_CROSSED_CATEGORIES]
    for first, second in itertools.combinations(main, 2):
        distinct, crossed = unique_inverse(first * (second.max() + 1) + second)
        if _MIN_ROWS_PER_CROSS * len(distinct) <= n_rows:
            factors.append(crossed)

    blocks = []
    for factor in factors:
        n_clusters = clusters.max() + 1
        met = np.unique(factor[:n_rows] * n_clusters + clusters) // n_clusters
        indicators = sp.csr_array((np.ones(len(factor)), factor, np.arange(len(factor) + 1)))
        blocks.append(indicators[:, np.flatnonzero(np.bincount(met) >= _MIN_CLUSTERS)])
    return sp.hstack(blocks, "csr") if any(block.shape[1] for block in blocks) else None
