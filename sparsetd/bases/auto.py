"""The basis auto: the linear basis, and whichever further terms the data has shown a need for.

`sparsetd.dictionary` finds the terms. This is what a model keeps of them.
"""

import functools
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from sparsetd._utils.arrays import Floats, Mask, Matrix
from sparsetd.bases.expansion import Expansion, Size
from sparsetd.bases.history import Summary
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.linear import Linear
from sparsetd.bases.parameters import BasisParameters
from sparsetd.bases.terms import Score, Term, Variables, term_name, term_values
from sparsetd.data.layout import Column, Record
from sparsetd.data.transitions import Transitions

_LINEAR = Linear()


class Average(Record):
    """The mean of the terms that need history, given a row's own columns, by least squares."""

    of_terms: list[int]
    """The indices of those terms."""
    terms: list[Term]
    """The regressors. A score among them is taken at the `typical` history."""
    weights: list[list[float]]
    """A row for each of `of_terms`: its intercept, and then its weight on each regressor."""
    typical: list[float]
    """The mean of each summary."""
    error_factor: list[list[float]]
    """F such that ‖F·(1, regressors)‖ is the standard error that this regression gives a value."""


class Omissions(Record):
    """What the search for terms left out, to bound its work."""

    curves: list[str] = Field(default_factory=list)
    """The columns that were not tried in curves and products."""
    history: list[str] = Field(default_factory=list)
    """The changing columns and the actions whose past was not tried."""
    n_rows: int | None = None
    """The number of rows that were searched, if it was not all."""
    terms: bool = False
    """Whether the search stopped at the largest number of terms."""


class Auto(Expansion):
    """φ = (the linear basis, terms). Every feature is flat beyond the range of the data."""

    kind: Literal["auto"] = "auto"
    terms: list[Term] = Field(default_factory=list)
    n_free: int = 0
    """The first so many terms turn a score into a value. Like the constant, they are not shrunk."""
    history: list[Summary] = Field(default_factory=list)
    scores: list[Score] = Field(default_factory=list)
    average: Average | None = None
    omissions: Omissions = Omissions()

    @classmethod
    def size(cls, parameters: BasisParameters, columns: Sequence[Column]) -> Size:
        return Linear.size(parameters, columns)

    @classmethod
    def build(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> tuple[Self, list[str]]:
        """The basis before any term has been added."""
        return cls(), cls().feature_names(inputs)

    def feature_names(self, inputs: Inputs) -> list[str]:
        variables = [column.name for column in inputs.used]
        variables += [summary.name(inputs) for summary in self.history]
        variables += [score.name for score in self.scores]
        return [
            "constant",
            *_LINEAR.name_terms(inputs),
            *inputs.indicator_names,
            *(term_name(term, variables, inputs) for term in self.terms),
        ]

    def features(self, values: Floats, inputs: Inputs) -> Matrix:
        """φ for a matrix of inputs and summaries. For inputs alone, its mean over histories."""
        if self.terms:
            values = np.asfortranarray(values)  # Terms are made a column at a time.
        linear = _LINEAR.features(inputs.clipped(values[:, : len(inputs.used)]), inputs)
        if not self.terms:
            return linear
        if sp.issparse(linear):
            return sp.hstack([linear, sp.csr_array(self._term_values(values, inputs).T)], "csr")
        n_linear = linear.shape[1]
        phi = np.empty((n_linear + len(self.terms), len(values)))
        phi[:n_linear] = linear.T
        self._term_values(values, inputs, out=phi[n_linear:])
        return phi.T

    def variables(self, values: Floats, inputs: Inputs) -> Variables:
        """The inputs and summaries in `values`, and the scores that follow from them."""
        variables = Variables(values, inputs)
        for score in self.scores:
            variables.append(score.values(variables))
        return variables

    def is_sparse(self, inputs: Inputs, k: int) -> bool:
        return _LINEAR.is_sparse(inputs, k - len(self.terms))

    def redundant(self, inputs: Inputs, k: int) -> Mask:
        linear = _LINEAR.redundant(inputs, k - len(self.terms))
        return np.append(linear, np.zeros(len(self.terms), bool))

    def free(self, k: int) -> Mask:
        """Which of the `k` features a standardized fit leaves unpenalised, besides the constant."""
        term_numbers = np.arange(k) - (k - len(self.terms))
        return np.asarray((term_numbers >= 0) & (term_numbers < self.n_free))

    def averaging_errors(self, values: Floats, inputs: Inputs) -> Floats:
        """The standard error that the mean over histories adds to each value of these inputs."""
        if self.average is None:
            return np.zeros(len(values))
        variables = self._with_typical_history(values, inputs, self.average)
        regressors = term_values(self.average.terms, variables)
        factor = self._average_error_factor
        return np.asarray(np.hypot.reduce(factor[:, :1] + factor[:, 1:] @ regressors, axis=0))

    def _with_typical_history(self, values: Floats, inputs: Inputs, average: Average) -> Variables:
        typical = np.broadcast_to(average.typical, (len(values), len(self.history)))
        return self.variables(np.hstack([values, typical]), inputs)

    def _term_values(self, values: Floats, inputs: Inputs, out: Floats | None = None) -> Floats:
        average = self.average
        if average is None or values.shape[1] > len(inputs.used):
            return term_values(self.terms, self.variables(values, inputs), out)
        variables = self._with_typical_history(values, inputs, average)
        terms = term_values(self.terms, variables, out)
        weights = self._average_weights
        regressors = term_values(average.terms, variables)
        terms[average.of_terms] = weights[:, :1] + weights[:, 1:] @ regressors
        return terms

    @functools.cached_property
    def _average_weights(self) -> Floats:
        assert self.average is not None
        return np.array(self.average.weights)

    @functools.cached_property
    def _average_error_factor(self) -> Floats:
        assert self.average is not None
        return np.array(self.average.error_factor)
