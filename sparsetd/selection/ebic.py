"""The extended BIC (Chen and Chen, 2008) on a GMM criterion, to score candidates without folds.

    EBIC = J + df·log n + 2ξ·log C(k, df)            J = gᵀG⁻¹g / σ²

J is the Sargan–Hansen statistic (Sargan, 1958; Hansen, 1982) of the moment conditions E[φ·δ] = 0,
for δ the TD errors: g = Zᵀδ on the instruments Z, G = ZᵀZ, and σ² is the variance of δ. It takes
the place of the deviance, as in the GMM-BIC of Andrews and Lu (2001). Unlike the squared TD error
it does not grow with the variance of the next state.
"""

import math

import numpy as np
from scipy.special import gammaln

from sparsetd._utils.arrays import Floats, Indices, dense, row_slices
from sparsetd.estimation.problem import Problem
from sparsetd.selection.candidates import Candidates

_XI = 0.5
"""ξ, Chen and Chen's γ: midway between the plain BIC and an equal prior on every model size."""

_ROWS_PER_INSTRUMENT = 10
_MIN_INSTRUMENTS = 10
"""As many instruments as rows would turn J back into the squared TD error."""

_GRAM_RIDGE = 1e-9
"""Keeps G invertible where instruments are collinear. Its diagonal is about 1."""

_MIN_RESIDUAL_SHARE = 1e-9
"""Keeps σ² finite for a model with as many degrees of freedom as rows."""

_VARIANCE_FLOOR = 1e-18
"""Added to σ², relative to the rewards' mean square, since an exact fit leaves only rounding."""


class Ebic:
    """Scores candidates that were fitted to all the data. Lower is better."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._gram_system = problem.gram_system()

    def scores(self, candidates: Candidates, degrees_of_freedom: Floats) -> Floats:
        n = self._problem.statistics.n
        n_free = len(candidates.standardizer.free_features)  # They are in every model.
        k = len(candidates.standardizer.live) - n_free
        mixing = candidates.mixing_matrix()
        objective = self._gmm_objective(candidates, mixing)
        variance = self._td_error_variance(candidates, mixing, degrees_of_freedom)
        # C(k, df) falls past k/2, where more features would then cost less.
        log_n_models = _log_binomial(k, np.clip(degrees_of_freedom - n_free, 0, k / 2))
        j_statistic = objective / variance
        return np.asarray(j_statistic + degrees_of_freedom * math.log(n) + 2 * _XI * log_n_models)

    def _gmm_objective(self, candidates: Candidates, mixing: Floats) -> Floats:
        """gᵀG⁻¹g of each candidate, where g = b − Ax on the instruments."""
        system = self._problem.system
        instruments = _instruments(candidates)
        solutions = candidates.solutions()
        moments = np.concatenate(
            [
                (system.b - system.product(dense(solutions[rows])))[:, instruments]
                for rows in row_slices(solutions.shape[0], len(system.b), 1 << 21)
            ]
        )
        ridge = np.full(len(instruments), _GRAM_RIDGE)
        weighted_moments = self._gram_system.solve_rows(instruments, ridge, moments)
        # The diagonal of M·(gᵀG⁻¹g of every pair of stored solutions)·Mᵀ.
        objective = ((mixing @ (moments @ weighted_moments.T)) * mixing).sum(axis=1)
        return np.asarray(objective * system.standardizer.reward_norm**2)

    def _td_error_variance(
        self, candidates: Candidates, mixing: Floats, degrees_of_freedom: Floats
    ) -> Floats:
        """σ² = mean(δ²) / (1 − df/n) of each candidate, from a sample of the rows."""
        problem = self._problem
        n = problem.statistics.n
        weights = candidates.weights()
        td_errors = [
            problem.sampled_td_errors(dense(weights[[row]])[0]) for row in range(weights.shape[0])
        ]
        mean_squares = ((mixing @ np.array(td_errors)) ** 2).mean(axis=1)
        variance = mean_squares / np.maximum(1 - degrees_of_freedom / n, _MIN_RESIDUAL_SHARE)
        variance += _VARIANCE_FLOOR * problem.system.standardizer.reward_norm**2 / n
        return np.asarray(variance)


def _instruments(candidates: Candidates) -> Indices:
    """All features if the rows allow, and else the first to enter the paths (our own rule)."""
    live = candidates.standardizer.live
    limit = max(candidates.problem.statistics.n // _ROWS_PER_INSTRUMENT, _MIN_INSTRUMENTS)
    if len(live) <= limit:
        return live
    supports = sorted((candidates.support(candidate) for candidate in candidates.items), key=len)
    columns, first_entry = np.unique(np.concatenate(supports), return_index=True)
    return np.sort(columns[np.argsort(first_entry)[:limit]])


def _log_binomial(k: int, size: Floats) -> Floats:
    """log C(k, size), for sizes that need not be whole."""
    return np.asarray(gammaln(k + 1) - gammaln(size + 1) - gammaln(k - size + 1))
