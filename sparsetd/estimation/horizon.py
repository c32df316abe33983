"""Values over a finite horizon, by backward induction on the features.

The value of h steps is a regression on that of h − 1, starting from w₀ = 0:

    w_h = argmin_u  ½‖Φu − (R + γΦ′w_{h−1})‖² + αλ‖u‖₁ + ½(1−α)λ‖u‖²

This is fitted value iteration (Bellman and Dreyfus, 1959). Its normal equations have the right-hand
side b + (ΦᵀΦ − A)·w_{h−1}, so it reads no rows, and each step is certified as any other fit is.

With a trace ℓ the target is the λ-return G_h = r + γ·V_{h−1}(s′) + γℓ·(G_{h−1} − V_{h−1}) at the
next row. The last term takes a pass over the rows for each step.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, times
from sparsetd.data.induction import bootstraps, next_targets
from sparsetd.estimation.fixed_point import Hyperparameters, TdSolution, certified_refit, solve_td
from sparsetd.estimation.problem import Problem
from sparsetd.estimation.traces import linked_rows
from sparsetd.statistics.group_sums import labelled_sums

_CONVERGED = 1e-13
"""Once a step changes the weights by less than this share, further ones would change nothing."""


def without_horizon(problem: Problem) -> Problem:
    """The discounted problem that looks as far ahead, on which hyperparameters are chosen."""
    options = problem.options
    if options.horizon is None:
        return problem
    return _with_options(problem, gamma=options.equivalent_gamma, horizon=None)


def solve_horizon(
    problem: Problem,
    hyperparameters: Hyperparameters,
    trace: float,
    progress: Callable[[float], None],
) -> TdSolution:
    """The last regression's solution, with the largest residual of them all.

    `relax` moves it toward that of unpenalised steps on the features that it selected.
    """
    if not hyperparameters.lam and problem.centred_system is not problem.system:
        problem = _with_options(problem, standardize=True)  # It changes no value, and saves digits.
    unrelaxed = replace(hyperparameters, relax=0.0)

    def penalised_step(regression: Problem, last: TdSolution | None) -> TdSolution:
        return solve_td(regression, unrelaxed, warm_start=last.penalised_x if last else None)

    penalised = _induct(problem, trace, penalised_step, progress)
    relax = hyperparameters.relax
    if not (relax and hyperparameters.lam):
        return penalised

    def unpenalised_step(regression: Problem, last: TdSolution | None) -> TdSolution:
        refit = certified_refit(regression, regression.system, penalised.support)
        return TdSolution(regression.system, refit.x, refit.residual, lstd=refit)

    refit = _induct(problem, trace, unpenalised_step, lambda done: None)
    return replace(
        penalised,
        x=(1 - relax) * penalised.x + relax * refit.x,
        residual=max(penalised.residual, refit.residual),
        lstd=refit.lstd,
    )


def _induct(
    problem: Problem,
    trace: float,
    regress: Callable[[Problem, TdSolution | None], TdSolution],
    progress: Callable[[float], None],
) -> TdSolution:
    """Take the horizon's steps. `regress` solves one, given the solution of the one before."""
    horizon = problem.options.horizon
    assert horizon is not None
    regression = _with_options(problem, gamma=0.0, horizon=None)
    has_later_rows = problem.statistics.n > problem.statistics.n_episodes
    lookahead = _Lookahead(problem, trace) if trace and horizon > 1 and has_later_rows else None
    solution = regress(regression, None)
    residual = solution.residual
    previous: Floats = np.zeros(len(solution.x))
    for step in range(1, horizon):
        x = solution.x
        if np.abs(x - previous).max() <= _CONVERGED * np.abs(x).max():
            break
        target = problem.system.b + regression.system.product(x) - problem.system.product(x)
        if lookahead:
            target += lookahead.next_correction(solution.weights)
        regression.set_target(target)
        solution = regress(regression, solution)
        residual = max(residual, solution.residual)
        previous = x
        progress(step / horizon)
    return replace(solution, residual=residual)


def _with_options(problem: Problem, **changes: object) -> Problem:
    return replace(problem, options=problem.options.model_copy(update=changes))


class _Lookahead:
    """The part of each step's target that a trace adds, with a row for each of the dataset's."""

    def __init__(self, problem: Problem, trace: float) -> None:
        self._problem = problem
        self._rows = linked_rows(problem)
        self._trace = trace
        self._targets = self._rows.rewards

    def next_correction(self, weights: Floats) -> Floats:
        """Xᵀ·γℓ·(G − V) at the next rows, for the latest targets G and their `weights`."""
        problem = self._problem
        rows = self._rows
        batches = problem.batches
        gamma = problem.options.gamma
        values = np.concatenate([times(batch.phi, weights) for batch in batches])[rows.rows]
        next_values = np.roll(values, -1)
        cut_off = np.flatnonzero(rows.is_last & ~rows.terminated)
        next_values[rows.terminated] = 0
        if len(cut_off):
            next_values[cut_off] = rows[cut_off].next_states(lambda block: block @ weights)
        bootstrap = bootstraps(rows, values, next_values, gamma=gamma, trace=self._trace)
        self._targets = next_targets(rows, self._targets, bootstrap, gamma * self._trace)
        corrections = self._targets - rows.rewards - gamma * next_values

        stored = np.empty(len(rows))
        stored[rows.rows] = corrections
        sums = sum(
            labelled_sums(batch, part, np.zeros(batch.n, int), 1)[0]
            for batch, part in zip(batches, np.split(stored, rows.offsets[1:-1]), strict=True)
        )
        standardizer = problem.system.standardizer
        return standardizer.products(np.asarray(sums)) / standardizer.reward_norm
