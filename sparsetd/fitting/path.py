"""`td_path`: the regularization path of Elastic-Net-TD, with no tuning and no inference."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Floats, dense
from sparsetd.data import checks
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError
from sparsetd.estimation.fixed_point import no_lstd_solution_message, no_penalised_solution_message
from sparsetd.estimation.problem import require_termination
from sparsetd.options.fit import FitOptions
from sparsetd.readers.arrays import checked_transitions
from sparsetd.solvers.lstd import solve_lstd
from sparsetd.solvers.path import PathSolver
from sparsetd.solvers.solution import Solution
from sparsetd.systems.base import System
from sparsetd.systems.published import published_system

_SUSPECT_SCALE = 1e-20 / checks.SMALLEST_SCALE
"""Only a column whose 1/‖φ_j‖ exceeds this can be too small, so only those are read again."""


@dataclass(frozen=True)
class TdPath:
    """The λ that were solved, in the order given, each with its weights and certificate."""

    lambdas: Floats
    weights: Floats
    kkt_residuals: Floats
    stopped: str | None
    """Why smaller λ are missing; None if every λ was solved."""


def td_path(
    phi: Any,
    phi_next: Any,
    rewards: Any,
    *,
    gamma: float,
    alpha: float,
    lambdas: Any,
    terminated: Any = None,
) -> TdPath:
    """Solve the unstandardized Elastic-Net-TD fixed point from the largest λ downward.

        w = argmin_u  ½‖Φu − (R + γΦ′w)‖² + αλ‖u‖₁ + ½(1−α)λ‖u‖²

    The path stops at the first λ that has no certified solution.
    """
    options = FitOptions.parse(gamma=gamma, alpha=alpha, lambda_=0)
    lambdas = checks.number_column("lambdas", np.ravel(lambdas), np.size(lambdas))
    if not len(lambdas) or lambdas.min() < 0:
        raise InputError("lambdas needs one or more numbers, each at least 0.")
    batch = checked_transitions(phi, phi_next, rewards, terminated, loose=True)
    require_termination(options.gamma, int(batch.terminated.sum()))
    system = published_system(batch, options.gamma)
    _require_no_underflow(batch, system.standardizer.scale)

    solution_at, stopped = _solve_downward(system, float(alpha), lambdas)
    solutions = [solution_at[lam] for lam in lambdas if lam in solution_at]
    standardized = np.array([solution.x for solution in solutions]).reshape(-1, batch.k)
    return TdPath(
        lambdas=np.array([solution.lam for solution in solutions]),
        weights=system.standardizer.weights(standardized),
        kkt_residuals=np.array([solution.residual for solution in solutions]),
        stopped=stopped,
    )


def _solve_downward(
    system: System, alpha: float, lambdas: Floats
) -> tuple[dict[float, Solution], str | None]:
    """The solution at each λ that was reached, and the reason if some were not."""
    solver = PathSolver(system, alpha)
    decreasing = np.unique(lambdas[lambdas > 0])[::-1]
    solution_at = {solution.lam: solution for solution in solver.solve(decreasing.tolist())}
    if len(solution_at) < len(decreasing):
        first_unsolved = float(decreasing[len(solution_at)])
        return solution_at, no_penalised_solution_message(solver, first_unsolved)
    if lambdas.min() == 0:
        lstd = solve_lstd(system)
        if not lstd.certified:
            return solution_at, no_lstd_solution_message(lstd, system.gamma)
        solution_at[0] = lstd
    return solution_at, None


def _require_no_underflow(batch: Transitions, scale: Floats) -> None:
    """Raise `InputError` for a column, or rewards, too small to be squared.

    `scale` holds 1/‖φ_j‖, or 0 where the norm is 0 or has underflowed.
    """
    suspects = np.flatnonzero((scale == 0) | (scale > _SUSPECT_SCALE))
    if len(suspects):
        largest = dense(abs(batch.phi[:, suspects] * 1.0).max(axis=0)).ravel()
        tiny_columns = suspects[checks.too_small(largest)]
        if len(tiny_columns):
            raise checks.too_small_error(f"phi column {tiny_columns[0]}")
    if checks.too_small(np.abs(batch.rewards).max(keepdims=True))[0]:
        raise checks.too_small_error("rewards")
