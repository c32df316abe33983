"""The first rows of a table's columns, and what an upload would make of them."""

import contextlib
import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.labels import label
from sparsetd.data.layout import Kind
from sparsetd.data.scalars import Decimal
from sparsetd.errors import InputError
from sparsetd.readers.tables.files.sources import Source
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser
from sparsetd.readers.tables.parsing.measurements import FeatureParser
from sparsetd.readers.tables.parsing.times import Times, read_times

_SAMPLED_ROWS = 2000
"""More than the labels that an upload allows a column, and enough for most ids to repeat."""


@dataclass(frozen=True)
class Sample:
    """The first values of one column."""

    name: str
    cells: Cells | None
    """None if the table has no rows, or an upload cannot read the column's type."""
    decimal: Decimal
    date_order: str | None

    @cached_property
    def labels(self) -> list[str]:
        """The distinct values that are not blank, as text, in the order of the file."""
        if self.cells:
            with contextlib.suppress(ValueError, OverflowError):  # A date that Python cannot hold.
                return list(filter(None, map(label, self.cells.unique()[0].to_pylist())))
        return []

    @cached_property
    def n_values(self) -> int:
        """How many cells are not blank."""
        return int(np.count_nonzero(~self.cells.is_blank())) if self.cells else 0

    @property
    def repeats(self) -> bool:
        """Whether some value stands in several rows."""
        return len(self.labels) < self.n_values

    @cached_property
    def measurement(self) -> tuple[Kind | None, Floats]:
        """The column's kind and values as a feature; no kind if an upload would refuse it."""
        if self.cells:
            parser = FeatureParser(self.name, NumberParser(self.decimal), None, False)
            with contextlib.suppress(InputError):
                column, values = parser.finish(parser.read(self.cells, slice(None)).copy())
                return column.kind, values
        return None, np.empty(0)

    @property
    def kind(self) -> Kind | None:
        """Its kind as a feature, where a column of 0 and 1 counts as flags."""
        kind, values = self.measurement
        is_binary = kind == "number" and np.isin(values[~np.isnan(values)], (0, 1)).all()
        return "flag" if is_binary else kind

    @cached_property
    def times(self) -> Times | None:
        """The values as times, if they can be read so. Dates that leave it open are day first."""
        if not self.cells or not self.n_values or self.measurement[0] in ("flag", "category"):
            return None
        return self._read_times("day_first")

    @property
    def has_clear_times(self) -> bool:
        """Whether the times can be read without a guess at the order of a date's parts."""
        return self.times is not None and (not self.times.dated or bool(self._read_times(None)))

    def _read_times(self, fallback_order: str | None) -> Times | None:
        assert self.cells is not None
        with contextlib.suppress(InputError):
            numbers = NumberParser(self.decimal)
            return read_times(self.cells, numbers, self.date_order, fallback_order)
        return None

    def gaps(self, episodes: Indices | None) -> Floats:
        """The times between each episode's consecutive rows. With no `episodes`, of all rows."""
        assert self.times is not None
        times = self.times.values
        episodes = np.zeros(len(times), int) if episodes is None else episodes
        order = np.lexsort((times, episodes))
        gaps = np.diff(times[order])[np.diff(episodes[order]) == 0]
        return np.asarray(gaps[~np.isnan(gaps)])


def sample_columns(
    source: Source, names: dict[int, str], date_order: str | None
) -> dict[int, Sample]:
    """The samples of the columns that have these `names`, by their positions."""
    cells: dict[int, Cells] = {}
    for chunk in itertools.islice(source.chunks(list(names)) if names else (), 1):
        row_numbers = chunk.row_numbers[:_SAMPLED_ROWS]
        for j, values in chunk.columns.items():
            with contextlib.suppress(InputError):
                cells[j] = Cells.of(names[j], values[:_SAMPLED_ROWS], row_numbers)
    decimal = source.decimal or "point"
    return {j: Sample(name, cells.get(j), decimal, date_order) for j, name in names.items()}
