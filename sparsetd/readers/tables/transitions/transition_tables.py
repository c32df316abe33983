"""A table with a state and its next state in each row, as transitions."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Indices, Mask, row_slices
from sparsetd.data.continuation import continue_episodes
from sparsetd.data.episodes import find_episodes, follows
from sparsetd.data.layout import Data
from sparsetd.data.transitions import Decisions, Transitions, unless_all_blank, zero_rows
from sparsetd.data.views import RowView
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.rows.ordering import require_distinct_times
from sparsetd.readers.tables.rows.role_columns import read_endings
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.transitions.conversion import Conversion, Counts, Timing


def require_no_log_options(roles: Roles, options: TableOptions) -> None:
    """Refuse, for a table of transitions, the options that apply only to logs."""
    is_given = {
        "stop": options.stop is not None,
        "summed": bool(options.summed),
        "period": options.resamples,
        "until": options.until is not None,
        "timezone": options.timezone is not None,
        "reward_timing": options.arriving,
    }
    given_options = [option for option in is_given if is_given[option]]
    if given_options:
        names = roles.header.names
        assert roles.next_features
        raise InputError(
            f"{given_options[0]} applies to logs, but columns {quoted(names[roles.features[0]])} "
            f"and {quoted(names[roles.next_features[0]])} make this a table of transitions. Leave "
            "it out, or list the second column under ignore.",
            cause=f"Column {quoted(names[roles.next_features[0]])} makes this a table of "
            "transitions, to which the settings of a log do not apply.",
            questions=[questions.leave_out(names[roles.next_features[0]])],
        )


def table_transitions(
    log: Log,
    scan: Scan,
    roles: Roles,
    options: TableOptions,
    next_actions: Indices,
    earlier: Data | None,
) -> Conversion:
    """Convert a table of transitions, as the next batch after the `earlier` ones if there are any.

    `log` has its rows in order, and `next_actions` a code for each row in the order of the file.
    """
    steps = log.steps
    if log.has_ids:
        require_distinct_times(log, "Remove one, or correct its time")
    phi = RowView(scan.states, 2 * steps.state_index)
    phi_next = RowView(scan.states, 2 * steps.state_index + 1)
    terminated = _terminal_rows(log, scan, roles, options, phi, phi_next)
    _require_rewards(steps, scan)
    if scan.has_blanks.any():
        scan.states[phi_next.rows[terminated]] = 0  # Never used, so it may have been left blank.
        _require_allowed_blanks(phi, phi_next, steps.row_number, roles)
    if log.has_ids:
        _require_no_row_after_the_end(steps, terminated)
        episodes = find_episodes(phi, phi_next, terminated, steps.episode)
        episodes = replace(episodes, ids=log.ids[episodes.ids])
    else:
        episodes = find_episodes(phi, phi_next, terminated, None)
    batch = Transitions(
        phi=phi,
        phi_next=phi_next,
        rewards=steps.reward,
        terminated=terminated,
        episodes=continue_episodes(episodes, phi, earlier.batches if earlier else ()),
        decisions=Decisions(
            actions=steps.action,
            next_actions=next_actions[steps.state_index],
            propensities=unless_all_blank(steps.propensity),
        ),
    )
    earlier_rows = Counts.of(earlier.layout.reading if earlier else None).rows
    counts = Counts(earlier_rows + scan.counts(used=scan.n_rows))
    return Conversion(batch, counts, Timing(dated=log.dated, date_order=log.date_order))


def _terminal_rows(
    log: Log, scan: Scan, roles: Roles, options: TableOptions, phi: RowView, phi_next: RowView
) -> Mask:
    """Which of the sorted rows terminate: by a column, by `ending`, or else where φ′ = 0."""
    steps = log.steps
    terminated, truncated = read_endings(scan, roles, require_match=False)
    terminated = terminated[steps.state_index]
    truncated = truncated[steps.state_index]
    if "terminated" in roles.columns:
        if log.has_ids and "terminated" in roles.ending_values:  # It may stand on every row.
            terminated &= steps.is_last
    elif options.ending == "terminated":
        terminated = _last_rows(log, phi, phi_next, roles) & ~truncated
    elif roles.is_phi and not options.ending:
        terminated = zero_rows(phi_next) & ~truncated
    return terminated


def _last_rows(log: Log, phi: RowView, phi_next: RowView, roles: Roles) -> Mask:
    """The rows that end an episode. The file's order counts only if the states bear it out."""
    steps = log.steps
    if log.has_times:
        return steps.is_last
    lacks_next_state: Mask = np.concatenate(
        [np.isnan(phi_next[rows]).all(axis=1) for rows in row_slices(*phi.shape)]
    )
    if roles.is_phi:
        lacks_next_state |= zero_rows(phi_next)
    if lacks_next_state.any():
        return lacks_next_state
    if not log.has_ids:
        raise InputError(
            "ending=terminated needs to know which rows end an episode. Add an episode or a "
            "terminated column, or leave the next state of those rows blank.",
            cause="The table does not say which rows end an episode.",
            questions=[roles.ask_for("terminated", may_be_none=False)],
        )
    breaks_chain = np.append(~follows(phi, phi_next), False) & ~steps.is_last
    if breaks_chain.any():
        i = breaks_chain.argmax()
        raise InputError.of(
            f"Row {steps.row_number[i + 1]} does not start where row {steps.row_number[i]} stops, "
            f"so the order of {log.describe_episode(steps.episode[i])} is unclear",
            "Name a time column with time=COLUMN",
            roles.ask_for("time", may_be_none=False),
        )
    return steps.is_last


def _require_rewards(steps: Steps, scan: Scan) -> None:
    if "reward" not in scan.cells:
        return
    has_reward = np.empty(len(steps), bool)  # In the order of the file.
    has_reward[steps.state_index] = ~np.isnan(steps.reward)
    scan.cells["reward"].require(
        has_reward, "a reward cannot be missing. Write 0 if there was none"
    )


def _require_allowed_blanks(
    phi: RowView, phi_next: RowView, row_numbers: Indices, roles: Roles
) -> None:
    """Refuse any blank in φ or φ′, and a wholly blank next state that no column explains.

    Other blanks in raw observations are missing values.
    """
    assert roles.next_features is not None
    for rows in row_slices(*phi.shape):
        is_blank = np.isnan(phi[rows])
        is_next_blank = np.isnan(phi_next[rows])
        if roles.is_phi:
            _require_complete_phi(is_blank, row_numbers[rows], roles.features, roles)
            _require_complete_phi(is_next_blank, row_numbers[rows], roles.next_features, roles)
        if "terminated" in roles.columns:
            continue
        lacks_next_state = is_next_blank.all(axis=1)
        if lacks_next_state.any():
            raise InputError.of(
                f"Row {row_numbers[rows][lacks_next_state.argmax()]} has no next state",
                "If nothing follows it, say so with a terminated column or ending=terminated; if "
                "it was cut off, remove the row",
                questions.ENDED,
            )


def _require_complete_phi(
    is_blank: Mask, row_numbers: Indices, columns: list[int], roles: Roles
) -> None:
    if is_blank.any():
        row, feature = np.argwhere(is_blank)[0]
        raise InputError(
            f"Row {row_numbers[row]}, column {quoted(roles.header.names[columns[feature]])} is "
            "blank; a feature must be a number, except in phi_next on a terminated row."
        )


def _require_no_row_after_the_end(steps: Steps, terminated: Mask) -> None:
    early_ends = np.flatnonzero(terminated & ~steps.is_last)
    if len(early_ends):
        i = early_ends[0]
        raise InputError(
            f"Row {steps.row_number[i + 1]} follows row {steps.row_number[i]}, whose next state is "
            "all zeros and so ends the episode. Add a terminated column."
        )
