"""A table's episodes joined to the dataset's, in outline: first row, last row and ending.

That is all that censoring depends on, so it can be worked out for the whole dataset as one upload
would, without reading its rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask
from sparsetd.data.entries import constant
from sparsetd.data.episodes import shared_ids
from sparsetd.data.ledger import LoggedEpisodes
from sparsetd.data.renumbering import id_order
from sparsetd.errors import InputError
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.timing.intervals import JOIN_TOLERANCE
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.until import UntilKind
from sparsetd.readers.tables.transitions.repeats import Repeats, find_repeats
from sparsetd.readers.tables.transitions.stored_log import StoredLog, entries_or_blanks


@dataclass(frozen=True)
class Outline:
    """The arrays have an entry for each episode of `log`, in the order of their ids."""

    log: Log
    """It has at least the first and the last row of each episode."""
    by_default: Mask
    """Whether the option `ending` terminates it."""
    before: LoggedEpisodes
    has_news: Mask
    """Whether the table adds to its rows, or says something new of how it ends."""
    news: Steps
    """The table's rows that are new or complete a stored one, numbered as the episodes of `log`."""
    replaced: Indices
    """For each of `news`, the position of the stored row that it completes; else −1."""
    n_repeated: int = 0
    has_whole_episodes: bool = True
    """Whether the table has all the rows so far of each of its episodes."""

    @classmethod
    def of_first_batch(cls, log: Log, by_default: Mask) -> Outline:
        before = entries_or_blanks(None, np.arange(log.n_episodes))
        has_news = np.ones(log.n_episodes, bool)
        return cls(log, by_default, before, has_news, log.steps, constant(-1, len(log.steps)))


def join_outlines(
    log: Log,
    by_default: Mask,
    scan: Scan,
    roles: Roles,
    stored: StoredLog,
    period: Period | None,
    until_kind: UntilKind,
) -> Outline:
    """The outline of the dataset with this table. Without a period, only of its episodes."""
    ids = log.ids if log.has_ids else np.array([""])
    serials = _serials(ids, stored.episodes.id)
    old = entries_or_blanks(stored, serials)
    if not (log.has_times or log.has_ids):  # The rows of one trajectory go on being counted.
        log = replace(log, steps=replace(log.steps, time=log.steps.time + old.last_time[0] + 1))
    steps = log.steps
    if log.has_ids and not log.has_times:
        cause = "is in an earlier batch, and without a time column nothing shows that it continues"
        _refuse(log, old.n_rows[steps.episode] > 0, cause)
    repeats = find_repeats(log, scan, serials, stored)
    is_new = repeats.position < 0
    n_new = np.bincount(steps.episode[is_new], minlength=len(ids))
    n_repeated = np.bincount(steps.episode[~is_new], minlength=len(ids))
    _require_continuity(log, old, repeats, roles, period)

    # An old export that is sent again takes back neither an ending nor any time of observation.
    reaches_end = ~(steps.time[steps.is_last] < old.last_time)
    overrules = reaches_end & (n_new > 0) & _states_ending(log, scan, roles)
    terminated = (log.terminated & reaches_end) | (old.terminated & ~overrules)
    by_default = ((by_default & reaches_end) | old.terminated_by_default) & ~terminated
    is_ended = (terminated != old.terminated) | (by_default != old.terminated_by_default)
    until = np.full(len(ids), np.nan) if log.until is None else log.until
    has_news = (n_new > 0) | is_ended
    if until_kind == "column":
        restates = reaches_end & has_news & (n_repeated > 0)
        until = np.where(restates, until, np.fmax(until, old.until))
        has_news |= ~np.isnan(until) & (until != old.until)
    has_news[steps.episode[repeats.completes]] = True

    others = np.setdiff1d(np.arange(len(stored.episodes) if period else 0), serials)
    all_ids = np.append(ids, stored.episodes.id[others])
    order = id_order(all_ids)
    before = entries_or_blanks(stored, np.append(serials, others)[order])
    episodes = np.argsort(order)[: len(ids)]

    def updated(stored_values: Array, values: Array) -> Array:
        all_values = stored_values.copy()
        all_values[episodes] = values
        return all_values

    all_until: Floats | None = updated(before.until, until)
    if until_kind == "time":  # An episode that `ending` terminated ran to the until of its batch.
        later = np.fmax(before.until, until[0])
        all_until = np.where(before.terminated_by_default, before.until, later)
    elif until_kind in ("end", "unstated"):
        all_until = None
    first_times = updated(before.first_time, np.fmin(old.first_time, steps.time[steps.is_first]))
    last_times = updated(before.last_time, np.fmax(old.last_time, steps.time[steps.is_last]))
    last_row_numbers = updated(np.full(len(order), -1), steps.row_number[steps.is_last])
    outline = replace(
        log,
        steps=_first_and_last_steps(first_times, last_times, last_row_numbers),
        ids=all_ids[order] if log.has_ids else log.ids,
        terminated=updated(before.terminated, terminated),
        truncated=np.zeros(len(order), bool),
        until=all_until,
    )
    is_news = is_new | repeats.completes
    return Outline(
        log=outline,
        by_default=updated(before.terminated_by_default, by_default),
        before=before,
        has_news=updated(np.zeros(len(order), bool), has_news),
        news=replace(steps, episode=episodes[steps.episode])[is_news],
        replaced=repeats.position[is_news],
        n_repeated=int(n_repeated.sum()),
        has_whole_episodes=bool((n_repeated == old.n_rows).all()),
    )


def _serials(ids: Array, stored_ids: Array) -> Indices:
    """The serial of each id. New ones follow the stored."""
    serials = np.full(len(ids), -1)
    in_table, in_dataset = shared_ids(ids, stored_ids)
    serials[in_table] = in_dataset
    serials[serials < 0] = len(stored_ids) + np.arange(len(ids) - len(in_table))
    return serials


def _states_ending(log: Log, scan: Scan, roles: Roles) -> Mask:
    """The episodes for which the table's `terminated` column is not blank throughout."""
    if "terminated" not in scan.cells:
        return np.zeros(log.n_episodes, bool)
    is_given = ~scan.cells["terminated"].is_blank()[log.steps.state_index]
    return np.bincount(log.steps.episode[is_given], minlength=log.n_episodes) > 0


def _first_and_last_steps(first_times: Floats, last_times: Floats, row_numbers: Indices) -> Steps:
    n = 2 * len(first_times)
    no_index = np.full(n, -1)
    return Steps(
        episode=np.arange(n) // 2,
        time=np.column_stack([first_times, last_times]).ravel(),
        state_index=no_index,
        latest_index=no_index,
        reward=np.zeros(n),
        action=no_index,
        propensity=np.full(n, np.nan),
        row_number=np.repeat(row_numbers, 2),
        n_rows=np.ones(n, np.int32),
    )


def _require_continuity(
    log: Log, old: LoggedEpisodes, repeats: Repeats, roles: Roles, period: Period | None
) -> None:
    """Refuse a new row that follows its episode's end, or lies before the step of its last row."""
    steps = log.steps
    episode = steps.episode
    is_new = (repeats.position < 0) & (old.n_rows > 0)[episode]
    last_time = np.nan_to_num(old.last_time)[episode]
    has_flags = "terminated" not in roles.ending_values  # An outcome may stand on every row.
    is_over = old.terminated_by_default | (old.terminated & has_flags)
    has_intervals = "stop" in roles.columns
    if period and not has_intervals:
        origins = period.origins_at(np.nan_to_num(old.first_time))[episode]
        is_late = period.index(steps.time, origins) < period.index(last_time, origins)
        # Stored rows that lie after `until` are in no step yet, so others may come before them.
        is_late &= ~(steps.time > old.until[episode])
    else:
        is_late = steps.time <= last_time
    if (is_new & is_late).any():
        i = (is_new & is_late).argmax()
        cause = (
            f"has a new row at time {describe_time(steps.time[i], log.dated)}, but an earlier "
            f"batch took it as far as {describe_time(last_time[i], log.dated)}, and a late row "
            "cannot be put in before that"
        )
        _refuse(log, is_new & is_late, cause, remedy="Leave it out")
    _refuse(log, is_new & is_over[episode], "was terminated in an earlier batch")
    ends_early = steps.is_last & log.terminated[episode] & (steps.time < old.last_time[episode])
    _refuse(log, ends_early & has_flags, "ends here, but has later rows in an earlier batch")
    if period and has_intervals:
        misses = np.abs(period.just_before(steps.time) - old.until[episode])
        is_apart = is_new & steps.is_first & (misses > JOIN_TOLERANCE * period.duration)
        cause = "does not start where its last interval in an earlier batch stops"
        _refuse(log, is_apart, cause, remedy="Send that interval too, with its new stop")


def _refuse(
    log: Log, is_refused: Mask, cause: str, remedy: str = "Give a new episode an id of its own"
) -> None:
    if is_refused.any():
        i = is_refused.argmax()
        raise InputError(
            f"Row {log.steps.row_number[i]}: {log.describe_episode(log.steps.episode[i])} {cause}. "
            f"{remedy}, or send the whole log as a new dataset."
        )
