"""Parsing the columns that have a role: actions, propensities, rewards and endings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.checks import CHANCE_RULE, invalid_chances
from sparsetd.data.entries import constant
from sparsetd.data.labels import MAX_ACTIONS, Codebook, caseless_key, label, label_key
from sparsetd.data.layout import Role
from sparsetd.data.scalars import NULL_MARKERS, casefolded, number
from sparsetd.errors import InputError, Question, listing, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.parsing.cells import Cells
from sparsetd.readers.tables.rows.scan import Scan

_PROBED_ACTIONS = 20 * MAX_ACTIONS
_MAX_PROBED_SPELLINGS = 2 * MAX_ACTIONS
"""A look at the first rows spares a continuous action from being labelled value by value. It leaves
room for two spellings of each label, such as 3 and 3.0."""


@dataclass(frozen=True)
class Actions:
    """The action and the next action of each row, as codes; −1 where one is not known."""

    codes: Indices
    next_codes: Indices
    labels: list[str] | None
    """The label of each code. None if there is no column of actions, or it is continuous."""
    is_continuous: bool
    """Whether the column has too many values for them to be labels."""


def read_actions(scan: Scan, dataset_labels: Sequence[str], as_written: bool = False) -> Actions:
    """Encode the actions. The labels of earlier batches keep their codes."""
    codebook = Codebook(dataset_labels, as_written)
    codes = _encode_actions(scan.cells.get("action"), codebook)
    next_codes = _encode_actions(scan.cells.get("next_action"), codebook)
    unknown = constant(np.int32(-1), scan.n_rows)
    return Actions(
        codes=unknown if codes is None else codes,
        next_codes=unknown if next_codes is None else next_codes,
        labels=None if codes is None else codebook.labels,
        is_continuous=codes is None and "action" in scan.cells,
    )


def _encode_actions(cells: Cells | None, codebook: Codebook) -> Indices | None:
    """The code of each cell; None if there is no such column, or it has too many values."""
    if cells is None:
        return None
    if pc.count_distinct(cells.values[:_PROBED_ACTIONS]).as_py() > _MAX_PROBED_SPELLINGS:
        return None
    codes = cells.as_codes(codebook, _blank_actions(cells, codebook))
    return codes if len(codebook) <= MAX_ACTIONS else None


def _blank_actions(cells: Cells, codebook: Codebook) -> set[str]:
    """The labels that are blanks: NA or NULL among numbers. Among words it may name an action."""
    if not cells.is_text:
        return set()
    labels = {label_key(label(value)) for value in pc.unique(cells.values).to_pylist()}
    blanks = labels.intersection((*NULL_MARKERS, "NA")).difference(codebook.labels)
    others = labels.union(codebook.labels) - blanks
    return blanks if all(number(text) is not None for text in others) else set()


def read_propensities(scan: Scan, actions: Indices) -> Floats:
    """The logged chance of each row's action; NaN where it is blank, or the action is."""
    cells = scan.cells.get("propensity")
    if cells is None or not (actions >= 0).any():
        return constant(np.nan, scan.n_rows)
    otherwise = "If the column is a measurement, use propensity=none"
    asked = questions.column_for("propensity", [])
    numbers = scan.numbers.read(
        cells, f"A propensity is one such as 0.8 or 80%. {otherwise}", asked
    )
    chances = np.where(actions >= 0, numbers, np.nan)
    cells.require(
        ~invalid_chances(chances),
        f"{CHANCE_RULE}. Write it as 0.8 or 80%, or leave it blank. {otherwise}",
        asked,
    )
    return np.minimum(chances, 1.0)


def read_rewards(scan: Scan, roles: Roles) -> Floats:
    """The reward of each row; NaN for a blank. A column of true and false pays 1 and 0."""
    if roles.fixed_reward is not None:
        return np.full(scan.n_rows, roles.fixed_reward)
    cells = scan.cells["reward"]
    try:
        return scan.numbers.read_bounded(cells, "Every reward must be one")
    except InputError as number_error:
        try:
            return cells.as_flags(remedy="")
        except InputError:
            raise number_error from None


def read_endings(scan: Scan, roles: Roles, require_match: bool) -> tuple[Mask, Mask]:
    """Which rows are marked as terminated, and which as truncated. None is both.

    With `require_match`, an option such as `terminated=status:2` must match some row.
    """
    terminated = _read_ending(scan, roles, "terminated", require_match)
    truncated = _read_ending(scan, roles, "truncated", require_match)
    if roles.terminated_is_gym_done:
        terminated = terminated & ~truncated
    return terminated, truncated & ~terminated


def _read_ending(scan: Scan, roles: Roles, role: Role, require_match: bool) -> Mask:
    cells = scan.cells.get(role)
    if cells is None:
        return np.zeros(scan.n_rows, bool)
    if role not in roles.ending_values:
        remedy = (
            f"To read one value as {role}, use {role}={cells.name[:60]}:VALUE; if the column is a "
            f"measurement, {role}=none"
        )
        flags = cells.as_flags(remedy, lambda: [ask_for_ending_value(cells, role)])
        return np.asarray(flags == 1)
    distinct, inverse = cells.unique()
    labels = [label(value) for value in distinct.to_pylist()]
    ending_labels = {label(value) for value in roles.ending_values[role]}
    is_ending = _is_among(labels, ending_labels)
    if require_match and not is_ending.any():
        raise InputError(
            f"{role} looks for {listing(sorted(ending_labels))} in column {quoted(cells.name)}, "
            f"which holds only {listing(sorted(set(labels)))}. Correct it, or say how all episodes "
            "end with ending.",
            cause=f"Column {quoted(cells.name)} never holds {listing(sorted(ending_labels))}.",
            questions=[ask_for_ending_value(cells, role)],
        )
    return np.asarray(is_ending[inverse])


def ask_for_ending_value(cells: Cells, role: Role) -> Question:
    """The question which of a column's values marks an ending."""
    values = pc.unique(cells.values)[:_MAX_PROBED_SPELLINGS].to_pylist()
    return questions.ending_value(role, cells.name, map(label, values))


def _is_among(labels: list[str], wanted: set[str]) -> Mask:
    """Which labels are wanted, in any letter case. No finds № unless the labels have No too."""
    is_wanted = np.zeros(len(labels), bool)
    keys = np.array([caseless_key(text) for text in labels])
    folded = np.array([casefolded(text) for text in labels])
    for text in wanted:
        is_same = keys == caseless_key(text)
        is_wanted |= is_same if is_same.any() else folded == casefolded(text)
    return is_wanted
