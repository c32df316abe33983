"""Reading a table of episodes for a model to score."""

from typing import Any

from sparsetd.bases.inputs import Input
from sparsetd.data.layout import Column, Data, Layout
from sparsetd.predict.value_function import ValueFunction
from sparsetd.readers.tables.like import read_like
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.scratch import Scratch


def read_for(function: ValueFunction, table: Any, options: TableOptions, scratch: Scratch) -> Data:
    """A file or a frame, read as the model's dataset was. It needs only the model's columns."""
    profile = function.require_profile()
    reading = profile.reading
    basis = function.basis
    if basis is None:
        return read_like(
            table, Layout(feature_names=function.names, reading=reading), options, scratch
        )
    columns = [_column(each) for each in basis.inputs.used]
    reads_actions = any(summary.signal.source == "action" for summary in basis.history)
    layout = Layout(
        feature_names=[column.name for column in columns],
        columns=None if profile.holds_phi else columns,
        actions=[] if reads_actions else None,
        reading=reading,
    )
    return read_like(table, layout, options, scratch)


def _column(used: Input) -> Column:
    if used.is_category and not used.numbered:
        return Column(name=used.name, kind="category", categories=used.labels)
    return Column(name=used.name, kind="flag" if used.is_flag else "number")
