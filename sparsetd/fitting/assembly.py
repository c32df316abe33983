"""The one assembly of a `Model`, for state values and action values alike."""

from typing import Any

import numpy as np

from sparsetd.estimation.fixed_point import Hyperparameters
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.profile import with_profile
from sparsetd.fitting.step_columns import find_steps
from sparsetd.inference.error_limit import ErrorLimit
from sparsetd.inference.theorem_inputs import no_theorem
from sparsetd.predict.value_function import ValueFunction
from sparsetd.result.fit_result import FitResult
from sparsetd.result.model import Bounds, Model, Selection

_NO_BOUND = "The bounds are for state values. policy_value says how far to trust a policy."


def assemble_model(problem: Problem, result: FitResult) -> Model:
    function = with_profile(_value_function(problem, result), problem)
    return Model(
        function=function,
        settings=_settings(result),
        kkt_residual=result.kkt_residual,
        selection=Selection.of(
            weights=result.feature_weights,
            deviation=problem.statistics.features.deviation,
            names=problem.names,
            stability=result.stability,
            labels=function.labels or [None],
        ),
        policy_value=result.policy_value,
        bounds=result.bounds or _no_bounds(problem, result.hyperparameters),
        path=result.path,
        diagnostics=result.diagnostics,
    )


def _value_function(problem: Problem, result: FitResult) -> ValueFunction:
    features = problem.statistics.features
    takes_step = problem.basis and problem.basis.history_is_step
    value_range = None if result.actions else problem.value_range
    # A table's values are averages, and those of the user's own features are left to the user.
    can_overshoot = problem.basis and problem.basis.expansion and not problem.basis.tabular
    return ValueFunction(
        weights=result.state_weights,
        low=np.where(problem.used, features.low, -np.inf),
        high=np.where(problem.used, features.high, np.inf),
        covariance_columns=result.covariance.columns,
        covariance_factor=result.covariance.factor,
        basis=problem.basis,
        given_names=None if problem.basis else problem.layout.feature_names,
        actions=result.actions,
        value_range=value_range if problem.auto else None,
        possible_range=value_range if can_overshoot and not problem.auto else None,
        steps=find_steps(problem.uploaded, problem.layout) if takes_step else None,
    )


def _settings(result: FitResult) -> dict[str, Any]:
    hyperparameters = result.hyperparameters
    return result.options.model_dump() | {
        "lambda": float(hyperparameters.lam),
        "alpha": hyperparameters.alpha if result.options.penalised else None,
        "relax": float(hyperparameters.relax),
        "trace": result.options.trace or 0.0,
    }


def _no_bounds(problem: Problem, hyperparameters: Hyperparameters) -> Bounds:
    theorem = no_theorem(problem, hyperparameters, _NO_BOUND)
    return Bounds(theorem=theorem, empirical=ErrorLimit(reason=_NO_BOUND))
