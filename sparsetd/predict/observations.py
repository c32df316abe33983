"""A query's raw observations as numbers, read by the kinds of column that a model expects."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.inputs import UNSEEN, Input, Inputs
from sparsetd.data import checks
from sparsetd.data.durations import days
from sparsetd.data.labels import caseless_key, label, label_key, nfkc_label
from sparsetd.data.observations import Observations, numeric_rows
from sparsetd.data.scalars import FLAGS, NULL_MARKERS, casefolded, number
from sparsetd.errors import InputError, quoted

_LABEL_FORMS = (label_key, caseless_key, nfkc_label, casefolded)
"""The forms in which a query's label may equal a model's. The first that does decides."""


@dataclass(frozen=True)
class InputReader:
    """Reads observations into the matrix of inputs of a basis."""

    inputs: Inputs

    def read(self, observations: Observations) -> Floats:
        """A row for each observation. Columns that the basis does not use are passed over."""
        field = observations.field
        if not len(observations):
            raise InputError(f"{field} has no rows; send at least one.")
        names = self.inputs.names
        wanted = [column.position for column in self.inputs.used]
        has_categories = bool(self._label_positions)
        numbers = None if has_categories else observations.numeric_columns(names, wanted)
        if numbers is not None:
            values = np.asarray(numbers, float)
        else:
            values = np.empty((len(observations), len(wanted)))
            for j, cells in enumerate(observations.columns(names, wanted)):
                values[:, j] = self._read_column(field, j, cells)
        return checks.feature_matrix(field, values, blanks=True) if wanted else values

    def _read_column(self, field: str, j: int, cells: Any) -> Floats:
        column = self.inputs.used[j]
        if not column.is_category:
            numbers = numeric_rows(cells)
            if numbers is not None and numbers.shape[1:] == (1,):
                return numbers[:, 0]
        read_cell = self._read_label if column.is_category else self._read_number
        read_once = functools.cache(functools.partial(read_cell, j))
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            value = None if isinstance(cell, list | dict) else read_once(cell)
            if value is None:
                raise InputError(
                    f"{field} row {row}, column {quoted(column.name)} is {quoted(cell)}; it needs "
                    f"{_expected_value(column)}, or null if it is unknown."
                )
            values[row] = value
        return values

    def _read_number(self, j: int, cell: Any) -> float | None:
        """NaN for a blank, and None for a cell that is no number."""
        text = casefolded(label(cell))
        if text in ("true", "false") or (self.inputs.used[j].is_flag and text in FLAGS):
            return float(FLAGS[text])
        value = number(text)
        return days(text) if value is None else value

    def _read_label(self, j: int, cell: Any) -> float:
        """The label's position; NaN for a blank, and `UNSEEN` for one that the data lacks."""
        text = label(cell)
        lookups = self._label_positions[j]
        if label_key(text) in NULL_MARKERS:
            return lookups[0].get(label_key(text), np.nan)
        for form, positions in zip(_LABEL_FORMS, lookups, strict=True):
            if form(text) in positions:
                return positions[form(text)]
        return UNSEEN

    @functools.cached_property
    def _label_positions(self) -> dict[int, list[dict[str, int]]]:
        """For each category and each of `_LABEL_FORMS`, the position of each label."""
        return {
            j: [{form(text): i for i, text in enumerate(column.labels)} for form in _LABEL_FORMS]
            for j, column in enumerate(self.inputs.used)
            if column.is_category
        }


def _expected_value(column: Input) -> str:
    if column.is_category:
        return "a label"
    return "true or false" if column.is_flag else "a number"
