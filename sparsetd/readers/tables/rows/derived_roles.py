"""Roles that are worked out from several columns, or from one value of a column.

These are keys like `episode=store,customer`, and the rewards `quantity*price` and `choice:brand`.
"""

import functools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Floats
from sparsetd.data.labels import label
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, listing, quoted
from sparsetd.readers.tables.columns.roles import Roles
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser
from sparsetd.readers.tables.parsing.episode_ids import read_episodes
from sparsetd.readers.tables.rows.scan import Scan

KEY_SEPARATOR = "|"


def with_derived_roles(scan: Scan, roles: Roles, require_match: bool) -> Scan:
    """The scan with a column for each such role. With `require_match`, an event must occur."""
    cells = dict(scan.cells)
    if "episode" in roles.operands:
        literal = [j in roles.categorical for j in roles.operands["episode"]]
        cells["episode"] = _key_cells(roles.formulas["episode"], scan.operands["episode"], literal)
    if "reward" in roles.operands:
        operands = scan.operands["reward"]
        name = roles.formulas["reward"]
        cells["reward"] = _reward_cells(name, operands, roles, scan.numbers, require_match)
    return replace(scan, cells=cells, operands={})


def _key_cells(name: str, parts: list[Cells], literal: list[bool]) -> Cells:
    """One id for each row, of its `parts` with bars between. A bar in a part gets a backslash."""
    texts = []
    for cells, is_literal in zip(parts, literal, strict=True):
        numbers, ids = read_episodes(cells, is_literal)
        escaped = pc.replace_substring_regex(pa.array(ids.tolist()), r"([|\\])", r"\\\1")
        texts.append(escaped.take(numbers))
    return Cells(name, pc.binary_join_element_wise(*texts, KEY_SEPARATOR), parts[0].row_numbers)


def _reward_cells(
    name: str, operands: list[Cells], roles: Roles, numbers: NumberParser, require_match: bool
) -> Cells:
    """The reward of each row. A product is blank where a factor is, unless another is 0."""
    if roles.reward_event is not None:
        rewards = _occurs(operands[0], roles.reward_event, require_match)
    else:
        factors = [numbers.read_bounded(cells, "Every factor must be one") for cells in operands]
        with np.errstate(over="ignore", invalid="ignore"):  # Its reader refuses what is too large.
            rewards = functools.reduce(np.multiply, factors) * roles.reward_scale
        rewards[np.any([factor == 0 for factor in factors], axis=0)] = 0
    return Cells(name, pa.array(rewards), operands[0].row_numbers)


def _occurs(cells: Cells, event: str, require_match: bool) -> Floats:
    """1 where a cell is `event` or, if none is, one of the values that it lists with commas."""
    distinct, inverse = cells.unique()
    labels = [label(value) for value in distinct.to_pylist()]
    wanted = {casefolded(label(value)) for value in (event, *event.split(","))}
    if casefolded(label(event)) in map(casefolded, labels):
        wanted = {casefolded(label(event))}
    is_event = np.array([casefolded(text) in wanted for text in labels], float)
    if require_match and not is_event.any():
        raise InputError(
            f"reward looks for {quoted(event)} in column {quoted(cells.name)}, which holds only "
            f"{listing(sorted(set(labels)))}."
        )
    return np.asarray(is_event[inverse])
