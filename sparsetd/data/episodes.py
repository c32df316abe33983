"""Which rows belong to one episode, within a batch and across batches."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Array, Indices, Mask, Matrix, row_slices, stored_width
from sparsetd.errors import InputError


@dataclass(frozen=True)
class Episodes:
    """The episodes of one batch, numbered through the whole dataset in order of appearance."""

    number: Indices
    """The episode of each row."""
    step: Indices
    """How many rows of its episode come before each row, in this batch and earlier ones."""
    starts: Indices
    """The first row of each episode that begins in this batch."""
    ends: Indices
    """The last row so far of each episode that has rows in this batch."""
    ids: Array
    """The user's id for each of `ends`; empty if the batch came without ids."""
    total: int
    """The number of episodes in this batch and all before it."""

    @classmethod
    def loose(cls, n: int) -> Episodes:
        """`n` rows, each an episode of its own."""
        rows = np.arange(n)
        return cls(
            number=rows, step=np.zeros(n, int), starts=rows, ends=rows, ids=rows[:0], total=n
        )

    def successors(self) -> Indices:
        """The next row of each row's episode in this batch; the row itself if there is none."""
        order = np.argsort(self.number, kind="stable")
        same_episode = np.diff(self.number[order]) == 0
        next_rows = np.arange(len(order))
        next_rows[order[:-1][same_episode]] = order[1:][same_episode]
        return next_rows


def find_episodes(phi: Matrix, phi_next: Matrix, terminated: Mask, ids: Array | None) -> Episodes:
    """Group rows by id or, without ids, while each next state is the following row's state."""
    if not len(terminated):
        return Episodes.loose(0)
    if ids is None:
        return _consecutive_runs(breaks=terminated[:-1] | ~follows(phi, phi_next))
    runs = _consecutive_runs(breaks=ids[1:] != ids[:-1])
    episodes = _join_runs(runs, run_ids=ids[runs.starts])
    _require_termination_last(episodes, terminated, ids)
    return replace(episodes, ids=ids[episodes.ends])


def _consecutive_runs(breaks: Mask) -> Episodes:
    """Each run of rows as an episode. `breaks[i]` says that a new one begins at row i + 1."""
    is_start = np.concatenate([[True], breaks])
    starts = np.flatnonzero(is_start)
    stops = np.append(starts[1:], len(is_start))
    step = np.arange(len(is_start))
    step -= np.repeat(starts, stops - starts)
    return Episodes(
        number=np.repeat(np.arange(len(starts)), stops - starts),
        step=step,
        starts=starts,
        ends=stops - 1,
        ids=np.empty(0, int),
        total=len(starts),
    )


def _join_runs(runs: Episodes, run_ids: Array) -> Episodes:
    """Make one episode of all the runs with one id, for rows that interleave their episodes."""
    if (run_ids[1:] > run_ids[:-1]).all():
        return runs
    _, first_runs, id_of_run = np.unique(run_ids, return_index=True, return_inverse=True)
    n_episodes = len(first_runs)
    if n_episodes == runs.total:
        return runs
    order_of_appearance = np.argsort(np.argsort(first_runs))
    episode_of_run = order_of_appearance[id_of_run]
    number = episode_of_run[runs.number]

    ends = np.zeros(n_episodes, int)
    np.maximum.at(ends, episode_of_run, runs.ends)

    by_episode = np.argsort(number, kind="stable")
    lengths = np.bincount(number)
    step = np.empty_like(runs.step)
    step[by_episode] = np.arange(len(number)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    starts = runs.starts[np.sort(first_runs)]
    return replace(runs, number=number, step=step, starts=starts, ends=ends, total=n_episodes)


def _require_termination_last(episodes: Episodes, terminated: Mask, ids: Array) -> None:
    terminated_rows = np.flatnonzero(terminated)
    last_rows = episodes.ends[episodes.number[terminated_rows]]
    too_early = np.flatnonzero(last_rows != terminated_rows)
    if len(too_early):
        row = terminated_rows[too_early[0]]
        raise InputError(
            f"episode {str(ids[row])[:80]} is terminated at row {row} but goes on at row "
            f"{last_rows[too_early[0]]}; correct terminated, or give the later rows an id of "
            "their own."
        )


def shared_ids(ours: Array, theirs: Array) -> tuple[Indices, Indices]:
    """The positions, in each of two arrays of distinct ids, of the ids that both have.

    If only one of them holds text, both are compared as text.
    """
    if (ours.dtype.kind == "U") != (theirs.dtype.kind == "U"):
        ours = ours.astype(str)
        theirs = theirs.astype(str)
    if len(ours) <= len(theirs):
        return _search(ours, theirs)
    in_theirs, in_ours = _search(theirs, ours)
    return in_ours, in_theirs


def is_among(ids: Array, others: Array) -> Mask:
    """`np.isin` for distinct `ids`, which sorts only the shorter array."""
    found = np.zeros(len(ids), bool)
    found[shared_ids(ids, others)[0]] = True
    return found


def _search(few: Array, many: Array) -> tuple[Indices, Indices]:
    """As `shared_ids`, in the order of the ids. A day's few need no sorting of a long feed's."""
    if not len(few):
        return np.empty(0, int), np.empty(0, int)
    order = np.argsort(few)
    in_order = few[order]
    places = np.searchsorted(in_order, many).clip(max=len(few) - 1)
    found = np.flatnonzero(in_order[places] == many)
    found = found[np.argsort(places[found])]
    return order[places[found]], found


def follows(phi: Matrix, phi_next: Matrix) -> Mask:
    """For each row but the last, whether its next state is the following row's state."""
    same = np.empty(phi.shape[0] - 1, bool)
    if sp.issparse(phi) and one_entry_a_row(phi) and one_entry_a_row(phi_next):
        np.equal(phi_next.indices[:-1], phi.indices[1:], out=same)
        return np.asarray(same & (phi_next.data[:-1] == phi.data[1:]))
    for rows in row_slices(len(same), stored_width(phi)):
        same[rows] = equal_rows(phi_next[rows], phi[rows.start + 1 : rows.stop + 1])
    return same


def one_entry_a_row(matrix: Matrix) -> bool:
    """Whether a CSR matrix is one-hot, perhaps with other values than 1."""
    return bool(matrix.nnz == matrix.shape[0] and (matrix.indptr[1:] > matrix.indptr[:-1]).all())


def equal_rows(left: Matrix, right: Matrix) -> Mask:
    """Whether each row of `left` equals the same row of `right`."""
    if sp.issparse(left) or sp.issparse(right):
        unequal = sp.csr_array(left, dtype=float) != sp.csr_array(right, dtype=float)
        return np.asarray(np.diff(unequal.indptr) == 0)
    if left.ndim == 2 and left.size and not _may_be_equal(left[:, -1], right[:, -1]).any():
        return np.zeros(len(left), bool)
    equal = left == right
    if left.dtype.kind == "f" and np.isnan(left.min(initial=0)):  # A blank equals a blank.
        equal |= np.isnan(left) & np.isnan(right)
    return np.asarray(equal.all(axis=1))


def _may_be_equal(left: Array, right: Array) -> Mask:
    """Whether entries are equal, or blank. One column often tells all rows apart."""
    return np.asarray((left == right) | (left != left))
