"""Consecutive steps of a log, paired as transitions.

Steps a, b, c with rewards 1, 2, 3 give:

              terminated               truncated
    leaving   a→b 1, b→c 2, c→end 3    a→b 1, b→c 2, c→? 3
    arriving  a→b 2, b→end 3           a→b 2, b→c 3

c→? is an *open step*. It is no transition of the batch, but is kept among its `LastSteps`, since a
later batch may yet show where it led.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.continuation import continue_episodes
from sparsetd.data.entries import take
from sparsetd.data.episodes import find_episodes
from sparsetd.data.layout import Rows
from sparsetd.data.transitions import Decisions, LastSteps, Transitions, unless_all_blank
from sparsetd.data.views import RowView
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log, Steps


def pair_steps(
    log: Log,
    states: Floats,
    roles: Roles,
    arriving: bool,
    earlier: Sequence[Transitions],
    is_resumable: bool,
) -> Transitions:
    """The transitions between the log's steps, with the last step of each episode."""
    steps = log.steps
    is_last = steps.is_last
    fully_observed = log.fully_observed
    if fully_observed is None:
        fully_observed = np.ones(log.n_episodes, bool)
    last = steps[is_last]
    is_terminal = np.zeros(len(steps), bool)
    is_terminal[is_last] = (log.terminated & fully_observed)[last.episode]
    from_steps = np.flatnonzero(~is_last if arriving else ~is_last | is_terminal)
    # The next state of a terminal step is never used, so the step stands in for it.
    to_steps = from_steps + ~is_last[from_steps]
    reward_steps = to_steps if arriving else from_steps
    _require_rewards(log, reward_steps, roles)

    terminated = is_terminal[reward_steps]
    phi = RowView(states, steps.state_index[from_steps])
    phi_next = RowView(states, steps.state_index[to_steps])
    episodes = find_episodes(phi, phi_next, terminated, steps.episode[from_steps])
    episodes = replace(episodes, ids=log.ids[episodes.ids] if log.has_ids else np.empty(0, int))
    last_steps = _last_steps(log, last, fully_observed, is_resumable)
    return Transitions(
        phi=phi,
        phi_next=phi_next,
        rewards=steps.reward[reward_steps],
        terminated=terminated,
        episodes=continue_episodes(episodes, phi, earlier),
        decisions=Decisions(
            actions=take(steps.action, from_steps),
            next_actions=take(steps.action, to_steps),
            propensities=unless_all_blank(take(steps.propensity, from_steps)),
        ),
        last_steps=last_steps,
    )


def count_rows(steps: Steps, batch: Transitions, arriving: bool, scan: Scan) -> Rows:
    """What became of each row of the table, given its steps and their batch."""
    assert batch.last_steps is not None
    is_used = ~steps.is_last
    if not arriving:
        ends = batch.last_steps.terminated & batch.last_steps.whole
        is_used[steps.is_last] = ends | batch.last_steps.is_open
    n_used = int(steps.n_rows[is_used].sum())
    n_kept = int(steps.n_rows.sum())
    n_alone = int(steps.n_rows[steps.is_first & ~is_used].sum())
    return scan.counts(
        used=n_used,
        successor_only=n_kept - n_used - n_alone,
        alone=n_alone,
        after_until=scan.n_rows - n_kept,
    )


def _last_steps(log: Log, last: Steps, fully_observed: Mask, is_resumable: bool) -> LastSteps:
    """The `last` step of each episode, as a batch stores it."""
    if log.has_ids:
        ids = log.ids if len(last) == len(log.ids) else log.ids[last.episode]
    elif is_resumable:  # The one trajectory of `episode=none`.
        ids = np.full(len(last), "")
    else:
        ids = np.full(0, "")
    return LastSteps(
        ids=ids,
        times=last.time,
        states=last.state_index,
        latest=last.latest_index,
        rewards=last.reward,
        actions=last.action,
        terminated=log.terminated[last.episode],
        whole=fully_observed[last.episode],
        propensities=unless_all_blank(last.propensity),
    )


def _require_rewards(log: Log, reward_steps: Indices, roles: Roles) -> None:
    """Refuse a blank among the rewards that transitions pay."""
    steps = log.steps
    blanks = reward_steps[np.isnan(steps.reward)[reward_steps]]
    if not len(blanks):
        return
    i = blanks[0]
    if steps.row_number[i] >= 0:
        place = f"Row {steps.row_number[i]}"
    else:
        place = f"The last earlier row of {log.describe_episode(steps.episode[i])}"
    raise InputError(
        f"{place}, column {quoted(roles.column_name('reward'))} is blank; a reward cannot be "
        "missing. Write 0 if there was none."
    )
