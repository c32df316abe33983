"""The features that the option `unpenalized` names."""

from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd.bases.inputs import Input, Inputs
from sparsetd.errors import InputError, quoted
from sparsetd.options.fit import FitOptions


def unpenalized_features(
    options: FitOptions, names: Sequence[str], used: Mask, inputs: Inputs | None
) -> Mask:
    """Which of the features called `names` are free of the penalty.

    `inputs` are the columns that a basis built them from; without a basis, each is a column.
    """
    is_free = np.zeros(len(names), bool)
    if not options.unpenalized:
        return is_free
    index_of = {name: j for j, name in enumerate(names)}
    for entry in options.unpenalized:
        if inputs is None:
            j = _position(entry, index_of, len(names))
            if not used[j]:
                raise _left_out(names[j])
            is_free[j] = True
        elif isinstance(entry, str) and entry in index_of and entry not in inputs.names:
            is_free[index_of[entry]] = True
        else:
            column = _input(entry, inputs)
            if options.penalised:
                is_free[_own_features(column, index_of)] = True
    return is_free & options.penalised


def _position(entry: str | int, index_of: dict[str, int], n_columns: int) -> int:
    j = index_of.get(entry, -1) if isinstance(entry, str) else entry
    if not 0 <= j < n_columns:
        raise InputError(
            f"unpenalized lists {quoted(entry)}, which is not a column; use one of the dataset's "
            f"feature_names, an index below {n_columns}, or the name of a feature of the basis."
        )
    return j


def _input(entry: str | int, inputs: Inputs) -> Input:
    index_of = {name: j for j, name in enumerate(inputs.names)}
    position = _position(entry, index_of, len(inputs.names))
    for column in inputs.used:
        if column.position == position:
            return column
    raise _left_out(inputs.names[position])


def _own_features(column: Input, index_of: dict[str, int]) -> list[int]:
    """The column's linear term, and the indicators of its labels and blanks."""
    own_names = [column.name, *column.indicator_names]
    found = [index_of[name] for name in own_names if name in index_of]
    varies = column.low < column.high and not column.is_category
    if found and (column.name in index_of or not varies):
        return found
    if varies or column.indicator_names:
        raise InputError(
            f"unpenalized lists {quoted(column.name)}, which has no term of its own in this "
            "basis; use linear or polynomial, or list features of the basis by their names."
        )
    raise InputError(
        f"unpenalized lists {quoted(column.name)}, which never varies and so has no feature; "
        "leave it out."
    )


def _left_out(name: str) -> InputError:
    return InputError(
        f"unpenalized lists {quoted(name)}, which the fit leaves out; list it under features and "
        "not under ignore, or take it out of unpenalized."
    )
