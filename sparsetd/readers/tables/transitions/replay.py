"""The part of a log that a batch works out: the episodes that change, from where they do.

Each restarts at the step before the first that changes, since the transition from there leads to a
new state. Its stored rows from that step on are read again together with the new ones, by the same
code as one upload of them all.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, row_slices
from sparsetd.data.ledger import LoggedEpisodes, LoggedRows
from sparsetd.readers.tables.rows.steps import Log, Steps, last_true_index
from sparsetd.readers.tables.timing.extents import Extents
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.transitions.outlines import Outline
from sparsetd.readers.tables.transitions.stages import Stages
from sparsetd.readers.tables.transitions.stored_log import StoredLog


@dataclass(frozen=True)
class History:
    """All rows so far of the episodes that change."""

    rows: Steps
    position: Indices
    """For each row, how many of its episode come before it."""
    step: Indices
    """For each row, the step that it falls in."""
    is_kept: Mask
    """For each row, whether `until` leaves it in."""

    @classmethod
    def of(cls, rows: Steps, extents: Extents, period: Period | None) -> History:
        position = np.arange(len(rows))
        position -= last_true_index(rows.is_first)
        if period is None:
            return cls(rows, position, position, np.ones(len(rows), bool))
        index = period.index(rows.time, extents.origin[rows.episode])
        step = index - extents.first_period[rows.episode]
        is_observed = rows.time <= extents.until[rows.episode]
        is_kept = is_observed & (step < extents.n_steps[rows.episode])
        # A row far beyond `until` may lie more periods away than an integer can count.
        capped = np.minimum(step, extents.n_steps[rows.episode]).astype(int)
        return cls(rows, position, capped, is_kept)


@dataclass(frozen=True)
class Replay:
    """The rows to turn into transitions. Other arrays have an entry for each episode."""

    log: Log
    states: Floats
    history: History
    first_step: Indices
    """The step at which each episode restarts."""
    has_lead_in: Mask
    """Whether an earlier row stands in the period before that, only to be carried forward."""
    recorded: Steps
    """The steps of `log` that the ledger must record: from each episode's first new row on."""
    positions: Indices
    """For each of `recorded`, how many rows of its episode come before it."""

    @classmethod
    def of_first_batch(
        cls, log: Log, states: Floats, extents: Extents, period: Period | None
    ) -> Replay:
        history = History.of(log.steps, extents, period)
        return cls(
            log=log,
            states=states,
            history=history,
            first_step=np.zeros(log.n_episodes, int),
            has_lead_in=np.zeros(log.n_episodes, bool),
            recorded=log.steps,
            positions=history.position,
        )


def changed_episodes(outline: Outline, extents: Extents) -> Indices:
    """Those that the table has news of, or that are now watched further."""
    before = outline.before
    moved = (extents.n_steps != before.n_steps) | (extents.whole != before.whole)
    until_moved = ~np.isnan(extents.stated) & (extents.stated != before.until)
    may_gain_rows = until_moved & (before.n_after_until > 0)
    return np.flatnonzero(outline.has_news | moved | (extents.ends != before.ends) | may_gain_rows)


def replay_changes(
    outline: Outline, changed: Indices, extents: Extents, stored: StoredLog, stages: Stages
) -> Replay:
    """The replay of the `changed` episodes of an outline, whose `extents` are given."""
    period = stages.period
    table_states = stages.scan.states
    before = outline.before[changed]
    old_rows = stored.rows(before.serial[before.n_rows > 0])
    news = replace(outline.news, episode=np.searchsorted(changed, outline.news.episode))
    rows, old_index = _merge(old_rows, before, news, outline.replaced)
    history = History.of(rows, extents, period)
    first_step = _first_steps(history, before, extents, stages.options.arriving)

    is_new = rows.row_number >= 0
    is_recorded = is_new[last_true_index(is_new | rows.is_first)]
    is_replayed = history.step >= first_step[rows.episode]
    is_lead_in = np.zeros(len(rows), bool)
    if period:
        is_lead_in = ~is_replayed & (rows.is_last | np.roll(is_replayed, -1))
        lead_in_period = extents.first_period + first_step - 1
        lead_in_time = period.start(lead_in_period, extents.origin)[rows.episode]
        last_action = rows.action[last_true_index(rows.is_first | (rows.action >= 0))]
        rows = replace(
            rows,
            time=np.where(is_lead_in, lead_in_time, rows.time),
            action=np.where(is_lead_in, last_action, rows.action),
        )
    picks = np.flatnonzero(is_replayed | is_lead_in)

    def read_states(block: slice) -> Floats:
        chosen = picks[block]
        states = np.empty((len(chosen), table_states.shape[1]))
        states[is_new[chosen]] = table_states[rows.state_index[chosen[is_new[chosen]]]]
        is_old = ~is_new[chosen]
        old = chosen[is_old]
        states[is_old] = stored.states(old_rows[old_index[old]], is_filled=is_lead_in[old])
        return states

    shape = len(picks), table_states.shape[1]
    states = stages.scratch.stack(map(read_states, row_slices(*shape))).reshape(shape)
    index = np.arange(len(picks))
    log = replace(
        outline.log,
        steps=replace(rows[picks], state_index=index, latest_index=index),
        ids=outline.log.ids[changed] if outline.log.has_ids else outline.log.ids,
        terminated=outline.log.terminated[changed],
        truncated=outline.log.truncated[changed],
        until=None if outline.log.until is None else outline.log.until[changed],
    )
    return Replay(
        log=log,
        states=states,
        history=history,
        first_step=first_step,
        has_lead_in=(first_step > 0) & (period is not None),
        recorded=log.steps[is_recorded[picks]],
        positions=history.position[is_recorded],
    )


def _merge(
    old_rows: LoggedRows, before: LoggedEpisodes, news: Steps, replaced: Indices
) -> tuple[Steps, Indices]:
    """Stored and new rows in order, and each one's index in `old_rows`, or −1."""
    n_old = len(old_rows)
    no_index = np.full(n_old, -1, np.int32)
    old_steps = Steps(
        episode=np.repeat(np.arange(len(before)), before.n_rows),
        time=old_rows.time,
        state_index=no_index,
        latest_index=no_index,
        reward=old_rows.reward,
        action=old_rows.action,
        propensity=old_rows.propensity,
        row_number=no_index,
        n_rows=np.ones(n_old, np.int32),
    )
    rows = Steps.concatenate([old_steps, news])
    first_old_row = np.cumsum(before.n_rows) - before.n_rows
    completes = replaced >= 0
    sources = np.arange(n_old)
    completed = first_old_row[news.episode[completes]] + replaced[completes]
    sources[completed] = n_old + np.flatnonzero(completes)
    sources = np.append(sources, n_old + np.flatnonzero(~completes))
    order = np.lexsort((rows.time[sources], rows.episode[sources]))
    return rows[sources[order]], np.where(order < n_old, order, -1)


def _first_steps(
    history: History, before: LoggedEpisodes, extents: Extents, arriving: bool
) -> Indices:
    """For each episode, the step before the first one that changes."""
    rows = history.rows
    was_kept = history.position < (before.n_rows - before.n_after_until)[rows.episode]
    changes = (rows.row_number >= 0) | ~was_kept | ~history.is_kept
    # Under `arriving` it is the transition into the last step that is marked as terminated.
    first_change = np.minimum(
        before.n_steps - (before.ends & arriving), extents.n_steps - (extents.ends & arriving)
    )
    np.minimum.at(first_change, rows.episode[changes], history.step[changes])
    return np.asarray(np.maximum(first_change - 1, 0))
