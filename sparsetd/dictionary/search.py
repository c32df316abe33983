"""A greedy search among factors and their products, in the manner of MARS (Friedman, 1991).

There are too many products to form, so each round shortlists those that correlate most with the
residuals, and `stepwise` decides among them.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, dense, reciprocal
from sparsetd.bases.terms import Factor, Term, term_values
from sparsetd.dictionary.stepwise import Regression, least_squares
from sparsetd.dictionary.tables import FactorTable, standardized

_SHORTLIST = 24
"""So many single factors, and as many products, are shortlisted in a round."""
_PER_VARIABLE = 6
_PER_PAIR = 2
"""The most of those that may be of one variable, or of one set of variables."""
_MAX_PARENTS = 32
_MIN_PRODUCT_VARIANCE = 0.1
"""For each row. It is about 1, but a thinned sample may miss the few rows of a rare product."""

_MAX_ROUNDS = 6
"""For each table."""
_SLACK = 4
"""A shortlist's statistics are rough, so they may fall this far short of the charge."""
_BURDEN = 8
"""What a table's first term must gain beyond its charge. Luck then admits about one in a
hundred."""
_ADMITTED_CHARGE = 0.7
"""The share of their charges that terms pay once a table is admitted. A needed table seldom has
just one good term, and the elastic net shrinks whatever came in by luck."""
_SINGLE_ROUNDING = 1e-4
"""Single precision leaves about this share of the variance of a factor that the model spans."""
_EXACT = 1e-7
"""Residuals below this share of the largest target are rounding."""


@dataclass(frozen=True)
class Target:
    """What a round of the search regresses on the terms, by weighted least squares."""

    values: Floats
    weights: Floats | None = None


class TermSearch:
    """The terms that a regression needs beyond the `base`, which it always has."""

    def __init__(self, base: Sequence[Term], *, max_terms: int, max_degree: int) -> None:
        self.terms: list[Term] = []
        self._base = list(base)
        self._max_terms = max_terms
        self._max_degree = max_degree

    def grow(
        self, tables: Sequence[FactorTable], targets: Sequence[Callable[[list[Term]], Target]]
    ) -> None:
        """Search each of the ever larger `tables`, until none of the `targets` changes the terms.

        A target is a function of all the terms so far, the base included. Each table must show
        clearly that it is needed, or a summary of history would stand in for the column that it
        happens to echo, and a linear problem would gain a curve by luck.
        """
        latest: dict[int, tuple[list[Term], Target]] = {}
        for table in tables:
            n_idle = 0
            for turn in range(_MAX_ROUNDS):
                kind = turn % len(targets)
                if kind not in latest or latest[kind][0] != self.terms:
                    latest[kind] = self.terms, targets[kind]([*self._base, *self.terms])
                terms = self._round(table, latest[kind][1])
                n_idle = n_idle + 1 if terms == self.terms else 0
                self.terms = terms
                if n_idle == len(targets):
                    break

    def _round(self, table: FactorTable, target: Target) -> list[Term]:
        """The terms after one stepwise search of a shortlist."""
        weights = None if target.weights is None else target.weights / target.weights.mean()
        roots = np.ones(len(target.values)) if weights is None else np.sqrt(weights)
        present = [*self._base, *self.terms]
        model = _centred(term_values(present, table.variables), weights)
        response = _centred(target.values[None] / (np.abs(target.values).max() or 1), weights)[0]
        residuals = response - least_squares(model, response) @ model
        if np.linalg.norm(residuals) <= _EXACT * np.sqrt(len(residuals)):
            return self.terms

        deviation = np.sqrt(residuals @ residuals / np.count_nonzero(residuals))
        shortlist = self._shortlist(table, model, residuals / deviation, roots)
        rivals = [
            term
            for term, statistic in shortlist.items()
            if term not in present and statistic > _ADMITTED_CHARGE * table.charge(term) - _SLACK
        ]
        is_admitted = any(map(table.is_new, self.terms))
        is_new = np.array([False] * len(present) + [table.is_new(term) for term in rivals], bool)
        if not (is_admitted or is_new.any()):
            return self.terms

        columns = np.vstack([model, _centred(term_values(rivals, table.variables), weights)])
        regression = Regression.of(columns, response, residuals, table.cluster_starts)
        optional = [*self.terms, *rivals]
        charges = np.append(np.zeros(len(self._base)), [table.charge(term) for term in optional])
        chosen = np.arange(len(columns)) < len(present)
        has_burden = table.has_products and not is_admitted
        if has_burden and regression.gains(chosen, charges + _BURDEN)[is_new].max() <= 0:
            return self.terms
        max_chosen = len(self._base) + self._max_terms
        chosen = regression.search(chosen, _ADMITTED_CHARGE * charges, max_chosen)
        return list(itertools.compress(optional, chosen[len(self._base) :]))

    def _shortlist(
        self, table: FactorTable, model: Floats, errors: Floats, roots: Floats
    ) -> dict[Term, float]:
        """Promising terms, with rough score statistics.

        `model` and the standardized `errors` are multiplied by the `roots` of the weights.
        """
        singles = _single_statistics(table, model, errors, roots)
        shortlist = _best([()], table, singles[None], _PER_VARIABLE)
        if not table.has_products:
            return shortlist
        parents = [term for term in self.terms if len(term) < self._max_degree]
        in_use = {factor.variable for term in [*self._base, *self.terms] for factor in term}
        plain = [term for term in table.plainest if term[0].variable in in_use]
        parents = list(dict.fromkeys([*parents, *plain]))[:_MAX_PARENTS]
        if not parents:
            return shortlist
        products = _product_statistics(table, parents, errors, roots)
        return shortlist | _best(parents, table, products, _PER_PAIR)


def _single_statistics(table: FactorTable, model: Floats, errors: Floats, roots: Floats) -> Floats:
    """The score statistic of each factor, once it is made orthogonal to the model."""
    norms = np.sqrt(np.vecdot(model, model))
    weighted = np.empty((len(model) + 2, len(roots)), np.float32)
    np.multiply(model, reciprocal(norms)[:, None], out=weighted[:-2], casting="same_kind")
    weighted[-2] = roots / np.linalg.norm(roots)
    weighted[-1] = errors
    inverse = np.linalg.pinv(
        dense(weighted[:-1] @ weighted[:-1].T), _SINGLE_ROUNDING / 100, hermitian=True
    )
    weighted *= roots.astype(np.float32)
    products = dense(weighted @ table.values.T)
    squares = table.squares @ (roots**2).astype(np.float32)
    new_squares = squares - (products[:-1] * (inverse @ products[:-1])).sum(axis=0)
    is_new = new_squares > _SINGLE_ROUNDING * squares
    return np.asarray(np.where(is_new, products[-1] ** 2 * reciprocal(new_squares), -np.inf))


def _product_statistics(
    table: FactorTable, parents: Sequence[Term], errors: Floats, roots: Floats
) -> Floats:
    """The score statistic of each parent times each factor, both centred."""
    weighted = standardized(term_values(parents, table.variables))
    weighted *= roots.astype(np.float32)
    scores = (weighted * errors.astype(np.float32)) @ table.values.T
    # Each row's variance is taken halfway between its own and that of all.
    row_variances = ((1 + errors[:: table.stride] ** 2) / 2).astype(np.float32)
    thinned = weighted[:, :: table.stride] ** 2 * row_variances
    variances = table.stride * dense(thinned @ table.thinned_squares.T)
    return dense(scores) ** 2 / np.maximum(variances, _MIN_PRODUCT_VARIANCE * len(errors))


def _best(
    parents: Sequence[Term], table: FactorTable, statistics: Floats, per_group: int
) -> dict[Term, float]:
    """The products of a parent and a factor with the best `statistics`, of varied variables."""
    counts = Counter[tuple[int, ...]]()
    best: dict[Term, float] = {}
    net = (statistics - list(table.charges.values())).ravel()
    promising = np.flatnonzero(net > -_SLACK)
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


def _centred(rows: Floats, weights: Floats | None) -> Floats:
    """Each of `rows` less its weighted mean, times the roots of the weights, in place."""
    if weights is None:
        rows -= rows.mean(axis=1, keepdims=True)
    else:
        rows -= (rows @ weights)[:, None] / len(weights)
        rows *= np.sqrt(weights)
    return rows
