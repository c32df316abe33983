"""What the finite-sample bounds need to know about a fit.

The LSTD bound (Lazaric, Ghavamzadeh and Munos, 2012) needs the smallest positive eigenvalue of the
Gram matrix. Kobayashi's Theorem 3.1, an oracle inequality, needs weights to compare the fit with.
"""

import math
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import EPSILON
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import Hyperparameters, TdSolution
from sparsetd.estimation.problem import Problem
from sparsetd.estimation.scale import ProblemScale, measure_scale
from sparsetd.inference.theorem import MIN_DELTA, Comparator, Theorem

_CLEARLY_POSITIVE = 1e-10
"""An eigenvalue above this share of the largest is positive, whatever the rank of A."""

_LOST_IN_ROUNDING = 100 * EPSILON
"""An eigenvalue below this share of the largest has fewer than two correct digits."""


def measure_theorem(
    problem: Problem, estimate: TdSolution, hyperparameters: Hyperparameters
) -> Theorem:
    """The ingredients of the bound that applies to this fit, or the reason why none does."""
    statistics = problem.statistics
    theorem = Theorem(
        scale=measure_scale(problem),
        lam=hyperparameters.lam,
        alpha=hyperparameters.alpha,
        relax=hyperparameters.relax,
        one_trajectory=statistics.n_episodes == statistics.n_terminated == 1,
        free_constant=bool(len(problem.system.standardizer.constants)),
    )
    try:
        _require_theorem_applies(theorem.scale)
        if hyperparameters.lam:
            _require_all_penalised(problem)
            measured = replace(theorem, comparator=_comparator(problem, estimate))
        else:
            measured = replace(theorem, nu=_smallest_positive_eigenvalue(problem, estimate))
        largest_bound = measured.estimation_error(MIN_DELTA)
        if not largest_bound or not math.isfinite(largest_bound):
            raise FitError("The bound is beyond the range of floating-point numbers.")
    except FitError as error:
        return replace(theorem, reason=str(error))
    return measured


def no_theorem(problem: Problem, hyperparameters: Hyperparameters, reason: str) -> Theorem:
    """The record of a fit that no theorem covers."""
    return Theorem(
        scale=measure_scale(problem),
        lam=hyperparameters.lam,
        alpha=hyperparameters.alpha,
        relax=hyperparameters.relax,
        one_trajectory=False,
        free_constant=False,
        reason=reason,
    )


def _require_theorem_applies(scale: ProblemScale) -> None:
    if scale.gamma == 1:
        raise FitError("The theorem divides by 1 − gamma, so it says nothing at gamma = 1.")
    if scale.gamma == 0:
        raise FitError(
            "The theorem bounds only the noise of next states, which plays no part at "
            "gamma = 0; it says nothing about noise in the rewards."
        )
    if not scale.r_max or not scale.feature_max:
        raise FitError("Every reward or every feature is 0, so the data shows no scale.")


def _require_all_penalised(problem: Problem) -> None:
    if len(problem.system.standardizer.free_features):
        raise FitError(
            "The theorem does not apply: it needs a penalty on every feature, and some are "
            "unpenalized."
        )


def _comparator(problem: Problem, estimate: TdSolution) -> Comparator:
    """LSTD where n > k, and else LSTD on the selected features.

    The theorem holds for any weights, so the choice is our own. It is never the shrunk fit itself,
    which would give the empty model a bound of 0.
    """
    system = problem.system
    standardizer = system.standardizer
    statistics = problem.statistics
    solvable = statistics.sparse or len(standardizer.live) <= system.block_limit
    on_all_features = solvable and statistics.n > np.count_nonzero(problem.used)
    lstd = problem.lstd(system, None if on_all_features else estimate.support)
    if not lstd.certified:
        raise FitError(
            "LSTD has no solution here, so there are no weights to compare the fit with."
        )
    if not (lstd.x * standardizer.ridge_factors).any():
        raise FitError(
            "The fit selects no feature and LSTD offers none to compare it with; "
            "a smaller lambda gives a model that has a bound."
        )
    weights = standardizer.weights(lstd.x)
    penalty_weights = weights * standardizer.unit
    if len(standardizer.constants):
        # Beside centred features, the constant's weight is the mean value.
        penalty_weights[standardizer.constants[0]] = weights @ statistics.features.mean
    largest = np.abs(penalty_weights).max()  # Dividing by it keeps the squares from overflowing.
    standardized_distance = system.norm(lstd.x - estimate.x)
    return Comparator(
        source="lstd" if on_all_features else "lstd_on_selected",
        l1_norm=float(np.abs(penalty_weights).sum()),
        l2_norm=float(largest * np.linalg.norm(penalty_weights / largest)),
        distance=standardized_distance * float(standardizer.reward_norm) / math.sqrt(statistics.n),
    )


def _smallest_positive_eigenvalue(problem: Problem, estimate: TdSolution) -> float:
    """ν, the smallest positive eigenvalue of ΦᵀΦ/n, with Φ in the units of the penalty."""
    if not estimate.x.any():
        raise FitError("Every weight is 0: the rewards are uncorrelated with every feature.")
    system = problem.system
    rank = estimate.lstd.rank if estimate.lstd else None
    eigenvalues = system.gram_eigenvalues(system.standardizer.live) if rank else None
    if eigenvalues is None or not rank:
        raise FitError("The smallest eigenvalue of ΦᵀΦ is not computed for sparse data this wide.")
    largest = eigenvalues[-1]
    # A may have a lower rank than Φ.
    n_positive = max(rank, int(np.count_nonzero(eigenvalues > _CLEARLY_POSITIVE * largest)))
    smallest = float(eigenvalues[-n_positive])
    if smallest < _LOST_IN_ROUNDING * largest:
        raise FitError(
            "The smallest eigenvalue of ΦᵀΦ is lost in rounding: the columns differ too much in "
            "scale or are almost collinear. standardize removes differences of scale."
        )
    return smallest / problem.statistics.n
