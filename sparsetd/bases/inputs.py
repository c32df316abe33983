"""The raw columns that a basis reads, as the data showed them.

A *matrix of inputs* has a column for each input that is used. A number stands as it is, a label
as its position among the input's sorted `labels`, and a blank as NaN.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.data.labels import positions_among
from sparsetd.data.layout import Column, Record
from sparsetd.errors import InputError, quoted

UNSEEN = -1.0
"""Stands in a matrix of inputs for a label that the data lacks."""

_MAX_AVERAGED_LABELS = 100
"""An unseen label averages only so many of the commonest, so that its features stay sparse."""

_OUTLIER_DEVIATIONS = 4
"""Grids span at most this many standard deviations each way, lest an outlier stretch them."""


class Input(Record):
    """One column: its range and moments if it holds numbers, or else its labels."""

    name: str
    position: int
    """Its index among the dataset's columns."""
    is_category: bool = False
    is_flag: bool = False
    has_blanks: bool = False
    low: float = 0
    high: float = 0
    """Below `low` for a column that is always blank."""
    mean: float = 0
    deviation: float = 0
    """The standard deviation."""
    labels: list[str] = Field(default_factory=list)
    """The labels that occur in the data, sorted."""
    codes: list[int] = Field(default_factory=list)
    """The dataset's code of each of `labels`."""
    shares: list[float] = Field(default_factory=list)
    """How often each label occurs, and then a blank if there are any."""
    numbered: bool = Field(False, exclude_if=lambda value: value is False)
    """Whether the dataset holds whole numbers that are taken as labels, and so are the `codes`."""

    @property
    def two_valued(self) -> bool:
        """Whether the column takes only the values `low` and `high`.

        Only then does the variance reach its bound (mean − low)(high − mean) (Bhatia and Davis,
        2000), which is tested up to rounding.
        """
        max_variance = (self.mean - self.low) * (self.high - self.mean)
        return self.deviation**2 >= max_variance * (1 - 1e-9) and self.deviation > 0

    @property
    def indicator_names(self) -> list[str]:
        """The names of the indicators of its labels and its blanks; none if one is always on."""
        names = [f"{self.name}={text}" for text in self.labels]
        if self.has_blanks:
            names.append(f"{self.name} missing")
        has_numbers = not self.is_category and self.low <= self.high
        return names if len(names) > 1 or has_numbers else []


@dataclass(frozen=True)
class Indicators:
    """The nonzero entries of a matrix of indicators, in coordinate format."""

    rows: Indices
    columns: Indices
    values: Floats


class Inputs(Record):
    """The columns that a basis uses. Its arrays, such as `means`, cover the `numeric` ones."""

    names: list[str]
    """All the dataset's columns."""
    used: list[Input]

    @functools.cached_property
    def numeric(self) -> list[Input]:
        """The numeric inputs that vary. One that does not would only repeat the constant."""
        return [self.used[j] for j in self._numeric_columns]

    @property
    def are_one_category(self) -> bool:
        """Whether all that varies is a single column of labels, so that a state is its label."""
        return not self.numeric and len(self.indicated_columns) == 1

    @functools.cached_property
    def means(self) -> Floats:
        return np.array([column.mean for column in self.numeric], float)

    @functools.cached_property
    def scales(self) -> Floats:
        """The standard deviations, with 1 for a column that varies only among the next states."""
        return np.array([column.deviation or 1 for column in self.numeric], float)

    @functools.cached_property
    def usual_range(self) -> tuple[Floats, Floats]:
        """The low and high ends of the range without outliers. A two-valued column has none."""
        low = np.array([column.low for column in self.numeric], float)
        high = np.array([column.high for column in self.numeric], float)
        deviations = np.array([column.deviation for column in self.numeric], float)
        two_valued = np.array([column.two_valued for column in self.numeric], bool)
        half_width = np.where(two_valued, np.inf, _OUTLIER_DEVIATIONS * deviations)
        return np.maximum(low, self.means - half_width), np.minimum(high, self.means + half_width)

    @functools.cached_property
    def indicator_names(self) -> list[str]:
        return [name for column in self.used for name in column.indicator_names]

    @functools.cached_property
    def indicated_columns(self) -> list[int]:
        """The columns of a matrix of inputs that have indicators."""
        return [j for j, column in enumerate(self.used) if column.indicator_names]

    def of_states(self, states: Floats) -> Floats:
        """The matrix of inputs for states as the dataset stores them."""
        states = dense(states)
        if not self._label_tables and self._positions is None:
            return states
        values = states.copy() if self._positions is None else states[:, self._positions]
        for j, (codes, positions) in self._label_tables.items():
            stored = values[:, j]
            nearest = np.searchsorted(codes, stored).clip(max=len(codes) - 1)
            unknown = np.where(np.isnan(stored), np.nan, UNSEEN)
            values[:, j] = np.where(codes[nearest] == stored, positions[nearest], unknown)
        return values

    def within(self, columns: Sequence[Column]) -> Inputs:
        """The same inputs, found by name and by label among another dataset's columns."""
        positions = {column.name: j for j, column in enumerate(columns)}
        used = []
        for needed in self.used:
            position = positions.get(needed.name)
            has_text = needed.is_category and not needed.numbered
            if position is None or (columns[position].kind == "category") != has_text:
                kind = "labels" if has_text else "numbers"
                raise InputError(
                    f"The model needs a column {quoted(needed.name)} of {kind}, which this "
                    "dataset does not have."
                )
            codes = needed.codes
            if has_text:
                codes = positions_among(needed.labels, columns[position].categories).tolist()
            used.append(needed.model_copy(update={"position": position, "codes": codes}))
        return Inputs(names=list(positions), used=used)

    def numbers(self, values: Floats) -> Floats:
        """The `numeric` columns of a matrix of inputs, with the mean for a blank."""
        all_numeric = len(self._numeric_columns) == len(self.used)
        numbers = values if all_numeric else values[:, self._numeric_columns]
        if np.isnan(numbers.min(initial=0)):  # A quick test for any NaN.
            return np.where(np.isnan(numbers), self.means, numbers)
        return numbers

    def clipped(self, values: Floats) -> Floats:
        """A matrix of inputs with its numbers held to their range in the data."""
        return np.asarray(np.clip(values, *self._ranges))

    def unit_scaled(self, numbers: Floats) -> Floats:
        """`numbers` mapped from their `usual_range` to [0, 1], and clipped to it."""
        low, high = self.usual_range
        return np.asarray(np.clip((numbers - low) / np.where(high > low, high - low, 1), 0, 1))

    def indicators(self, values: Floats) -> Indicators:
        """The indicators of labels and blanks for a matrix of inputs, in the order of their names.

        A label or a blank that a category never had counts as the average of those that it had.
        """
        rows = [np.empty(0, int)]
        columns = [np.empty(0, int)]
        entries = [np.empty(0)]
        offset = 0
        for j in self.indicated_columns:
            column = self.used[j]
            n_labels = len(column.labels)
            n_levels = n_labels + 1 if column.has_blanks else n_labels
            labels = values[:, j] if column.is_category else UNSEEN
            levels = np.where(np.isnan(values[:, j]), n_labels, labels)
            seen_rows = np.flatnonzero((levels >= 0) & (levels < n_levels))
            rows.append(seen_rows)
            columns.append(offset + levels[seen_rows].astype(int))
            entries.append(np.ones(len(seen_rows)))
            if column.is_category and len(seen_rows) < len(levels):
                unseen_rows = np.setdiff1d(np.arange(len(levels)), seen_rows)
                commonest = np.argsort(column.shares)[-_MAX_AVERAGED_LABELS:]
                shares = np.array(column.shares)[commonest]
                rows.append(np.repeat(unseen_rows, len(commonest)))
                columns.append(np.tile(offset + commonest, len(unseen_rows)))
                entries.append(np.tile(shares / shares.sum(), len(unseen_rows)))
            offset += n_levels
        return Indicators(
            rows=np.concatenate(rows),
            columns=np.concatenate(columns),
            values=np.concatenate(entries),
        )

    @functools.cached_property
    def _numeric_columns(self) -> list[int]:
        return [
            j
            for j, column in enumerate(self.used)
            if not column.is_category and column.low < column.high
        ]

    @functools.cached_property
    def _positions(self) -> list[int] | None:
        """The dataset's column of each input; None if all are used, in order."""
        positions = [column.position for column in self.used]
        return None if positions == list(range(len(self.names))) else positions

    @functools.cached_property
    def _label_tables(self) -> dict[int, tuple[Floats, Floats]]:
        """For each category, the dataset's codes in ascending order, and their labels' positions.

        Both end in NaN, so that they are never empty.
        """
        tables = {}
        for j, column in enumerate(self.used):
            if column.is_category:
                order = np.argsort(column.codes)
                tables[j] = np.append(np.sort(column.codes), np.nan), np.append(order, np.nan)
        return tables

    @functools.cached_property
    def _ranges(self) -> tuple[Floats, Floats]:
        varies = np.isin(np.arange(len(self.used)), self._numeric_columns)
        low = np.where(varies, [column.low for column in self.used], -np.inf)
        high = np.where(varies, [column.high for column in self.used], np.inf)
        return low, high
