"""The step of a queried state: how many rows of its episode came before it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.data.labels import label
from sparsetd.data.layout import Record
from sparsetd.data.observations import Observations, has_column_names
from sparsetd.data.scalars import casefolded, number
from sparsetd.errors import Diagnostic, InputError, quoted
from sparsetd.predict.ranges import in_rows, widened

STEP_TOLERANCE = 1e-6
"""Times such as 0.1, 0.2, 0.3 miss a whole number of steps by rounding alone."""


class StepColumn(Record):
    """A column that holds `first` + `gap` · step."""

    name: str
    first: float = 0
    gap: float = 1

    def at(self, step: float) -> float:
        """The column's value at a step."""
        return self.first + self.gap * step

    def read(self, field: str, cells: Any) -> Floats:
        """The step of each cell; NaN for a blank."""
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
            values = cells.astype(float)
        else:
            values = np.array([_cell_number(cell) for cell in cells])
        steps = (np.where(np.isinf(values), np.nan, values) - self.first) / self.gap
        whole = steps.round()
        is_valid = (whole >= 0) & (np.abs(steps - whole) <= STEP_TOLERANCE)
        is_invalid = ~(is_valid | np.isnan(values))
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cell = cells[row].item() if isinstance(cells[row], np.generic) else cells[row]
            kind = "a whole number" if self.gap == 1 and self.first % 1 == 0 else "a step's time"
            raise InputError(
                f"{field} row {row}, column {quoted(self.name)} is {quoted(cell)}; it needs "
                f"{kind}: {self.counting}, or null if it is unknown."
            )
        return np.asarray(whole)

    @property
    def counting(self) -> str:
        """How the column counts, in words."""
        return f"{self.first:.10g} for an episode's first row, {self.at(1):.10g} for its second"


class Steps(Record):
    """How a query gives the step to a model whose only history it is."""

    columns: list[StepColumn]
    """Any of them gives the step. The first counts if several do, and messages name it."""
    last: int | None = None
    """The latest step of a state in the data. None for a model of release 0.3.0."""

    @classmethod
    def beside(
        cls, names: Iterable[str], counters: Sequence[StepColumn] = (), last: int | None = None
    ) -> Steps:
        """For a dataset with columns of these `names`, of which the `counters` count its steps.

        A dataset's own column `step` keeps its meaning. Unless it is among the counters, the step
        then goes by the name `episode_step`.
        """
        own = [column for column in counters if casefolded(column.name) == "step"]
        if not own:
            taken = set(map(casefolded, names))
            name = "step"
            while name in taken:
                name = f"episode_{name}"
            own = [StepColumn(name=name)]
        return cls(columns=own + [column for column in counters if column not in own], last=last)

    def read(self, rows: Any, observations: Observations) -> Floats:
        """The step of each of the `rows` that were parsed as `observations`; NaN if it has none."""
        steps = np.full(len(observations), np.nan)
        for column in self.columns:
            cells = _cells(rows, observations, column.name)
            if cells is not None:
                steps = np.where(np.isnan(steps), column.read(observations.field, cells), steps)
                if not np.isnan(steps).any():
                    break
        return steps

    def far_outside(self, steps: Floats) -> Mask:
        """Which steps lie as far beyond the data as would flag any other column."""
        return steps > self._ceiling

    def diagnose(self, steps: Floats) -> list[Diagnostic]:
        """`outside_data`, if some of the steps are `far_outside`."""
        is_outside = self.far_outside(steps)
        if not is_outside.any():
            return []
        message = (
            f"The step{in_rows(is_outside)} lies far beyond the data, whose episodes reach "
            f"{self.columns[0].name} {self.columns[0].at(self.last or 0):.10g}, so the value is a "
            "guess."
        )
        return [Diagnostic("outside_data", message)]

    @functools.cached_property
    def _ceiling(self) -> float:
        if self.last is None:
            return np.inf
        return float(widened(np.zeros(1), np.full(1, float(self.last)))[1][0])


def _cells(rows: Any, observations: Observations, name: str) -> Any:
    """The cells of the column `name` in any case, which single objects may omit; or None."""
    if isinstance(rows, list | tuple) and isinstance(rows[0], Mapping):
        objects = [row if isinstance(row, Mapping) else {} for row in rows]
        key = _spelling(name, set().union(*objects))
        return None if key is None else [row.get(key) for row in objects]
    if not has_column_names(rows):
        return None
    key = _spelling(name, set(observations.column_names()))
    return None if key is None else observations.columns([key], [0])[0]


def _spelling(name: str, keys: set[Any]) -> Any:
    if name in keys:
        return name
    return min((key for key in keys if casefolded(str(key)) == casefolded(name)), default=None)


def _cell_number(cell: Any) -> float:
    """NaN for a blank, and infinity, which is no step, for a cell that is no number."""
    value = None if isinstance(cell, list | dict) else number(label(cell))
    return np.inf if value is None else value
