"""The roles that columns get by their usual names, such as `reward` or `done`."""

from collections.abc import Mapping

from sparsetd.data.layout import Role
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import DEFAULT_NAMES, DONE_NAMES, ENDING_ROLES, Roles
from sparsetd.readers.tables.options import TableOptions


def assign_by_name(
    roles: Roles,
    options: TableOptions,
    ignored: set[int],
    declared_features: set[int],
    dataset_roles: Mapping[str, Role],
) -> None:
    """Give each role that no option settles to the column that has a usual name for it."""
    header = roles.header
    taken = {*roles.role_columns, *ignored}
    taken_or_feature = taken | declared_features
    for role, names in DEFAULT_NAMES.items():
        if role == "propensity" and "action" not in roles.columns:
            continue
        # A column of these roles is no feature, so listing it as one says that it has no role.
        unavailable = taken_or_feature if role in ("action", "propensity", *ENDING_ROLES) else taken
        matches = [j for j in header.find_all(names) if j not in unavailable]
        if matches and getattr(options, role) is None:
            roles.columns[role] = matches[0]
    _assign_timeout(roles, options, taken_or_feature, dataset_roles)
    if "reward" not in roles.columns and roles.fixed_reward is None:
        raise InputError(
            f"No column is named reward; {header.describe()}. Name one with reward=COLUMN, or pay "
            "1 for each step with reward=1.",
            cause="The table does not say what to add up.",
            questions=[roles.ask_for("reward")],
        )
    _assign_done(roles, options, ignored | declared_features)


def _assign_timeout(
    roles: Roles, options: TableOptions, unavailable: set[int], dataset_roles: Mapping[str, Role]
) -> None:
    """Take a `timeout` column for truncation, but only where the endings depend on it.

    It is also an ordinary word, which may name a measurement.
    """
    header = roles.header
    j = header.find("timeout")
    if j is None or j in unavailable or "truncated" in roles.columns or options.truncated:
        return
    if (
        dataset_roles.get(header.names[j]) == "truncated"
        or options.splits_at_endings
        or set(header.find_all(DONE_NAMES)) - unavailable
        or roles.terminated_is_gym_done
        or not (options.ending or "terminated" in roles.columns)
    ):
        roles.columns["truncated"] = j


def _assign_done(roles: Roles, options: TableOptions, unavailable: set[int]) -> None:
    """Take a `done` column for the ending that has no column, or else the one `ending` names."""
    header = roles.header
    taken = {*unavailable, *roles.role_columns}
    done_columns = [j for j in header.find_all(DONE_NAMES) if j not in taken]
    if not done_columns:
        return
    j = done_columns[0]
    roles.excluded |= dict.fromkeys(done_columns, "ignored")
    missing = [role for role in ENDING_ROLES if role not in roles.columns]
    if not missing:
        return
    role = missing[0] if len(missing) == 1 else options.ending
    if role is None:
        name = header.names[j]
        raise InputError.of(
            f"Column {quoted(name)} may mean that an episode ended, so that nothing follows, or "
            "that it was cut off, so that its last state keeps its value",
            f"Say which with terminated={name} or truncated={name}",
            questions.ENDING,
        )
    roles.columns[role] = j
    del roles.excluded[j]
