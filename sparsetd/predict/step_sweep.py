"""What a policy that depends on the step does in a state whose step is not given."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, row_slices
from sparsetd.bases.basis import Basis
from sparsetd.errors import Diagnostic
from sparsetd.predict.action_values import ActionValues, Recommendation
from sparsetd.predict.steps import Steps

MAX_STEPS = 24
"""Longer episodes are tried at so many steps, spaced most closely at their start."""
_LAST_STEP_IF_UNKNOWN = 1000


@dataclass(frozen=True)
class StepSweep:
    """Tries states at each step.

    Methods take a matrix of inputs, the allowed actions of its rows, and the `rows` to try.
    """

    basis: Basis
    actions: ActionValues
    steps: Steps

    def diagnose(self, values: Floats, allowed: Mask | None, rows: Indices) -> list[Diagnostic]:
        """`step_needed`, with the first of the states whose action differs between steps."""
        for block, recommendation in self._sweep(values, allowed, rows):
            chosen = recommendation.indices.reshape(len(block), -1)
            earliest = (chosen >= 0).argmax(axis=1)
            differs = (chosen >= 0) & (chosen != np.take_along_axis(chosen, earliest[:, None], 1))
            if differs.any():
                state, later = np.argwhere(differs)[0]
                column = self.steps.columns[0]
                first, second = (
                    f"{self.actions.labels[chosen[state, j]]} at {column.name} "
                    f"{column.at(self._grid[j]):.10g}"
                    for j in (earliest[state], later)
                )
                place = f"in row {block[state]}" if len(values) > 1 else "here"
                message = (
                    f"The best action depends on the step: {place} it is {first}, but {second}. "
                    f"This answer averages over the steps; give the state by column name, with "
                    f"{column.name} ({column.counting})."
                )
                return [Diagnostic("step_needed", message)]
        return []

    def pooled(
        self, values: Floats, allowed: Mask | None, rows: Indices
    ) -> Iterator[tuple[Indices, Recommendation, Floats]]:
        """For blocks of `rows`: the best action on average over the steps, and its value.

        A table has no cell for an average state, so the candidates are the actions that it
        recommends at some step.
        """
        labels = self.actions.labels
        for block, by_step in self._sweep(values, allowed, rows):
            shape = len(block), len(self._grid), len(labels)
            candidates = (by_step.indices[:, None] == np.arange(len(labels))).reshape(shape).any(1)
            q = self.actions.q(self.basis.features(values[block]))
            best = np.where(candidates, q, -np.inf).argmax(axis=1)
            withheld = ~candidates.any(axis=1)
            is_no_obstacle = by_step.supported | by_step.withheld[:, None]
            always_supported = is_no_obstacle.reshape(shape).all(axis=1) & ~withheld[:, None]
            recommendation = Recommendation(
                labels=labels,
                best=best,
                q=np.where(np.isnan(by_step.q).reshape(shape).all(axis=1), np.nan, q),
                supported=candidates | always_supported,
                withheld=withheld,
            )
            yield block, recommendation, q[np.arange(len(q)), best]

    def _sweep(
        self, values: Floats, allowed: Mask | None, rows: Indices
    ) -> Iterator[tuple[Indices, Recommendation]]:
        """Blocks of `rows`, each with a recommendation for all its states at all the steps."""
        n_steps = len(self._grid)
        width = n_steps * (len(self.basis.names) + len(self.actions.labels))
        for block in row_slices(len(rows), width):
            repeated = np.repeat(rows[block], n_steps)
            states = np.column_stack([values[repeated], np.resize(self._grid, len(repeated))])
            mask = None if allowed is None else allowed[repeated]
            yield rows[block], self.actions.recommend(self.basis.features(states), mask)[0]

    @functools.cached_property
    def _grid(self) -> Floats:
        last = _LAST_STEP_IF_UNKNOWN if self.steps.last is None else self.steps.last
        if last < MAX_STEPS:
            return np.arange(last + 1.0)
        early = np.geomspace(1, last, MAX_STEPS // 2)
        spread = np.linspace(0, last, MAX_STEPS // 2)
        return np.unique(np.concatenate([early, spread, [last - 1]]).round())
