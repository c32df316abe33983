"""All that a fit needs to know of a dataset before it solves, gathered batch by batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats, Mask, dense, row_slices, stored_width
from sparsetd.data.columns import Columns, typical_row
from sparsetd.data.moments import Moments, moments_of
from sparsetd.data.transitions import Transitions

MAX_MOMENT_FEATURES = 3000


@dataclass(frozen=True)
class Summary:
    """The sums of a dataset's first `n_batches` batches. Appending a batch adds to them."""

    n_batches: int
    n_episodes: int
    n_terminated: int
    n_stored: int
    """The entries of Φ held in memory: all of a dense batch, the nonzeros of a sparse one."""
    features: Columns
    rewards: Columns
    arrivals: Mask
    """Of the columns that are zero throughout Φ, those that are not in Φ′."""
    moments: Moments | None

    @property
    def n(self) -> int:
        return self.features.n

    @property
    def k(self) -> int:
        return len(self.features.origin)

    @property
    def sparse(self) -> bool:
        return is_sparse(self.n, self.k, self.n_stored)

    def __add__(self, later: Summary) -> Summary:
        return Summary(
            self.n_batches + later.n_batches,
            later.n_episodes,
            self.n_terminated + later.n_terminated,
            self.n_stored + later.n_stored,
            self.features + later.features,
            self.rewards + later.rewards,
            self.arrivals | later.arrivals,
            self.moments + later.moments if self.moments and later.moments else None,
        )


def is_sparse(n: int, k: int, n_stored: int) -> bool:
    """Whether sparse products beat dense ones on data of this fill."""
    return n_stored < 0.1 * n * k


def summarize(
    batches: Sequence[Transitions],
    known: Summary | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> Summary:
    """Summarize `batches`, reading only those that `known`, a summary of the first few, lacks."""
    if known and known.n_batches == len(batches):
        return known
    n, n_stored = (known.n, known.n_stored) if known else (0, 0)
    for index in range(known.n_batches if known else 0, len(batches)):
        batch = batches[index]
        n, k, n_stored = n + batch.n, batch.k, n_stored + batch.phi.size
    tall = not is_sparse(n, k, n_stored) and k <= max(200, min(n // 2, MAX_MOMENT_FEATURES))
    summary = known if known and (known.moments is not None) == tall else None
    for index in range(summary.n_batches if summary else 0, len(batches)):
        part = _summarize_batch(batches[index], summary, tall)
        summary = summary + part if summary else part
        progress((index + 1) / len(batches))
    assert summary is not None
    return summary


def _summarize_batch(batch: Transitions, earlier: Summary | None, tall: bool) -> Summary:
    rewards = batch.rewards[:, None]
    origin: Floats = earlier.features.origin if earlier else typical_row(batch.phi)
    moments, features = moments_of(batch, origin) if tall else (None, Columns.of(batch.phi, origin))
    return Summary(
        n_batches=1,
        n_episodes=batch.episodes.total,
        n_terminated=int(np.count_nonzero(batch.terminated)),
        n_stored=int(batch.phi.size),
        features=features,
        rewards=Columns.of(rewards, earlier.rewards.origin if earlier else typical_row(rewards)),
        arrivals=_arrivals(batch, features.largest == 0),
        moments=moments,
    )


def _arrivals(batch: Transitions, unseen: Mask) -> Mask:
    arrivals = np.zeros(batch.k, bool)
    if not unseen.any():
        return arrivals
    if sp.issparse(batch.phi_next):
        continuing = np.repeat(~batch.terminated, np.diff(batch.phi_next.indptr))
        arrivals[batch.phi_next.indices[continuing]] = True
    else:
        for rows in row_slices(batch.n, stored_width(batch.phi_next)):
            following = dense(batch.phi_next[rows][:, unseen])
            arrivals[unseen] |= following[~batch.terminated[rows]].any(axis=0)
    return arrivals & unseen
