"""Reading a table of episodes for a model to score."""

from typing import Any

from sparsetd._utils.keywords import require_known
from sparsetd.bases.inputs import Input
from sparsetd.data.layout import Column, Data, Layout
from sparsetd.predict.value_function import ValueFunction
from sparsetd.readers.tables.like import read_like
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.scoring.states import reads_actions


def read_for(
    function: ValueFunction, table: Any, options: dict[str, Any], scratch: Scratch | None = None
) -> Data:
    """A file or a frame, read as the model's dataset was. It needs only the model's columns."""
    require_known(options, TableOptions.model_fields)
    return read_like(table, _layout(function), TableOptions.parse(**options), scratch or Scratch())


def _layout(function: ValueFunction) -> Layout:
    """That of a dataset with just what the model reads."""
    profile = function.require_profile()
    basis = function.basis
    if basis is None:
        return Layout(feature_names=function.names, reading=profile.reading)
    columns = [_column(each) for each in basis.inputs.used]
    return Layout(
        feature_names=[column.name for column in columns],
        columns=None if profile.holds_phi else columns,
        actions=[] if reads_actions(function) else None,
        reading=profile.reading,
    )


def _column(used: Input) -> Column:
    if used.is_category and not used.numbered:
        return Column(name=used.name, kind="category", categories=used.labels)
    return Column(name=used.name, kind="flag" if used.is_flag else "number")
