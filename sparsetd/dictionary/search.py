"""A greedy search among factors and their products, in the manner of MARS (Friedman, 1991).

There are too many products to form, so each round makes a `shortlist`, and `stepwise` decides among
its terms.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.terms import Term
from sparsetd.dictionary.design import Design, Fit, Target
from sparsetd.dictionary.shortlist import MAX_SHORTLISTED, SLACK, Shortlister
from sparsetd.dictionary.tables import FactorTable

_MAX_PARENTS = 32
_MAX_ROUNDS = 6
"""For each table."""
_BURDEN = 8
"""What a table's first term must gain beyond its charge. Luck then admits about one in a
hundred."""
_ADMITTED_CHARGE = 0.7
"""The share of their charges that terms pay once a table is admitted. A needed table seldom has
just one good term, and the elastic net shrinks whatever came in by luck."""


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
        if not tables:
            return
        states = tables[0].states
        workspace = np.empty(MAX_SHORTLISTED * len(states))
        design: Design | None = None
        latest: dict[int, Shortlister] = {}
        for table in tables:
            n_idle = 0
            for turn in range(_MAX_ROUNDS):
                kind = turn % len(targets)
                present = [*self._base, *self.terms]
                if kind not in latest or latest[kind].fit.model.terms != present:
                    target = targets[kind](present)
                    if design is None or design.given_weights is not target.weights:
                        design = Design(states, target.weights)
                    latest[kind] = Shortlister(Fit(design, present, target.values), states)
                terms = self._round(table, latest[kind], workspace)
                n_idle = n_idle + 1 if terms == self.terms else 0
                self.terms = terms
                if n_idle == len(targets):
                    break

    def _round(self, table: FactorTable, shortlister: Shortlister, workspace: Floats) -> list[Term]:
        """The terms after one stepwise search of a shortlist."""
        fit = shortlister.fit
        if fit.is_exact:
            return self.terms
        present = set(fit.model.terms)
        rivals = [
            term
            for term, statistic in shortlister.shortlist(table, self._parents(table)).items()
            if term not in present and statistic > _ADMITTED_CHARGE * table.charge(term) - SLACK
        ]
        n_present = len(fit.model.terms)
        is_admitted = any(map(table.is_new, self.terms))
        is_new = np.array([False] * n_present + [table.is_new(term) for term in rivals], bool)
        if not (is_admitted or is_new.any()):
            return self.terms

        regression = fit.regression(fit.design.columns(rivals, out=workspace))
        optional = [*self.terms, *rivals]
        charges = np.append(np.zeros(len(self._base)), [table.charge(term) for term in optional])
        chosen = np.arange(len(charges)) < n_present
        has_burden = table.has_products and not is_admitted
        if has_burden and regression.gains(chosen, charges + _BURDEN)[is_new].max() <= 0:
            return self.terms
        max_chosen = len(self._base) + self._max_terms
        chosen = regression.search(chosen, _ADMITTED_CHARGE * charges, max_chosen)
        return list(itertools.compress(optional, chosen[len(self._base) :]))

    def _parents(self, table: FactorTable) -> list[Term]:
        """The terms whose products with the table's factors are tried."""
        if not table.has_products:
            return []
        parents = [term for term in self.terms if len(term) < self._max_degree]
        in_use = {factor.variable for term in [*self._base, *self.terms] for factor in term}
        plain = [term for term in table.plainest if term[0].variable in in_use]
        return list(dict.fromkeys([*parents, *plain]))[:_MAX_PARENTS]
