"""The candidate factors of a sample, evaluated once, for a search to read many times."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, row_slices
from sparsetd.bases.terms import Factor, Term, term_values
from sparsetd.dictionary.factors import Charges, plainest
from sparsetd.dictionary.states import DistinctStates

_HELD_OUT_CHARGE = 2
"""What a term without rivals is charged, which makes its gain that of cross-validation."""
_CACHED_CELLS = 1 << 16
"""So many numbers stay in the processor's cache from one operation on them to the next."""


@dataclass(frozen=True, eq=False)
class FactorBlock:
    """Factors that were evaluated together. Tables share such blocks."""

    factors: list[Factor]
    values: Floats
    """A standardized row for each factor and a column for each state, in single precision."""
    thinned_squares: Floats
    """The squares of the values in the states of the thinned sample."""

    @classmethod
    def of(cls, factors: Sequence[Factor], states: DistinctStates) -> FactorBlock:
        """The block of those `factors` that vary."""
        values = np.empty((len(factors), len(states)), np.float32)
        kept: list[Factor] = []
        for part in row_slices(*values.shape, _CACHED_CELLS):
            columns = term_values([(factor,) for factor in factors[part]], states.variables)
            varies = columns.min(axis=1) < columns.max(axis=1)
            if not varies.all():
                columns = columns[varies]
            states.standardize(columns, out=values[len(kept) : len(kept) + len(columns)])
            kept += itertools.compress(factors[part], varies)
        values = values[: len(kept)]
        thinned = values.take(states.thinned, axis=1)
        return cls(kept, values, np.square(thinned, out=thinned))

    def sums_of_squares(self, weights: Floats) -> Floats:
        single = weights.astype(np.float32)
        parts = row_slices(len(self.values), self.values.shape[1], _CACHED_CELLS)
        return np.concatenate([np.vecdot(np.square(self.values[part]), single) for part in parts])


@dataclass(frozen=True)
class FactorTable:
    """The factors of one tier and of all before it."""

    states: DistinctStates
    charges: Charges
    blocks: list[FactorBlock]
    earlier: FactorTable | None
    """The table of the tier before."""
    has_products: bool

    @functools.cached_property
    def factors(self) -> list[Factor]:
        return list(self.charges)

    @functools.cached_property
    def plainest(self) -> list[Term]:
        return [(factor,) for factor in plainest(self.charges)]

    def joined(self, by_block: Sequence[Floats]) -> Floats:
        """Arrays with a last axis for each block's factors, as one in the order of `factors`."""
        whole: Floats = np.concatenate(by_block, axis=-1, dtype=float).take(
            self._positions, axis=-1
        )
        return whole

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

    @functools.cached_property
    def _positions(self) -> Indices:
        stored = itertools.chain.from_iterable(block.factors for block in self.blocks)
        position_of = dict(zip(stored, itertools.count()))
        return np.array([position_of[factor] for factor in self.charges])


class FactorStore:
    """Makes tables on the same states, and evaluates no factor twice."""

    def __init__(self, states: DistinctStates) -> None:
        self.states = states
        self._block_of: dict[Factor, FactorBlock | None] = {}
        """None is for a factor that does not vary."""

    def tables(
        self, tiers: Sequence[Charges], additive: Charges | None = None
    ) -> list[FactorTable]:
        """A table for each tier that adds anything.

        Before them comes one of the `additive` factors, which makes no products.
        """
        charges: Charges = {}
        blocks: dict[FactorBlock, None] = {}
        tables: list[FactorTable] = []
        for index, tier in enumerate([additive or {}, *tiers]):
            self._evaluate([factor for factor in tier if factor not in self._block_of])
            adds_any = False
            for factor, charge in tier.items():
                if block := self._block_of[factor]:
                    charges.setdefault(factor, charge)
                    blocks[block] = None
                    adds_any = True
            if adds_any:
                table = FactorTable(
                    states=self.states,
                    charges=charges.copy(),
                    blocks=list(blocks),
                    earlier=tables[-1] if tables else None,
                    has_products=index > 0,
                )
                tables.append(table)
        return tables

    def _evaluate(self, factors: Sequence[Factor]) -> None:
        block = FactorBlock.of(factors, self.states)
        self._block_of |= dict.fromkeys(factors)
        self._block_of |= dict.fromkeys(block.factors, block)


class PairCache:
    """A number for each pair of a term and a factor, computed when it is first asked for."""

    def __init__(self) -> None:
        self._numbers: dict[Term, int] = {}
        self._rows: dict[FactorBlock, dict[int, Floats]] = {}

    def get(
        self,
        terms: Sequence[Term],
        table: FactorTable,
        compute: Callable[[list[int], list[FactorBlock]], Iterable[Floats]],
    ) -> Floats:
        """A row for each term and a column for each factor.

        `compute` gives a matrix for each of some blocks, for the terms at some positions.
        """
        numbers = [self._numbers.setdefault(term, len(self._numbers)) for term in terms]
        lacking: dict[tuple[int, ...], list[FactorBlock]] = {}
        for block in table.blocks:
            known = self._rows.setdefault(block, {})
            if positions := tuple(i for i, number in enumerate(numbers) if number not in known):
                lacking.setdefault(positions, []).append(block)
        for positions, blocks in lacking.items():
            for block, rows in zip(blocks, compute(list(positions), blocks), strict=True):
                self._rows[block].update(zip((numbers[i] for i in positions), rows, strict=True))
        return table.joined(
            [np.array([self._rows[block][number] for number in numbers]) for block in table.blocks]
        )
