"""The candidate factors of a sample, evaluated once, in tiers from the plainest to the richest."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, reciprocal
from sparsetd.bases.terms import Factor, Term, Variables
from sparsetd.dictionary.factors import Charges

_HELD_OUT_CHARGE = 2
"""What a term without rivals is charged, which makes its gain that of cross-validation."""


@dataclass(frozen=True)
class FactorTable:
    """The factors of one tier and of all before it."""

    variables: Variables
    cluster_starts: Indices
    charges: Charges
    values: Floats
    """A standardized row for each factor, in single precision."""
    squares: Floats
    new_variables: frozenset[int]
    """Those that the tier adds."""

    @functools.cached_property
    def factors(self) -> list[Factor]:
        return list(self.charges)

    @functools.cached_property
    def plainest(self) -> list[Term]:
        """The first factor of each variable."""
        firsts: dict[int, Term] = {}
        for factor in self.charges:
            firsts.setdefault(factor.variable, (factor,))
        return list(firsts.values())

    def is_new(self, term: Term) -> bool:
        return any(factor.variable in self.new_variables for factor in term)

    def charge(self, term: Term) -> float:
        """That of the term's dearest factor and, in a product, one for the choice of the rest."""
        dearest = max(self.charges[factor] for factor in term)
        partner = 2 * math.log(2 + len(self.plainest)) if len(term) > 1 else 0
        return _HELD_OUT_CHARGE + dearest + partner


def factor_tables(
    tiers: Sequence[Charges], variables: Variables, cluster_starts: Indices
) -> list[FactorTable]:
    """A table for each tier that has a factor which varies. They share their memory."""
    values, squares = np.empty((2, sum(map(len, tiers)), variables.n_states), np.float32)
    charges: Charges = {}
    tables = []
    for tier in tiers:
        new_variables = set()
        for factor, charge in tier.items():
            row = factor.values(variables)
            if row.min() < row.max():
                values[len(charges)] = standardized(row[None])
                np.square(values[len(charges)], out=squares[len(charges)])
                charges[factor] = charge
                new_variables.add(factor.variable)
        if new_variables:
            table = FactorTable(
                variables=variables,
                cluster_starts=cluster_starts,
                charges=dict(charges),
                values=values[: len(charges)],
                squares=squares[: len(charges)],
                new_variables=frozenset(new_variables),
            )
            tables.append(table)
    return tables


def standardized(rows: Floats) -> Floats:
    """Each of `rows`, which it overwrites, with mean 0 and variance 1 and in single precision."""
    rows -= rows.mean(axis=1, keepdims=True)
    scales = reciprocal(np.sqrt(np.vecdot(rows, rows) / rows.shape[1]))
    return np.multiply(rows, scales[:, None], out=np.empty(rows.shape, np.float32))
