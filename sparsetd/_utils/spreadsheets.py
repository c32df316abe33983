"""Keeping a user's text from running as a formula when a CSV file is opened in a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_START = r"^([\t\r\n]|[\s\p{Z}]*[=+\-@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def escape_formulas(texts: pa.Array) -> pa.Array:
    """The texts, with an apostrophe before each that could pass for a formula."""
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA_START),
        pc.match_substring_regex(texts, _NEGATIVE_NUMBER),
    )
    if not pc.any(is_formula).as_py():
        return texts
    return pc.if_else(is_formula, pc.binary_replace_slice(texts, 0, 0, "'"), texts)


def escape_cells(cells: list[object]) -> list[object]:
    """`escape_formulas` for the texts among cells of any kind."""
    texts = pa.array([cell for cell in cells if isinstance(cell, str)], pa.large_string())
    escaped = iter(escape_formulas(texts).to_pylist())
    return [next(escaped) if isinstance(cell, str) else cell for cell in cells]
