"""Functions of the features of chosen rows, taken block by block where the batches are."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, row_slices, stored_width
from sparsetd.data.batches import map_reduce, select_batches
from sparsetd.data.transitions import Transitions
from sparsetd.statistics.follow_up import Rows

Side = Literal["phi", "phi_next"]
BlockFunction = Callable[..., Floats]
"""Takes a block of features, then those rows of each further array. It must be picklable."""


def map_rows(
    batches: Sequence[Transitions], rows: Rows, side: Side, function: BlockFunction, *arrays: Array
) -> Floats:
    """The results of `function`, which has one for each row, in the order of `rows`."""
    order, blocks = _over_batches(batches, rows, arrays, functools.partial(_listed, side, function))
    in_batch_order = np.concatenate(blocks)
    if order is None:
        return in_batch_order
    results = np.empty_like(in_batch_order)
    results[order] = in_batch_order
    return results


def sum_rows(
    batches: Sequence[Transitions], rows: Rows, side: Side, function: BlockFunction, *arrays: Array
) -> Floats:
    """The sum of `function` over the blocks of `rows`."""
    _, total = _over_batches(batches, rows, arrays, functools.partial(_summed, side, function))
    return np.asarray(total)


def _over_batches(
    batches: Sequence[Transitions],
    rows: Rows,
    arrays: Sequence[Array],
    of_batch: Callable[[Transitions, Sequence[Array]], Any],
) -> tuple[Indices | None, Any]:
    """The order in which the rows were read, unless their own, and the sum over their batches."""
    order = None
    owners = rows.batches
    arrays = [rows.rows, *arrays]
    if (owners[1:] < owners[:-1]).any():
        order = np.argsort(owners, kind="stable")
        owners = owners[order]
        arrays = [array[order] for array in arrays]
    bounds = owners.searchsorted(np.arange(len(batches) + 1, dtype=owners.dtype))
    needed = np.flatnonzero(np.diff(bounds))
    arguments = [[array[bounds[i] : bounds[i + 1]] for array in arrays] for i in needed]
    if len(needed) < len(batches):
        batches = select_batches(batches, needed.tolist())
    return order, map_reduce(batches, of_batch, arguments=arguments)


def _blocks(
    side: Side, function: BlockFunction, batch: Transitions, arguments: Sequence[Array]
) -> Iterator[Floats]:
    rows, *arrays = arguments
    matrix = getattr(batch, side)
    for block in row_slices(len(rows), stored_width(matrix)):
        yield function(matrix[rows[block]], *(array[block] for array in arrays))


def _listed(
    side: Side, function: BlockFunction, batch: Transitions, arguments: Sequence[Array]
) -> list[Floats]:
    return list(_blocks(side, function, batch, arguments))


def _summed(
    side: Side, function: BlockFunction, batch: Transitions, arguments: Sequence[Array]
) -> Floats:
    total: Floats = functools.reduce(operator.add, _blocks(side, function, batch, arguments))
    return total
