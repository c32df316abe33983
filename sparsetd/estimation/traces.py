"""Eligibility traces (Sutton, 1988) as other rows for the same equation.

With ℓ the trace, going backwards through each episode,

    r̄_t = r_t + γℓ·r̄_{t+1}        φ̄′_t = (1 − ℓ)·φ′_t + γℓ·φ̄′_{t+1}

and r̄ = r, φ̄′ = φ′ on its last row. Then r̄ + γφ̄′ᵀw is the λ-return of w. So LSTD on (φ, φ̄′, r̄) is
LSTD(λ) (Boyan, 2002), and the penalised methods follow under the same certificate.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import EPSILON, Floats, Indices, Matrix, dense
from sparsetd.bases.sizes import MAX_BYTES
from sparsetd.data.batches import Batches, Source, cluster_of
from sparsetd.data.episodes import Episodes
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import LazyMatrix
from sparsetd.errors import InputError
from sparsetd.estimation.problem import Problem
from sparsetd.statistics.sufficient import accumulate_statistics

_CHUNK_CELLS = 1 << 22
_PIECE_CELLS = 1 << 18
"""A chunk is made in pieces that stay in the processor's cache."""
_MAX_SAMPLED_SHARE = 0.25
"""Of a chunk's rows. Making more for one read would waste much if another read followed."""
_SPARSE_ENTRY_BYTES = 8 + 4


def with_trace(problem: Problem, trace: float) -> Problem:
    """The problem on traced rows; itself if a trace would change nothing."""
    statistics = problem.statistics
    if not trace * problem.options.gamma or statistics.n == statistics.n_episodes:
        return problem
    rows = linked_rows(problem)
    trace_rows = functools.partial(
        _traced_batch, k=statistics.k, gamma=problem.options.gamma, trace=trace
    )
    batches: Sequence[Transitions]
    if statistics.form == "tall" and statistics.n * statistics.k > _CHUNK_CELLS:
        chunks = rows.chunks(_CHUNK_CELLS // statistics.k)
        sources: list[Source] = [
            functools.partial(_open_chunk, trace_rows, each) for each in chunks
        ]
        batches = _Chunks(sources, cluster_of(problem.batches))
    else:
        batches = [trace_rows(rows)]
    # The scale of the penalty stays that of single rewards, which a constant offset cannot change.
    traced_statistics = replace(
        accumulate_statistics(batches), rewards=statistics.rewards, returns=statistics.returns
    )
    return replace(problem, batches=batches, statistics=traced_statistics, imputed=(), trace=trace)


def linked_rows(problem: Problem) -> Trajectories:
    """The rows of the problem, or an `InputError` if they do not follow on from each other."""
    if not Trajectories.of(problem.uploaded).are_linked:
        raise InputError(
            "trace needs each episode's rows in order, with each next state the state of the row "
            "after it; sort the rows, or use trace 0."
        )
    return Trajectories.of(problem.batches)


def traced_rewards(rows: Trajectories, gamma: float, trace: float) -> Floats:
    return rows.sum_to_come(rows.rewards, gamma * trace)


def traced_next_states(rows: Trajectories, phi_next: Matrix, gamma: float, trace: float) -> Matrix:
    shares = np.where(rows.is_last, ~rows.terminated, 1 - trace)
    if sp.issparse(phi_next):
        return _sparse_sum_to_come(rows, sp.diags_array(shares) @ phi_next, gamma * trace)
    terms = np.multiply(phi_next, shares[:, None], order="F")
    terms[shares == 0] = 0  # A terminated row may hold anything.
    return rows.sum_to_come(terms, gamma * trace)


def _traced_batch(
    rows: Trajectories, k: int, gamma: float, trace: float, deferred: bool = False
) -> Transitions:
    def next_states(episodes: Trajectories) -> Matrix:
        return traced_next_states(episodes, episodes.next_states(), gamma, trace)

    def matrix(make: Callable[[Trajectories], Matrix]) -> Matrix:
        if deferred:
            return _Deferred(rows, k, make)
        made = make(rows)
        return made if sp.issparse(made) else np.ascontiguousarray(made)

    return Transitions(
        phi=matrix(Trajectories.states),
        phi_next=matrix(next_states),
        rewards=traced_rewards(rows, gamma, trace),
        terminated=rows.terminated,
        episodes=Episodes(
            number=rows.episode,
            step=rows.step,
            starts=np.flatnonzero(rows.is_first),
            ends=np.flatnonzero(rows.is_last),
            ids=np.empty(0, int),
            total=int(rows.episode[-1]) + 1,
        ),
    )


def _sparse_sum_to_come(rows: Trajectories, terms: Matrix, decay: float) -> Matrix:
    """`Trajectories.sum_to_come` for a sparse matrix. Each round doubles the steps summed."""
    n = len(rows)
    terms = sp.csr_array(terms)
    shift = sp.csr_array(sp.diags_array(decay * ~rows.is_last[:-1], offsets=1, shape=(n, n)))
    shift.eliminate_zeros()
    while shift.nnz and shift.data.max() > EPSILON:
        if 2 * terms.nnz * _SPARSE_ENTRY_BYTES > MAX_BYTES:
            raise InputError(
                f"With this trace the sparse features would take over {MAX_BYTES >> 30} GiB; use a "
                "smaller trace, or 0."
            )
        terms = terms + shift @ terms
        shift = shift @ shift
    return terms


class _Chunks(Batches):
    """Traced batches that are made afresh at each use, so that only one is in memory at a time."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Chunks(self.sources[index], self.cluster)
        return self.sources[index](True)


def _open_chunk(
    trace_rows: Callable[..., Transitions], chunk: Trajectories, whole: bool
) -> Transitions:
    return trace_rows(chunk, deferred=True)


class _Deferred(LazyMatrix):
    """The matrix that `make` gives for whole episodes, made when its rows are first read.

    A sample reads a few rows once. So a first such read makes only the episodes that it needs.
    """

    def __init__(self, rows: Trajectories, k: int, make: Callable[[Trajectories], Matrix]) -> None:
        super().__init__(len(rows), k)
        self._rows = rows
        self._make = make
        self._matrix: Floats | None = None
        self._was_read = False
        self._lock = threading.Lock()

    def __getitem__(self, rows: slice | Indices) -> Floats:
        with self._lock:
            is_first_read = not self._was_read
            self._was_read = True
            if is_first_read and not isinstance(rows, slice) and len(rows):
                episodes = self._rows.episode
                needed = np.flatnonzero(np.isin(episodes, episodes[rows]))
                if len(needed) < _MAX_SAMPLED_SHARE * len(self):
                    return dense(self._make(self._rows[needed]))[np.searchsorted(needed, rows)]
            if self._matrix is None:
                self._matrix = self._whole()
        return self._matrix[rows]

    def _whole(self) -> Floats:
        matrix = np.empty(self.shape)
        start = 0
        for piece in self._rows.chunks(_PIECE_CELLS // self.shape[1]):
            matrix[start : start + len(piece)] = dense(self._make(piece))
            start += len(piece)
        return matrix
