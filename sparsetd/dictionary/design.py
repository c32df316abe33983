"""Weighted least squares on terms: the columns, and the fit from which a round of a search starts.

A column has an entry for each distinct state: the term less its weighted mean, times the root of
the state's total weight. Plain inner products of columns are then the weighted ones of the rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, reciprocal, row_slices
from sparsetd.bases.terms import Term, term_values
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.stepwise import Regression, ridged
from sparsetd.dictionary.tables import FactorBlock, FactorTable, PairCache

_EXACT = 1e-7
"""Residuals below this share of the largest target are rounding."""


@dataclass(frozen=True)
class Target:
    """What a round of the search regresses on the terms, by weighted least squares."""

    values: Floats
    weights: Floats | None = None


@dataclass(frozen=True)
class Columns:
    terms: list[Term]
    values: Floats
    """A row for each term."""
    gram: Floats


class Design:
    """All that depends on the rows' weights but not on the target, and so outlasts a round."""

    def __init__(self, states: DistinctStates, weights: Floats | None) -> None:
        self.given_weights = weights
        self.weights = np.ones(states.n_rows) if weights is None else weights / weights.mean()
        self._all_totals = states.totals(self.weights)
        self._kept = np.flatnonzero(self._all_totals)
        self.states = states.only(self._kept)
        """Those that have any weight."""
        self._totals = self._all_totals[self._kept]
        self.roots = np.sqrt(self._totals)
        self.inverse_roots = 1 / self.roots
        self._model: Columns | None = None
        self._products = PairCache()
        self._squares: dict[FactorBlock, Floats] = {}

    def columns(self, terms: list[Term], out: Floats | None = None) -> Columns:
        """The columns of `terms`, in the flat array `out` if there is one."""
        shape = (len(terms), len(self.states))
        values = np.empty(shape) if out is None else out[: math.prod(shape)].reshape(shape)
        for part in row_slices(*values.shape):
            block = term_values(terms[part], self.states.variables, out=values[part])
            block -= np.vecdot(block, self._totals)[:, None] / self.states.n_rows
            block *= self.roots
        return Columns(terms, values, values @ values.T)

    def model(self, terms: list[Term]) -> Columns:
        """The columns of `terms`, which are kept until others are asked for."""
        if self._model is None or self._model.terms != terms:
            self._model = self.columns(terms)
        return self._model

    def factor_products(self, model: Columns, table: FactorTable) -> Floats:
        """The inner products of the factors with the constant and the columns, all of length 1."""
        columns = [self.roots, *model.values]
        scales = reciprocal(np.sqrt(np.append(self.states.n_rows, model.gram.diagonal())))

        def compute(positions: list[int], blocks: list[FactorBlock]) -> Iterator[Floats]:
            weighted = np.zeros((len(positions), len(self._all_totals)), np.float32)
            for row, i in zip(weighted, positions, strict=True):
                row[self._kept] = (columns[i] * scales[i] * self.roots).astype(np.float32)
            return (weighted @ block.values.T for block in blocks)

        return self._products.get([(), *model.terms], table, compute)

    def factor_squares(self, table: FactorTable) -> Floats:
        """The weighted sum of squares of each factor."""
        if self.given_weights is None:  # The factors are standardized.
            return np.full(len(table.factors), float(self.states.n_rows))
        for block in table.blocks:
            if block not in self._squares:
                self._squares[block] = block.sums_of_squares(self._all_totals)
        return table.joined([self._squares[block] for block in table.blocks])


class Fit:
    """The regression of a target on the terms so far."""

    def __init__(self, design: Design, terms: list[Term], target: Floats) -> None:
        states = design.states
        weights = design.weights
        self.design = design
        self.model = design.model(terms)
        response = target / (np.abs(target).max() or 1)
        response -= response @ weights / states.n_rows
        weighted = response * weights
        self._response_norm = float(np.sqrt(weighted @ response))
        self._response = states.totals(weighted) * design.inverse_roots
        self._products = np.vecdot(self.model.values, self._response)
        slopes = np.linalg.solve(ridged(self.model.gram), self._products)
        fitted = slopes @ self.model.values * design.inverse_roots
        self.residuals = response - fitted[states.of_row]
        self.weighted_residuals = self.residuals * weights
        squares = float(self.weighted_residuals @ self.residuals)
        self.is_exact = squares <= _EXACT**2 * states.n_rows
        self.variance = squares / max(int(np.count_nonzero(self.weighted_residuals)), 1)
        """The mean of the weighted squared residuals, over the rows that have any weight."""

    def regression(self, rivals: Columns) -> Regression:
        """That on the model's columns and then the `rivals`."""
        states = self.design.states
        cross = self.model.values @ rivals.values.T
        by_row = self.weighted_residuals * self.design.inverse_roots[states.of_row]
        scores = states.cluster_sums([self.model.values, rivals.values], by_row)
        return Regression.of(
            gram=np.block([[self.model.gram, cross], [cross.T, rivals.gram]]),
            products=np.append(self._products, np.vecdot(rivals.values, self._response)),
            scores=scores,
            variance=self.variance,
            target_norm=self._response_norm,
        )
