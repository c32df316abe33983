"""What a table takes over from the dataset that it joins, and what the two must agree on."""

from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Data, Layout, Reading, Role
from sparsetd.errors import InputError, Question, quoted
from sparsetd.readers.tables.columns.role_assignment import assign_roles
from sparsetd.readers.tables.columns.roles import Header, Roles
from sparsetd.readers.tables.files.sources import Source
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.cells import NumberParser
from sparsetd.readers.tables.rows.role_columns import Actions
from sparsetd.readers.tables.timing.until import require_own_until
from sparsetd.readers.tables.transitions.logs import require_log_roles
from sparsetd.readers.tables.transitions.transition_tables import require_no_log_options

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


def inherit_options(options: TableOptions, earlier: Data | None) -> TableOptions:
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


def checked_roles(header: Header, options: TableOptions, earlier: Data | None) -> Roles:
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


def number_parser(source: Source, previous: Reading | None) -> NumberParser:
    """The parser of a table's numbers, which knows the dataset's decimal mark and units."""
    return NumberParser(
        decimal=source.decimal,
        separator=source.separator,
        dataset_decimal=previous.decimal if previous else None,
        units=previous.units if previous else None,
    )


def dataset_actions(actions: Actions, earlier: Data | None) -> list[str] | None:
    """The dataset's action labels with this batch. Its first batch decides whether it has any."""
    if earlier is None:
        return actions.labels
    if earlier.layout.actions is None:
        return None
    if actions.labels is None:
        raise InputError("The dataset has actions, so this batch needs a column of their labels.")
    return actions.labels
