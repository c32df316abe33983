"""Which batches can be merged without changing any result."""

from collections.abc import Sequence

import numpy as np

from sparsetd.data.merging import latest_steps
from sparsetd.data.transitions import Transitions


def can_merge(batches: Sequence[Transitions]) -> bool:
    """Whether one batch can say all that these do. It reads only their metadata."""
    id_kinds = {
        batch.episodes.ids.dtype.kind if len(batch.episodes.ids) else None
        for batch in batches
        if batch.n
    }
    forms = set(map(_form, batches))
    mask_widths = {
        mask.shape[1]
        for batch in batches
        if batch.decisions
        for mask in (batch.decisions.allowed, batch.decisions.next_allowed)
        if mask is not None
    }
    are_alike = max(len(id_kinds), len(forms), len(mask_widths)) == 1
    return are_alike and not _pools_held_back_endings(batches)


def _form(batch: Transitions) -> tuple[bool, bool, bool]:
    """What a batch lacks that no filling can stand for: actions, next states' masks, last steps."""
    decisions = batch.decisions
    next_unknown = decisions and decisions.allowed is not None and decisions.next_allowed is None
    return decisions is None, bool(next_unknown), batch.last_steps is None


def _pools_held_back_endings(batches: Sequence[Transitions]) -> bool:
    """Whether endings still wait in partly observed periods, and several batches have such periods.

    Without a ledger, an append releases a batch's endings as that batch's survivors return.
    """
    parts = [batch.last_steps for batch in batches if batch.last_steps and not batch.ledger]
    if not any((part.terminated & ~part.whole).any() for part in parts):
        return False
    latest = latest_steps(parts)
    held_back = latest[~np.concatenate([part.whole for part in parts])[latest]]
    part_of_step = np.repeat(np.arange(len(parts)), [len(part.times) for part in parts])
    has_endings = np.concatenate([part.terminated for part in parts])[held_back].any()
    return bool(has_endings) and len(np.unique(part_of_step[held_back])) > 1
