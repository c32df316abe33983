"""Fitted action values Q(s, a): all that a query needs to recommend an action."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, Matrix, dense
from sparsetd.data.action_masks import action_mask, mask_columns
from sparsetd.data.labels import Codebook, typed_labels
from sparsetd.errors import Diagnostic, InputError, listing
from sparsetd.predict.network import Network
from sparsetd.predict.partition import BehaviourTree, TabularPartition
from sparsetd.predict.provenance import Provenance
from sparsetd.predict.ranges import in_rows
from sparsetd.predict.support import Support

_MAX_ACTIONS_LISTED = 30


@dataclass(frozen=True)
class Recommendation:
    """The best action in each of some states. `q` and `supported` have a column for each action."""

    labels: list[Any]
    best: Indices
    """For each state, a position in `labels`. Where the state is `withheld` it is no advice."""
    q: Floats
    """NaN for an action that is masked or, in a table, was never taken there; and if `withheld`."""
    supported: Mask
    """The actions that `best` was chosen among."""
    withheld: Mask
    """The states for which the data supports no action, so that none is recommended."""

    @classmethod
    def concatenate(cls, blocks: list[Recommendation]) -> Recommendation:
        """One recommendation for the states of all the blocks, in order."""
        if len(blocks) == 1:
            return blocks[0]
        return cls(
            labels=blocks[0].labels,
            best=np.concatenate([block.best for block in blocks]),
            q=np.concatenate([block.q for block in blocks]),
            supported=np.concatenate([block.supported for block in blocks]),
            withheld=np.concatenate([block.withheld for block in blocks]),
        )

    def without(self, states: Mask) -> Recommendation:
        """The same, but with nothing recommended or known in `states`."""
        if not states.any():
            return self
        return replace(
            self,
            q=np.where(states[:, None], np.nan, self.q),
            supported=self.supported & ~states[:, None],
            withheld=self.withheld | states,
        )

    def assign(self, rows: Indices, other: Recommendation) -> None:
        """Overwrite the states at `rows` with those of `other`."""
        self.best[rows] = other.best
        self.q[rows] = other.q
        self.supported[rows] = other.supported
        self.withheld[rows] = other.withheld

    @property
    def indices(self) -> Indices:
        """The position in `labels` of each state's recommended action; −1 if it has none."""
        return np.where(self.withheld, -1, self.best)

    @property
    def actions(self) -> Array:
        """The label of each state's action. If some have none, these are objects, with None."""
        if self.withheld.any():
            return np.asarray(np.array([*self.labels, None], object)[self.indices])
        return np.array(self.labels)[self.best]

    @property
    def first_action(self) -> Any:
        """The label of the first state's action; None if it has none."""
        return None if self.withheld[0] else self.labels[self.best[0]]

    def diagnose(self, outside: Mask | None, lacks_history: bool) -> list[Diagnostic]:
        """Why some states have no action. `outside` marks those that the range check flagged.

        `lacks_history` says that the model's states include a history that the query cannot give.
        """
        if not self.withheld.any():
            return []
        if outside is None:
            outside = np.zeros(len(self.withheld), bool)
        gap = "the data has no row of an allowed action in that state"
        if lacks_history:
            gap = "this model needs the episode's earlier rows, which only predict reads"
        reasons = [(outside, "the state lies outside the data"), (self.withheld & ~outside, gap)]
        sentences = [
            f"No action is recommended{in_rows(states)}, since {reason}."
            for states, reason in reasons
            if states.any()
        ]
        sentences.append("Do not rely on the value there.")
        return [Diagnostic("no_recommendation", " ".join(sentences))]

    def first(self) -> dict[Any, float]:
        """The known values of the first state, by action."""
        pairs = zip(self.labels, self.q[0].tolist(), strict=True)
        return {action: value for action, value in pairs if not math.isnan(value)}


@dataclass(frozen=True)
class ActionValues:
    """Q(s, a), and the greedy policy over the actions that the data supports in each state."""

    provenance: Provenance
    model: Floats | Network
    """A network, or a row of weights for each action: Q(s, a) = φ(s)ᵀ·model[a]."""
    cells: TabularPartition | BehaviourTree
    """The partition of the states within which `support` counts the logged actions."""
    support: Support

    @functools.cached_property
    def labels(self) -> list[Any]:
        """The actions that have values, as a user sees them."""
        return typed_labels(self.provenance.labels)

    @property
    def is_table(self) -> bool:
        """Whether each state of the data has a cell of its own, and any other has none."""
        return isinstance(self.cells, TabularPartition)

    def q(self, phi: Matrix) -> Floats:
        """Q(s, a) of every action, whether or not the data supports it."""
        return self.model.q(phi) if isinstance(self.model, Network) else dense(phi @ self.model.T)

    def recommend(self, phi: Matrix, allowed: Mask | None) -> tuple[Recommendation, Floats]:
        """The best allowed and supported action in each state, and that action's value.

        A table withholds it in a state that it lacks, or where no allowed action was logged.
        """
        q = self.q(phi)
        cells = self.cells.find(phi)
        ranks = self.support.priorities(cells, allowed)
        best = self.support.best(q, ranks)
        best_values = q[np.arange(len(q)), best]
        supported = ranks > 0
        if self.is_table:
            was_taken = (self.support.counts[cells] > 0) & (cells >= 0)[:, None]
            q[~was_taken] = np.nan
            supported &= was_taken
        if allowed is not None:
            q[~allowed] = np.nan
        recommendation = Recommendation(self.labels, best, q, supported, ~supported.any(axis=1))
        return recommendation, best_values

    def read_mask(self, rows: Any, n: int) -> Mask:
        """A query's `allowed_actions` as `n` rows with a column for each of `labels`.

        The query gives one row for all states or one for each, over all the dataset's actions.
        """
        field = "allowed_actions"
        codebook = Codebook(self.provenance.declared)
        if not len(rows) or np.ndim(rows[0]) == 0:
            rows = [rows]
        try:
            mask = action_mask(field, rows, 1 if len(rows) == 1 else n)
        except InputError:
            declared = listing(sorted(typed_labels(codebook.labels)), _MAX_ACTIONS_LISTED)
            raise InputError(
                f"{field} needs true or false for each of {declared}, in that order: one row, or "
                "a row for each state."
            ) from None
        column_codes = mask_columns(mask.shape[1], codebook)
        by_code = np.zeros((n, len(codebook)), bool)
        by_code[:, column_codes] = mask
        allowed = by_code[:, codebook.codes(self.provenance.labels)]
        has_no_action = np.asarray(~allowed.any(axis=1))
        if has_no_action.any():
            raise InputError(
                f"{field}{in_rows(has_no_action)} allows no action that the data has; allow one "
                f"of {listing(self.labels, _MAX_ACTIONS_LISTED)}."
            )
        return allowed
