"""The TD fixed point at given hyperparameters: a certified solution, or a `FitError`.

    w = argmin_u  ½‖Φu − (R + γΦ′w)‖² + αλ‖u‖₁ + ½(1−α)λ‖u‖²

λ = 0 is LSTD (Bradtke and Barto, 1996), α = 1 is Lasso-TD (Kolter and Ng, 2009; Ghavamzadeh,
Lazaric, Munos and Hoffman, 2011), and the general case is Kobayashi's Elastic-Net-TD.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.estimation.scale import measure_scale
from sparsetd.options.fit import FitOptions
from sparsetd.solvers.admm import solve_admm
from sparsetd.solvers.free_columns import share_among_collinear
from sparsetd.solvers.lstd import LstdSolution
from sparsetd.solvers.null_model import NullModel
from sparsetd.solvers.path import PathSolver
from sparsetd.solvers.rescue import BRIEF_EFFORT, Rescue
from sparsetd.solvers.solution import Solution
from sparsetd.solvers.stack import SystemStack
from sparsetd.systems.base import System
from sparsetd.systems.penalty import KKT_TOLERANCE

_DEFAULT_ALPHA = 0.5
"""Equal L1 and L2 parts, which is also the smallest α that Theorem 3.1 covers."""


@dataclass(frozen=True)
class Hyperparameters:
    """The penalty of a fit."""

    lam: float
    """λ, the strength of the penalty on a summed loss. 0 is LSTD."""
    alpha: float
    """α, the share of the penalty that is L1."""
    relax: float
    """How far the weights are moved toward LSTD on the selected features, from 0 to 1."""


@dataclass(frozen=True)
class TdSolution:
    """A certified solution `x`, in the standardized coordinates of `system`."""

    system: System
    x: Floats
    residual: float
    """The certificate: the largest violation of the KKT conditions."""
    lstd: LstdSolution | None = None
    """The solution itself at λ = 0, or the refit that `relax` mixed into it."""
    passed_turning_point: bool = False
    """Whether the solution path turned back in λ, so that the solution is not unique."""
    penalised_x: Floats | None = None
    """The penalised solution, before `relax`."""

    @functools.cached_property
    def weights(self) -> Floats:
        """The solution in the user's units."""
        return self.system.standardizer.weights(self.x)

    @property
    def support(self) -> Indices:
        """The selected columns."""
        return self.system.standardizer.support(self.x)


def given_hyperparameters(problem: Problem) -> Hyperparameters:
    """The hyperparameters that the options give, with λ = 0 where they leave it to be chosen."""
    options = problem.options
    if options.lambda_ == "theory":
        lam = measure_scale(problem).prescribed_lambda(options.delta)
    elif isinstance(options.lambda_, float):
        lam = options.lambda_
    else:
        lam = 0.0
    return Hyperparameters(lam=lam, alpha=alpha_or_default(options), relax=options.relax or 0.0)


def alpha_or_default(options: FitOptions) -> float:
    return _DEFAULT_ALPHA if options.given_alpha is None else options.given_alpha


def solve_td(
    problem: Problem,
    hyperparameters: Hyperparameters,
    progress: Callable[[float], None] = lambda done: None,
    warm_start: Floats | None = None,
) -> TdSolution:
    """Solve the fixed point, or raise `FitError` if no solution can be certified.

    `warm_start` is the penalised solution of a similar problem.
    """
    if not hyperparameters.lam:
        return _solve_unpenalised(problem)
    if problem.options.solver == "admm":
        penalised = _solve_by_admm(problem.system, hyperparameters, progress)
    else:
        penalised = _solve_by_active_set(problem.system, hyperparameters, progress, warm_start)
    if hyperparameters.relax:
        return _relax(problem, penalised, hyperparameters.relax)
    return penalised


def _solve_unpenalised(problem: Problem) -> TdSolution:
    """LSTD: Ax = b, or the limit of a vanishing ridge where A is singular."""
    system = problem.centred_system
    solution = problem.lstd(system)
    if system is not problem.system and solution.rank != len(problem.system.standardizer.live):
        # Which of the many solutions is that limit depends on the units of the penalty.
        uncentred = problem.lstd(problem.system)
        if uncentred.certified and uncentred.rank == solution.rank:
            system = problem.system
            solution = uncentred
    if not solution.certified:
        raise FitError(no_lstd_solution_message(solution, problem.options.gamma))
    return TdSolution(system=system, x=solution.x, residual=solution.residual, lstd=solution)


def _solve_by_admm(
    system: System, hyperparameters: Hyperparameters, progress: Callable[[float], None]
) -> TdSolution:
    lam = hyperparameters.lam
    solution = solve_admm(system, system.penalty(hyperparameters.alpha), lam, progress)
    if not solution.certified:
        raise FitError(
            f"ADMM got no closer than a residual of {solution.residual:.1e} at lambda = "
            f"{lam:g}, and {KKT_TOLERANCE:g} is required. It can diverge where A + Aᵀ is "
            'indefinite, as with cut-off episodes; use solver "auto" or a larger lambda.'
        )
    return _penalised_solution(system, solution, hyperparameters.alpha)


def _solve_by_active_set(
    system: System,
    hyperparameters: Hyperparameters,
    progress: Callable[[float], None],
    warm_start: Floats | None,
) -> TdSolution:
    """Pivot from `warm_start`; without one, or if that fails, follow the path down to λ."""
    lam = hyperparameters.lam
    rescue = None
    if warm_start is not None:
        solution = PathSolver(system, hyperparameters.alpha).solve_from(lam, warm_start)
        if solution is not None:
            return _penalised_solution(system, solution, hyperparameters.alpha)
        # A warm start marks one solve of many, as in policy iteration, so it may give up early.
        rescue = Rescue(BRIEF_EFFORT)
    solution = _unique_solution(system, hyperparameters)
    if solution is not None:
        progress(1)
        return _penalised_solution(system, solution, hyperparameters.alpha)
    solver = PathSolver(system, hyperparameters.alpha, rescue)
    solution = next(solver.solve([lam], progress), None)
    if solution is None:
        raise FitError(no_penalised_solution_message(solver, lam))
    return _penalised_solution(
        system, solver.polish(solution), hyperparameters.alpha, solver.rescue.passed_turning_point
    )


def _unique_solution(system: System, hyperparameters: Hyperparameters) -> Solution | None:
    """The solution of a small system that has only one, and so needs no path to lead there."""
    stack = SystemStack.of([system])
    if stack is None:
        return None
    lam = hyperparameters.lam
    start = NullModel.of(system).x
    solved = stack.solve(hyperparameters.alpha, np.array([[lam]]), start[None])
    if solved is None:
        return None
    x, residuals = solved
    return Solution(lam=lam, x=x[0, 0], residual=residuals.item())


def _penalised_solution(
    system: System, solution: Solution, alpha: float, passed_turning_point: bool = False
) -> TdSolution:
    shared = share_among_collinear(system, solution, alpha)
    if not shared.certified:
        raise FitError(
            f"The residual stays at {shared.residual:.1e}, and {KKT_TOLERANCE:g} is required, "
            "because the unpenalized columns are almost collinear; list fewer of them."
        )
    return TdSolution(
        system=system,
        x=shared.x,
        residual=shared.residual,
        passed_turning_point=passed_turning_point,
        penalised_x=solution.x,
    )


def _relax(problem: Problem, penalised: TdSolution, relax: float) -> TdSolution:
    """The relaxed lasso: (1 − relax)·x + relax·(LSTD on the support of x).

    It is Meinshausen's (2007), in the simplified form of Hastie, Tibshirani and Tibshirani (2020),
    with LSTD in the place of least squares.
    """
    refit = certified_refit(problem, penalised.system, penalised.support)
    return replace(
        penalised,
        x=(1 - relax) * penalised.x + relax * refit.x,
        residual=max(penalised.residual, refit.residual),
        lstd=refit,
    )


def certified_refit(problem: Problem, system: System, support: Indices) -> LstdSolution:
    """LSTD on the selected features, as `relax` needs it, or a `FitError`."""
    refit = problem.lstd(system, support)
    if not refit.certified:
        raise FitError(
            f"relax needs LSTD on the {len(refit.columns)} selected features, which has no "
            f"solution (residual {refit.residual:.1e}); use relax 0 or a larger lambda."
        )
    return refit


def no_lstd_solution_message(solution: Solution, gamma: float) -> str:
    cause = (
        "some states never lead to a terminated row, so their values are infinite at gamma = 1"
        if gamma == 1
        else "cut-off episodes make the values grow without limit"
    )
    return (
        f"LSTD found no solution: the residual stays at {solution.residual:.1e}, and "
        f"{KKT_TOLERANCE:g} is required. "
        "The system is singular, or nearly: columns are almost collinear, or "
        f"{cause}. Use a smaller gamma, fewer columns, or a lambda above 0."
    )


def no_penalised_solution_message(solver: PathSolver, lam: float) -> str:
    smallest = solver.smallest_solved
    if smallest == solver.lambda_max:
        smallest *= 1.00001  # Printing must not round it down.
    reached = f" The smallest lambda solved is {smallest:.6g}." if lam < smallest < np.inf else ""
    return (
        f"No solution with a residual of {KKT_TOLERANCE:g} was found at lambda = {lam:g}.{reached} "
        "Cut-off episodes and loose transitions can leave the equation without one, the more so "
        "with many features or gamma near 1. Use a larger lambda, a smaller alpha or gamma, or "
        "more rows."
    )
