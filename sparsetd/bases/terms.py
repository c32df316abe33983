"""The terms that the basis auto is made of: products of simple functions of one variable each.

The variables are numbered: first the inputs, then the summaries of history, then the scores.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.bases.inputs import UNSEEN, Inputs
from sparsetd.data.layout import Record

_MAX_LOG = 300
"""The largest size of a score's linear predictor, so that its exponential stays finite."""
_MIN_LOGIT = -50
"""A chance stays above 1e-22, so that products of it do not underflow."""


class Variables:
    """The value of each variable in some states."""

    def __init__(self, values: Floats, inputs: Inputs) -> None:
        """`values` is a matrix of inputs, followed by any summaries."""
        self.n_states = len(values)
        self.columns = list(values.T)
        """As they were given, with their blanks."""
        self._inputs = inputs
        self._filled: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, variable: int) -> Floats:
        """A blank number counts as its column's mean, and a new kind of blank as a new label."""
        if variable not in self._filled:
            values = np.ascontiguousarray(self.columns[variable])
            if variable < len(self._inputs.used):
                column = self._inputs.used[variable]
                is_blank = np.isnan(values)
                if not (column.is_category and column.has_blanks) and is_blank.any():
                    filler = UNSEEN if column.is_category else column.mean
                    values = np.where(is_blank, filler, values)
            self._filled[variable] = values
        return self._filled[variable]

    def is_blank(self, variable: int) -> Floats:
        return dense(np.isnan(self.columns[variable]))

    def append(self, values: Floats) -> None:
        self.columns.append(values)

    def take(self, states: Indices) -> Variables:
        values = np.empty((len(self), len(states)))
        for taken, column in zip(values, self.columns, strict=True):
            taken[:] = column[states]
        return Variables(values.T, self._inputs)


class Factor(Record):
    """A function of one variable x. Curves are flat outside the range from `low` to `high`.

    The curves are the line x − origin, the hinges (Friedman, 1991) that say how far x is above or
    below the origin, log(x − origin) and 1/(x − origin). A level indicates x = origin.
    """

    variable: int
    shape: Literal["line", "above", "below", "log", "reciprocal", "level", "blank"]
    origin: float = 0
    low: float = 0
    high: float = 0
    share: float = 0
    """For a label, how often it occurs, which is its indicator's value at an unknown label."""

    def values(self, variables: Variables, out: Floats | None = None) -> Floats:
        out = np.empty(variables.n_states) if out is None else out
        if self.shape == "blank":
            out[:] = variables.is_blank(self.variable)
            return out
        x = variables[self.variable]
        if self.shape == "level":
            out[:] = x == self.origin
            if self.share:
                out[x == UNSEEN] += self.share
            return out
        x.clip(self.low, self.high, out=out)
        if self.shape == "below":
            np.subtract(self.origin, out, out=out)
        elif self.origin:
            out -= self.origin
        if self.shape == "log":
            np.log(out, out=out)
        elif self.shape == "reciprocal":
            np.divide(1, out, out=out)
        return out

    def name(self, names: Sequence[str], inputs: Inputs) -> str:
        """`names` are those of the variables."""
        name = names[self.variable]
        origin = f"{self.origin:.10g}"
        if self.shape == "blank":
            return f"{name} missing"
        if self.shape == "level":
            labels = inputs.used[self.variable].labels if self.variable < len(inputs.used) else []
            return f"{name}={labels[int(self.origin)] if labels else origin}"
        if self.shape in ("above", "below"):
            return f"{name} {self.shape} {origin}"
        if self.origin:
            name = f"({name} {'-' if self.origin > 0 else '+'} {abs(self.origin):.10g})"
        if self.shape == "line":
            return name
        bracketed = name if self.origin else f"({name})"
        return f"log{bracketed}" if self.shape == "log" else f"1/{bracketed}"


type Term = tuple[Factor, ...]


Link = Literal["logit", "log"]


class LinearModel(Record):
    """A generalised linear model."""

    link: Link
    terms: list[Term]
    weights: list[float]
    intercept: float

    def values(self, variables: Variables) -> Floats:
        predictor = self.intercept + np.array(self.weights) @ term_values(self.terms, variables)
        return inverse_link(self.link, predictor)


class Score(Record):
    """What the product of `models` expects of the very next step. Terms use it as a variable.

    It is a prognostic score (Hansen, 2008): one number that gathers what many columns say.
    """

    name: str
    models: list[LinearModel]

    @property
    def is_risk(self) -> bool:
        """Whether it is a chance alone, with no amount."""
        return self.models[-1].link == "logit"

    @property
    def terms(self) -> list[Term]:
        return [term for model in self.models for term in model.terms]

    def values(self, variables: Variables) -> Floats:
        return np.asarray(np.prod([model.values(variables) for model in self.models], axis=0))


def inverse_link(link: Link, predictor: Floats) -> Floats:
    odds = np.exp(predictor.clip(_MIN_LOGIT if link == "logit" else -_MAX_LOG, _MAX_LOG))
    return np.asarray(odds / (1 + odds) if link == "logit" else odds)


def term_values(terms: Sequence[Term], variables: Variables, out: Floats | None = None) -> Floats:
    """A matrix with a row for each term and a column for each state."""
    products = np.empty((len(terms), variables.n_states)) if out is None else out
    # Evaluating a factor again costs less than the memory to keep it.
    partner = np.empty(variables.n_states)
    for product, (first, *others) in zip(products, terms, strict=True):
        first.values(variables, out=product)
        for factor in others:
            product *= factor.values(variables, out=partner)
    return products


def term_name(term: Term, names: Sequence[str], inputs: Inputs) -> str:
    return " × ".join(factor.name(names, inputs) for factor in term)
