"""The system of the published equation at one γ, built with the fewest passes over the rows.

It needs no centring and is used once, so it skips the sufficient statistics that `fit` keeps for
later fits.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, dense, row_slices
from sparsetd._utils.threads import map_spans
from sparsetd.data.shape import form_of
from sparsetd.data.transitions import Transitions
from sparsetd.statistics.columns import ColumnStatistics
from sparsetd.systems.base import System
from sparsetd.systems.dispatch import build_system
from sparsetd.systems.standardizer import Standardizer
from sparsetd.systems.tall import Products


def published_system(batch: Transitions, gamma: float) -> System:
    """The system of `batch` with every weight penalised in the user's units."""
    n = batch.n
    k = batch.k
    form = form_of(n, k, batch.phi.size)
    if form == "tall":
        spans = map_spans(lambda span: _cross_products(batch, gamma, span), n, k)
        sums = sum(spans, np.zeros((k + 2, k)))
        squares = sums[k]
    elif isinstance(batch.phi, np.ndarray):
        squares = np.einsum("ij,ij->j", batch.phi, batch.phi, dtype=float)
    else:
        squares = ColumnStatistics.of(batch.phi, np.zeros(k)).squares
    standardizer = Standardizer.published(np.sqrt(squares), float(np.linalg.norm(batch.rewards)))

    def products() -> Products:
        return Products(
            n=n,
            matrix=sums[:k] * standardizer.scale * standardizer.scale[:, None],
            b=sums[k + 1] * standardizer.scale / standardizer.reward_norm,
            gram=lambda: _gram(batch, standardizer),
        )

    return build_system(form, standardizer, gamma, products=products, rows=lambda: [batch])


def _cross_products(batch: Transitions, gamma: float, span: slice) -> Floats:
    """Sums over the rows in `span`, stacked: Φᵀ(Φ − γΦ′), the diagonal of ΦᵀΦ, and ΦᵀR."""
    k = batch.k
    sums = np.zeros((k + 2, k))
    for tile in row_slices(span.stop - span.start, k, max(1 << 16, 4 * k * k)):
        rows = slice(span.start + tile.start, span.start + tile.stop)
        phi = dense(batch.phi[rows])
        if gamma:
            td_features = dense(batch.phi_next[rows]) * -gamma
            td_features[batch.terminated[rows]] = 0
            td_features += phi
            sums[:k] += phi.T @ td_features
            sums[k] += np.einsum("ij,ij->j", phi, phi)
        else:
            sums[:k] += phi.T @ phi
            sums[k] = sums.diagonal()
        sums[k + 1] += batch.rewards[rows] @ phi
    return sums


def _gram(batch: Transitions, standardizer: Standardizer) -> Floats:
    """XᵀX, which is A at γ = 0."""
    return (
        _cross_products(batch, 0, slice(0, batch.n))[: batch.k]
        * standardizer.scale
        * standardizer.scale[:, None]
    )
