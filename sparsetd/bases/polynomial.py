"""The polynomial basis: monomials of the standardized numeric columns."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.bases.expansion import Size
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.numeric import NumericExpansion
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class _Degree:
    """The monomials of one degree, each as a monomial of the degree below times one column."""

    monomials: slice
    lower_monomials: Indices
    columns: Indices


class Polynomial(NumericExpansion):
    """Every product of up to `degree` of the z-scores (x − mean) / standard deviation.

    The powers of a two-valued column are linear in it, and are left out.
    """

    kind: Literal["polynomial"] = "polynomial"
    terms: list[tuple[int, ...]]
    """The columns that each monomial multiplies, by rising degree."""

    parameter_names = ("degree",)
    how_to_shrink = "a lower degree"

    @classmethod
    def defaults(cls, parameters: BasisParameters, d: int, n: int) -> dict[str, int]:
        """Our heuristic: the more columns, the lower the degree, since the size grows as dᵖ."""
        if parameters.degree:
            return {}
        if d == 1:
            return {"degree": 4}
        return {"degree": 3 if d <= 3 else 2}

    @classmethod
    def count_terms(cls, parameters: BasisParameters, d: int) -> Size:
        assert parameters.degree
        n_monomials = math.comb(d + parameters.degree, parameters.degree) - 1
        return Size(n_features=n_monomials, n_nonzero=n_monomials)

    @classmethod
    def build_terms(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> Self:
        assert parameters.degree
        varying = [j for j, column in enumerate(inputs.numeric) if column.deviation]
        # Factors come in ascending order, so that each monomial is listed once.
        least_next_factor = [
            j + 1 if column.two_valued else j for j, column in enumerate(inputs.numeric)
        ]
        highest: list[tuple[int, ...]] = [(j,) for j in varying]
        terms = list(highest)
        for _ in range(parameters.degree - 1):
            highest = [
                (*term, j) for term in highest for j in varying if j >= least_next_factor[term[-1]]
            ]
            terms += highest
        return cls(terms=terms)

    def name_terms(self, inputs: Inputs) -> list[str]:
        names = [column.name for column in inputs.numeric]
        return [
            "*".join(
                f"{names[j]}^{power}" if power > 1 else names[j]
                for j, power in Counter(term).items()
            )
            for term in self.terms
        ]

    def evaluate_terms(self, numbers: Floats, inputs: Inputs) -> Floats:
        # Transposed, so that each product runs over contiguous memory.
        z_scores = ((numbers - inputs.means) / inputs.scales).T.copy()
        products = np.ones((1 + len(self.terms), len(numbers)))
        with np.errstate(over="ignore", invalid="ignore"):
            for degree in self._degrees:
                np.multiply(
                    products[degree.lower_monomials],
                    z_scores[degree.columns],
                    out=products[degree.monomials],
                )
        return products[1:].T

    @functools.cached_property
    def _degrees(self) -> list[_Degree]:
        """Monomials are numbered from 1 here, and 0 is the empty product."""
        number_of = {term: number for number, term in enumerate([(), *self.terms])}
        degrees = []
        for _, same_degree in itertools.groupby(self.terms, len):
            terms = list(same_degree)
            degrees.append(
                _Degree(
                    monomials=slice(number_of[terms[0]], number_of[terms[-1]] + 1),
                    lower_monomials=np.array([number_of[term[:-1]] for term in terms]),
                    columns=np.array([term[-1] for term in terms]),
                )
            )
        return degrees
