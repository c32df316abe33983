"""Whether a table's states are Markov, or history says more of what follows them.

If they are, TD errors are uncorrelated with any function of the past, once both are centred within
each pair of a state and an action. This is the score test of those correlations, with a
cluster-robust variance.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.control.indexing import unique_inverse
from sparsetd.statistics.clusters import RowClusters

_SIGNIFICANCE = 0.01
_ROUNDING = 1e-5
"""The terms are held in single precision, so less variation than this within states is none."""


def history_matters(past: Floats, td_errors: Floats, pairs: Indices, clusters: RowClusters) -> bool:
    """`past` has a column for each standardized term, and like the others a row for each row."""
    _, cells = unique_inverse(pairs)
    members = sp.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)))
    columns = np.column_stack([td_errors / (np.abs(td_errors).max() or 1), past])
    columns -= ((members @ columns) / np.bincount(cells)[:, None])[cells]
    varies = np.abs(columns).max(axis=0) > _ROUNDING
    if not (varies[0] and varies[1:].any()):
        return False
    td_errors, *terms = columns.T[varies]
    scores = np.column_stack([clusters.sums(term * td_errors) for term in terms])
    # The statistic is the explained sum of squares when 1 is regressed on the clusters' scores.
    slopes, _, rank, _ = np.linalg.lstsq(scores, np.ones(len(scores)), rcond=_ROUNDING)
    return bool(chdtrc(rank, float(np.sum((scores @ slopes) ** 2))) < _SIGNIFICANCE)
