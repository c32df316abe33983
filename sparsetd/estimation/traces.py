"""Eligibility traces (Sutton, 1988) as other rows for the same equation.

With ℓ the trace, going backwards through each episode,

    r̄_t = r_t + γℓ·r̄_{t+1}        φ̄′_t = (1 − ℓ)·φ′_t + γℓ·φ̄′_{t+1}

and r̄ = r, φ̄′ = φ′ on its last row. Then r̄ + γφ̄′ᵀw is the λ-return of w. So LSTD on (φ, φ̄′, r̄) is
LSTD(λ) (Boyan, 2002), and the penalised methods follow under the same certificate.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import EPSILON, Floats, Indices, Mask, Matrix, dense
from sparsetd.bases.sizes import MAX_BYTES
from sparsetd.data.batches import Batches, Source, cluster_of, map_batches
from sparsetd.data.episodes import Episodes, follows
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError
from sparsetd.estimation.deferred import deferred_pair
from sparsetd.estimation.problem import Problem
from sparsetd.statistics.sufficient import accumulate_statistics

_CHUNK_CELLS = 1 << 22
_SPARSE_ENTRY_BYTES = 8 + 4


def with_trace(problem: Problem, trace: float) -> Problem:
    """The problem on traced rows; itself if a trace would change nothing."""
    statistics = problem.statistics
    if not trace * problem.options.gamma or statistics.n == statistics.n_episodes:
        return problem
    rows = linked_rows(problem)
    tracing = _Tracing(problem.options.gamma, trace)
    batches: Sequence[Transitions]
    if statistics.form == "tall" and statistics.n * statistics.k > _CHUNK_CELLS:
        batches = _chunked(problem, rows, tracing)
    else:
        phi_next = tracing.next_states(rows, rows.next_states())
        batches = [tracing.batch(rows, _by_rows(rows.states()), _by_rows(phi_next))]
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


@dataclass(frozen=True)
class _Tracing:
    gamma: float
    trace: float

    def next_states(self, rows: Trajectories, phi_next: Matrix) -> Matrix:
        """φ̄′. A dense `phi_next` may be overwritten."""
        decay = self.gamma * self.trace
        shares = np.where(rows.is_last, ~rows.terminated, 1 - self.trace)
        if sp.issparse(phi_next):
            return _sparse_sum_to_come(rows, sp.diags_array(shares) @ phi_next, decay)
        terms = np.asfortranarray(phi_next, float)
        terms[shares == 0] = 0  # A terminated row may hold anything.
        terms *= shares[:, None]
        return rows.sum_to_come(terms, decay)

    def batch(self, rows: Trajectories, phi: Matrix, traced_next: Matrix) -> Transitions:
        return Transitions(
            phi=phi,
            phi_next=traced_next,
            rewards=rows.sum_to_come(rows.rewards, self.gamma * self.trace),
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


def _by_rows(matrix: Matrix) -> Matrix:
    return matrix if sp.issparse(matrix) else np.ascontiguousarray(matrix)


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


def _chunked(problem: Problem, rows: Trajectories, tracing: _Tracing) -> _Chunks:
    k = problem.statistics.k
    leads_on = np.zeros(len(rows), bool)
    if problem.basis:  # Comparing states costs far less than making their features.
        leads_on = np.concatenate(map_batches(problem.uploaded, _leads_on))[rows.rows]
        leads_on[:-1] &= (np.diff(rows.rows) == 1) & ~rows.is_last[:-1]
        leads_on[-1] = False
    sources: list[Source] = [
        functools.partial(_open_chunk, rows[span], leads_on[span], k, tracing)
        for span in rows.spans(_CHUNK_CELLS // k)
    ]
    return _Chunks(sources, cluster_of(problem.batches))


def _leads_on(batch: Transitions) -> Mask:
    """Whether each row's next state is the state of the row after it."""
    return np.append(follows(batch.phi, batch.phi_next), False)


def _open_chunk(
    rows: Trajectories, leads_on: Mask, k: int, tracing: _Tracing, whole: bool
) -> Transitions:
    def make(picks: slice | Indices) -> tuple[Floats, Floats]:
        episodes = rows[picks]
        phi = dense(episodes.states())
        phi_next = np.zeros_like(phi)
        phi_next[:-1] = phi[1:]
        others = np.flatnonzero(~leads_on[picks] & ~episodes.terminated)
        if len(others):
            phi_next[others] = dense(episodes[others].next_states())
        return phi, tracing.next_states(episodes, phi_next)

    return tracing.batch(rows, *deferred_pair(rows, k, make))
