"""`fit`: from transitions and options to a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsetd.arrays import Floats
from sparsetd.data import checks
from sparsetd.data.summary import summarize
from sparsetd.data.transitions import Transitions
from sparsetd.errors import FitError
from sparsetd.estimators import estimate_lstd, estimate_penalised
from sparsetd.model import Feature, Model
from sparsetd.options import FitOptions
from sparsetd.problem import Problem, count_batches, require_termination
from sparsetd.trust.diagnostics import diagnose_fit
from sparsetd.trust.ingredients import measure_scale, measure_theorem
from sparsetd.value import ValueFunction


def fit(
    phi: Any,
    phi_next: Any,
    rewards: Any,
    *,
    terminated: Any = None,
    episode: Any = None,
    feature_names: Sequence[str] | None = None,
    **options: Any,
) -> Model:
    """Do what `POST /fit` does, in this process, with the same options.

    `lambda` is a keyword in Python, so it may also be written `lambda_`. Raises `InputError` for
    bad input and `FitError` where no certified solution is found.
    """
    parsed = FitOptions.parse(**options)
    batches = [Transitions.checked(phi, phi_next, rewards, terminated, episode)]
    count_batches(parsed, len(batches))
    names = checks.feature_names(feature_names, batches[0].k)
    return fit_problem(Problem(batches, summarize(batches), names, parsed))


def fit_problem(problem: Problem, progress: Callable[[float], None] = lambda done: None) -> Model:
    options = problem.options
    require_termination(options.gamma, problem.summary.n_terminated)
    alpha = 1.0 if options.method == "lasso_td" else 0.5 if options.alpha is None else options.alpha
    relax = options.relax or 0.0
    if options.lambda_ == "theory":
        lam = measure_scale(problem).prescribed_lambda(options.delta)
    else:
        lam = options.lambda_ or 0.0
    estimate = (
        estimate_penalised(problem, lam, alpha, relax, progress) if lam else estimate_lstd(problem)
    )
    weights = estimate.weights
    if not np.abs(weights).max() < 1e200:
        raise FitError("The weights overflow: the rewards dwarf some feature. Rescale one of them.")
    settings = options.model_dump() | {
        "lambda": lam,
        "alpha": None if options.method == "lstd" else alpha,
        "relax": relax,
        "n_batches": problem.summary.n_batches,
    }
    return Model(
        function=ValueFunction(weights),
        settings=settings,
        kkt_residual=estimate.residual,
        features=_selected(problem, weights),
        theorem=measure_theorem(problem, estimate, lam, alpha, relax),
        diagnostics=list(diagnose_fit(problem, estimate, lam)),
    )


def _selected(problem: Problem, weights: Floats) -> list[Feature]:
    selected = np.flatnonzero(weights)
    importance = np.abs(weights) * problem.summary.features.deviation
    selected = selected[np.argsort(-importance[selected], kind="stable")]
    rows = zip(
        selected.tolist(), weights[selected].tolist(), importance[selected].tolist(), strict=True
    )
    return [Feature(j, problem.names[j], weight, size) for j, weight, size in rows]
