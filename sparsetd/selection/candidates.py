"""The models to choose among: regularization paths and their relaxed-lasso refits.

A candidate is (1 − relax)·(penalised solution) + relax·(LSTD on its support): the relaxed lasso of
Meinshausen (2007), as simplified by Hastie, Tibshirani and Tibshirani (2020). It is linear in the
two solutions, so only those are stored and scored, and a mixing matrix gives every `relax`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix
from sparsetd.estimation.fixed_point import Hyperparameters, alpha_or_default
from sparsetd.estimation.problem import Problem
from sparsetd.selection.folds import N_FOLDS, Folds
from sparsetd.solvers.lstd import LstdSolution, solve_lstd
from sparsetd.solvers.path import PathSolver
from sparsetd.solvers.rescue import BRIEF_EFFORT, Rescue

FULL_DATA = -1
"""The index of the system of all rows, which follows those of the folds."""

_WIDE_FEATURES_PER_ROW = 0.8
_MAX_WIDE_LSTD_FLOPS = 2e8
"""On wide data LSTD is an unlikely winner, so it is tried only if n²k is below this."""

_MIN_ROWS_PER_REFIT_FEATURE = 2
"""LSTD on nearly as many features as rows is noise."""


@dataclass(frozen=True)
class Candidate:
    """A model, as the indices of the two stored solutions that it mixes."""

    hyperparameters: Hyperparameters
    penalised: int
    """The solution with the weight 1 − relax."""
    refit: int
    """The solution with the weight relax."""


class Candidates:
    """Candidate models, each fitted to every fold's training rows and to all the data.

    System f is that of fold f. Without `folds` there is only the system `FULL_DATA`.
    """

    def __init__(self, problem: Problem, folds: Folds | None, with_full_data: bool = True) -> None:
        self.problem = problem
        self.standardizer = problem.system.standardizer
        self.systems = [folds.training(fold) for fold in range(N_FOLDS)] if folds else []
        self.row_shares: list[float] = folds.training_shares.tolist() if folds else []
        """The share of the rows that each system has."""
        if with_full_data:
            self.systems.append(problem.system)
            self.row_shares.append(1)
        self.items: list[Candidate] = []
        # The stored solutions are sparse, and indexed by system and then by solution.
        self._supports: list[list[Indices]] = [[] for _ in self.systems]
        self._coefficients: list[list[Floats]] = [[] for _ in self.systems]
        self._last_refits: list[LstdSolution | None] = [None] * len(self.systems)

    def add_lstd(self) -> None:
        """Add λ = 0, if it is worth its cost and every system has a solution."""
        if not lstd_is_a_candidate(self.problem):
            return
        lstd = self._store_refit([self.standardizer.live] * len(self.systems))
        if lstd is not None:
            alpha = alpha_or_default(self.problem.options)
            hyperparameters = Hyperparameters(lam=0, alpha=alpha, relax=0)
            self.items.append(Candidate(hyperparameters, penalised=lstd, refit=lstd))

    def add(
        self, lam: float, alpha: float, solutions: Sequence[Floats], relax_grid: Sequence[float]
    ) -> None:
        """Add a candidate for each `relax`, given each system's penalised solution at (λ, α).

        Those with `relax` > 0 are left out if the refit is not made or has no solution.
        """
        penalised = self._store(solutions)
        supports = [self.standardizer.support(x) for x in solutions]
        refit_is_required = all(relax_grid)
        refit_has_rows = _MIN_ROWS_PER_REFIT_FEATURE * len(supports[-1]) < self.problem.statistics.n
        refit = None
        if any(relax_grid) and (refit_is_required or refit_has_rows):
            refit = self._store_refit(supports)
        for relax in relax_grid:
            hyperparameters = Hyperparameters(lam=lam, alpha=alpha, relax=relax)
            if refit is not None:
                self.items.append(Candidate(hyperparameters, penalised=penalised, refit=refit))
            elif not relax:
                self.items.append(Candidate(hyperparameters, penalised=penalised, refit=penalised))

    def solutions(self, system: int = FULL_DATA) -> Matrix:
        """One system's stored solutions in standardized coordinates, as rows of a CSR matrix."""
        k = len(self.standardizer.scale)
        return _csr_rows(self._supports[system], self._coefficients[system], k)

    def weights(self, system: int = FULL_DATA) -> Matrix:
        """One system's stored solutions in the user's units, as rows of a CSR matrix."""
        k = len(self.standardizer.scale)
        columns = []
        values = []
        stored = zip(self._supports[system], self._coefficients[system], strict=True)
        for support, coefficients in stored:
            x = np.zeros(k)
            x[support] = coefficients
            weights = self.standardizer.weights(x)
            nonzero = np.flatnonzero(weights)
            columns.append(nonzero)
            values.append(weights[nonzero])
        return _csr_rows(columns, values, k)

    def mixing_matrix(self) -> Floats:
        """M, with a row for each candidate, such that the candidates are M·(stored solutions)."""
        mixing = np.zeros((len(self.items), len(self._supports[0])))
        for row, candidate in zip(mixing, self.items, strict=True):
            row[candidate.penalised] += 1 - candidate.hyperparameters.relax
            row[candidate.refit] += candidate.hyperparameters.relax
        return mixing

    def support(self, candidate: Candidate, system: int = FULL_DATA) -> Indices:
        """The columns that `candidate` selects on one system."""
        return self._supports[system][candidate.penalised]

    def _store(self, solutions: Sequence[Floats]) -> int:
        """Store one solution for each system, and return the index that they share."""
        for system, x in enumerate(solutions):
            support = self.standardizer.support(x)
            self._supports[system].append(support)
            self._coefficients[system].append(x[support])
        return len(self._supports[0]) - 1

    def _store_refit(self, supports: Sequence[Indices]) -> int | None:
        """Store each system's LSTD on its support. None if some system has no solution."""
        solutions = []
        for index, (system, support) in enumerate(zip(self.systems, supports, strict=True)):
            refit = self._last_refits[index]
            # Neighbouring λ often select the same features.
            if refit is None or not np.array_equal(refit.columns, support):
                refit = solve_lstd(system, support)
                self._last_refits[index] = refit
            if not refit.certified:
                return None
            solutions.append(refit.x)
        return self._store(solutions)


class RegularizationPath:
    """The solutions for one α and decreasing λ, followed on all the systems in step.

    As in glmnet (Friedman, Hastie and Tibshirani, 2010), each λ is warm-started from the last.
    `PathSolver` screens the columns in the manner of the strong rules (Tibshirani et al., 2012).
    """

    def __init__(self, candidates: Candidates, alpha: float) -> None:
        self.alpha = alpha
        # Where a path gets hard, its best model has nearly always been passed.
        self.solvers = [
            PathSolver(system, alpha, Rescue(BRIEF_EFFORT)) for system in candidates.systems
        ]
        self.lambdas: list[float] = []
        """The λ solved so far."""
        self.ended = False
        """Whether no smaller λ is to be tried."""
        self._row_shares = candidates.row_shares

    def advance(self, lambdas: list[float]) -> Iterator[tuple[float, list[Floats]]]:
        """Yield each λ with the systems' solutions, up to the first that one cannot solve."""
        # The loss is a sum, so fewer rows go with a smaller λ.
        solutions_by_system = [
            solver.solve([lam * share for lam in lambdas])
            for solver, share in zip(self.solvers, self._row_shares, strict=True)
        ]
        for lam, *solutions in zip(lambdas, *solutions_by_system, strict=False):
            self.lambdas.append(lam)
            yield lam, [solution.x for solution in solutions]
        if self.lambdas[-1:] != lambdas[-1:]:
            self.ended = True


def fit_on_folds(problem: Problem, folds: Folds, hyperparameters: Hyperparameters) -> Candidates:
    """One candidate, fitted to each fold's training rows; none if some fold has no solution."""
    candidates = Candidates(problem, folds, with_full_data=False)
    if hyperparameters.lam:
        path = RegularizationPath(candidates, hyperparameters.alpha)
        for lam, solutions in path.advance([hyperparameters.lam]):
            candidates.add(lam, hyperparameters.alpha, solutions, [hyperparameters.relax])
    elif len(candidates.standardizer.live) <= problem.statistics.n:
        candidates.add_lstd()
    return candidates


def lstd_is_a_candidate(problem: Problem) -> bool:
    """Whether LSTD on all features is cheap enough to be tried beside the penalised fits."""
    n = problem.statistics.n
    k = len(problem.system.standardizer.live)
    if problem.statistics.sparse:
        return True
    if k < _WIDE_FEATURES_PER_ROW * n:
        return k <= problem.system.block_limit
    return n * n * k <= _MAX_WIDE_LSTD_FLOPS


def _csr_rows(columns: Sequence[Indices], values: Sequence[Floats], k: int) -> Matrix:
    indptr = np.cumsum([0, *map(len, columns)])
    return sp.csr_array((np.concatenate(values), np.concatenate(columns), indptr), (len(values), k))
