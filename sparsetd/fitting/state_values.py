"""A fit of state values: tune and solve, then measure how far the solution can be trusted."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.data.induction import MAX_SEARCHED_HORIZON
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import given_hyperparameters
from sparsetd.estimation.horizon import solve_horizon, without_horizon
from sparsetd.estimation.problem import Problem
from sparsetd.estimation.traces import with_trace
from sparsetd.inference.diagnostics import diagnose_fit
from sparsetd.inference.error_limit import ErrorLimit, measure_error_limit
from sparsetd.inference.horizon_covariance import horizon_covariance_factor
from sparsetd.inference.policy_value import PolicyValue, logged_policy_value
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.inference.theorem_inputs import measure_theorem, no_theorem
from sparsetd.result.fit_result import Covariance, FitResult
from sparsetd.result.model import Bounds
from sparsetd.selection.trace import choose_trace
from sparsetd.selection.tuning import TuningResult, chosen_point, tune, with_final_point

_MAX_WEIGHT = 1e200
"""Larger weights could overflow when they are multiplied by features."""

_ZERO_INFLUENCE = 1e-12
"""Influences this small are rounding, and a sampling error of 0 would pass for certainty."""

_NO_BOUND_FOR_HORIZON = "The bounds are for discounted values with no horizon."
_NO_THEOREM_FOR_TRACE = "The theorems are for one-step methods; they need trace 0."


@dataclass(frozen=True)
class _Solved:
    """A fit's solution, and the discounted problems on which it was tuned."""

    one_step: Problem
    traced: Problem
    """The same with the fit's trace."""
    trace: float
    tuning: TuningResult
    """Its `held_out` products are those of one step, which alone have plain TD errors."""


def fit_state_values(problem: Problem, progress: Callable[[float], None]) -> FitResult:
    solved = _solve(problem, progress)
    tuning = solved.tuning
    solution = tuning.estimate
    weights = solution.weights
    if not np.abs(weights).max() < _MAX_WEIGHT:
        raise FitError("The weights overflow: the rewards dwarf some feature. Rescale one of them.")

    sandwich = SandwichEstimator(problem)
    one_step = sandwich if solved.one_step is problem else SandwichEstimator(solved.one_step)
    fitted = sandwich
    if solved.traced is not solved.one_step and not problem.options.horizon:
        fitted = SandwichEstimator(solved.traced)
    value = logged_policy_value(sandwich, lambda: weights)
    return FitResult(
        options=problem.options.model_copy(update={"trace": solved.trace}),
        hyperparameters=tuning.hyperparameters,
        state_weights=weights,
        feature_weights=weights[None],
        stability=tuning.stability,
        kkt_residual=solution.residual,
        path=tuning.path,
        covariance=_covariance(fitted, tuning),
        policy_value=PolicyValue.of(problem, value),
        bounds=_bounds(fitted, tuning),
        diagnostics=diagnose_fit(problem, one_step, tuning),
    )


def _solve(problem: Problem, progress: Callable[[float], None]) -> _Solved:
    """Solve at the given trace, or at 0 and then at any that held-out returns call for."""
    options = problem.options
    discounted = without_horizon(problem)
    solved = _solve_at(problem, discounted, options.trace or 0.0, progress)
    # Without a horizon, a path of one point shows that LSTD is exact or that the rows are too few.
    was_searched = bool(options.horizon) or len(solved.tuning.path) > 1
    if options.trace is not None or not (options.tunes_lambda and was_searched):
        return solved
    judged = problem if (options.horizon or 0) <= MAX_SEARCHED_HORIZON else discounted
    trace = choose_trace(judged, solved.tuning.estimate)
    if not trace:
        return solved
    traced = _solve_at(problem, discounted, trace, lambda done: None)
    return replace(traced, tuning=replace(traced.tuning, held_out=solved.tuning.held_out))


def _solve_at(
    problem: Problem, discounted: Problem, trace: float, progress: Callable[[float], None]
) -> _Solved:
    """A horizon is tuned on the `discounted` problem, which looks as far ahead."""
    has_horizon = discounted is not problem
    if has_horizon and not problem.options.tunes_lambda:
        hyperparameters = given_hyperparameters(problem)
        solution = solve_horizon(problem, hyperparameters, trace, progress)
        path = [chosen_point(problem, hyperparameters, solution)]
        return _Solved(discounted, discounted, trace, TuningResult(hyperparameters, solution, path))

    traced = with_trace(discounted, trace)
    tuning = tune(traced, lambda done: progress(done / (1 + has_horizon)))
    if traced is not discounted:
        tuning = replace(tuning, held_out=None)
    if has_horizon:
        hyperparameters = tuning.hyperparameters
        solution = solve_horizon(
            problem, hyperparameters, trace, lambda done: progress((1 + done) / 2)
        )
        path = with_final_point(tuning.path, chosen_point(problem, hyperparameters, solution))
        tuning = replace(tuning, estimate=solution, path=path)
    return _Solved(discounted, traced, trace, tuning)


def _bounds(sandwich: SandwichEstimator, tuning: TuningResult) -> Bounds:
    problem = sandwich.problem
    hyperparameters = tuning.hyperparameters
    if problem.options.horizon:
        theorem = no_theorem(problem, hyperparameters, _NO_BOUND_FOR_HORIZON)
        return Bounds(theorem, ErrorLimit(reason=_NO_BOUND_FOR_HORIZON))
    if problem.trace:
        theorem = no_theorem(problem, hyperparameters, _NO_THEOREM_FOR_TRACE)
    else:
        theorem = measure_theorem(problem, tuning.estimate, hyperparameters)
    return Bounds(theorem, measure_error_limit(sandwich, sandwich.centred(tuning.estimate)))


def _covariance(sandwich: SandwichEstimator, tuning: TuningResult) -> Covariance:
    """That of LSTD on the selected features, or on all if there is no penalty or they are local."""
    problem = sandwich.problem
    standardizer = sandwich.system.standardizer
    is_kept = standardizer.scale != 0
    if tuning.hyperparameters.lam > 0 and not sandwich.has_local_features:
        is_kept &= np.bincount(tuning.estimate.support, minlength=len(is_kept)) > 0
        is_kept[standardizer.constants[:1]] = True
    lstd_columns = np.flatnonzero(is_kept)
    is_kept[standardizer.constants] = True
    columns = np.flatnonzero(is_kept)

    factor: Floats = np.empty((0, len(columns)))
    with contextlib.suppress(FitError):
        if problem.options.horizon:
            centred_factor = horizon_covariance_factor(problem, lstd_columns)
        else:
            centred_factor = sandwich.covariance_factor(lstd_columns)
        if np.abs(centred_factor).max(initial=0) > _ZERO_INFLUENCE:
            factor = standardizer.weights(centred_factor).take(columns, axis=1)
    return Covariance(columns, factor)
