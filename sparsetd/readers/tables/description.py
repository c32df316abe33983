"""The record of how a dataset was read: its counts, its columns, and the role of each."""

from sparsetd.data.layout import Column, Data, Layout, Reading, Role
from sparsetd.data.transitions import Transitions
from sparsetd.data.visits import with_missing, with_more_missing
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.leakage.associations import flag_associated_columns
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.rows.first_batches import blank_columns
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.transitions.conversion import Conversion


def dataset_reading(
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


def described_columns(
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
