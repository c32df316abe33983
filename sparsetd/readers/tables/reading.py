"""From a table and its options to a batch of transitions, with the layout of its dataset."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from sparsetd.data.layout import Data, Layout
from sparsetd.readers.formats import Format, format_of
from sparsetd.readers.tables.columns.roles import Header
from sparsetd.readers.tables.description import dataset_reading, described_columns
from sparsetd.readers.tables.files.compression import unpacked
from sparsetd.readers.tables.files.opening import open_file
from sparsetd.readers.tables.files.sources import Source, open_frame
from sparsetd.readers.tables.inheritance import (
    checked_roles,
    dataset_actions,
    inherit_options,
    number_parser,
)
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.overview import time_span
from sparsetd.readers.tables.rows.derived_roles import with_derived_roles
from sparsetd.readers.tables.rows.first_batches import settled_columns, unmatched_roles
from sparsetd.readers.tables.rows.ordering import order_steps
from sparsetd.readers.tables.rows.role_columns import read_actions
from sparsetd.readers.tables.rows.scan import scan_table
from sparsetd.readers.tables.rows.stored_ids import with_stored_ids
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.screening import screen_features
from sparsetd.readers.tables.timing.intervals import require_whole_steps
from sparsetd.readers.tables.transitions.logs import log_transitions
from sparsetd.readers.tables.transitions.transition_tables import table_transitions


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
    return _read_source(open_frame(table), inherit_options(options, earlier), earlier, scratch)


def read_file(
    path: Path, kind: Format, options: TableOptions, earlier: Data | None, scratch: Scratch
) -> Data:
    """Read a file as the next batch after `earlier`, with the layout of the whole dataset."""
    options = inherit_options(options, earlier)
    with unpacked(path, kind, scratch) as (path, kind):
        return _read_source(open_file(path, kind, options), options, earlier, scratch)


def _read_source(
    source: Source, options: TableOptions, earlier: Data | None, scratch: Scratch
) -> Data:
    """Take an open table through the stages that the package's docstring lists."""
    dataset_layout = earlier.layout if earlier else Layout(as_written=True)
    previous = dataset_layout.reading
    header = Header(source.names)
    is_period_implied = options.stop is not None and options.period is None
    options = _with_implied_options(options, header)
    roles = checked_roles(header, options, earlier)
    numbers = number_parser(source, previous)
    parsed = scan_table(
        source, roles, numbers, settled_columns(dataset_layout), scratch, options.drop_incomplete
    )
    scan = with_stored_ids(with_derived_roles(parsed, roles, require_match=False), earlier)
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

    action_labels = dataset_actions(actions, earlier)
    batch = conversion.batch
    if batch is None:
        assert previous is not None
        reading = previous.model_copy(update={"rows": conversion.counts.rows})
        return Data([], dataset_layout.model_copy(update={"reading": reading}))
    if action_labels is None:
        batch = replace(batch, decisions=None)
    reading = dataset_reading(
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
        else described_columns(scan, batch, conversion, dataset_layout),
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
