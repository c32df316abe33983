"""What a first batch may be too short to show, and so leaves to later ones."""

from dataclasses import replace

import numpy as np

from sparsetd.data.layout import Column, Layout, Reading, Role
from sparsetd.errors import InputError
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.rows.derived_roles import with_derived_roles
from sparsetd.readers.tables.rows.role_columns import read_endings
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log


def settled_columns(layout: Layout) -> list[Column | None] | None:
    """The dataset's columns, with None for each whose kind is still open."""
    if layout.columns is None:
        return None
    blank = layout.reading.blank_columns if layout.reading else []
    return [None if column.name in blank else column for column in layout.columns]


def blank_columns(scan: Scan, previous: Reading | None) -> list[str]:
    """The features that pass for numbers only because no batch has had a value in them."""
    return [
        column.name
        for j, column in enumerate(scan.columns)
        if (previous is None or column.name in previous.blank_columns)
        and column.kind == "number"
        and np.isnan(scan.states[0, j])
        and np.isnan(scan.states[:, j]).all()
    ]


def unmatched_roles(
    scan: Scan, log: Log, roles: Roles, options: TableOptions, previous: Reading | None
) -> list[Role]:
    """The roles that look for a value which no row has had yet. `scan` has no derived roles.

    In a first batch that is refused as a slip, unless it is a feed's first day, with one time for
    each episode, or the option `ending` says how episodes end without the value.
    """
    steps = log.steps
    is_one_day = (
        roles.is_log
        and log.has_ids
        and log.has_times
        and np.array_equal(steps.time[steps.is_first], steps.time[steps.is_last])
    )
    seeking: list[Role] = [*roles.ending_values]
    if roles.reward_event is not None:
        seeking.append("reward")
    unmatched: list[Role] = []
    for role in seeking:
        if previous and role not in previous.unmatched:
            continue
        try:
            _require_match(scan, roles, role)
        except InputError:
            is_excused = is_one_day or (options.ending == "truncated" and role == "terminated")
            if previous is None and not is_excused:
                raise
            unmatched.append(role)
    return unmatched


def _require_match(scan: Scan, roles: Roles, role: Role) -> None:
    if role == "reward":
        with_derived_roles(scan, roles, require_match=True)
    else:
        read_endings(replace(scan, cells={role: scan.cells[role]}), roles, require_match=True)
