"""Deciding the role of each column: by the options first, and then by the columns' names."""

import re
from collections.abc import Mapping, Sequence

from sparsetd.data.layout import Role
from sparsetd.data.scalars import number
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.columns.feature_roles import assign_state
from sparsetd.readers.tables.columns.named_roles import assign_by_name
from sparsetd.readers.tables.columns.option_roles import assign_from_options
from sparsetd.readers.tables.columns.roles import DEFAULT_NAMES, Header, Roles
from sparsetd.readers.tables.options import TableOptions


def expected_role_names(options: TableOptions) -> set[str]:
    """The names that a header is likely to hold, by which it can be told from a title."""
    names = set()
    for role in *DEFAULT_NAMES, "stop":
        text = getattr(options, role)
        if text:
            names |= {text, text.rpartition(":")[0], *re.split("[,*]", text)}
    if options.reward and number(options.reward) is not None:
        names.discard(options.reward)
    usual_names = {defaults[0] for defaults in DEFAULT_NAMES.values()}
    return {"done", *usual_names, *names} - {""}


def assign_roles(
    header: Header,
    options: TableOptions,
    dataset_features: Sequence[str] | None,
    dataset_roles: Mapping[str, Role],
) -> Roles:
    """The role of each column.

    `dataset_features` and `dataset_roles` describe the dataset that the table is appended to. For a
    first batch they are None and empty.
    """
    ignored = set(header.positions("ignore", options.ignore))
    listed = None if options.features is None else header.positions("features", options.features)
    roles = Roles(header, categorical=set(header.positions("categorical", options.categorical)))
    assign_from_options(roles, options)
    ignored_before = header.find_all(
        name for name, role in dataset_roles.items() if role == "ignored"
    )
    declared_features = {*(listed or ()), *header.find_all(dataset_features or ())}
    ignored |= set(ignored_before) - declared_features

    assign_by_name(roles, options, ignored, declared_features, dataset_roles)
    _require_action_for_propensity(roles)
    assign_state(roles, options, listed, ignored, declared_features, dataset_features)
    return roles


def _require_action_for_propensity(roles: Roles) -> None:
    """Refuse a column of propensities that has no actions to go with, or has another role too."""
    j = roles.columns.get("propensity")
    if j is None:
        return
    name = quoted(roles.column_name("propensity"))
    if "action" not in roles.columns:
        raise InputError(
            f"Column {name} is the propensity, the chance of the action that was taken, but no "
            f"column is the action; {roles.header.describe()}. Name one with action=COLUMN.",
            cause=f"Column {name} is the chance of an action, but no column is the action.",
            questions=[roles.ask_for("action", may_be_none=False)],
        )
    for role, position in roles.columns.items():
        if position == j and role != "propensity":
            raise InputError(f"Column {name} cannot be both the {role} and the propensity.")
