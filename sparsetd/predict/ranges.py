"""Warnings of states in a query that lie too far from the data for their values to be trusted.

The check goes column by column, over features or over raw inputs. It is our own heuristic, and
misses a new combination of ordinary values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, extremes
from sparsetd.bases.inputs import Inputs
from sparsetd.errors import Diagnostic, listing

_MARGIN = 0.5
"""New data often passes the old extremes a little, so this share of the range is allowed."""
_CONSTANT_MARGIN = 1e-6
"""A column that never varied may differ by this share of its size, as when rounded to float32."""
_VALUE_MARGIN = 0.02
"""A fitted value may pass what the rewards allow by this share of the larger limit, as noise."""

_MAX_ROWS_LISTED = 10
_MAX_FEATURES_LISTED = 10
_MAX_INPUTS_LISTED = 12


@dataclass(frozen=True)
class _Rule:
    """One kind of warning."""

    code: str
    finding: str
    applies_to: Mask
    """The columns that it covers."""
    of_blanks: bool = False
    """Whether it is raised by a blank, and not by a value out of range."""


@dataclass(frozen=True)
class RangeCheck:
    """The range that each column of a query should keep to, and what to say if it does not."""

    floor: Floats
    ceiling: Floats
    rules: list[_Rule]
    names: Sequence[str] | None = None
    """Those of raw inputs, which may be blank. None for features, which go by their index."""

    @classmethod
    def of_features(cls, low: Floats, high: Floats) -> RangeCheck:
        """For features that ran from `low` to `high` in the data."""
        floor, ceiling = widened(low, high)
        always_zero = (floor == 0) & (ceiling == 0)
        rules = [
            _Rule(
                code="unseen_feature",
                finding="are not 0, as they were in every row of the data",
                applies_to=always_zero,
            ),
            _Rule(
                code="outside_data",
                finding="lie far outside their range in the data",
                applies_to=~always_zero,
            ),
        ]
        return cls(floor=floor, ceiling=ceiling, rules=rules)

    @classmethod
    def of_inputs(cls, inputs: Inputs) -> RangeCheck:
        """For a matrix of inputs. A category's floor is 0, and an unseen label lies below it."""
        floor, ceiling = widened(
            np.array([column.low for column in inputs.used], float),
            np.array([column.high for column in inputs.used], float),
        )
        is_category = np.array([column.is_category for column in inputs.used], bool)
        ceiling[is_category] = np.inf
        rules = [
            _Rule(
                code="unseen_label",
                finding="has a label that the data lacks",
                applies_to=is_category,
            ),
            _Rule(
                code="unseen_blank",
                finding="is blank, as it never was in the data",
                applies_to=np.array([not column.has_blanks for column in inputs.used], bool),
                of_blanks=True,
            ),
            _Rule(
                code="outside_data",
                finding="lies far outside its range in the data",
                applies_to=~is_category,
            ),
        ]
        names = [column.name for column in inputs.used]
        return cls(floor=floor, ceiling=ceiling, rules=rules, names=names)

    def diagnose(self, matrix: Matrix) -> list[Diagnostic]:
        """A diagnostic for each rule that some rows of `matrix` break."""
        is_outside = self._columns_outside(matrix)
        has_blank = None if self.names is None else _any_in_column(np.isnan(matrix))
        if not is_outside.any() and (has_blank is None or not has_blank.any()):
            return []
        diagnostics = []
        for rule in self.rules:
            flagged = has_blank if rule.of_blanks else is_outside
            assert flagged is not None
            columns = np.flatnonzero(flagged & rule.applies_to)
            if len(columns):
                diagnostics.append(Diagnostic(rule.code, self._message(rule, matrix, columns)))
        return diagnostics

    def rows_outside(self, matrix: Matrix) -> Mask:
        """The rows with a value out of range, which includes a label that the data lacks."""
        if not sp.issparse(matrix):
            return np.asarray(((matrix < self.floor) | (matrix > self.ceiling)).any(axis=1))
        # Count as if every entry were 0, and then correct the count for those that are stored.
        entries = sp.coo_array(matrix)
        entries.sum_duplicates()
        rows, columns = entries.coords
        zero_is_outside = (self.floor > 0) | (self.ceiling < 0)
        is_outside = (entries.data < self.floor[columns]) | (entries.data > self.ceiling[columns])
        changes = is_outside.astype(float) - zero_is_outside[columns]
        return np.asarray(zero_is_outside.sum() + np.bincount(rows, changes, matrix.shape[0]) > 0)

    def _columns_outside(self, matrix: Matrix) -> Mask:
        if self.names is not None:  # A blank would hide its column's extremes.
            return _any_in_column((matrix < self.floor) | (matrix > self.ceiling))
        minima, maxima = _column_extremes(matrix)
        return np.asarray((minima < self.floor) | (maxima > self.ceiling))

    def _message(self, rule: _Rule, matrix: Matrix, columns: Indices) -> str:
        if self.names is None:
            # Features may be sparse and very many, so rows are sought only in the first few.
            columns = columns[: _MAX_FEATURES_LISTED + 1]
            subject = f"Features {listing(columns, _MAX_FEATURES_LISTED)}"
        else:
            subject = f"Column {listing((self.names[j] for j in columns), _MAX_INPUTS_LISTED)}"
        values = dense(matrix[:, columns])
        if rule.of_blanks:
            is_unusual = np.isnan(values)
        else:
            is_unusual = (values < self.floor[columns]) | (values > self.ceiling[columns])
        rows = in_rows(np.asarray(is_unusual.any(axis=1)))
        return f"{subject}{rows} {rule.finding}, so the value is a guess."


def diagnose_values(
    values: Floats, possible: tuple[float, float], outside: Mask | None
) -> list[Diagnostic]:
    """A warning of values beyond the `possible` range. States `outside` the data have their own."""
    low, high = possible
    margin = _VALUE_MARGIN * max((abs(end) for end in possible if math.isfinite(end)), default=0)
    is_impossible = (values < low - margin) | (values > high + margin)
    if outside is not None:
        is_impossible &= ~outside
    if not is_impossible.any():
        return []
    message = (
        f"The value{in_rows(is_impossible)} cannot be right: the rewards in the data allow only "
        f"{range_words(low, high)}. The model does not fit such a state."
    )
    return [Diagnostic("outside_reward_range", message)]


def range_words(low: float, high: float) -> str:
    """A range of values that may be open at one end, as in "0 to 250" or "1 or more"."""
    if math.isinf(high):
        return f"{low:.6g} or more"
    return f"{high:.6g} or less" if math.isinf(low) else f"{low:.6g} to {high:.6g}"


def in_rows(is_flagged: Mask) -> str:
    """Words such as " in rows 2, 5" for the flagged rows of a query; none if it has one row."""
    if len(is_flagged) <= 1:
        return ""
    return f" in rows {listing(np.flatnonzero(is_flagged), _MAX_ROWS_LISTED)}"


def widened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The limits beyond which a value is far outside data that ran from `low` to `high`."""
    magnitude = np.maximum(np.abs(low), np.abs(high))
    margin = np.where(low < high, _MARGIN * (high - low), _CONSTANT_MARGIN * magnitude)
    return low - margin, high + margin


def _column_extremes(matrix: Matrix) -> tuple[Floats, Floats]:
    if sp.issparse(matrix):
        return dense(matrix.min(axis=0)).ravel(), dense(matrix.max(axis=0)).ravel()
    return extremes(matrix) if len(matrix) > 1 else (matrix[0], matrix[0])


def _any_in_column(flags: Mask) -> Mask:
    """`flags.any(axis=0)`, made quick for a single row and for the usual case of no flags."""
    if len(flags) == 1 or not flags.any():
        return np.asarray(flags[0])
    return np.asarray(flags.any(axis=0))
