"""The roles that options give: to a column, to a formula of several, or to none."""

import numpy as np

from sparsetd.data.scalars import number
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import DEFAULT_NAMES, ENDING_ROLES, Roles
from sparsetd.readers.tables.options import TableOptions

_KEYWORDS = {
    "episode": ("none", "endings", "row"),
    "time": ("none",),
    "action": ("none",),
    "propensity": ("none",),
    "terminated": ("none",),
    "truncated": ("none",),
}
"""What an option may say in place of a column's name."""

_MAX_FIXED_REWARD = 1e100
"""Keeps sums of squared rewards finite."""


def assign_from_options(roles: Roles, options: TableOptions) -> None:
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
            if role == "episode" and _assign_key(roles, text):
                continue
            if role == "reward" and _assign_reward_formula(roles, text):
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


def _assign_key(roles: Roles, text: str) -> bool:
    """Give the episode's role to the columns in `text`, if it lists several."""
    if "," not in text:
        return False
    roles.derive("episode", text, roles.header.positions("episode", [text]))
    return True


def _assign_reward_formula(roles: Roles, text: str) -> bool:
    """Give the reward's role to the columns in `text`, if it is a product or an event."""
    header = roles.header
    for position in (i for i, character in enumerate(text) if character == ":"):
        if (j := header.find(text[:position])) is not None:
            roles.reward_event = text[position + 1 :]
            roles.derive("reward", text, [j])
            return True
    if "*" not in text:
        return False
    factors = [factor.strip() for factor in text.split("*")]
    constants = [each for each in factors if header.find(each) is None and number(each) is not None]
    columns = [header.position("reward", each) for each in factors if each not in constants]
    roles.reward_scale = float(np.prod([number(each) for each in constants]))
    if not (columns and np.isfinite(roles.reward_scale)):
        raise InputError(
            f"reward is {quoted(text)}; a product needs columns, as in units*price.",
            cause=f"{quoted(text)} is no product of columns.",
            questions=[questions.column_for("reward", roles.header.names)],
        )
    roles.derive("reward", text, columns)
    return True
