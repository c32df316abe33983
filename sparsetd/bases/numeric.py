"""What the bases share that expand the numeric columns and give indicators to the rest."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Mask, Matrix
from sparsetd.bases.expansion import Expansion, Size
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data import shape
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError

ROWS_PER_FEATURE = 20
"""Defaults aim to leave so many rows for each feature, as a rule of thumb against overfitting."""
MAX_DEFAULT_FEATURES = 400
"""Defaults aim at no more dense features than this, so that a fit stays quick."""
_MIN_DEFAULT_FEATURES = 10

MAX_COUNTED_EXPONENT = 1000
"""A size with a larger exponent is past every limit anyway, and would be slow to work out."""


def feature_budget(n: int) -> int:
    """How many dense features a default may have on `n` rows."""
    return min(max(n // ROWS_PER_FEATURE, _MIN_DEFAULT_FEATURES), MAX_DEFAULT_FEATURES)


class NumericExpansion(Expansion):
    """φ = (1, h(x), indicators of labels and blanks), where x holds the d numeric inputs.

    A subclass supplies h, through the methods whose names end in `terms`, and its `defaults`.
    A blank in x has been replaced by its column's mean.
    """

    needs_numbers: ClassVar[bool] = True
    """Whether to refuse data without a numeric column that varies."""

    @classmethod
    def defaults(cls, parameters: BasisParameters, d: int, n: int) -> dict[str, int]:
        """What `plan` returns, for `n` rows of `d` numeric columns."""
        return {}

    @classmethod
    @abstractmethod
    def count_terms(cls, parameters: BasisParameters, d: int) -> Size:
        """The size of h under planned `parameters`."""

    @classmethod
    @abstractmethod
    def build_terms(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> Self:
        """Fit h to the data."""

    @abstractmethod
    def name_terms(self, inputs: Inputs) -> list[str]:
        """The name of each component of h."""

    @abstractmethod
    def evaluate_terms(self, numbers: Floats, inputs: Inputs) -> Matrix:
        """h(x) for each row x of `numbers`."""

    @classmethod
    def plan(cls, parameters: BasisParameters, columns: Sequence[Column], n: int) -> dict[str, int]:
        d = _count_numeric(columns)
        if cls.needs_numbers and not d:
            raise InputError(
                f"The {parameters.kind} basis needs a numeric column; use linear or one_hot."
            )
        return cls.defaults(parameters, d, n)

    @classmethod
    def size(cls, parameters: BasisParameters, columns: Sequence[Column]) -> Size:
        terms = cls.count_terms(parameters, _count_numeric(columns))
        n_labels = sum(len(column.categories) for column in columns)
        n_with_blanks = sum(column.n_missing > 0 for column in columns)
        n_indicated = sum(column.kind == "category" or column.n_missing > 0 for column in columns)
        return Size(
            n_features=1 + terms.n_features + n_labels + n_with_blanks,
            n_nonzero=1 + terms.n_nonzero + n_indicated,
        )

    @classmethod
    def build(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> tuple[Self, list[str]]:
        if cls.needs_numbers and not any(column.deviation for column in inputs.numeric):
            raise InputError(
                f"The {parameters.kind} basis needs a numeric column that varies; use linear."
            )
        expansion = cls.build_terms(parameters, inputs, batches)
        return expansion, ["constant", *expansion.name_terms(inputs), *inputs.indicator_names]

    def features(self, values: Floats, inputs: Inputs) -> Matrix:
        n = len(values)
        terms = self.evaluate_terms(inputs.numbers(values), inputs)
        n_indicators = len(inputs.indicator_names)
        first_indicator = 1 + terms.shape[1]
        k = first_indicator + n_indicators
        if self.is_sparse(inputs, k):
            entries = inputs.indicators(values)
            coordinates = (entries.rows, entries.columns)
            indicators = sp.csr_array((entries.values, coordinates), (n, n_indicators))
            constant = sp.csr_array(np.ones((n, 1)))
            return sp.hstack([constant, sp.csr_array(terms), indicators], "csr")
        phi = np.empty_like(terms, float, shape=(n, k))
        phi[:, 0] = 1
        phi[:, 1:first_indicator] = terms
        if n_indicators:
            entries = inputs.indicators(values)
            phi[:, first_indicator:] = 0
            phi[entries.rows, first_indicator + entries.columns] = entries.values
        return phi

    def is_sparse(self, inputs: Inputs, k: int) -> bool:
        # A state turns on one indicator of each column that has any.
        n_nonzero = k - len(inputs.indicator_names) + len(inputs.indicated_columns)
        return self.always_sparse or shape.is_sparse(1, k, n_nonzero)

    def redundant(self, inputs: Inputs, k: int) -> Mask:
        """The constant and the indicators, since those of one category add up to 1."""
        redundant = np.zeros(k, bool)
        if inputs.indicator_names:
            redundant[0] = True
            redundant[-len(inputs.indicator_names) :] = True
        return redundant


def _count_numeric(columns: Sequence[Column]) -> int:
    return sum(column.kind != "category" for column in columns)
