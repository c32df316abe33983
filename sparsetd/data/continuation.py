"""Episodes that go on from one batch into a later one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Indices, Matrix, row_slices, stored_width
from sparsetd.data.batches import batch_metadata
from sparsetd.data.episodes import Episodes, equal_rows, shared_ids
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class _Predecessors:
    """The rows of one earlier batch at which some episodes of a new batch may have left off."""

    batch: Transitions
    last_rows: Indices
    new_episodes: Indices
    """For each of `last_rows`, the episode that may continue it, as the new batch numbers it."""


def continue_episodes(episodes: Episodes, phi: Matrix, earlier: Sequence[Transitions]) -> Episodes:
    """Renumber a batch's episodes to follow `earlier`, joining those that continue an open one.

    An episode continues the last one of its id (without ids: the last row uploaded) if that was
    not terminated and stopped at the very state where this one starts.
    """
    if not earlier:
        return episodes
    n_earlier_episodes = batch_metadata(earlier, -1).episodes.total
    if not episodes.total:
        return replace(episodes, total=n_earlier_episodes)

    numbers = np.full(episodes.total, -1)
    steps_before = np.zeros(episodes.total, int)
    for predecessors in _find_predecessors(episodes, earlier):
        batch = predecessors.batch
        for block in row_slices(len(predecessors.last_rows), stored_width(phi)):
            last_rows = predecessors.last_rows[block]
            candidates = predecessors.new_episodes[block]
            same_state = equal_rows(batch.phi_next[last_rows], phi[episodes.starts[candidates]])
            continues = same_state & ~batch.terminated[last_rows]
            numbers[candidates[continues]] = batch.episodes.number[last_rows[continues]]
            steps_before[candidates[continues]] = batch.episodes.step[last_rows[continues]] + 1

    is_new = numbers < 0
    total = n_earlier_episodes + int(is_new.sum())
    numbers[is_new] = np.arange(n_earlier_episodes, total)
    return replace(
        episodes,
        number=numbers[episodes.number],
        step=episodes.step + steps_before[episodes.number],
        starts=episodes.starts[is_new],
        total=total,
    )


def _find_predecessors(
    episodes: Episodes, earlier: Sequence[Transitions]
) -> Iterator[_Predecessors]:
    """Search from the latest batch back, opening only those that hold a predecessor."""
    unmatched = np.arange(episodes.total)
    for index in reversed(range(len(earlier))):
        metadata = batch_metadata(earlier, index)
        if len(episodes.ids):
            in_unmatched, in_earlier = shared_ids(episodes.ids[unmatched], metadata.episodes.ids)
            matched = unmatched[in_unmatched]
            last_rows = metadata.episodes.ends[in_earlier]
            unmatched = np.delete(unmatched, in_unmatched)
        elif metadata.n:  # Without ids, only the first episode can continue the last row.
            matched = unmatched[:1]
            last_rows = np.array([metadata.n - 1])
            unmatched = unmatched[:0]
        else:
            continue
        if len(matched):
            batch = batch_metadata(earlier, index, whole=True)
            yield _Predecessors(batch=batch, last_rows=last_rows, new_episodes=matched)
        if not len(unmatched):
            return
