"""From a table and its options to a batch of transitions, with the layout of its dataset."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Column, Data, Layout, Reading, Role
from sparsetd.data.transitions import Transitions
from sparsetd.data.visits import with_missing, with_more_missing
from sparsetd.errors import InputError, Question, quoted
from sparsetd.readers.formats import Format, format_of
from sparsetd.readers.tables.cells import NumberParser
from sparsetd.readers.tables.compression import unpacked
from sparsetd.readers.tables.conversion import Conversion
from sparsetd.readers.tables.derived_roles import with_derived_roles
from sparsetd.readers.tables.first_batches import blank_columns, settled_columns, unmatched_roles
from sparsetd.readers.tables.intervals import require_whole_steps
from sparsetd.readers.tables.leakage.associations import flag_associated_columns
from sparsetd.readers.tables.logs import log_transitions, require_log_roles
from sparsetd.readers.tables.opening import open_file
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.ordering import order_steps
from sparsetd.readers.tables.overview import time_span
from sparsetd.readers.tables.role_assignment import assign_roles
from sparsetd.readers.tables.role_columns import Actions, read_actions
from sparsetd.readers.tables.roles import Header, Roles
from sparsetd.readers.tables.scan import Scan, scan_table
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.screening import screen_features
from sparsetd.readers.tables.sources import Source, open_frame
from sparsetd.readers.tables.stored_ids import with_stored_ids
from sparsetd.readers.tables.transition_tables import require_no_log_options, table_transitions
from sparsetd.readers.tables.until import require_own_until

_PER_FILE_OPTIONS = (
    "encoding",
    "decimal",
    "dates",
    "separator",
    "header_row",
    "sheet",
    "features",
    "ignore",
    "categorical",
)
"""The options that a batch does not inherit."""

_FIXED_OPTIONS = ("period", "reward_timing", "timezone", "summed")
"""The options that define a step, so that all batches of a dataset must share them."""


def read_table(table: Any, **options: Any) -> Data:
    """Read a log or a table of transitions for `sparsetd.fit`, as `POST /datasets` would.

    `table` is the path of a CSV, Parquet or Arrow file, or a data frame. The options are the
    upload's query parameters. The result's `layout` says how it was read.
    """
    return read_next(table, TableOptions.parse(**options), earlier=None, scratch=Scratch())


def read_next(table: Any, options: TableOptions, earlier: Data | None, scratch: Scratch) -> Data:
    """`read_file` for a frame, or for a path whose format is yet to be found."""
    if isinstance(table, str | os.PathLike):
        path = Path(table)
        return read_file(path, format_of(path), options, earlier, scratch)
    return _read_source(open_frame(table), _inherit_options(options, earlier), earlier, scratch)


def read_file(
    path: Path, kind: Format, options: TableOptions, earlier: Data | None, scratch: Scratch
) -> Data:
    """Read a file as the next batch after `earlier`, with the layout of the whole dataset."""
    options = _inherit_options(options, earlier)
    with unpacked(path, kind, scratch) as (path, kind):
        return _read_source(open_file(path, kind, options), options, earlier, scratch)


def _inherit_options(options: TableOptions, earlier: Data | None) -> TableOptions:
    """The options of the batch before, except where this one gives its own."""
    previous = earlier.layout.reading if earlier else None
    if previous is None:
        return options
    inherited = {
        name: value for name, value in previous.options.items() if name not in _PER_FILE_OPTIONS
    }
    dataset_options = TableOptions.parse(**inherited)
    require_own_until(options, previous)
    merged = TableOptions.parse(**inherited | options.given())
    for name in _FIXED_OPTIONS:
        value = getattr(merged, name)
        dataset_value = getattr(dataset_options, name)
        if value != dataset_value:
            raise InputError(
                f"{name} is {quoted(value)} but the dataset's is {dataset_value or 'not set'}; "
                "every table for it needs the same.",
                cause="This table is set to be read otherwise than its dataset was.",
                questions=_ask_to_restore(name, dataset_value),
            )
    return merged


def _ask_to_restore(option: str, dataset_value: object) -> list[Question]:
    if not isinstance(dataset_value, str):
        return []
    labels = {dataset_value: f"Yes, {dataset_value}"}
    return [Question.of(option, "Should it be read as the dataset was?", labels)]


def _read_source(
    source: Source, options: TableOptions, earlier: Data | None, scratch: Scratch
) -> Data:
    """Take an open table through the stages that the package's docstring lists."""
    dataset_layout = earlier.layout if earlier else Layout(as_written=True)
    previous = dataset_layout.reading
    header = Header(source.names)
    is_period_implied = options.stop is not None and options.period is None
    options = _with_implied_options(options, header)
    roles = _checked_roles(header, options, earlier)
    numbers = _number_parser(source, previous)
    scan = scan_table(
        source, roles, numbers, settled_columns(dataset_layout), scratch, options.drop_incomplete
    )
    parsed = scan
    scan = with_stored_ids(with_derived_roles(scan, roles, require_match=False), earlier)
    actions = read_actions(scan, dataset_layout.actions or (), dataset_layout.as_written)
    log = order_steps(scan, roles, options, actions.codes, previous)
    unmatched = unmatched_roles(parsed, log, roles, options, previous)
    if is_period_implied and roles.is_log:
        require_whole_steps(log, scan, options)
    if roles.is_log:
        is_first_batch = earlier is None
        unscreened = scan
        scan, roles = screen_features(scan, log, roles, options, is_first_batch, scratch)
        conversion = log_transitions(log, scan, roles, options, earlier, scratch)
        if not conversion.has_whole_episodes:
            scan = unscreened
    else:
        conversion = table_transitions(log, scan, roles, options, actions.next_codes, earlier)

    action_labels = _action_labels(actions, earlier)
    batch = conversion.batch
    if batch is None:
        assert previous is not None
        reading = previous.model_copy(update={"rows": conversion.counts.rows})
        return Data([], dataset_layout.model_copy(update={"reading": reading}))
    if action_labels is None:
        batch = replace(batch, decisions=None)
    reading = _dataset_reading(
        conversion=conversion,
        roles=roles,
        scan=scan,
        options=options,
        earlier=earlier,
        is_csv=source.separator is not None,
        is_zoned=log.zoned_times is not None,
        continuous_action=actions.is_continuous,
        unmatched=unmatched,
        span=time_span(log, previous if earlier and earlier.batches else None),
    )
    layout = Layout(
        feature_names=dataset_layout.feature_names if earlier else roles.feature_names,
        columns=None
        if roles.is_phi
        else _described_columns(scan, batch, conversion, dataset_layout),
        actions=action_labels,
        reading=reading,
        as_written=dataset_layout.as_written,
    )
    return Data([batch], layout)


def _with_implied_options(options: TableOptions, header: Header) -> TableOptions:
    """Intervals count periods of 1, and a row that is its own episode ends it, unless told."""
    implied = {}
    if options.stop and options.period is None:
        implied["period"] = "1"
    if options.splits_every_row and header.find("row") is None and options.ending is None:
        implied["ending"] = "terminated"
    return TableOptions.parse(**options.given() | implied) if implied else options


def _checked_roles(header: Header, options: TableOptions, earlier: Data | None) -> Roles:
    """The roles of the columns, if they make a table that can be read and appended."""
    dataset_features = None
    dataset_roles: dict[str, Role] = {}
    if earlier:
        dataset_features = earlier.layout.feature_names
        if dataset_features is None:
            dataset_features = earlier.layout.names(batch_metadata(earlier.batches, 0).k)
        if earlier.layout.reading:
            dataset_roles = earlier.layout.reading.roles
    roles = assign_roles(header, options, dataset_features, dataset_roles)
    if roles.is_log:
        require_log_roles(roles, options)
    else:
        require_no_log_options(roles, options)
    if earlier:
        _require_same_kind(roles, earlier.layout)
    return roles


def _require_same_kind(roles: Roles, dataset_layout: Layout) -> None:
    previous = dataset_layout.reading
    table_kind = _describe_kind(is_phi=roles.is_phi, is_log=roles.is_log)
    dataset_kind = _describe_kind(
        is_phi=dataset_layout.columns is None,
        is_log=previous is not None and previous.kind == "log",
    )
    if table_kind != dataset_kind:
        raise InputError(f"This table holds {table_kind} but the dataset holds {dataset_kind}.")


def _describe_kind(is_phi: bool, is_log: bool) -> str:
    if is_phi:
        return "features (phi)"
    return "a log" if is_log else "transitions of raw observations"


def _number_parser(source: Source, previous: Reading | None) -> NumberParser:
    return NumberParser(
        decimal=source.decimal,
        separator=source.separator,
        dataset_decimal=previous.decimal if previous else None,
        units=previous.units if previous else None,
    )


def _action_labels(actions: Actions, earlier: Data | None) -> list[str] | None:
    """The dataset's action labels with this batch. Its first batch decides whether it has any."""
    if earlier is None:
        return actions.labels
    if earlier.layout.actions is None:
        return None
    if actions.labels is None:
        raise InputError("The dataset has actions, so this batch needs a column of their labels.")
    return actions.labels


def _dataset_reading(
    *,
    conversion: Conversion,
    roles: Roles,
    scan: Scan,
    options: TableOptions,
    earlier: Data | None,
    is_csv: bool,
    is_zoned: bool,
    continuous_action: bool,
    unmatched: list[Role],
    span: tuple[float, float] | None,
) -> Reading:
    """The record of how the whole dataset was read, now that it has this table too."""
    previous = earlier.layout.reading if earlier else None
    timing = conversion.timing
    counts = conversion.counts
    dataset_decimal = previous.decimal if previous else None
    dataset_date_order = previous.date_order if previous else None
    if earlier and previous and (earlier.batches or previous.zoned is None):
        zoned = previous.zoned
    else:  # A first batch, or a table that is only read as a dataset was.
        zoned = is_zoned
    return Reading(
        kind="log" if roles.is_log else "transitions",
        options=options.given(),
        roles=_roles_by_name(roles, scan),
        rows=counts.rows,
        dated=timing.dated,
        text_ids=_has_text_ids(scan) and not is_csv,
        zoned=zoned,
        decimal=scan.numbers.decimal if is_csv else dataset_decimal,
        date_order=timing.date_order or dataset_date_order,
        units=scan.numbers.units,
        partial_period=timing.partial_period,
        gaps=timing.gaps,
        last_time=timing.last_time,
        span=span,
        n_filled=counts.n_filled,
        n_open_steps=counts.n_open_steps,
        n_open_episodes=counts.n_open_episodes,
        lost_last_steps=bool(previous and previous.lost_last_steps),
        continuous_action=continuous_action,
        spells=timing.spells,
        withdrawn=counts.withdrawn,
        grain=timing.grain,
        blank_columns=blank_columns(scan, previous),
        unmatched=unmatched,
        lacks_transitions=_lacks_transitions(conversion),
    )


def _lacks_transitions(conversion: Conversion) -> bool:
    assert conversion.batch is not None
    return conversion.batch.episodes.total == conversion.counts.withdrawn.n_episodes


def _has_text_ids(scan: Scan) -> bool:
    return "episode" in scan.cells and scan.cells["episode"].is_text


def _roles_by_name(roles: Roles, scan: Scan) -> dict[str, Role]:
    """The role of each named column, as the user is shown it."""
    role_of = dict(roles.excluded)
    for j, column in zip(roles.features, scan.columns, strict=True):
        if column.left_out:
            role_of[j] = "leak"
        else:
            role_of[j] = "category" if column.kind == "category" else "feature"
    role_of |= dict.fromkeys(roles.next_features or (), "next")
    for role, columns in roles.operands.items():
        role_of |= {j: role for j in columns if j not in roles.features}
    # Reversed, so that a column with several roles shows its first.
    role_of |= {
        j: role for role, j in reversed(roles.columns.items()) if role not in roles.operands
    }
    return {name: role_of.get(j, "ignored") for j, name in enumerate(roles.header.names) if name}


def _described_columns(
    scan: Scan, batch: Transitions, conversion: Conversion, dataset_layout: Layout
) -> list[Column]:
    """The raw columns, with their counts of missing values and any warning of leakage."""
    columns = scan.columns
    if dataset_layout.columns:  # One whose kind this table settles has had blanks too.
        columns = [
            column.model_copy(update={"n_missing": old.n_missing})
            for column, old in zip(columns, dataset_layout.columns, strict=True)
        ]
    if conversion.n_blanks is not None:
        columns = with_more_missing(columns, conversion.n_blanks)
    elif scan.has_blanks.any():
        columns = with_missing(columns, batch)
    return flag_associated_columns(columns, batch) if conversion.has_whole_transitions else columns
