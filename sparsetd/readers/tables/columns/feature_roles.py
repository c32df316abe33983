"""Which columns make up the state, and which hold the next state."""

import re
from collections.abc import Sequence

from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.column_pairs import find_pairs
from sparsetd.readers.tables.columns.roles import Header, Roles
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.time_names import is_time_name

_INDEX_NAME = re.compile(r"|unnamed: \d+|__index_level_\d+__")
"""How the index of a data frame is named once it has been written to a file."""


def assign_state(
    roles: Roles,
    options: TableOptions,
    listed: list[int] | None,
    ignored: set[int],
    declared_features: set[int],
    dataset_features: Sequence[str] | None,
) -> None:
    """Choose the features among the columns that have no other role, with any next values.

    `listed` are those of the option `features`. The `declared_features` add the dataset's.
    """
    header = roles.header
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
