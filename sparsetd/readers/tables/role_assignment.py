"""Deciding the role of each column: by the options first, and then by the columns' names."""

import re
from collections.abc import Mapping, Sequence

from sparsetd.data.layout import Role
from sparsetd.data.scalars import casefolded, number
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.column_pairs import find_pairs
from sparsetd.readers.tables.derived_roles import assign_key, assign_reward_formula
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.roles import DEFAULT_NAMES, DONE_NAMES, ENDING_ROLES, Header, Roles
from sparsetd.readers.tables.time_names import is_time_name

_KEYWORDS = {
    "episode": ("none", "endings", "row"),
    "time": ("none",),
    "action": ("none",),
    "propensity": ("none",),
    "terminated": ("none",),
    "truncated": ("none",),
}
"""What an option may say in place of a column's name."""

_INDEX_NAME = re.compile(r"|unnamed: \d+|__index_level_\d+__")
"""How the index of a data frame is named once it has been written to a file."""

_MAX_FIXED_REWARD = 1e100
"""Keeps sums of squared rewards finite."""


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
    _assign_from_options(roles, options)
    ignored_before = header.find_all(
        name for name, role in dataset_roles.items() if role == "ignored"
    )
    declared_features = {*(listed or ()), *header.find_all(dataset_features or ())}
    ignored |= set(ignored_before) - declared_features

    _assign_by_name(roles, options, ignored, declared_features, dataset_roles)
    _require_action_for_propensity(roles)
    candidates = _feature_candidates(roles, ignored)
    next_column = _assign_pairs(roles, options, candidates, declared_features)
    if dataset_features is not None:
        listed = _find_dataset_features(roles, dataset_features)
        _require_not_ignored(header, listed, ignored)
    _assign_features(roles, next_column, listed, ignored)
    _require_usable_features(roles, options, next_column)
    _assign_summed(roles, options, is_first_batch=dataset_features is None)
    if next_column:
        roles.next_features = [next_column[j] for j in roles.features]
        _require_paired_phi(roles)
    elif "time" not in roles.columns and options.time is None:
        unused = sorted(set(candidates).difference(roles.features))
        roles.time_candidates = [j for j in unused if is_time_name(header.names[j])]
    return roles


def _assign_from_options(roles: Roles, options: TableOptions) -> None:
    """Give the roles that options name. A column's name wins over a keyword or a number."""
    header = roles.header
    for role in DEFAULT_NAMES:
        text = getattr(options, role)
        if text is None:
            continue
        if header.find(text) is None:
            if text.lower() in _KEYWORDS.get(role, ()):
                continue
            fixed_reward = number(text) if role == "reward" else None
            if fixed_reward is not None and abs(fixed_reward) < _MAX_FIXED_REWARD:
                roles.fixed_reward = fixed_reward
                continue
            if role == "episode" and assign_key(roles, text):
                continue
            if role == "reward" and assign_reward_formula(roles, text):
                continue
            if role in ENDING_ROLES and ":" in text:
                text, _, values = text.rpartition(":")
                roles.ending_values[role] = values.split(",")
        roles.columns[role] = header.position(role, text)
    if options.stop:
        roles.columns["stop"] = header.position("stop", options.stop)
    until_column = header.find(options.until) if options.until else None
    if until_column is not None:
        roles.columns["until"] = until_column


def _assign_by_name(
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


def _feature_candidates(roles: Roles, ignored: set[int]) -> list[int]:
    """The columns that have no role yet. Any that is a data frame's index is marked as excluded."""
    taken = {*roles.role_columns, *ignored, *roles.excluded}
    candidates = []
    for j, name in enumerate(roles.header.names):
        if j in taken:
            continue
        if _INDEX_NAME.fullmatch(casefolded(name)):
            roles.excluded[j] = "row_counter"
        else:
            candidates.append(j)
    return candidates


def _assign_pairs(
    roles: Roles, options: TableOptions, candidates: list[int], declared_features: set[int]
) -> dict[int, int]:
    """For each column of the state, the column of its next value. Empty if the table is a log."""
    pairs = find_pairs(roles.header, candidates, declared_features, roles.columns.get("action"))
    if pairs.next_column and not pairs.is_phi:
        # A log may have a measurement such as next_plan. The declared features show that it is one.
        has_episodes = "episode" in roles.columns or options.episode is not None
        has_unpaired_feature = not declared_features <= pairs.next_column.keys()
        if has_episodes and declared_features and (options.resamples or has_unpaired_feature):
            return {}
    roles.is_phi = pairs.is_phi
    roles.excluded |= dict.fromkeys(pairs.ignored, "ignored")
    if pairs.next_action is not None:
        roles.columns["next_action"] = pairs.next_action
    return pairs.next_column


def _find_dataset_features(roles: Roles, dataset_features: Sequence[str]) -> list[int]:
    """The column of each feature of the dataset, whose stored name may lack the prefix `phi_`."""
    header = roles.header
    positions = []
    for name in dataset_features:
        has_prefix = roles.is_phi and header.find(f"phi_{name}") is not None
        positions.append(header.position("The dataset", f"phi_{name}" if has_prefix else name))
    return positions


def _require_not_ignored(header: Header, dataset_features: list[int], ignored: set[int]) -> None:
    for j in dataset_features:
        if j in ignored:
            raise InputError(
                f"The dataset has the feature {quoted(header.names[j])}, so it cannot be ignored."
            )


def _assign_features(
    roles: Roles, next_column: dict[int, int], listed: list[int] | None, ignored: set[int]
) -> None:
    """The features are those `listed`, or else the paired columns, or else all with no role."""
    if listed is not None:
        roles.features = [j for j in listed if j not in ignored]
        return
    taken = {*roles.role_columns, *ignored, *roles.excluded, *next_column.values()}
    remaining = [j for j in range(len(roles.header.names)) if j not in taken]
    if next_column:
        roles.features = list(next_column)
        roles.excluded |= {j: "unpaired" for j in remaining if j not in next_column}
    else:
        roles.features = remaining


def _require_usable_features(
    roles: Roles, options: TableOptions, next_column: dict[int, int]
) -> None:
    """Refuse a feature that lacks its next value, or that has a role which rules it out."""
    # A part of a key, or a price, is known before the reward.
    role_of = {
        j: role for role, j in roles.columns.items() if len(roles.operands.get(role, ())) < 2
    }
    # Listing a column as categorical shows that it was meant to be a feature.
    unpaired = [j for j in sorted(roles.categorical) if roles.excluded.get(j) == "unpaired"]
    for j in (*roles.features, *unpaired):
        name = roles.header.names[j]
        if next_column and j not in next_column:
            raise InputError.of(
                f"Column {quoted(name)} cannot be a feature of a table of transitions without a "
                f"column for its next value, such as {quoted(f'next_{name}')}",
                "If the table is a log, name its episode column and list its measurements under "
                "features",
                questions.leave_out(name),
            )
        role = role_of.get(j)
        if role is None or role == "time" or (role == "reward" and options.arriving):
            continue
        if role == "reward":
            remedy = (
                "It is not known until the state is left. If it came with the state, use "
                "reward_timing=arriving"
            )
        else:
            remedy = "Leave it out of features"
        raise InputError.of(
            f"Column {quoted(name)} is the {role}, so it cannot be a feature",
            remedy,
            *([questions.ARRIVING] if role == "reward" else []),
        )


def _assign_summed(roles: Roles, options: TableOptions, is_first_batch: bool) -> None:
    """A table that is read for a model need not have a summed column that the model lacks."""
    header = roles.header
    if not is_first_batch:
        names = [name for item in options.summed or () for name in (item, *item.split(","))]
        roles.summed = header.find_all(names)
        return
    roles.summed = header.positions("summed", options.summed)
    for j in roles.summed:
        if j not in roles.features and j != roles.columns.get("reward"):
            raise InputError(
                f"summed lists {quoted(header.names[j])}, which is not a feature; list it under "
                "features too.",
                cause=f"Column {quoted(header.names[j])} is to be added up, but is no measurement.",
            )


def _require_paired_phi(roles: Roles) -> None:
    """Refuse a column `phi_X` that has no `phi_next_X`."""
    if not roles.is_phi:
        return
    for j, reason in roles.excluded.items():
        name = roles.header.names[j]
        if reason == "unpaired" and name.lower().startswith("phi_"):
            next_name = "phi_next_" + name[len("phi_") :]
            raise InputError.of(
                f"Column {quoted(name)} has no {quoted(next_name)}",
                "add it, or list the column under ignore",
                questions.leave_out(name),
            )
