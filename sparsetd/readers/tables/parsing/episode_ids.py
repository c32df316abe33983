"""Parsing the column of episode ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Array, Indices
from sparsetd.data.ids import ROUNDED, missing_ids, rounded_ids
from sparsetd.data.labels import label, label_key
from sparsetd.data.renumbering import id_order
from sparsetd.data.scalars import casefolded
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.cells import Cells, to_numpy

_TOTAL_WORDS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "合計", "総計", "計")

_NEEDS_EPISODE = (
    "every row needs an episode. Fill it in, or leave such rows out with drop_incomplete=true"
)

_CHANGED_BY_LABEL = r"[^!-~]|[.,]0+$|(?i)^(true|false)$"
"""Matches any text that `label` might spell differently, and so any that is not ASCII."""


def read_episodes(cells: Cells, literal_ids: bool) -> tuple[Indices, Array]:
    """The episode number of each row, and the id of each episode.

    Episodes are numbered by their ids, so that the order of the rows changes nothing.
    `literal_ids` is the user's word that ids such as NA are real ones.
    """
    cells.require_short_labels()
    distinct, id_of_row = cells.unique()
    if _are_own_labels(distinct, cells.is_text):
        ids = keys = _ascii_array(distinct)
    else:  # Distinct values such as 3 and 3.0 may have one label.
        labels = [label(value) for value in distinct.to_pylist()]
        keys = np.array([label_key(text) for text in labels], str)
        keys, first, id_of_distinct = np.unique(keys, return_index=True, return_inverse=True)
        ids = np.array(labels, str)[first]
        id_of_row = id_of_distinct[id_of_row]
    cells.require_by_code(ids != "", id_of_row, _NEEDS_EPISODE, questions.DROP_INCOMPLETE)
    if not literal_ids:
        _require_real_ids(cells, keys, id_of_row)
    last_id = id_of_row[-1]
    names_a_total = casefolded(ids[last_id]).rstrip(":") in _TOTAL_WORDS
    if names_a_total and np.count_nonzero(id_of_row == last_id) == 1:
        raise cells.error(len(id_of_row) - 1, "that looks like a row of totals. Remove it")
    order = id_order(ids)
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(order))
    return numbers[id_of_row], ids[order]


def _are_own_labels(values: pa.Array, is_text: bool) -> bool:
    """Whether each value, as Arrow prints it, is its own `label` and `label_key`."""
    if is_text:
        return not pc.any(pc.match_substring_regex(values, _CHANGED_BY_LABEL)).as_py()
    return bool(pa.types.is_integer(values.type) or getattr(values.type, "scale", None) == 0)


def _ascii_array(values: pa.Array) -> Array:
    """Values that print as ASCII, as NumPy's text, with no Python string made of any."""
    texts = values.cast(pa.large_string()).fill_null("")
    width = max(pc.max(pc.binary_length(texts)).as_py(), 1)
    padded = pc.ascii_rpad(texts, width, "\0")
    characters = np.frombuffer(padded.buffers()[-1], np.uint8, count=len(texts) * width)
    return characters.astype(np.uint32).view(f"U{width}")


def _require_real_ids(cells: Cells, ids: Array, id_of_row: Indices) -> None:
    """Refuse ids that stand for a blank, or that have lost digits and so may merge episodes."""
    cells.require_by_code(
        ~missing_ids(ids),
        id_of_row,
        f"{_NEEDS_EPISODE}. If that is a real id, list the column under categorical",
        questions.DROP_INCOMPLETE,
        questions.as_labels(cells.name),
    )
    if pa.types.is_floating(cells.values.type):
        cells.require(~rounded_ids(to_numpy(cells.values)), ROUNDED)
    else:
        cells.require_by_code(~rounded_ids(ids), id_of_row, ROUNDED)
