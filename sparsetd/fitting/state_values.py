"""A fit of state values: tune and solve, then measure how far the solution can be trusted."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.errors import FitError
from sparsetd.estimation.horizon import solve_horizon, without_horizon
from sparsetd.estimation.traces import with_trace
from sparsetd.selection.trace import choose_trace
from sparsetd.estimation.problem import Problem
from sparsetd.inference.diagnostics import diagnose_fit
from sparsetd.inference.error_limit import measure_error_limit
from sparsetd.inference.policy_value import PolicyValue, logged_policy_value
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.inference.theorem_inputs import measure_theorem
from sparsetd.result.fit_result import Covariance, FitResult
from sparsetd.result.model import Bounds
from sparsetd.selection.tuning import tune

_MAX_WEIGHT = 1e200
"""Larger weights could overflow when they are multiplied by features."""

_ZERO_INFLUENCE = 1e-12
"""Influences this small are rounding, and a sampling error of 0 would pass for certainty."""


def fit_state_values(problem: Problem, progress: Callable[[float], None]) -> FitResult:
    options = problem.options
    discounted = without_horizon(problem)
    trace = options.trace or 0.0
    traced = with_trace(discounted, trace)
    tuning = tune(traced, progress)
    if options.trace is None and options.tunes_lambda and tuning.held_out:
        trace = choose_trace(discounted, tuning.estimate.support)
        if trace:
            traced = with_trace(discounted, trace)
            tuning = tune(traced, progress)
    hyperparameters = tuning.hyperparameters
    solution = tuning.estimate
    if options.horizon:
        solution = solve_horizon(problem, hyperparameters, trace, progress)
    weights = solution.weights
    sandwich = SandwichEstimator(traced)
    centred_x = sandwich.centred(tuning.estimate)
    covariance = _covariance(sandwich, centred_x, penalised=hyperparameters.lam > 0)
    one_step = sandwich if traced is problem else SandwichEstimator(problem)
    value = logged_policy_value(one_step, lambda: weights)
    return FitResult(
        options=problem.options.model_copy(update={"trace": float(trace)}),
        hyperparameters=hyperparameters,
        state_weights=weights,
        feature_weights=weights[None],
        stability=tuning.stability,
        kkt_residual=solution.residual,
        path=tuning.path,
        covariance=covariance,
        policy_value=PolicyValue.of(problem, value),
        bounds=Bounds(
            theorem=measure_theorem(traced, tuning.estimate, hyperparameters),
            empirical=measure_error_limit(sandwich, centred_x),
        ),
        diagnostics=diagnose_fit(sandwich, tuning),
    )


def _covariance(sandwich: SandwichEstimator, centred_x: Floats, penalised: bool) -> Covariance:
    """That of LSTD on the selected features, or on all if there is no penalty or they are local."""
    standardizer = sandwich.system.standardizer
    if penalised and not sandwich.has_local_features:
        lstd_columns = standardizer.support(centred_x)
    else:
        lstd_columns = standardizer.live
    columns = np.union1d(lstd_columns, standardizer.constants)
    factor: Floats = np.empty((0, len(columns)))
    with contextlib.suppress(FitError):
        centred_factor = sandwich.covariance_factor(lstd_columns)
        if np.abs(centred_factor).max(initial=0) > _ZERO_INFLUENCE:
            factor = standardizer.weights(centred_factor)[:, columns]
    return Covariance(columns, factor)
