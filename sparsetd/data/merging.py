"""Consecutive batches as one, so that a long feed is read in a few pieces.

Rows keep their order, their episodes' numbers and their steps. Of an episode's last steps only the
latest is kept, as in one upload.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, Matrix, dense, stack
from sparsetd.data.episodes import Episodes, shared_ids
from sparsetd.data.renumbering import id_order
from sparsetd.data.transitions import Decisions, LastSteps, Transitions, unless_all_blank
from sparsetd.data.views import LazyMatrix, RowView


def can_merge(batches: Sequence[Transitions]) -> bool:
    """Whether one batch can say all that these do. It reads only their metadata."""
    id_kinds = {
        batch.episodes.ids.dtype.kind if len(batch.episodes.ids) else None
        for batch in batches
        if batch.n
    }
    forms = set(map(_form, batches))
    return len(id_kinds) <= 1 and len(forms) == 1 and not _pools_held_back_endings(batches)


def merge_batches(batches: Sequence[Transitions]) -> Transitions:
    """The rows of consecutive batches that `can_merge`, as one batch."""
    phi, phi_next = _merged_states(batches)
    decisions = [batch.decisions for batch in batches if batch.decisions]
    merged = Transitions(
        phi=phi,
        phi_next=phi_next,
        rewards=_joined(batches, "rewards"),
        terminated=_joined(batches, "terminated"),
        episodes=_merged_episodes([batch.episodes for batch in batches]),
        decisions=_merged_decisions(decisions) if decisions else None,
    )
    if batches[0].last_steps is None:
        return merged
    return replace(merged, last_steps=_merged_last_steps(batches, merged))


def with_distinct_ids(batch: Transitions) -> Transitions:
    """The batch with only the latest episode of each id among its `ends`, for an append to find.

    Outside a log, a later batch may use an id again, and so a merged batch may have it twice.
    """
    episodes = batch.episodes
    if not len(episodes.ids):
        return batch
    latest = _last_occurrences(episodes.ids)
    episodes = replace(episodes, ends=episodes.ends[latest], ids=episodes.ids[latest])
    return replace(batch, episodes=episodes)


def _form(batch: Transitions) -> tuple[bool, bool, bool]:
    """What a batch lacks that no filling can stand for: actions, next states' masks, last steps."""
    decisions = batch.decisions
    next_unknown = decisions and decisions.allowed is not None and decisions.next_allowed is None
    return decisions is None, bool(next_unknown), batch.last_steps is None


def _merged_states(batches: Sequence[Transitions]) -> tuple[Matrix, Matrix]:
    if not all(isinstance(batch.phi, RowView) for batch in batches):
        phi = _stacked([batch.phi for batch in batches])
        return phi, _stacked([batch.phi_next for batch in batches])
    states = np.concatenate([batch.phi.states for batch in batches])
    counts = _state_counts(batches)
    rows = _shifted([batch.phi.rows for batch in batches], counts)
    next_rows = _shifted([batch.phi_next.rows for batch in batches], counts)
    return RowView(states, rows), RowView(states, next_rows)


def _merged_episodes(parts: Sequence[Episodes]) -> Episodes:
    counts = [len(part.number) for part in parts]
    number = _joined(parts, "number")
    ends = _shifted([part.ends for part in parts], counts)
    latest = _last_occurrences(number[ends])
    ids = [part.ids for part in parts if len(part.ids)]
    return Episodes(
        number=number,
        step=_joined(parts, "step"),
        starts=_shifted([part.starts for part in parts], counts),
        ends=ends[latest],
        ids=np.concatenate(ids)[latest] if ids else parts[0].ids,
        total=parts[-1].total,
    )


def _merged_decisions(parts: Sequence[Decisions]) -> Decisions:
    counts = [len(part.actions) for part in parts]
    return Decisions(
        actions=_joined(parts, "actions"),
        next_actions=_joined(parts, "next_actions"),
        allowed=_merged_masks([part.allowed for part in parts], counts),
        next_allowed=_merged_masks([part.next_allowed for part in parts], counts),
        propensities=_merged_propensities([part.propensities for part in parts], counts),
    )


def _merged_last_steps(batches: Sequence[Transitions], merged: Transitions) -> LastSteps:
    parts = [batch.last_steps for batch in batches if batch.last_steps]
    counts = [len(part.times) for part in parts]
    kept = _latest_steps(parts)
    ids = _joined(parts, "ids")
    ids = ids[kept] if len(ids) else ids
    states = _shifted([part.states for part in parts], _state_counts(batches))[kept]
    # A batch may repeat a last step with a copy of its state. Readers find the step's episode by
    # the transition that leads to that very row of the states.
    picks, episodes = shared_ids(ids, merged.episodes.ids)
    states[picks] = merged.phi_next.rows[merged.episodes.ends[episodes]]
    propensities = _merged_propensities([part.propensities for part in parts], counts)
    return LastSteps(
        ids=ids,
        times=_joined(parts, "times")[kept],
        states=states,
        latest=_shifted([part.latest for part in parts], _state_counts(batches))[kept],
        rewards=_joined(parts, "rewards")[kept],
        actions=_joined(parts, "actions")[kept],
        terminated=_joined(parts, "terminated")[kept],
        whole=_joined(parts, "whole")[kept],
        propensities=None if propensities is None else unless_all_blank(propensities[kept]),
    )


def _latest_steps(parts: Sequence[LastSteps]) -> Indices:
    """The position among all last steps of each episode's latest, in the order of their ids."""
    ids = _joined(parts, "ids")
    if not len(ids):
        return np.arange(sum(len(part.times) for part in parts))
    latest = _last_occurrences(ids)
    return latest[id_order(ids[latest])]


def _pools_held_back_endings(batches: Sequence[Transitions]) -> bool:
    """Whether endings still wait in partly observed periods, and several batches have such periods.

    An append releases a batch's endings as the survivors of that same batch return.
    """
    parts = [batch.last_steps for batch in batches if batch.last_steps]
    if not any((part.terminated & ~part.whole).any() for part in parts):
        return False
    latest = _latest_steps(parts)
    held_back = latest[~_joined(parts, "whole")[latest]]
    part_of_step = np.repeat(np.arange(len(parts)), [len(part.times) for part in parts])
    has_endings = _joined(parts, "terminated")[held_back].any()
    return bool(has_endings) and len(np.unique(part_of_step[held_back])) > 1


def _merged_masks(masks: Sequence[Mask | None], counts: list[int]) -> Mask | None:
    """A batch allows every action that it has no column for."""
    widths = [mask.shape[1] for mask in masks if mask is not None]
    if not widths:
        return None
    blocks = [np.ones((n, max(widths)), bool) for n in counts]
    for block, mask in zip(blocks, masks, strict=True):
        if mask is not None:
            block[:, : mask.shape[1]] = mask
    return np.concatenate(blocks)


def _merged_propensities(parts: Sequence[Floats | None], counts: list[int]) -> Floats | None:
    pairs = zip(parts, counts, strict=True)
    filled = [np.full(n, np.nan) if part is None else part for part, n in pairs]
    return unless_all_blank(np.concatenate(filled))


def _stacked(matrices: list[Matrix]) -> Matrix:
    return stack([dense(each) if isinstance(each, LazyMatrix) else each for each in matrices])


def _state_counts(batches: Sequence[Transitions]) -> list[int]:
    return [len(batch.phi.states) for batch in batches]


def _joined(parts: Sequence[Any], field: str) -> Array:
    return np.concatenate([getattr(part, field) for part in parts])


def _shifted(positions: Sequence[Indices], counts: list[int]) -> Indices:
    """Positions within parts of `counts` items each, as positions among the items of all."""
    offsets = np.cumsum([0, *counts[:-1]])
    return np.concatenate(positions) + np.repeat(offsets, [len(each) for each in positions])


def _last_occurrences(values: Array) -> Indices:
    """The last position of each distinct value, in the order of the values."""
    _, from_end = np.unique(values[::-1], return_index=True)
    return len(values) - 1 - from_end
