"""The decision list that settles λ, α and relax, and the record of what was tried."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import Diagnostic, FitError
from sparsetd.estimation.fixed_point import (
    Hyperparameters,
    TdSolution,
    alpha_or_default,
    given_hyperparameters,
    solve_td,
)
from sparsetd.estimation.problem import Problem
from sparsetd.selection.candidates import Candidate, Candidates, lstd_is_a_candidate
from sparsetd.selection.degrees_of_freedom import degrees_of_freedom, ridge_trace
from sparsetd.selection.folds import N_FOLDS, Folds, HeldOutProducts
from sparsetd.selection.search import GridSearch
from sparsetd.statistics.groups import MIN_GROUPS

MAX_PATH_WEIGHTS = 2000
"""A model stores every point of its path, so each keeps only its most important weights."""

_MAX_REFIT_ATTEMPTS = 3
"""A fresh solve takes other steps than the search did, and may fail. The runners-up then serve."""

_EXACT_TD_ERROR = 1e-9
_MAX_EXACT_FEATURES_PER_ROW = 0.9
"""LSTD is exact if no TD error exceeds `_EXACT_TD_ERROR` times a typical reward. That shows nothing
unless rows are to spare, since n features fit any n rows."""

_SEARCH_PROGRESS = 0.9
"""The share of the reported progress that the search takes."""


@dataclass(frozen=True)
class PathPoint:
    """A model that was tried, as fitted to all the data."""

    lambda_: float
    alpha: float
    relax: float
    n_selected: int
    degrees_of_freedom: float
    score: float | None
    """The value of the criterion, where lower is better; None if nothing was compared."""
    chosen: bool
    indices: Indices
    """The selected features; only the 2,000 most important if there are more."""
    weights: Floats
    """The weight of each of `indices`."""


@dataclass(frozen=True)
class TuningResult:
    """The hyperparameters of a fit, given or chosen, and the solution at them."""

    hyperparameters: Hyperparameters
    estimate: TdSolution
    path: list[PathPoint]
    stability: Floats | None = None
    """Under cross-validation, the share of the folds that selected each feature."""
    held_out: list[HeldOutProducts] | None = None
    """Under cross-validation, each fold's products of a constant and the model."""
    diagnostics: list[Diagnostic] = field(default_factory=list)


def tune(
    problem: Problem, progress: Callable[[float], None], make_folds: Callable[[Any], Folds] = Folds
) -> TuningResult:
    """Settle the hyperparameters by the first rule that applies, and solve at them.

    1. The options give λ: use it.
    2. λ = 0 is allowed and LSTD leaves no TD error: use 0, as a penalty could only do harm.
    3. The rows are too few to choose: use the smallest λ allowed.
    4. The criterion is "cv": cross-validate, or use EBIC if the folds have no solutions.
    5. The criterion is "ebic": use EBIC.
    6. The search solved no candidate: use the smallest λ allowed, or raise its `FitError`.
    """
    if not problem.options.tunes_lambda:
        return _fit_at(problem, given_hyperparameters(problem), progress)
    least_penalised = _least_penalised(problem)
    if least_penalised.lam == 0 and _lstd_is_exact(problem):
        return _fit_at(problem, least_penalised, progress)
    if problem.statistics.n < MIN_GROUPS:
        return _fit_too_few_rows(problem, least_penalised, progress)
    if problem.options.criterion == "cv":
        folds = make_folds(problem)
        chosen = _choose_by_cv(problem, folds, progress) or _fall_back_on_ebic(problem)
    else:
        chosen = _choose_by_ebic(problem, progress)
    return chosen or _fit_at(problem, least_penalised, progress)


def _least_penalised(problem: Problem) -> Hyperparameters:
    """The smallest λ in the options' list; LSTD if there is no list."""
    options = problem.options
    lam = min(options.lambda_) if isinstance(options.lambda_, list) else 0.0
    alpha = alpha_or_default(options)
    if lam == 0:
        return Hyperparameters(lam=0.0, alpha=alpha, relax=0.0)
    return Hyperparameters(lam=lam, alpha=alpha, relax=options.relax or 0.0)


def _lstd_is_exact(problem: Problem) -> bool:
    """Whether LSTD leaves no TD error on any row, as in a deterministic table."""
    system = problem.centred_system
    standardizer = system.standardizer
    n = problem.statistics.n
    if len(standardizer.live) > _MAX_EXACT_FEATURES_PER_ROW * n or not lstd_is_a_candidate(problem):
        return False
    solution = problem.lstd(system)
    if not solution.certified:
        return False
    weights = standardizer.weights(solution.x)
    tolerance = _EXACT_TD_ERROR * standardizer.reward_norm / math.sqrt(n)
    return all(np.abs(td_errors).max() <= tolerance for td_errors in problem.td_errors(weights))


def _fit_at(
    problem: Problem, hyperparameters: Hyperparameters, progress: Callable[[float], None]
) -> TuningResult:
    estimate = solve_td(problem, hyperparameters, progress)
    path = [chosen_point(problem, hyperparameters, estimate)]
    return TuningResult(hyperparameters=hyperparameters, estimate=estimate, path=path)


def _fit_too_few_rows(
    problem: Problem, hyperparameters: Hyperparameters, progress: Callable[[float], None]
) -> TuningResult:
    lam = hyperparameters.lam
    note = f"Choosing lambda takes {MIN_GROUPS} rows, so the fit uses lambda = {lam:g}."
    try:
        result = _fit_at(problem, hyperparameters, progress)
    except FitError as error:
        raise FitError(f"{note} {error}") from None
    return replace(result, diagnostics=[Diagnostic("too_few_rows", note)])


def _choose_by_cv(
    problem: Problem, folds: Folds, progress: Callable[[float], None]
) -> TuningResult | None:
    """The best candidate by cross-validation; None if the folds leave nothing to choose from."""
    search = GridSearch(problem, folds)
    search.run(lambda done: progress(_SEARCH_PROGRESS * done))
    # The default grid holds the empty model, which needs no solving and so shows nothing.
    n_needed = 1 if isinstance(problem.options.lambda_, list) else 2
    return _fit_best(problem, search) if len(search.candidates.items) >= n_needed else None


def _choose_by_ebic(problem: Problem, progress: Callable[[float], None]) -> TuningResult | None:
    """The best candidate by EBIC; None if no candidate has a solution."""
    search = GridSearch(problem, folds=None)
    search.run(lambda done: progress(_SEARCH_PROGRESS * done))
    return _fit_best(problem, search) if search.candidates.items else None


def _fall_back_on_ebic(problem: Problem) -> TuningResult | None:
    # The failed cross-validation has already reported its progress.
    result = _choose_by_ebic(problem, lambda done: None)
    if result is None:
        return None
    note = (
        "Some fold has no solution, as at gamma = 1 when one fold holds every terminated row, "
        "so lambda was chosen by ebic."
    )
    return replace(result, diagnostics=[Diagnostic("no_folds", note)])


def _fit_best(problem: Problem, search: GridSearch) -> TuningResult:
    candidates = search.candidates
    best, estimate = _refit_best(problem, search)
    winner = candidates.items[best]
    path = _searched_path(problem, search, best, estimate)
    result = TuningResult(hyperparameters=winner.hyperparameters, estimate=estimate, path=path)
    if not search.held_out:
        return result
    mixing = candidates.mixing_matrix()[[best]]
    return replace(
        result,
        stability=_selection_frequencies(candidates, winner),
        held_out=[products.mixed(mixing) for products in search.held_out],
    )


def _refit_best(problem: Problem, search: GridSearch) -> tuple[int, TdSolution]:
    """The winner's index and solution, solved afresh so that its settings alone reproduce it."""
    *first_attempts, last_attempt = search.ranking()[:_MAX_REFIT_ATTEMPTS]
    candidates = search.candidates.items
    for index in first_attempts:
        with contextlib.suppress(FitError):
            return index, solve_td(problem, candidates[index].hyperparameters)
    return last_attempt, solve_td(problem, candidates[last_attempt].hyperparameters)


def _selection_frequencies(candidates: Candidates, candidate: Candidate) -> Floats:
    """The share of the folds in which `candidate` selects each feature."""
    standardizer = candidates.standardizer
    counts = np.zeros(len(standardizer.scale))
    for fold in range(N_FOLDS):
        counts[candidates.support(candidate, fold)] += 1
    counts[standardizer.constants] = N_FOLDS
    return counts / N_FOLDS


def _searched_path(
    problem: Problem, search: GridSearch, best: int, estimate: TdSolution
) -> list[PathPoint]:
    """Every candidate, by decreasing α and then λ, with LSTD last."""
    path = []
    for index, weights in enumerate(search.candidates.mixed_weights()):
        candidate = search.candidates.items[index]
        point = _path_point(
            problem,
            candidate.hyperparameters,
            estimate.weights if index == best else weights,
            dof=search.degrees_of_freedom(candidate),
            score=float(search.scores[index]),
            chosen=index == best,
        )
        path.append(point)
    path.sort(key=lambda point: (point.lambda_ == 0, -point.alpha, -point.lambda_, point.relax))
    return path


def chosen_point(
    problem: Problem, hyperparameters: Hyperparameters, estimate: TdSolution
) -> PathPoint:
    """The path point of a final solution, with no score."""
    support = estimate.support
    # Collinear columns add no degree of freedom to LSTD.
    rank = estimate.lstd.rank if not hyperparameters.lam and estimate.lstd else None
    dof = degrees_of_freedom(
        n_selected=rank or len(support),
        ridge_trace=ridge_trace(estimate.system, support, hyperparameters),
        relax=hyperparameters.relax,
        n=problem.statistics.n,
    )
    return _path_point(problem, hyperparameters, estimate.weights, dof=dof, score=None, chosen=True)


def with_final_point(path: list[PathPoint], final: PathPoint) -> list[PathPoint]:
    """`path` with the weights of the `final` model at its chosen point."""
    return [replace(final, score=point.score) if point.chosen else point for point in path]


def _path_point(
    problem: Problem,
    hyperparameters: Hyperparameters,
    weights: Floats,
    *,
    dof: float,
    score: float | None,
    chosen: bool,
) -> PathPoint:
    weights, importance = problem.reported_weights(weights)
    selected = weights.nonzero()[0]
    kept = selected
    if len(selected) > MAX_PATH_WEIGHTS:
        # A constant has no importance, but the values depend on it.
        importance[(importance == 0) & (weights != 0)] = np.inf
        kept = np.sort(np.argpartition(-importance, MAX_PATH_WEIGHTS)[:MAX_PATH_WEIGHTS])
    return PathPoint(
        lambda_=hyperparameters.lam,
        alpha=hyperparameters.alpha,
        relax=hyperparameters.relax,
        n_selected=len(selected),
        degrees_of_freedom=dof,
        score=score,
        chosen=chosen,
        indices=kept,
        weights=weights[kept],
    )
