"""What the rows of a cell show of each action, beyond how many they are. The rules are our own.

A row's advantage is d = r + γ·V(s′) − Q(s, the cell's commonest action), under the logged policy.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, reciprocal
from sparsetd.control.training_set import TrainingSet

_USUAL_SHARE = 0.5
"""An action is a usual one in a cell if it has this share of the rows of the commonest."""

_CLEAR_T = 3
"""The standard errors by which a mean advantage must exceed 0 to count as shown."""

_LAST_RESORT = 1e-6
"""Scales the count of an action that is to be taken only where masks forbid the others."""

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Evidence:
    """Each array is by cell and action, as the counts of `Support` are."""

    counts: Floats
    needed: Floats
    """The count that gives support in each cell."""
    worth: Floats
    """Σd²/σ² over the rows with d > 0, for σ² the action's noise. It is about half the count if the
    action makes no difference, and more where it is clearly the better one."""
    is_better: Mask

    @classmethod
    def of(cls, training: TrainingSet, logged_q: Floats) -> Evidence:
        mdp = training.mdp
        states = training.data.states
        partition = training.task.partition
        support = training.constraint.support
        current = states.current[mdp.rows]
        cells = partition.cell_of_state[current]
        actions = training.data.actions[mdp.rows]

        next_values = training.behaviour.values(logged_q)[states.next[mdp.rows]]
        targets = mdp.rewards + training.data.gamma * mdp.continues * next_values
        advantages = targets - logged_q[current, support.counts.argmax(axis=1)[cells]]
        scale = np.abs(advantages).max() or 1
        advantages /= scale
        errors = (targets - logged_q[current, actions]) / scale

        is_observed = mdp.is_observed

        def totals(row_values: Floats) -> Floats:
            return partition.totals(mdp, is_observed * row_values)

        n_rows = totals(np.ones(len(cells)))
        errors -= (totals(errors) * reciprocal(n_rows))[cells, actions]
        dof = np.maximum(n_rows - 1, 0)
        dof[-1] = dof[:-1].sum(axis=0)
        variances = totals(errors**2) * reciprocal(dof)
        # A few rows may agree by luck, so the action's noise in all cells is a floor.
        variances = np.maximum(variances, variances[-1]) + _ROUNDING

        least = training.task.representation.min_telling_rows
        is_telling = (n_rows >= least) & (dof[-1] >= _CLEAR_T**2)
        is_telling[-1] = False
        squares = totals(advantages**2)
        sums = totals(advantages)
        spread = np.maximum(squares - sums**2 * reciprocal(n_rows), n_rows * variances)
        return cls(
            counts=support.counts,
            needed=support.threshold(support.counts.max(axis=1, keepdims=True)),
            worth=is_telling * totals(np.maximum(advantages, 0) ** 2) / variances,
            is_better=is_telling & (sums > _CLEAR_T * np.sqrt(spread)),
        )

    def counts_with_clear_gains(self, min_support: int) -> Floats:
        """The counts, with support for a rare action whose rows are worth `min_support`."""
        return self._raised(self.worth >= min_support)

    def cautious_counts(self, may_add: bool) -> Floats:
        """Counts that support only a cell's usual actions, and any that is shown to be better.

        Unless `may_add`, the better one must have had support already.
        """
        is_usual = self.counts >= _USUAL_SHARE * self.counts.max(axis=1, keepdims=True)
        is_usual[-1] = True
        counts = self._raised(self.is_better & may_add)
        return np.where(is_usual | self.is_better, counts, _LAST_RESORT * counts)

    def _raised(self, is_supported: Mask) -> Floats:
        return np.where(is_supported, np.maximum(self.counts, self.needed), self.counts)
