"""Numbering a log's episodes by their ids, so that folds do not depend on how it was batched."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Array, Indices
from sparsetd.data.batches import batch_metadata, converted
from sparsetd.data.transitions import Transitions


def id_order(ids: Array) -> Indices:
    """The positions that sort `ids`, shorter ones first, so that 2 comes before 10."""
    if _are_in_order(ids):
        return np.arange(len(ids))
    return np.lexsort((ids, np.strings.str_len(ids)))


def numbers_by_id(batches: Sequence[Transitions]) -> Indices | None:
    """For each episode of a log, the number that one upload of all its rows would have given it.

    None if those are its numbers already, or if some episodes have no id.
    """
    episodes = [batch_metadata(batches, index).episodes for index in range(len(batches))]
    if any(len(each.ids) < len(each.ends) for each in episodes):
        return None
    numbers = np.concatenate([each.number[each.ends] for each in episodes])
    ids = np.concatenate([each.ids.astype(str) for each in episodes])
    if (np.diff(numbers) > 0).all() and _are_in_order(ids):  # As after one upload.
        return None
    _, first = np.unique(numbers, return_index=True)
    ranks = np.argsort(id_order(ids[first]))
    return None if (np.diff(ranks) > 0).all() else ranks


def renumbered(batches: Sequence[Transitions], numbers: Indices) -> Sequence[Transitions]:
    """The batches with episode e numbered `numbers[e]`."""
    return converted(batches, functools.partial(_renumber, numbers))


def _are_in_order(ids: Array) -> bool:
    growth = np.diff(np.strings.str_len(ids))
    return bool(((growth > 0) | ((growth == 0) & (ids[1:] > ids[:-1]))).all())


def _renumber(numbers: Indices, batch: Transitions) -> Transitions:
    return replace(batch, episodes=replace(batch.episodes, number=numbers[batch.episodes.number]))
