"""A log as the next batch of a dataset without a ledger: the last stored steps become its first.

Such are the datasets of release 0.2.0, and those whose episodes have no ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, row_slices
from sparsetd.data.batches import batch_metadata
from sparsetd.data.open_steps import count_open_steps
from sparsetd.data.renumbering import id_order
from sparsetd.data.transitions import LastSteps, Transitions
from sparsetd.errors import InputError
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.timing.extents import extents_of_rows
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.transitions.conversion import Conversion, Counts
from sparsetd.readers.tables.transitions.replay import History
from sparsetd.readers.tables.transitions.stages import Stages
from sparsetd.readers.tables.transitions.step_pairs import count_rows, pair_steps


@dataclass(frozen=True)
class _Resumed:
    """The episodes of earlier batches that a new batch takes up."""

    last_steps: LastSteps
    states: Floats
    """Two rows for each episode: its last step's state, and then the state to carry forward."""


def appended_transitions(
    log: Log, by_default: Mask, stages: Stages, is_resumable: bool
) -> Conversion:
    """Convert a log. `by_default` marks the episodes that the option `ending` terminates."""
    period = stages.period
    previous = stages.previous
    arriving = stages.options.arriving
    earlier = stages.earlier.batches if stages.earlier else ()
    if previous and previous.partial_period:
        raise InputError(
            "The dataset's until fell inside a period, whose rows were left out, so it cannot be "
            "continued. Upload it again."
        )
    states = stages.scan.states
    if is_resumable:
        resume_all = period is not None and stages.until_kind in ("time", "end", "unstated")
        log, states, by_default = _continue_log(
            log, by_default, states, earlier, period, resume_all, stages.scratch
        )
    if period:
        n_steps = sum(batch_metadata(earlier, index).n for index in range(len(earlier)))
        news = log.steps[log.steps.n_rows > 0]
        extents, timing = stages.periods(log, news, by_default, 0, n_other_steps=n_steps)
        is_observed = news.time <= extents.until[news.episode]
        is_kept = History.of(news, extents, period).is_kept
        timing = replace(
            timing, partial_period=is_resumable and (is_observed & ~is_kept).any().item()
        )
    else:
        extents = extents_of_rows(np.bincount(log.steps.episode), log.terminated | by_default)
        timing = stages.timing_of_rows(log)
    first_step = np.zeros(log.n_episodes, int)
    log, states = stages.steps(log, states, extents, first_step, has_lead_in=first_step > 0)
    stages.require_steps(log)
    batch = pair_steps(log, states, stages.roles, arriving, earlier, is_resumable)

    counts = Counts.of(previous)
    n_filled = np.count_nonzero((log.steps.n_rows == 0) & ~log.steps.is_first)
    keeps_open_steps = not (arriving or (previous and previous.lost_last_steps))
    counts = Counts(
        counts.rows + count_rows(log.steps, batch, arriving, stages.scan),
        counts.n_filled + int(n_filled),
        *(count_open_steps(earlier, batch) if keeps_open_steps else (0, 0)),
    )
    return Conversion(batch, counts, timing)


def _continue_log(
    log: Log,
    by_default: Mask,
    states: Floats,
    earlier: Sequence[Transitions],
    period: Period | None,
    resume_all: bool,
    scratch: Scratch,
) -> tuple[Log, Floats, Mask]:
    """The log, its states and `by_default`, with each returning episode's last step put first.

    With `resume_all`, as under one `until` for all, an open episode goes on even if it has no row.
    """
    ids = log.ids if log.has_ids else np.array([""])
    resumed = _find_resumed(earlier, ids, resume_all, has_periods=period is not None)
    if resumed is None:
        return log, states, by_default

    # The episodes of both are numbered afresh, by their ids.
    all_ids = np.union1d(ids, resumed.last_steps.ids)
    order = id_order(all_ids)
    rank = np.argsort(order)
    batch_episodes = rank[np.searchsorted(all_ids, ids)]
    resumed_episodes = rank[np.searchsorted(all_ids, resumed.last_steps.ids)]

    def renumbered(values: Array, fill: float) -> Array:
        all_values = np.full(len(all_ids), fill, values.dtype)
        all_values[batch_episodes] = values
        return all_values

    steps = _as_steps(resumed.last_steps, resumed_episodes, len(states), log.has_times)
    new_steps = replace(log.steps, episode=batch_episodes[log.steps.episode])
    steps = Steps.concatenate([steps, new_steps])
    steps = steps[np.argsort(steps.episode, kind="stable")]
    terminated_episodes = resumed_episodes[resumed.last_steps.terminated]
    was_terminated = np.isin(np.arange(len(all_ids)), terminated_episodes)
    until = log.until
    if until is not None:
        until = renumbered(until, fill=until[0] if resume_all else np.nan)
    log = replace(
        log,
        steps=steps,
        ids=all_ids[order] if log.has_ids else log.ids,
        terminated=renumbered(log.terminated, fill=False) | was_terminated,
        truncated=renumbered(log.truncated, fill=True),
        until=until,
    )
    _require_continuity(log, was_terminated, period)
    return log, _append_states(states, resumed.states, scratch), renumbered(by_default, False)


def _find_resumed(
    earlier: Sequence[Transitions], ids: Array, resume_all: bool, has_periods: bool
) -> _Resumed | None:
    """The latest stored step of each episode in `ids` and, with `resume_all`, of each open one.

    Only a log that `has_periods` resumes episodes outside `ids`, and so must track all of them.
    """
    fields_by_batch: list[list[Array]] = []
    states_by_batch: list[Floats] = []
    seen_ids = np.empty(0, str)
    for index in reversed(range(len(earlier))):
        last_steps = batch_metadata(earlier, index).last_steps
        if last_steps is None or not len(last_steps.ids):
            continue
        last_steps = replace(last_steps, propensities=last_steps.propensities_or_blanks())
        is_latest = ~np.isin(last_steps.ids, seen_ids)
        goes_on = np.isin(last_steps.ids, ids)
        if resume_all:
            goes_on |= ~(last_steps.terminated & last_steps.whole)
        else:
            goes_on[_released_endings(last_steps, is_latest, goes_on)] = True
        is_resumed = is_latest & goes_on
        seen_ids = np.append(seen_ids, last_steps.ids[is_latest if has_periods else is_resumed])
        fields_by_batch.append(
            [getattr(last_steps, field.name)[is_resumed] for field in fields(last_steps)]
        )
        if is_resumed.any():  # Only then are the batch's states opened.
            state_rows = np.column_stack([last_steps.states, last_steps.latest])[is_resumed]
            batch = batch_metadata(earlier, index, whole=True)
            states_by_batch.append(batch.phi.states[state_rows.ravel()])
    if not states_by_batch:
        return None
    last_steps = LastSteps(*map(np.concatenate, zip(*fields_by_batch, strict=True)))
    return _Resumed(last_steps, np.concatenate(states_by_batch))


def _released_endings(last_steps: LastSteps, is_latest: Mask, returns: Mask) -> Indices:
    """The endings that a batch held back in partly observed periods, and that now count.

    They were held back along with the survivors of those periods, so the same share of them comes
    back as of those survivors, the latest first.
    """
    is_held_back = is_latest & ~last_steps.whole
    is_survivor = is_held_back & ~last_steps.terminated
    share = returns[is_survivor].mean() if is_survivor.any() else 0.0
    endings = np.flatnonzero(is_held_back & last_steps.terminated)
    latest_first = endings[np.argsort(-last_steps.times[endings], kind="stable")]
    return latest_first[: round(share * len(endings))]


def _as_steps(last_steps: LastSteps, episodes: Indices, n_states: int, has_times: bool) -> Steps:
    """Stored last steps as steps whose states follow the `n_states` of the new batch."""
    n = len(episodes)
    state_index = n_states + 2 * np.arange(n)
    return Steps(
        episode=episodes,
        time=last_steps.times if has_times else np.full(n, -1.0),  # Just before row 0.
        state_index=state_index,
        latest_index=state_index + 1,
        reward=last_steps.rewards,
        action=last_steps.actions,
        propensity=last_steps.propensities_or_blanks(),
        row_number=np.full(n, -1, np.int32),
        n_rows=np.zeros(n, np.int32),
    )


def _append_states(states: Floats, more_states: Floats, scratch: Scratch) -> Floats:
    blocks = (states[rows] for rows in row_slices(*states.shape))
    stacked = scratch.stack(chain(blocks, [more_states]))
    return stacked.reshape(len(states) + len(more_states), states.shape[1])


def _require_continuity(log: Log, was_terminated: Mask, period: Period | None) -> None:
    """Refuse an id that returns unless its episode was open and its time, or period, moves on."""
    steps = log.steps
    joins = np.flatnonzero((steps.n_rows == 0) & ~steps.is_last)
    old_time = steps.time[joins]
    new_time = steps.time[joins + 1]
    if period:
        origins = old_time if period.origin is None else np.full(len(joins), period.origin)
        moves_on = period.index(new_time, origins) > period.index(old_time, origins)
    else:
        moves_on = new_time > old_time
    can_be_joined = log.has_times or not log.has_ids
    is_valid = moves_on & ~was_terminated[steps.episode[joins]] & can_be_joined
    if is_valid.all():
        return
    i = joins[is_valid.argmin()]
    episode = steps.episode[i]
    if was_terminated[episode]:
        cause = "was terminated in an earlier batch"
    elif not log.has_times:
        cause = "is in an earlier batch, and without a time column nothing shows that it continues"
    else:
        prefix = "the period from " if period else ""
        cause = (
            f"is at time {describe_time(steps.time[i + 1], log.dated)} here, but an earlier batch "
            f"took it as far as {prefix}{describe_time(steps.time[i], log.dated)}"
        )
    raise InputError(
        f"Row {steps.row_number[i + 1]}: {log.describe_episode(episode)} {cause}. Give a new "
        "episode an id of its own, or send the whole log as a new dataset. A dataset that release "
        "0.2.0 began keeps no record of its rows, so it cannot recognise those that it has already."
    )
