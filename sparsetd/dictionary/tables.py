"""The candidate factors of a sample, evaluated once, for a search to read many times."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, reciprocal
from sparsetd.bases.terms import Factor, Term, Variables
from sparsetd.dictionary.factors import Charges, plainest

_HELD_OUT_CHARGE = 2
"""What a term without rivals is charged, which makes its gain that of cross-validation."""
_THINNED_ROWS = 4000
"""So many evenly spaced rows are enough for a rough variance."""


@dataclass(frozen=True)
class FactorTable:
    """The factors of one tier and of all before it."""

    variables: Variables
    cluster_starts: Indices
    charges: Charges
    values: Floats
    """A standardized row for each factor, in single precision."""
    squares: Floats
    earlier: FactorTable | None
    """The table of the tier before."""
    has_products: bool

    @functools.cached_property
    def factors(self) -> list[Factor]:
        return list(self.charges)

    @functools.cached_property
    def plainest(self) -> list[Term]:
        return [(factor,) for factor in plainest(self.charges)]

    @property
    def stride(self) -> int:
        return max(self.values.shape[1] // _THINNED_ROWS, 1)

    @functools.cached_property
    def thinned_squares(self) -> Floats:
        return np.ascontiguousarray(self.squares[:, :: self.stride])

    def is_new(self, term: Term) -> bool:
        """Whether the tier before could not have given the term."""
        earlier = self.earlier
        if earlier is None or (len(term) > 1 and not earlier.has_products):
            return True
        return any(factor not in earlier.charges for factor in term)

    def charge(self, term: Term) -> float:
        """That of the term's dearest factor and, in a product, one for the choice of the rest."""
        dearest = max(self.charges[factor] for factor in term)
        partner = 2 * math.log(2 + len(self.plainest)) if len(term) > 1 else 0
        return _HELD_OUT_CHARGE + dearest + partner


def factor_tables(
    tiers: Sequence[Charges],
    variables: Variables,
    cluster_starts: Indices,
    additive: Charges | None = None,
) -> list[FactorTable]:
    """A table for each tier that adds anything. They share their memory.

    Before them comes one of the `additive` factors, which makes no products.
    """
    all_tiers = [additive or {}, *tiers]
    n_factors = len({factor for tier in all_tiers for factor in tier})
    values, squares = np.empty((2, n_factors, variables.n_states), np.float32)
    charges: Charges = {}
    tables: list[FactorTable] = []
    for index, tier in enumerate(all_tiers):
        for factor in [factor for factor in tier if factor not in charges]:
            row = factor.values(variables)
            if row.min() < row.max():
                values[len(charges)] = standardized(row[None])
                np.square(values[len(charges)], out=squares[len(charges)])
                charges[factor] = tier[factor]
        if tier.keys() & charges.keys():
            table = FactorTable(
                variables=variables,
                cluster_starts=cluster_starts,
                charges=dict(charges),
                values=values[: len(charges)],
                squares=squares[: len(charges)],
                earlier=tables[-1] if tables else None,
                has_products=index > 0,
            )
            tables.append(table)
    return tables


def standardized(rows: Floats) -> Floats:
    """Each of `rows`, which it overwrites, with mean 0 and variance 1 and in single precision."""
    rows -= rows.mean(axis=1, keepdims=True)
    scales = reciprocal(np.sqrt(np.vecdot(rows, rows) / rows.shape[1]))
    return np.multiply(rows, scales[:, None], out=np.empty(rows.shape, np.float32))
