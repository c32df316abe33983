"""The products of tall data that serve every γ, λ and α."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass

import numpy as np

from sparsetd.arrays import Floats, dense
from sparsetd.data.columns import Columns, extremes
from sparsetd.data.transitions import Transitions
from sparsetd.threads import map_spans


@dataclass(frozen=True)
class Moments:
    """LᵀL, LᵀL′ and LᵀR, for L = [Φ − origin, 1] and L′ the same of Φ′, but 0 if terminated."""

    gram: Floats
    cross: Floats
    target: Floats

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.gram + other.gram, self.cross + other.cross, self.target + other.target)


def moments_of(batch: Transitions, origin: Floats) -> tuple[Moments, Columns]:
    """A batch's moments and the statistics of Φ, in one pass over its rows."""
    parts = map_spans(functools.partial(_accumulate, batch, origin), batch.n, batch.k)
    moments, columns = (functools.reduce(operator.add, each) for each in zip(*parts, strict=True))
    return moments, columns


def _accumulate(batch: Transitions, origin: Floats, span: slice) -> tuple[Moments, Columns]:
    k, n = batch.k, span.stop - span.start
    height = min(n, max((1 << 15) // k, 4 * min(k, 512)))
    gram, cross, target = np.zeros((k + 1, k + 1)), np.zeros((k + 1, k + 1)), np.zeros(k + 1)
    low, high = np.full(k, np.inf), np.full(k, -np.inf)
    buffers = np.ones((2, height, k + 1))
    for start in range(span.start, span.stop, height):
        rows = slice(start, min(start + height, span.stop))
        now, following = buffers[:, : rows.stop - start]
        phi = dense(batch.phi[rows])
        least, most = extremes(phi)
        low, high = np.minimum(low, least), np.maximum(high, most)
        np.subtract(phi, origin, out=now[:, :k])
        np.subtract(dense(batch.phi_next[rows]), origin, out=following[:, :k])
        following[:, k] = 1
        following[batch.terminated[rows]] = 0
        gram += now.T @ now
        cross += now.T @ following
        target += batch.rewards[rows] @ now
    columns = Columns(n, origin, gram[k, :k].copy(), gram.diagonal()[:k].copy(), low, high)
    return Moments(gram, cross, target), columns
