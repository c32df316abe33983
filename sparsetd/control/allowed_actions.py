"""Action masks for both ends of each transition, from uploads that may give only one end."""

from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.control.state_space import StateSpace
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError

_MAX_UNKNOWN_FRACTION = 0.25
"""An unknown next mask allows everything. More of them would let forbidden actions bias Q."""


def action_masks(
    batches: Sequence[Transitions],
    states: StateSpace,
    next_row: Indices,
    terminated: Mask,
    codes: list[int],
) -> Mask | None:
    """The allowed actions in each row's state, then in each next state; None if there is no mask.

    There is a column for each of the action `codes`. An action that was taken counts as allowed.
    """
    decisions = [batch.decisions for batch in batches if batch.decisions]
    if all(batch.allowed is None and batch.next_allowed is None for batch in decisions):
        return None
    n_rows = len(next_row)
    masks = np.ones((2, n_rows, max(codes) + 1), bool)
    allowed, next_allowed = masks
    next_unknown = np.zeros(n_rows, bool)
    start = 0
    for batch in decisions:
        rows = slice(start, start + len(batch.actions))
        _copy_mask(batch.allowed, allowed[rows])
        _copy_mask(batch.next_allowed, next_allowed[rows])
        next_unknown[rows] = batch.allowed is not None and batch.next_allowed is None
        start = rows.stop

    # Consecutive rows of an episode describe the same decision, so both masks apply to it.
    has_next_row = next_row != np.arange(n_rows)
    next_allowed[has_next_row] &= allowed[next_row[has_next_row]]
    allowed[next_row[has_next_row]] = next_allowed[has_next_row]
    allowed[np.arange(n_rows), np.concatenate([batch.actions for batch in decisions])] = True
    _fill_from_other_rows(allowed, next_allowed, next_unknown & ~has_next_row & ~terminated, states)
    return masks.reshape(2 * n_rows, -1)[:, codes]


def _copy_mask(source: Mask | None, target: Mask) -> None:
    """Copy a batch's mask, which forbids any action that was first seen in a later batch."""
    if source is not None:
        width = source.shape[1]
        target[:, :width] = source[:, : target.shape[1]]
        target[:, width:] = False


def _fill_from_other_rows(
    allowed: Mask, next_allowed: Mask, unknown: Mask, states: StateSpace
) -> None:
    """Give each `unknown` row the mask of some row that starts in its next state."""
    row_of_state = np.full(len(states), -1)
    row_of_state[states.current] = np.arange(len(allowed))
    source_rows = row_of_state[states.next]
    has_source = source_rows >= 0
    filled = unknown & has_source
    next_allowed[filled] = allowed[source_rows[filled]]
    unknown_fraction = np.mean(unknown & ~has_source)
    if unknown_fraction > _MAX_UNKNOWN_FRACTION:
        raise InputError(
            f"allowed_actions does not show what is allowed after {unknown_fraction:.0%} of the "
            "rows, since no row starts there; upload next_allowed_actions too."
        )
