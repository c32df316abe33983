"""Writing a batch's ledger, and the counts of the whole log that follow from it."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, row_slices
from sparsetd.data.entries import constant
from sparsetd.data.layout import Reading, Rows, Withdrawn
from sparsetd.data.ledger import LoggedEpisodes, LoggedRows, Withdrawals
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import RowView
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.timing.extents import Extents
from sparsetd.readers.tables.transitions.conversion import Counts
from sparsetd.readers.tables.transitions.replay import Replay


def logged_rows(replay: Replay, serials: Indices, carried: Indices) -> LoggedRows:
    """The entries of the rows to record, before blanks in the `carried` columns are filled."""
    steps = replay.recorded
    n_features = replay.states.shape[1]
    blanks = constant(np.zeros(-(-n_features // 8), np.uint8), len(steps))
    if len(carried):
        blanks = blanks.copy()
        is_carried = np.isin(np.arange(n_features), carried)
        for block in row_slices(len(steps), n_features):
            is_blank = np.isnan(replay.states[steps.state_index[block]])
            blanks[block] = np.packbits(is_blank & is_carried, axis=1)
    return LoggedRows(
        serial=serials.astype(np.int32)[steps.episode],
        position=replay.positions.astype(np.int32),
        time=steps.time,
        state=steps.state_index,
        blanks=blanks,
        reward=steps.reward,
        action=steps.action,
        propensity=steps.propensity,
    )


def number_episodes(
    batch: Transitions,
    replay: Replay,
    before: LoggedEpisodes,
    extents: Extents,
    n_numbered: int,
    arriving: bool,
) -> tuple[Transitions, Indices]:
    """The batch with its episodes numbered through the dataset, and each episode's number.

    One that restarts at its first step has lost all its transitions, and so counts as new.
    """
    episodes = batch.episodes
    has_rows = (
        n_transitions(extents.n_steps, extents.ends & extents.whole, arriving) > replay.first_step
    )
    numbers = np.where(replay.first_step > 0, before.number, -1)
    is_new = has_rows & (numbers < 0)
    numbers[is_new] = n_numbered + np.arange(np.count_nonzero(is_new))
    if not n_numbered:  # The batch numbers them so already.
        return batch, numbers
    episodes = replace(
        episodes,
        number=numbers[has_rows][episodes.number],
        step=episodes.step + replay.first_step[has_rows][episodes.number],
        starts=episodes.starts[is_new[has_rows]],
        total=n_numbered + int(np.count_nonzero(is_new)),
    )
    return replace(batch, episodes=episodes), numbers


def n_transitions(n_steps: Indices, is_terminal: Mask, arriving: bool) -> Indices:
    """How many transitions episodes of so many steps have, open steps aside."""
    return np.asarray(np.maximum(n_steps - 1 + (is_terminal & (not arriving)), 0))


def logged_episodes(
    replay: Replay,
    before: LoggedEpisodes,
    extents: Extents,
    by_default: Mask,
    numbers: Indices,
    is_open: Mask,
    arriving: bool,
) -> LoggedEpisodes:
    """The new entries of the replayed episodes."""
    history = replay.history
    rows = history.rows

    def count(is_counted: Mask) -> Indices:
        return np.bincount(rows.episode[is_counted], minlength=len(before))

    n_used_steps = n_transitions(extents.n_steps, extents.ends & extents.whole, arriving) + is_open
    is_first = rows.is_first
    shares_step = ~is_first
    shares_step[1:] &= history.step[1:] == history.step[:-1]
    n_rows = np.bincount(rows.episode)
    n_after_until = count(~history.is_kept)
    n_steps_with_rows = n_rows - n_after_until - count(history.is_kept & shares_step)
    return LoggedEpisodes(
        serial=before.serial,
        id=replay.log.ids if replay.log.has_ids else np.array([""]),
        first_time=rows.time[is_first],
        last_time=rows.time[rows.is_last],
        until=extents.stated,
        terminated=replay.log.terminated,
        terminated_by_default=by_default,
        n_steps=extents.n_steps,
        ends=extents.ends,
        whole=extents.whole,
        is_open=is_open,
        number=numbers,
        n_rows=n_rows,
        n_unused=count(history.is_kept & (history.step >= n_used_steps[rows.episode])),
        n_after_until=n_after_until,
        n_filled=extents.n_steps - n_steps_with_rows,
    )


def withdrawals(
    before: LoggedEpisodes, first_step: Indices, n_stored: int, arriving: bool
) -> tuple[Withdrawals, Withdrawn]:
    """The stored transitions from each episode's `first_step` on, and their counts."""
    is_terminal = before.ends & before.whole
    counts = n_transitions(before.n_steps, is_terminal, arriving) - first_step
    episode = np.repeat(np.arange(len(before)), counts)
    step = np.arange(len(episode)) + (first_step - np.cumsum(counts) + counts)[episode]
    return Withdrawals(before.number[episode], step, np.full(len(step), n_stored)), Withdrawn(
        n_transitions=len(episode),
        n_terminated=int(np.count_nonzero(is_terminal & (counts > 0))),
        n_episodes=int(np.count_nonzero((first_step == 0) & (counts > 0))),
    )


def dataset_counts(
    before: LoggedEpisodes,
    after: LoggedEpisodes,
    scan: Scan,
    n_repeated: int,
    previous: Reading | None,
) -> Counts:
    """The counts of the whole log, given those before and the entries that change."""
    old = _totals(before)
    change = {name: total - old[name] for name, total in _totals(after).items()}
    counts = Counts.of(previous)
    rows = counts.rows
    change |= {"empty": scan.n_empty, "incomplete": scan.n_incomplete}
    # Such rows cannot be told apart, but a table that has all the others has these too.
    if n_repeated == rows.total - rows.empty - rows.incomplete:
        change["empty"] = max(scan.n_empty - rows.empty, 0)
        change["incomplete"] = max(scan.n_incomplete - rows.incomplete, 0)
    n_filled = counts.n_filled + change.pop("n_filled")
    n_open_steps = counts.n_open_steps + change.pop("n_open_steps")
    n_open_episodes = counts.n_open_episodes + change.pop("n_open_episodes")
    rows += Rows(total=sum(change.values()), **change)
    rows = rows.model_copy(update={"repeated": n_repeated})
    return Counts(rows, n_filled, n_open_steps, n_open_episodes, counts.withdrawn)


def _totals(episodes: LoggedEpisodes) -> dict[str, int]:
    has_one_step = episodes.n_steps == 1
    counts: dict[str, Array] = {
        "used": episodes.n_rows - episodes.n_unused - episodes.n_after_until,
        "successor_only": episodes.n_unused[~has_one_step],
        "alone": episodes.n_unused[has_one_step],
        "after_until": episodes.n_after_until,
        "n_filled": episodes.n_filled,
        "n_open_steps": episodes.is_open,
        "n_open_episodes": episodes.is_open[has_one_step],
    }
    return {name: int(each.sum()) for name, each in counts.items()}


def with_row_states(
    batch: Transitions, rows: LoggedRows, row_states: Floats, scratch: Scratch
) -> tuple[Transitions, LoggedRows]:
    """The batch and the rows with one matrix, of just the states that either points to."""
    last = batch.last_steps
    assert last is not None
    step_states = batch.phi.states
    is_shared = step_states is row_states
    if is_shared and len(rows) == len(row_states):
        return batch, rows
    offset = 0 if is_shared else len(step_states)
    pointers = [batch.phi.rows, batch.phi_next.rows, last.states, last.latest, rows.state + offset]
    is_used = np.zeros(offset + len(row_states), bool)
    is_used[np.concatenate(pointers)] = True
    parts = (
        (step_states, np.flatnonzero(is_used[:offset])),
        (row_states, np.flatnonzero(is_used[offset:])),
    )
    blocks = (each[used[block]] for each, used in parts for block in row_slices(len(used), batch.k))
    states = scratch.stack(blocks).reshape(np.count_nonzero(is_used), batch.k)
    new_index = np.cumsum(is_used) - 1
    departures, arrivals, last_states, latest, logged = (new_index[each] for each in pointers)
    batch = replace(
        batch,
        phi=RowView(states, departures),
        phi_next=RowView(states, arrivals),
        last_steps=replace(last, states=last_states, latest=latest),
    )
    return batch, replace(rows, state=logged)
