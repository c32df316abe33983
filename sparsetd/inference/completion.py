"""The state values that complete a cut-off episode, and the error that their weights bring.

Shrunk weights are biased, so these are LSTD's (Bradtke and Barto, 1996), on all features or, where
rows are scarce, on screened ones. An estimate that is linear in them, mᵀx, has its error measured
by the delta method and its bias by the jackknife.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, reciprocal
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.delta_method import effective_count, weighted_cluster_count
from sparsetd.inference.jackknife import jackknife_bias_correction
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.inference.screening import forward_select
from sparsetd.inference.stability import stable_columns
from sparsetd.solvers.lstd import LstdSolution

FittedWeights = Callable[[], Floats]
"""Gives the weights of the fitted model, in the user's units. Only scarce rows call for them."""


@dataclass(frozen=True)
class StepWeights:
    """V_t(s) = φ(s)ᵀ·table[t] on `columns`. The last row of the table serves all later steps."""

    columns: Indices
    table: Floats

    def values(self, phi: Matrix, steps: Indices) -> Floats:
        """V of the states `phi`, each at its step."""
        if len(self.table) == 1:
            return dense(self._on_columns(phi) @ self.table[0])
        weights = self.table.take(steps, axis=0, mode="clip")
        return np.asarray(np.vecdot(dense(self._on_columns(phi)), weights))

    def gradient(self, phi: Matrix, steps: Indices, factors: Floats) -> Floats:
        """[Σ c·φ, Σ c] for each row of the table, for each column c of `factors`."""
        phi = self._on_columns(phi)
        n_rows = len(self.table)
        if n_rows == 1:
            return np.column_stack([dense(factors.T @ phi), factors.sum(axis=0)])[:, None]
        layout = (np.minimum(steps, n_rows - 1), np.arange(len(steps) + 1))
        sums = [sp.csc_array((each, *layout), (n_rows, len(steps))) for each in factors.T]
        return np.array([np.column_stack([dense(by @ phi), by.sum(axis=1)]) for by in sums])

    def _on_columns(self, phi: Matrix) -> Matrix:
        return phi if len(self.columns) == phi.shape[1] else phi[:, self.columns]


@dataclass(frozen=True)
class WeightError:
    """What the estimation of V's weights does to a sum of values."""

    influence: Floats
    """ψ of each cluster."""
    n_clusters: float
    """The effective number of clusters."""
    bias_correction: float = 0


class Completion(Protocol):
    """State values with a measurable error."""

    @property
    def weights(self) -> StepWeights: ...

    def error(self, gradient: Floats) -> WeightError:
        """That of Σ c·V(s), given one of the results of `weights.gradient`."""

    def without(self, features: Mask) -> Completion:
        """The same values, fitted without those features."""


@dataclass(frozen=True)
class LstdCompletion:
    """The values of all rewards to come, which are the same at every step."""

    sandwich: SandwichEstimator
    lstd: LstdSolution

    @classmethod
    def of(cls, sandwich: SandwichEstimator, fitted_weights: FittedWeights) -> LstdCompletion:
        """Raises `FitError` where the error of LSTD cannot be measured."""
        columns = sandwich.system.standardizer.live
        if not sandwich.can_use_all_features and is_shrunk(sandwich):
            x = sandwich.system.standardizer.from_weights(fitted_weights())
            columns = forward_select(sandwich, x).columns
        sandwich.require_enough_rows(len(columns))
        return cls(sandwich, sandwich.lstd(stable_columns(sandwich, columns)))

    def without(self, features: Mask) -> LstdCompletion:
        columns = stable_columns(self.sandwich, self.lstd.columns[~features[self.lstd.columns]])
        return LstdCompletion(self.sandwich, self.sandwich.lstd(columns))

    @functools.cached_property
    def weights(self) -> StepWeights:
        weights = self.sandwich.system.standardizer.weights(self.lstd.x)
        return StepWeights(np.arange(len(weights)), weights[None])

    def error(self, gradient: Floats) -> WeightError:
        standardizer = self.sandwich.system.standardizer
        m = standardizer.products(gradient[0]) * standardizer.reward_norm
        totals = self.sandwich.cluster_scores(self.lstd, m)
        row_shares = totals.n_rows / totals.n_rows.sum()
        return WeightError(
            influence=totals.scores * np.sqrt(reciprocal(1 - row_shares)),
            n_clusters=min(
                effective_count(totals.n_rows), weighted_cluster_count(totals.squared_weights)
            ),
            bias_correction=float(m @ self._bias_correction),
        )

    @functools.cached_property
    def _bias_correction(self) -> Floats:
        return jackknife_bias_correction(self.sandwich, self.lstd)


def is_shrunk(sandwich: SandwichEstimator) -> bool:
    """Whether the fit has a penalty, so that its largest weights are a selection of features."""
    options = sandwich.problem.options
    return options.penalised and options.lambda_ != 0


def require_stable(problem: Problem, bias_correction: float, standard_error: float) -> None:
    """Raise `FitError` where LSTD's bias seems to exceed the range of possible values."""
    options = problem.options
    low, high = problem.statistics.returns.value_range(options.gamma, options.horizon)
    if abs(bias_correction) > high - low + standard_error:
        raise FitError("LSTD is too unstable on so few rows to measure its error; add episodes.")
