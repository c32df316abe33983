"""The few terms, of too many to form, that correlate most with the residuals of a fit.

They are ranked by rough score statistics (Rao, 1948), in single precision.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, dense, reciprocal, row_slices
from sparsetd.bases.terms import Factor, Term, term_values
from sparsetd.dictionary.design import Fit
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.tables import FactorBlock, FactorTable, PairCache

_SHORTLIST = 24
"""So many single factors, and as many products, are shortlisted in a round."""
MAX_SHORTLISTED = 2 * _SHORTLIST
SLACK = 4
"""The statistics are rough, so they may fall this far short of the charge."""
_PER_VARIABLE = 6
_PER_PAIR = 2
"""The most of those that may be of one variable, or of one set of variables."""
_MIN_PRODUCT_VARIANCE = 0.1
"""For each row. It is about 1, but a thinned sample may miss the few rows of a rare product."""
_SINGLE_ROUNDING = 1e-4
"""Single precision leaves about this share of the variance of a factor that the model spans."""


class Shortlister:
    """Ranks terms against one fit. What it has computed for a table serves the next ones too."""

    def __init__(self, fit: Fit, states: DistinctStates) -> None:
        """`states` are those of the tables, whatever weights the fit gives them."""
        self._states = states
        self.fit = fit
        variance = fit.variance or 1
        errors = states.totals(fit.weighted_residuals) / np.sqrt(variance)
        self._errors = errors.astype(np.float32)
        thinned = slice(None, None, states.stride)
        weights = fit.design.weights[thinned]
        # Each row's variance is taken halfway between its own and that of all.
        row_variances = (1 + weights * fit.residuals[thinned] ** 2 / variance) / 2
        self._variances = states.thinned_totals(weights * row_variances).astype(np.float32)
        self._statistics = PairCache()

    def shortlist(self, table: FactorTable, parents: Sequence[Term]) -> dict[Term, float]:
        """Promising factors, and products of a factor and one of the `parents`, with statistics."""
        terms = [(), *parents]
        statistics = self._statistics.get(
            terms,
            table,
            lambda positions, blocks: self._compute([terms[i] for i in positions], blocks),
        )
        new_squares = self._new_squares(table)
        singles = np.where(new_squares > 0, statistics[:1] * reciprocal(new_squares), -np.inf)
        shortlist = _best([()], table, singles, _PER_VARIABLE)
        return shortlist | _best(parents, table, statistics[1:], _PER_PAIR)

    def _compute(self, parents: list[Term], blocks: list[FactorBlock]) -> Iterator[Floats]:
        """The score statistic of each parent times each factor, both centred.

        For the empty parent, which comes first if at all, it is the squared score alone.
        """
        states = self._states
        n_empty = int(not parents[0])
        weighted = np.empty((len(parents), len(states)), np.float32)
        weighted[:n_empty] = 1
        standardized = weighted[n_empty:]
        for part in row_slices(*standardized.shape):
            columns = term_values(parents[n_empty:][part], states.variables)
            states.standardize(columns, out=standardized[part])
        thinned = standardized.take(states.thinned, axis=1) ** 2 * self._variances
        weighted *= self._errors
        for block in blocks:
            statistics = dense(weighted @ block.values.T) ** 2
            variances = states.stride * dense(thinned @ block.thinned_squares.T)
            statistics[n_empty:] /= np.maximum(variances, _MIN_PRODUCT_VARIANCE * states.n_rows)
            yield statistics

    def _new_squares(self, table: FactorTable) -> Floats:
        """Each factor's sum of squares once it is orthogonal to the model; 0 if it is rounding."""
        model = self.fit.model
        products = self.fit.design.factor_products(model, table)
        squares = self.fit.design.factor_squares(table)
        scales = reciprocal(np.sqrt(model.gram.diagonal()))
        correlations = model.gram * np.outer(scales, scales)
        inverse = np.linalg.pinv(correlations, _SINGLE_ROUNDING / 100, hermitian=True)
        spanned = products[0] ** 2 + (products[1:] * (inverse @ products[1:])).sum(axis=0)
        new_squares = squares - spanned
        kept: Floats = np.where(new_squares > _SINGLE_ROUNDING * squares, new_squares, 0)
        return kept


def _best(
    parents: Sequence[Term], table: FactorTable, statistics: Floats, per_group: int
) -> dict[Term, float]:
    """The products of a parent and a factor with the best `statistics`, of varied variables."""
    counts = Counter[tuple[int, ...]]()
    best: dict[Term, float] = {}
    net = (statistics - list(table.charges.values())).ravel()
    promising = np.flatnonzero(net > -SLACK)
    for index in promising[np.argsort(-net[promising], kind="stable")][: 20 * _SHORTLIST].tolist():
        parent, factor = divmod(index, len(table.factors))
        term = tuple(sorted((*parents[parent], table.factors[factor]), key=_order))
        group = tuple(factor.variable for factor in term)
        if counts[group] < per_group and term not in best:
            counts[group] += 1
            best[term] = statistics.flat[index]
            if len(best) == _SHORTLIST:
                break
    return best


def _order(factor: Factor) -> tuple[int, str, float]:
    return factor.variable, factor.shape, factor.origin
