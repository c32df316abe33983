"""Which actions the data says enough about, and the greedy choice among those.

Keeping a learned policy to actions that the behaviour policy often took is the idea of discrete
batch-constrained Q-learning (Fujimoto, Conti, Ghavamzadeh and Pineau, 2019). The thresholds and
the rules for ties are our own heuristics.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask

MIN_SUPPORT = 50
"""The default `min_support`: so many rows of an action in a cell are always enough."""

_MIN_RELATIVE_COUNT = 0.25
"""This share of the commonest action's rows is enough too, so that thin data leaves a choice."""

_COUNT_WEIGHT = 1e-15
"""Small enough that counts decide only between actions of equal delay."""


@dataclass(frozen=True)
class Support:
    """The logged actions of each cell of states, and the rule that picks among them.

    An action is a candidate in a cell if it is allowed and has at least
    min(`min_support`, ¼ · the count of the commonest allowed action) rows there.
    """

    counts: Floats
    """The rows of each cell and action, or what the fit took them to be worth as evidence. A last
    row has the totals of all cells."""
    min_support: Floats
    """The fit's `min_support`, as an array with no dimensions."""
    tolerance: Floats
    """Action values this close are tied."""
    delays: Floats
    """For each cell and action, the steps to the end of the episode; or empty.

    Of tied actions the one with the least delay wins, and then the commonest.
    """

    def priorities(self, cells: Indices, allowed: Mask | None) -> Floats:
        """For each state and action: 0 if it is no candidate, else its priority in a tie.

        In an unknown cell (−1), or one with no rows of any allowed action, the only candidate is
        the allowed action that is commonest in all the data.
        """
        if allowed is None and len(cells) > len(self.counts):  # Rank each cell only once.
            all_cells = np.append(np.arange(len(self.counts) - 1), -1)
            return self.priorities(all_cells, None).T.take(cells, axis=1).T
        counts = self.counts[cells]
        if allowed is not None:
            counts = counts * allowed
        largest = counts.max(axis=1, keepdims=True)
        threshold = self.threshold(largest)
        no_data = (largest[:, 0] == 0) | (cells < 0)
        if no_data.any():
            totals = self.counts[-1]
            counts[no_data] = totals if allowed is None else totals * allowed[no_data]
            threshold[no_data] = counts[no_data].max(axis=1, keepdims=True)
        counts[counts < threshold] = 0
        if len(self.delays):
            return np.where(counts > 0, 1 / (1 + self.delays[cells]) + _COUNT_WEIGHT * counts, 0)
        return counts

    def threshold(self, largest: Floats) -> Floats:
        """The count that makes a candidate where the commonest action has the count `largest`."""
        return np.asarray(np.minimum(self.min_support, _MIN_RELATIVE_COUNT * largest))

    def tied(self, q: Floats, ranks: Floats) -> Mask:
        """For each state, the candidates whose value is within `tolerance` of the highest."""
        q = np.where(ranks > 0, q, -np.inf)
        return np.asarray((q >= q.max(axis=1, keepdims=True) - self.tolerance) & (ranks > 0))

    def best(self, q: Floats, ranks: Floats) -> Indices:
        """For each state, the candidate of the highest value, with ties broken by `ranks`."""
        # NumPy compares long columns far faster than short rows.
        candidate_q = np.asfortranarray(q if ranks.all() else np.where(ranks > 0, q, -np.inf))
        is_tied = candidate_q >= candidate_q.max(axis=1, keepdims=True) - self.tolerance
        actions = np.arange(q.shape[1], dtype=np.min_scalar_type(q.shape[1]))
        best = (is_tied * actions).max(axis=1).astype(np.intp)
        if len(tied := np.flatnonzero(is_tied.sum(axis=1, dtype=actions.dtype) != 1)):
            best[tied] = (ranks[tied] * is_tied[tied]).argmax(axis=1)
        return np.asarray(best)
