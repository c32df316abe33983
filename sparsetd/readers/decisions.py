"""The actions of an upload as codes, with their propensities and the masks of allowed actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.data import checks
from sparsetd.data.action_masks import action_mask, mask_columns
from sparsetd.data.labels import MAX_ACTIONS, Codebook
from sparsetd.data.transitions import Decisions, unless_all_blank
from sparsetd.errors import InputError

_MASK_FIELDS = ("allowed_actions", "next_allowed_actions")
DECISION_FIELDS = ("actions", "next_actions", "propensities", *_MASK_FIELDS)


def read_decisions(fields: Mapping[str, Any], n: int, codebook: Codebook) -> Decisions | None:
    """The decisions of `n` rows; None if there are no actions. New labels join `codebook`."""
    if "actions" not in fields:
        for name in (*DECISION_FIELDS, "action_labels"):
            if name in fields:
                raise InputError(f"{name} needs actions, the label of what was done in each row.")
        return None

    declared_codes = None
    if "action_labels" in fields:
        declared = fields["action_labels"]
        declared_codes = _action_codes("action_labels", declared, len(declared), codebook)
    actions = _action_codes("actions", fields["actions"], n, codebook)
    blank_rows = np.flatnonzero(actions < 0)
    if len(blank_rows):
        raise InputError(f"actions row {blank_rows[0]} is blank; every row needs a label.")
    if "next_actions" in fields:
        next_actions = _action_codes("next_actions", fields["next_actions"], n, codebook)
    else:
        next_actions = np.full(n, -1, np.int32)

    masks = _masks_by_code(fields, n, declared_codes, codebook)
    if "allowed_actions" in masks:
        _require_allowed(actions, masks["allowed_actions"], codebook)
    propensities = None
    if "propensities" in fields:
        chances = checks.chance_column("propensities", fields["propensities"], n)
        propensities = unless_all_blank(chances)
    return Decisions(
        actions=actions,
        next_actions=next_actions,
        allowed=masks.get("allowed_actions"),
        next_allowed=masks.get("next_allowed_actions"),
        propensities=propensities,
    )


def _action_codes(field: str, value: Any, n: int, codebook: Codebook) -> Indices:
    if isinstance(value, list) and None in value:
        value = ["" if action is None else str(action) for action in value]
    labels, label_of_row = np.unique(checks.label_column(field, value, n), return_inverse=True)
    # One label past the limit, and perhaps a blank, are enough to tell that there are too many.
    codes = codebook.codes(labels[: MAX_ACTIONS + 2])
    if len(codebook) > MAX_ACTIONS:
        raise InputError(
            f"{field} has over {MAX_ACTIONS:,} different labels; round doses or amounts to a few "
            "levels, or leave the field out."
        )
    return codes[label_of_row]


def _masks_by_code(
    fields: Mapping[str, Any], n: int, column_codes: Indices | None, codebook: Codebook
) -> dict[str, Mask]:
    """The masks that were given, with their columns put in the order of the action codes."""
    masks = {name: action_mask(name, fields[name], n) for name in _MASK_FIELDS if name in fields}
    reordered = {}
    for name, mask in masks.items():
        width = mask.shape[1]
        if column_codes is None:
            column_codes = mask_columns(width, codebook)
        if width != len(column_codes):
            raise InputError(f"{name} has {width} columns for {len(column_codes)} actions.")
        reordered[name] = np.zeros((n, len(codebook)), bool)
        reordered[name][:, column_codes] = mask
    return reordered


def _require_allowed(actions: Indices, allowed: Mask, codebook: Codebook) -> None:
    forbidden_rows = np.flatnonzero(~allowed[np.arange(len(actions)), actions])
    if len(forbidden_rows):
        row = forbidden_rows[0]
        raise InputError(
            f"allowed_actions row {row} forbids {codebook.labels[actions[row]][:60]}, "
            "the action that was taken; a mask has a column for each label, in sorted order."
        )
