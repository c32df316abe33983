"""The states of a query, read and checked against the data that a model was fitted to."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, Matrix, row_slices, stack
from sparsetd.bases.basis import Basis
from sparsetd.data.observations import parse_observations
from sparsetd.data.transitions import zero_rows
from sparsetd.errors import Diagnostic
from sparsetd.predict.observations import InputReader
from sparsetd.predict.ranges import RangeCheck, in_rows
from sparsetd.predict.steps import Steps


class QueriedStates(NamedTuple):
    """The features of a query's states, and what is unusual about them."""

    blocks: Iterable[Matrix]
    """φ of the states, in blocks of rows."""
    diagnostics: list[Diagnostic]
    outside: Mask | None = None
    """The states that lie far outside the data or have a label that it lacks; None if none do."""
    inputs: Floats | None = None
    """The matrix of inputs, if a basis made the features."""
    averaged: Mask | None = None
    """The states whose features are a mean over histories; None if none are."""


@dataclass(frozen=True)
class ObservationExpander:
    """Turns raw observations into the features of a basis."""

    basis: Basis
    steps: Steps | None
    """How an observation gives its step, if the basis has no other history."""
    entries_per_row: int

    def expand(self, rows: Any) -> QueriedStates:
        observations = parse_observations("observations", rows)
        values = self._reader.read(observations)
        diagnostics = self._check.diagnose(values)
        steps = self.steps.read(rows, observations) if self.steps else None
        if self.steps and steps is not None:
            diagnostics += self.steps.diagnose(steps)
        outside = self.outside(values, steps) if diagnostics else None
        if self.basis.tabular:
            phi = self.basis.features(values)
            unseen = zero_rows(phi)
            if unseen.any():
                message = f"The state{in_rows(unseen)} never occurs in the data, so it is given 0."
                diagnostics.append(Diagnostic("unseen_state", message))
            return QueriedStates([phi], diagnostics, outside)

        averaged = None
        if self.basis.history:
            averaged = np.ones(len(values), bool) if steps is None else np.isnan(steps)
        blocks = (
            self._features(values[block], None if steps is None else steps[block])
            for block in row_slices(len(values), self.entries_per_row)
        )
        if averaged is not None and not averaged.any():
            averaged = None
        return QueriedStates(blocks, diagnostics, outside, values, averaged)

    def outside(self, values: Floats, steps: Floats | None) -> Mask:
        """The rows of a matrix of inputs that lie far outside the data, or have a new label."""
        outside = self._check.rows_outside(values)
        if self.steps and steps is not None:
            outside |= self.steps.far_outside(steps)
        return outside

    def _features(self, values: Floats, steps: Floats | None) -> Matrix:
        """φ at each state's step, and its mean over the steps where that is NaN."""
        if steps is None or (is_blank := np.isnan(steps)).all():
            return self.basis.features(values)
        with_steps = np.column_stack([values, steps])
        if not is_blank.any():
            return self.basis.features(with_steps)
        parts = [self.basis.features(with_steps[~is_blank]), self.basis.features(values[is_blank])]
        return stack(parts)[np.argsort(np.argsort(is_blank, kind="stable"))]

    @functools.cached_property
    def _reader(self) -> InputReader:
        return InputReader(self.basis.inputs)

    @functools.cached_property
    def _check(self) -> RangeCheck:
        return RangeCheck.of_inputs(self.basis.inputs)
