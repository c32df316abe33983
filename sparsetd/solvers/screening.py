"""Which columns to add to the working set.

As with the sequential strong rules (Tibshirani et al., 2012), columns are screened by their
correlations at the last solution, and a KKT check of all columns catches any that were missed. So
these rules, whose numbers are our own heuristics, can cost time but not correctness.

A column's *score* is |b − Ax|_j / l1_j with the penalty at λ = 1: the λ below which it would enter
if the correlations stayed as they are.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, reciprocal
from sparsetd.solvers.continuation import PathPoint
from sparsetd.solvers.pivoting import NEGLIGIBLE_VIOLATION
from sparsetd.systems.base import System
from sparsetd.systems.penalty import Penalty

_MAX_EXTRAPOLATION = 8
"""Correlations are extrapolated by at most this many times the last step in λ."""

_CANDIDATE_SHARE = 0.7
"""Predictions err, so a column is a candidate once its score is this share of λ."""

_MIN_GROWTH_LIMIT = 200
"""The working set grows in proportion to its size, but always by this many columns if need be."""

_TINY_SCORE = 1e-300
"""Makes a live column with no correlation a candidate still, after all the others."""


@dataclass(frozen=True)
class CertifiedPoint(PathPoint):
    """A point of the path that meets the KKT conditions of all columns."""

    correlations: Floats
    """b − Ax."""


class Screening:
    """The screening rules for one system, where `unit_penalty` is the penalty at λ = 1."""

    def __init__(self, system: System, unit_penalty: Penalty) -> None:
        self._system = system
        self._inverse_l1 = reciprocal(unit_penalty.l1)

    def scores(self, correlations: Floats) -> Floats:
        """The λ below which each column would enter; 0 for one that has no L1 penalty."""
        return np.abs(correlations) * self._inverse_l1

    def likely_to_enter(
        self, previous: CertifiedPoint, last: CertifiedPoint, lam: float, working_columns: Indices
    ) -> Indices:
        """The other columns that are predicted to be active by `lam`, and a few to spare."""
        correlations = last.correlations
        if previous.lam > last.lam:
            step_ratio = min((last.lam - lam) / (previous.lam - last.lam), _MAX_EXTRAPOLATION)
            correlations = correlations + step_ratio * (correlations - previous.correlations)
        scores = self.scores(correlations)
        scores[working_columns] = 0
        n_active = int(np.count_nonzero(last.x))
        n_predicted = int(np.count_nonzero(scores > lam))
        n_expected = min(n_predicted, max(_MIN_GROWTH_LIMIT, 2 * n_active))
        n_spare = 15 + n_active // 7
        return _top_columns(scores, above=_CANDIDATE_SHARE * lam, limit=n_expected + n_spare)

    def for_rescue(self, last: CertifiedPoint, working_columns: Indices) -> Indices:
        """Many more columns, since beyond a turning point quite other ones may be active."""
        system = self._system
        scores = self.scores(last.correlations)
        scores += np.where(system.standardizer.scale > 0, _TINY_SCORE, 0)
        scores[working_columns] = 0
        n_active = int(np.count_nonzero(last.x))
        size = max(min(1000, 8 * system.n), 3 * n_active)
        size = min(size, system.block_limit)
        return _top_columns(scores, above=0, limit=size - len(working_columns))


def worst_violators(violations: Floats, working_set_size: int) -> Indices:
    """The columns that miss their KKT conditions most; enough to double a large working set."""
    limit = max(_MIN_GROWTH_LIMIT, working_set_size)
    return _top_columns(violations, above=NEGLIGIBLE_VIOLATION, limit=limit)


def _top_columns(scores: Floats, *, above: float, limit: int) -> Indices:
    """Up to `limit` of the highest-scoring columns that score `above`, in column order."""
    columns = np.flatnonzero(scores > above)
    if len(columns) <= limit:
        return columns
    limit = max(limit, 0)
    highest = np.argpartition(-scores[columns], limit)[:limit]
    return np.sort(columns[highest])
