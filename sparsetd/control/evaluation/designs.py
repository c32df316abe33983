"""The features x(s, a) on which a policy is measured, and the rows that it may take."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import (
    Array,
    Floats,
    Indices,
    Mask,
    Matrix,
    dense,
)
from sparsetd.dictionary.evaluation import EvaluationTerms

ROWS_PER_OTHER_TERM = 30
"""A term is left out unless there are so many rows of the policy's own actions for each."""

VANISHING_RIDGE = 1e-7
"""In rows. It only makes a singular system solvable."""

type Blocks = list[Matrix]
"""A matrix as runs of columns, each dense or sparse as suits it."""

type PairFunction = Callable[[Indices, Indices], Array]
"""Given some states and an action for each, a number for each pair."""


class Terms(enum.Enum):
    """Which of the evaluator's terms a design has."""

    NONE = enum.auto()
    LEAN = enum.auto()
    CURVED = enum.auto()
    """The lean ones, and those of the rich dictionary that need no history."""
    RICH = enum.auto()

    def positions(self, terms: EvaluationTerms) -> list[int]:
        n_terms = {Terms.NONE: 0, Terms.LEAN: terms.n_lean}.get(self, len(terms.means))
        left_out = set(terms.of_history) if self is Terms.CURVED else set()
        return [j for j in range(n_terms) if j < terms.n_lean or j not in left_out]


@dataclass(frozen=True)
class Steps:
    """Some rows, with what a policy would do in their states and next states."""

    rows: Indices
    """Those in which it might have taken the logged action."""
    actions: Indices
    following: Indices
    discounts: Floats
    """γ, or 0 where the episode ends."""
    next_probabilities: Matrix
    """π(· | s′) of each row, in CSR form."""
    n_actions: int


class Design(ABC):
    """x(s, a), averaged over the actions that a policy would take."""

    size: int
    width: int
    """About how many entries a row stores."""
    ridge: Floats
    """For each feature, in rows."""
    leverage: Floats
    """Of each of the steps."""

    @abstractmethod
    def features(self, states: Indices, probabilities: Matrix) -> Blocks:
        """Σ_a π(a | s)·x(s, a) for each state, and its row of CSR `probabilities`."""

    @abstractmethod
    def q_functions(self, weights: Floats) -> list[PairFunction]:
        """x(s, a)·w for each row w of `weights`, without forming x."""

    @abstractmethod
    def covers(self, states: Indices, actions: Indices) -> Mask:
        """Whether the data has each action in its state, or in like ones."""


def expectation(function: PairFunction, states: Indices, probabilities: Matrix) -> Floats:
    """Σ_a π(a | s)·function(s, a) for each state, and its row of CSR `probabilities`."""
    rows = of_entries(np.arange(len(states)), probabilities)
    terms = probabilities.data * function(states.take(rows), probabilities.indices)
    return dense(np.bincount(rows, terms, len(states)))


def of_entries(of_rows: Array, matrix: Matrix) -> Array:
    """For each stored entry of a CSR matrix, the value of its row."""
    return np.repeat(of_rows, np.diff(matrix.indptr))
