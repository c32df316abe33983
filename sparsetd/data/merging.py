"""Consecutive batches as one, so that a long feed is read in a few pieces.

Rows keep their order, their episodes' numbers and their steps. Of an episode's last steps only the
latest is kept, as in one upload. Withdrawn transitions stay, with their withdrawals.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, Matrix, dense, stack
from sparsetd.data.episodes import Episodes, is_among
from sparsetd.data.ledger import Ledger, LoggedEpisodes, LoggedRows, Withdrawals
from sparsetd.data.renumbering import id_order
from sparsetd.data.transitions import Decisions, LastSteps, Transitions, unless_all_blank
from sparsetd.data.views import LazyMatrix, RowView


def merge_batches(batches: Sequence[Transitions]) -> Transitions:
    """The rows of consecutive batches that pass `mergeable.can_merge`, as one batch."""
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
    ledger = _merged_ledger(batches)
    return replace(merged, last_steps=_merged_last_steps(batches, ledger), ledger=ledger)


def with_distinct_ids(batch: Transitions) -> Transitions:
    """The batch with only the latest episode of each id among its `ends`, for an append to find.

    Outside a log, a later batch may use an id again, and so a merged batch may have it twice.
    """
    episodes = batch.episodes
    if (episodes.ids[1:] > episodes.ids[:-1]).all():
        return batch
    latest = _last_occurrences(episodes.ids)
    episodes = replace(episodes, ends=episodes.ends[latest], ids=episodes.ids[latest])
    return replace(batch, episodes=episodes)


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


def _merged_last_steps(batches: Sequence[Transitions], ledger: Ledger | None) -> LastSteps:
    parts = [batch.last_steps for batch in batches if batch.last_steps]
    counts = [len(part.times) for part in parts]
    kept = latest_steps(parts)
    ids = _joined(parts, "ids")
    if ledger:  # A later batch may have left an episode with no step at all.
        kept = kept[~is_among(ids[kept], ledger.episodes.id[ledger.episodes.n_steps == 0])]
    propensities = _merged_propensities([part.propensities for part in parts], counts)
    return LastSteps(
        ids=ids[kept] if len(ids) else ids,
        times=_joined(parts, "times")[kept],
        states=_shifted([part.states for part in parts], _state_counts(batches))[kept],
        latest=_shifted([part.latest for part in parts], _state_counts(batches))[kept],
        rewards=_joined(parts, "rewards")[kept],
        actions=_joined(parts, "actions")[kept],
        terminated=_joined(parts, "terminated")[kept],
        whole=_joined(parts, "whole")[kept],
        propensities=None if propensities is None else unless_all_blank(propensities[kept]),
    )


def _merged_ledger(batches: Sequence[Transitions]) -> Ledger | None:
    ledgers = [batch.ledger for batch in batches if batch.ledger]
    if not ledgers:
        return None
    rows = LoggedRows.concatenate([ledger.rows for ledger in ledgers])
    states = _shifted([ledger.rows.state for ledger in ledgers], _state_counts(batches))
    episodes = LoggedEpisodes.concatenate([ledger.episodes for ledger in ledgers])
    return Ledger(
        rows=replace(rows, state=states),
        episodes=episodes[_last_occurrences(episodes.serial)],
        withdrawals=Withdrawals.concatenate([ledger.withdrawals for ledger in ledgers]),
    )


def latest_steps(parts: Sequence[LastSteps]) -> Indices:
    """The position among all last steps of each episode's latest, in the order of their ids."""
    ids = _joined(parts, "ids")
    if not len(ids):
        return np.arange(sum(len(part.times) for part in parts))
    latest = _last_occurrences(ids)
    return latest[id_order(ids[latest])]


def _merged_masks(masks: Sequence[Mask | None], counts: list[int]) -> Mask | None:
    widths = [mask.shape[1] for mask in masks if mask is not None]
    if not widths:
        return None
    pairs = zip(masks, counts, strict=True)
    return np.concatenate([np.ones((n, widths[0]), bool) if m is None else m for m, n in pairs])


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
    shifts = np.repeat(offsets, [len(each) for each in positions])
    return np.asarray(np.concatenate(positions) + shifts)


def _last_occurrences(values: Array) -> Indices:
    """The last position of each distinct value, in the order of the values."""
    _, from_end = np.unique(values[::-1], return_index=True)
    return len(values) - 1 - from_end
