"""A log's batches as they stand now: without what later batches withdrew or carried further."""

import functools
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.data.batches import batch_metadata, converted_each
from sparsetd.data.cutting import kept_decisions, kept_episodes
from sparsetd.data.layout import Data
from sparsetd.data.ledger import Withdrawals, ranks_among_equals
from sparsetd.data.transitions import LastSteps, Transitions
from sparsetd.data.views import RowView


def settled(data: Data) -> Data:
    """`settled_batches` for a whole dataset."""
    return Data(settled_batches(data.batches), data.layout)


def settled_batches(batches: Sequence[Transitions]) -> Sequence[Transitions]:
    """The batches with only the transitions that stand, and each episode's latest last step.

    They have no ledger, so they can be neither extended nor settled a second time.
    """
    if not batches or batch_metadata(batches, 0).ledger is None:
        return batches
    metadata = [batch_metadata(batches, index) for index in range(len(batches))]
    withdrawals = Withdrawals.concatenate([b.ledger.withdrawals for b in metadata if b.ledger])
    latest = _latest_last_steps(metadata)
    if not len(withdrawals):
        return converted_each(batches, [functools.partial(_with_last_steps, m) for m in latest])

    numbers = np.concatenate([batch.episodes.number for batch in metadata]).astype(int)
    steps = np.concatenate([batch.episodes.step for batch in metadata])
    batch_starts = np.cumsum([batch.n for batch in metadata])[:-1]
    standing = np.split(standing_rows(numbers, steps, withdrawals), batch_starts)
    has_rows = np.zeros(metadata[-1].episodes.total, bool)
    for batch, stands in zip(metadata, standing, strict=True):
        has_rows[batch.episodes.number[stands]] = True
    n_kept_before = np.append(0, np.cumsum(has_rows))
    conversions = [
        functools.partial(_with_rows, stands, is_latest, n_kept_before)
        for stands, is_latest in zip(standing, latest, strict=True)
    ]
    return converted_each(batches, conversions)


def n_withdrawals(batches: Sequence[Transitions]) -> int:
    """How many transitions of these batches no longer stand."""
    if not batches or batch_metadata(batches, 0).ledger is None:
        return 0
    ledgers = (batch_metadata(batches, index).ledger for index in range(len(batches)))
    return sum(len(ledger.withdrawals) for ledger in ledgers if ledger)


def standing_rows(numbers: Indices, steps: Indices, withdrawals: Withdrawals) -> Mask:
    """Which of the transitions with these episode numbers and steps are not withdrawn."""
    stride = int(steps.max()) + 1
    keys = numbers * stride + steps
    withdrawn_keys, counts = np.unique(
        withdrawals.number * stride + withdrawals.step, return_counts=True
    )
    rows = np.flatnonzero(np.isin(keys, withdrawn_keys))
    stands = np.ones(len(keys), bool)
    n_withdrawn = counts[np.searchsorted(withdrawn_keys, keys[rows])]
    stands[rows] = ranks_among_equals(keys[rows]) >= n_withdrawn
    return stands


def _latest_last_steps(metadata: list[Transitions]) -> list[Mask]:
    """For each batch, which of its last steps are of episodes that no later batch took up."""
    later_ids: set[str] = set()
    masks = []
    for index in reversed(range(len(metadata))):
        batch = metadata[index]
        assert batch.last_steps is not None
        assert batch.ledger is not None
        ids = batch.last_steps.ids
        is_latest = np.ones(len(ids), bool)
        if later_ids:
            is_latest = np.array([each not in later_ids for each in ids.tolist()], bool)
        masks.append(is_latest)
        if index:
            later_ids.update(batch.ledger.episodes.id.tolist())
    return masks[::-1]


def _with_last_steps(is_latest: Mask, batch: Transitions) -> Transitions:
    arrays = (getattr(batch.last_steps, field.name) for field in fields(LastSteps))
    kept: list[Any] = [array if array is None else array[is_latest] for array in arrays]
    return replace(batch, last_steps=LastSteps(*kept), ledger=None)


def _with_rows(
    stands: Mask, is_latest: Mask, n_kept_before: Indices, batch: Transitions
) -> Transitions:
    rows = np.flatnonzero(stands)
    episodes = batch.episodes
    ids = np.zeros(episodes.total, episodes.ids.dtype)
    if len(episodes.ids):
        ids[episodes.number[episodes.ends]] = episodes.ids
    standing = kept_episodes(episodes, rows, n_kept_before, ids)
    return replace(
        _with_last_steps(is_latest, batch),
        phi=RowView(batch.phi.states, batch.phi.rows[rows]),
        phi_next=RowView(batch.phi.states, batch.phi_next.rows[rows]),
        rewards=batch.rewards[rows],
        terminated=batch.terminated[rows],
        episodes=standing if len(episodes.ids) else replace(standing, ids=episodes.ids),
        decisions=batch.decisions and kept_decisions(batch.decisions, rows),
    )
