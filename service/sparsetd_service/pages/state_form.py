"""The fields of the form in which a visitor asks a model about a state."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sparsetd.bases.inputs import Input
from sparsetd.predict.effects import Effect
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report.numbers import format_number, format_range

_MAX_FIELDS = 2000
"""A wider state is pasted as one row, since nobody would look through so many fields."""
_MAX_UNFOLDED = 12
_N_LEADING = 8
"""Of more than `_MAX_UNFOLDED` fields, only so many are shown at first."""
_MAX_CHOICES = 30
"""One of more labels than this is quicker to type than to find in a menu."""
_MAX_SUGGESTIONS = 2000
"""So many of the commonest labels are suggested. Any other can still be typed."""


@dataclass(frozen=True)
class StateField:
    """One control, which starts at a typical `value`."""

    name: str
    position: int
    """Its place in a row of values."""
    value: str
    labels: list[str] = field(default_factory=list)
    """Empty for a number."""
    is_menu: bool = False
    hint: str | None = None
    is_folded: bool = False


def state_fields(function: ValueFunction, effects: Sequence[Effect]) -> list[StateField] | None:
    """A field for each raw column and any step or, without a basis, for each feature.

    Those that move the value most come first. None if they are too many.
    """
    basis = function.basis
    if len(basis.inputs.used if basis else function.weights) > _MAX_FIELDS:
        return None
    fields = _column_fields(function, basis.inputs.used) if basis else _feature_fields(function)
    importance = {effect.column: effect.importance for effect in effects}
    fields.sort(key=lambda each: -importance.get(each.name, 0))
    if len(fields) <= _MAX_UNFOLDED:
        return fields
    return [replace(each, is_folded=i >= _N_LEADING) for i, each in enumerate(fields)]


def _feature_fields(function: ValueFunction) -> list[StateField]:
    """Each starts at its mean or, if that is not known, as near to 0 as its range allows."""
    background = function.background
    typical = background.means if background else np.clip(0, function.low, function.high)
    pairs = zip(function.names, typical.tolist(), strict=True)
    return [StateField(name, j, _short(value)) for j, (name, value) in enumerate(pairs)]


def _column_fields(function: ValueFunction, columns: list[Input]) -> list[StateField]:
    state = _commonest_state(function) or [_typical(column) for column in columns]
    fields = [_column_field(column, j, state[j]) for j, column in enumerate(columns)]
    steps = function.query_steps
    if steps and steps.columns[0].name not in (column.name for column in columns):
        step = steps.columns[0]
        fields.append(StateField(step.name, len(fields), f"{step.first:.10g}", hint=step.counting))
    return fields


def _commonest_state(function: ValueFunction) -> list[float] | None:
    """That of a table, which knows only whole states that occurred. None for any other basis."""
    background = function.background
    if not (function.basis and function.basis.tabular and background and len(background.states)):
        return None
    states, counts = np.unique(background.states, axis=0, return_counts=True)
    state: list[float] = states[counts.argmax()].tolist()
    return state


def _typical(column: Input) -> float:
    """The commonest label's position, or the mean, rounded as the column seems to be."""
    if column.is_category:
        commonest = int(np.argmax(column.shares))
        return commonest if commonest < len(column.labels) else np.nan
    if column.low > column.high:
        return np.nan
    if column.two_valued or column.low == column.high:
        return min(column.low, column.high, key=lambda level: abs(level - column.mean))
    looks_whole = column.low % 1 == column.high % 1 == 0 and column.high - column.low > 1
    return round(column.mean) if looks_whole else float(_short(column.mean))


def _column_field(column: Input, position: int, value: float) -> StateField:
    """A choice among labels, or a number. `value` is as in a matrix of inputs."""
    is_blank = np.isnan(value)
    if not (column.is_category or column.is_flag):
        varies = column.low < column.high
        hint = f"{format_range(column.low, column.high)} in the data" if varies else None
        return StateField(column.name, position, "" if is_blank else f"{value:.15g}", hint=hint)
    labels = column.labels if column.is_category else ["no", "yes"]
    chosen = "" if is_blank else labels[int(value)]
    if len(labels) <= _MAX_CHOICES:
        return StateField(column.name, position, chosen, labels, is_menu=True)
    commonest = np.sort(np.argsort(column.shares[: len(labels)])[-_MAX_SUGGESTIONS:])
    hint = f"Type one of {len(labels):,} labels"
    return StateField(column.name, position, chosen, [labels[i] for i in commonest], hint=hint)


def _short(value: float) -> str:
    """A mean to four digits, or to the nearest whole number if that has more."""
    return format_number(value).replace(",", "")
