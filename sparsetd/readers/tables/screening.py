"""Screening the features of a log for columns that do not describe a state."""

from dataclasses import replace

from sparsetd._utils.arrays import row_slices
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.hidden_roles import find_row_counters, require_no_hidden_time
from sparsetd.readers.tables.leakage.detection import find_leaks
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.timing.intervals import require_equal_lengths
from sparsetd.readers.tables.transitions.logs import terminated_by_default


def screen_features(
    scan: Scan,
    log: Log,
    roles: Roles,
    options: TableOptions,
    is_first_batch: bool,
    scratch: Scratch,
) -> tuple[Scan, Roles]:
    """Drop row counters, refuse an undeclared time column, and mark the columns that leak.

    Columns are left out only from a first batch that does not list its features. A later batch may
    only warn, so that the settings of a model still reproduce it.
    """
    may_leave_out = is_first_batch and options.features is None
    counters = []
    if may_leave_out:
        counters = find_row_counters(scan.states, scan.columns, log.n_episodes)
        counters = [j for j in counters if roles.features[j] not in roles.categorical]
    if "time" not in roles.columns and options.time is None:
        require_equal_lengths(scan, roles, options)
        counter_names = [scan.columns[j].name for j in counters]
        require_no_hidden_time(scan, log.steps, counter_names, assumes_even=options.period is None)
    if counters:
        scan, roles = _without_counters(scan, roles, counters, scratch)

    terminated = log.terminated | terminated_by_default(log, roles, options)
    columns = list(scan.columns)
    for j, finding in find_leaks(scan, log, terminated):
        left_out = columns[j].left_out or (may_leave_out and not finding.may_be_plan)
        columns[j] = columns[j].model_copy(
            update={"gives_away": finding.leak, "left_out": left_out}
        )
    return replace(scan, columns=columns), roles


def _without_counters(
    scan: Scan, roles: Roles, counters: list[int], scratch: Scratch
) -> tuple[Scan, Roles]:
    """Remove the features whose positions in a state are `counters`."""
    kept = [j for j in range(len(scan.columns)) if j not in counters]
    blocks = (scan.states[rows][:, kept] for rows in row_slices(*scan.states.shape))
    smaller_scan = replace(
        scan,
        states=scratch.stack(blocks).reshape(len(scan.states), len(kept)),
        columns=[scan.columns[j] for j in kept],
        has_blanks=scan.has_blanks[kept],
    )
    smaller_roles = replace(
        roles,
        features=[roles.features[j] for j in kept],
        excluded=roles.excluded | {roles.features[j]: "row_counter" for j in counters},
    )
    return smaller_scan, smaller_roles
