"""The fields of the form in which a visitor asks a model about a state."""

from typing import Any

from sparsetd.bases.inputs import Input
from sparsetd.predict.value_function import ValueFunction

_MAX_FIELDS = 60
_MAX_CHOICES = 500


def state_fields(function: ValueFunction) -> list[dict[str, Any]] | None:
    """A field for each raw column and any step or, without a basis, for each feature.

    None if they are too many.
    """
    if function.basis is None:
        if len(function.weights) > _MAX_FIELDS:
            return None
        ranges = zip(function.names, function.low.tolist(), function.high.tolist(), strict=True)
        # Each starts at the value in its range that is nearest to 0.
        return [{"name": name, "value": max(min(0, high), low)} for name, low, high in ranges]
    columns = function.basis.inputs.used
    if len(columns) > _MAX_FIELDS:
        return None
    fields = [_column_field(column) for column in columns]
    steps = function.query_steps
    if steps and steps.columns[0].name not in (column.name for column in columns):
        step = steps.columns[0]
        fields.append({"name": step.name, "value": f"{step.first:.10g}", "hint": step.counting})
    return fields


def _column_field(column: Input) -> dict[str, Any]:
    """A choice among labels, or a number that starts at the column's mean."""
    if column.is_category:
        return {"name": column.name, "labels": column.labels[:_MAX_CHOICES]}
    if column.is_flag:
        return {"name": column.name, "labels": ["yes", "no"]}
    looks_whole = column.low % 1 == column.high % 1 == 0 and column.low < column.high
    value = round(column.mean) if looks_whole else float(f"{column.mean:.4g}")
    return {"name": column.name, "value": value, "low": column.low, "high": column.high}
