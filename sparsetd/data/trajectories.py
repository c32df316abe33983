"""The rows of a dataset in the order of episode and step, whichever batches they came in."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, Matrix, row_slices, stack
from sparsetd._utils.hashing import scrambled
from sparsetd.data.batches import batch_metadata, cluster_of, map_reduce, select_batches
from sparsetd.data.episodes import equal_rows
from sparsetd.data.transitions import Transitions

_MIN_SAMPLED_EPISODES = 100
"""A sample takes the beginnings of this many episodes sooner than the whole of fewer."""
_MIN_LINKED_SHARE = 0.99
_LINKS_CHECKED = 1000


def _unchanged(block: Matrix) -> Matrix:
    return block


@dataclass(frozen=True)
class Trajectories:
    """Episodes, or their beginnings, one after another. Each array has an entry for each row."""

    batches: Sequence[Transitions]
    offsets: Indices
    """The number of rows before each batch, and then the number of all."""
    rows: Indices
    """The position of each row among those of all the batches."""
    episode: Indices
    step: Indices
    rewards: Floats
    terminated: Mask
    actions: Indices
    """The dataset's codes; −1 where the action is not known."""
    is_sample: bool = False
    """Whether the rows are so few that a cluster's workers may send back their states."""

    @classmethod
    def of(cls, batches: Sequence[Transitions], max_rows: int | None = None) -> Trajectories:
        """All the rows, or a sample of about `max_rows` that is the same every time."""
        metadata = [batch_metadata(batches, index) for index in range(len(batches))]

        def joined(field: Callable[[Transitions], Array]) -> Array:
            return np.concatenate([field(batch) for batch in metadata])

        episode = joined(lambda batch: batch.episodes.number)
        step = joined(lambda batch: batch.episodes.step)
        rows = _sampled_rows(episode, step, max_rows or len(step))
        rows = rows[np.argsort(episode[rows], kind="stable")]  # Steps never come out of order.
        return cls(
            batches=batches,
            offsets=np.cumsum([0, *(batch.n for batch in metadata)]),
            rows=rows,
            episode=episode[rows],
            step=step[rows],
            rewards=joined(lambda batch: batch.rewards)[rows],
            terminated=joined(lambda batch: batch.terminated)[rows],
            actions=joined(_actions)[rows],
            is_sample=len(rows) < len(step),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, picks: slice | Indices) -> Trajectories:
        return replace(
            self,
            rows=self.rows[picks],
            episode=self.episode[picks],
            step=self.step[picks],
            rewards=self.rewards[picks],
            terminated=self.terminated[picks],
            actions=self.actions[picks],
        )

    @functools.cached_property
    def is_first(self) -> Mask:
        return np.append(True, self.episode[1:] != self.episode[:-1])

    @functools.cached_property
    def is_last(self) -> Mask:
        return np.roll(self.is_first, -1)

    @property
    def are_linked(self) -> bool:
        """Whether episodes have several rows, and each row starts where the one before it led.

        Transitions that carry ids may be shuffled or thinned out, and then earlier rows are not a
        row's past. A thousand evenly spaced rows are checked.
        """
        rows = np.flatnonzero(~self.is_last)
        if not len(rows):
            return False
        rows = rows[:: -(-len(rows) // _LINKS_CHECKED)]
        sample = replace(self, is_sample=True)
        linked = equal_rows(sample[rows].next_states(), sample[rows + 1].states())
        return bool(linked.mean() >= _MIN_LINKED_SHARE)

    def states(self, convert: Callable[[Matrix], Matrix] = _unchanged) -> Matrix:
        """φ of each row. `convert` is applied block by block, and may keep just a few columns."""
        return self._gather(operator.attrgetter("phi"), convert)

    def next_states(self, convert: Callable[[Matrix], Matrix] = _unchanged) -> Matrix:
        """φ′ of each row, which may hold anything where the row is terminated."""
        return self._gather(operator.attrgetter("phi_next"), convert)

    def allows(self, codes: Indices, of_next: bool = False) -> Mask:
        """`Transitions.allows` for these rows."""
        allowed = np.ones((len(self), len(codes)), bool)
        batch_of_row = np.searchsorted(self.offsets, self.rows, "right") - 1
        for index in np.unique(batch_of_row).tolist() if len(codes) else ():
            is_within = batch_of_row == index
            rows = self.rows[is_within] - self.offsets[index]
            allowed[is_within] = self.batches[index].allows(rows, codes, of_next)
        return allowed

    def sum_so_far(self, terms: Floats, decay: float | Floats) -> Floats:
        """y_t = terms_t + decay_t·y_{t−1} within each episode, for a vector or for each column."""
        return _solve_bidiagonal(terms, (decay * ~self.is_first)[1:], backward=False)

    def sum_to_come(self, terms: Floats, decay: float | Floats) -> Floats:
        """y_t = terms_t + decay_t·y_{t+1} within each episode, for a vector or for each column."""
        return _solve_bidiagonal(terms, (decay * ~self.is_last)[:-1], backward=True)

    def chunks(self, n_rows: int) -> Iterator[Trajectories]:
        """Runs of whole episodes with about `n_rows` rows each."""
        return (self[span] for span in self.spans(n_rows))

    def spans(self, n_rows: int) -> Iterator[slice]:
        """Where those `chunks` lie."""
        starts = np.flatnonzero(self.is_first)
        _, first_of_chunk = np.unique(starts // max(n_rows, 1), return_index=True)
        bounds = [*starts[first_of_chunk].tolist(), len(self)]
        return itertools.starmap(slice, itertools.pairwise(bounds))

    def _gather(
        self, matrix_of: Callable[[Transitions], Matrix], convert: Callable[[Matrix], Matrix]
    ) -> Matrix:
        order = np.argsort(self.rows, kind="stable")
        rows_by_batch = np.split(self.rows[order], np.searchsorted(self.rows[order], self.offsets))
        wanted = {
            index: rows - self.offsets[index]
            for index, rows in enumerate(rows_by_batch[1:-1])
            if len(rows)
        }
        read = functools.partial(_read_blocks, matrix_of, convert)
        if self.is_sample and wanted and cluster_of(self.batches):
            batches = select_batches(self.batches, list(wanted))
            blocks = map_reduce(batches, read, arguments=list(wanted.values()))
        else:
            blocks = [block for i, rows in wanted.items() for block in read(self.batches[i], rows)]
        gathered = stack(blocks)
        return gathered if (np.diff(order) == 1).all() else gathered[np.argsort(order)]


def _read_blocks(
    matrix_of: Callable[[Transitions], Matrix],
    convert: Callable[[Matrix], Matrix],
    batch: Transitions,
    rows: Indices,
) -> list[Matrix]:
    matrix = matrix_of(batch)
    width = matrix.size // matrix.shape[0]
    return [convert(matrix[rows[block]]) for block in row_slices(len(rows), width, 1 << 20)]


def _actions(batch: Transitions) -> Indices:
    return batch.decisions.actions if batch.decisions else np.full(batch.n, -1, np.int32)


def _sampled_rows(episode: Indices, step: Indices, max_rows: int) -> Indices:
    """The rows of some episodes, chosen by a hash of their numbers, up to a common step."""
    if len(step) <= max_rows:
        return np.arange(len(step))
    lengths = np.bincount(episode)
    shuffled = np.argsort(scrambled(np.arange(1, len(lengths) + 1, dtype=np.uint64)))
    n_whole = int(np.searchsorted(np.cumsum(lengths[shuffled]), max_rows, "right"))
    is_chosen = np.zeros(len(lengths), bool)
    is_chosen[shuffled[: max(n_whole, min(_MIN_SAMPLED_EPISODES, max_rows))]] = True
    rows = np.flatnonzero(is_chosen[episode])
    n_steps = np.searchsorted(np.cumsum(np.bincount(step[rows])), max_rows, "right")
    return rows[step[rows] < n_steps]


def _solve_bidiagonal(terms: Floats, links: Floats, backward: bool) -> Floats:
    """A first-order linear recurrence, where `links[i]` joins the rows i and i + 1.

    It is a triangular system with two diagonals, which LAPACK solves by substitution.
    """
    from scipy.linalg.lapack import dtbtrs  # It is slow to import, and a query never needs it.

    if not terms.size:
        return terms
    bands = np.zeros((2, len(terms)), order="F")
    bands[1, :-1] = -links
    columns = np.array(terms.reshape(len(terms), -1), float, order="F")
    transpose = "T" if backward else "N"
    solution, _ = dtbtrs(bands, columns, uplo="L", trans=transpose, diag="U", overwrite_b=True)
    return np.asarray(solution).reshape(terms.shape)
