"""Masks of allowed actions, as uploads and queries give them."""

from typing import Any

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.data import checks
from sparsetd.data.labels import MAX_ACTIONS, Codebook, sorted_order, typed_labels
from sparsetd.errors import InputError, listing


def action_mask(field: str, value: Any, n: int) -> Mask:
    """`value` as a boolean matrix of `n` rows, with a column for each action."""
    matrix = checks.feature_matrix(field, value)
    if len(matrix) != n or not np.isin(matrix, (0, 1)).all():
        raise InputError(f"{field} needs {n} rows of true or false, with a column for each action.")
    return np.asarray(matrix, bool)


def mask_columns(width: int, codebook: Codebook) -> Indices:
    """The action code of each column of a mask that is `width` wide.

    The columns are the labels in sorted order. A mask of another width stands for the actions 0 to
    width − 1 if every label is one of those. Any that were never taken are added to `codebook`.
    """
    labels = codebook.labels
    if width == len(labels):
        return np.array(sorted_order(labels))
    actions = typed_labels(labels)
    if width <= MAX_ACTIONS and all(action in range(width) for action in actions):
        return codebook.codes(range(width))
    raise InputError(
        f"The masks have {width} columns but the actions are {listing(sorted(actions))}; "
        "give a column for each, in sorted order, or name the columns in action_labels."
    )
