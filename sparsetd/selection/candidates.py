"""The models to choose among: regularization paths and their relaxed-lasso refits.

A candidate is (1 − relax)·(penalised solution) + relax·(LSTD on its support): the relaxed lasso of
Meinshausen (2007), as simplified by Hastie, Tibshirani and Tibshirani (2020). It is linear in the
two solutions, so only those are stored and scored, and a mixing matrix gives every `relax`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices, stack
from sparsetd.estimation.fixed_point import Hyperparameters, alpha_or_default
from sparsetd.estimation.problem import Problem
from sparsetd.selection.folds import N_FOLDS, Folds
from sparsetd.selection.paths import FoldSystems, RegularizationPath
from sparsetd.solvers.lstd import LstdSolution, solve_lstd

FULL_DATA = -1
"""The index of the system of all rows, which follows those of the folds."""

_WIDE_FEATURES_PER_ROW = 0.8
_MAX_WIDE_LSTD_FLOPS = 2e8
"""On wide data LSTD is an unlikely winner, so it is tried only if n²k is below this."""

_MIN_ROWS_PER_REFIT_FEATURE = 2
"""LSTD on nearly as many features as rows is noise."""

_MAX_DENSE_COLUMNS = 10_000
"""Solutions with more columns are stored as sparse rows."""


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
        systems = [folds.training(fold) for fold in range(N_FOLDS)] if folds else []
        row_shares = folds.training_shares.tolist() if folds else []
        if with_full_data:
            systems.append(problem.system)
            row_shares.append(1)
        self.fold_systems = FoldSystems(systems, row_shares)
        self.items: list[Candidate] = []
        # For each system, the stored solutions as blocks of rows.
        self._solutions: list[list[Matrix]] = [[] for _ in systems]
        self._weights: list[list[Matrix]] = [[] for _ in systems]
        self._places: list[tuple[int, int]] = []
        """The block and the row of each stored solution."""
        self._supports: dict[tuple[int, int], Indices] = {}
        self._last_refits: list[LstdSolution | None] = [None] * len(systems)

    def add_lstd(self) -> None:
        """Add λ = 0, if it is worth its cost and every system has a solution."""
        if not lstd_is_a_candidate(self.problem):
            return
        is_live = self.standardizer.scale != 0
        solutions, exists = self._refits(np.tile(is_live, (len(self._solutions), 1, 1)))
        if exists.all():
            (lstd,) = self._store(solutions)
            alpha = alpha_or_default(self.problem.options)
            hyperparameters = Hyperparameters(lam=0, alpha=alpha, relax=0)
            self.items.append(Candidate(hyperparameters, penalised=lstd, refit=lstd))

    def add(
        self, lambdas: list[float], alpha: float, solutions: Floats, relax_grid: Sequence[float]
    ) -> None:
        """Add a candidate for each λ and `relax`, given the penalised solutions by system and λ.

        Those with `relax` > 0 are left out if the refit is not made or has no solution.
        """
        stored = self._store(solutions)
        refit_of = self._store_refits(solutions, relax_grid)
        for position, (lam, penalised) in enumerate(zip(lambdas, stored, strict=True)):
            for relax in relax_grid:
                if position in refit_of or not relax:
                    hyperparameters = Hyperparameters(lam=lam, alpha=alpha, relax=relax)
                    refit = refit_of.get(position, penalised)
                    self.items.append(Candidate(hyperparameters, penalised=penalised, refit=refit))

    def solutions(self, system: int = FULL_DATA) -> Matrix:
        """One system's stored solutions in standardized coordinates, as dense or CSR rows."""
        return stack(self._solutions[system]).copy()

    def weights(self, system: int = FULL_DATA) -> Matrix:
        """One system's stored solutions in the user's units, as dense or CSR rows."""
        return stack(self._weights[system]).copy()

    def mixed_weights(self) -> Iterator[Floats]:
        """The weights of each candidate on all the data, in the user's units."""
        stored = self.weights()
        for rows in row_slices(len(self.items), stored.shape[1]):
            items = self.items[rows]
            penalised = dense(stored[[candidate.penalised for candidate in items]])
            refits = dense(stored[[candidate.refit for candidate in items]])
            relax = np.array([[candidate.hyperparameters.relax] for candidate in items])
            yield from penalised + relax * (refits - penalised)

    def mixing_matrix(self) -> Floats:
        """M, with a row for each candidate, such that the candidates are M·(stored solutions)."""
        mixing = np.zeros((len(self.items), len(self._places)))
        rows = np.arange(len(self.items))
        relax = np.array([candidate.hyperparameters.relax for candidate in self.items])
        mixing[rows, [candidate.penalised for candidate in self.items]] = 1 - relax
        mixing[rows, [candidate.refit for candidate in self.items]] += relax
        return mixing

    def support(self, candidate: Candidate, system: int = FULL_DATA) -> Indices:
        """The columns that `candidate` selects on one system."""
        key = (system, candidate.penalised)
        if key not in self._supports:
            block, row = self._places[candidate.penalised]
            (x,) = dense(self._solutions[system][block][row : row + 1])
            self._supports[key] = self.standardizer.support(x)
        return self._supports[key]

    def _store(self, solutions: Floats) -> range:
        """Store a run of solutions of each system, and return the indices that they share."""
        _, n_new, k = solutions.shape
        as_rows = np.asarray if k <= _MAX_DENSE_COLUMNS else sp.csr_array
        for system, weights in enumerate(self.standardizer.weights(solutions)):
            self._solutions[system].append(as_rows(solutions[system]))
            self._weights[system].append(as_rows(weights))
        block = len(self._solutions[0]) - 1
        self._places += [(block, row) for row in range(n_new)]
        return range(len(self._places) - n_new, len(self._places))

    def _store_refits(self, solutions: Floats, relax_grid: Sequence[float]) -> dict[int, int]:
        """Store the refits that `relax_grid` needs; returns their indices by place in the run."""
        if not any(relax_grid):
            return {}
        supports = self.standardizer.selected(solutions)
        sizes = supports[FULL_DATA].sum(axis=1)
        has_rows = _MIN_ROWS_PER_REFIT_FEATURE * sizes < self.problem.statistics.n
        positions = np.flatnonzero(has_rows | all(relax_grid))
        if not len(positions):
            return {}
        refits, exists = self._refits(supports[:, positions])
        return dict(zip(positions[exists].tolist(), self._store(refits[:, exists]), strict=True))

    def _refits(self, supports: Mask) -> tuple[Floats, Mask]:
        """LSTD on `supports`, by system and λ, and the λ at which every system has a solution."""
        if self.fold_systems.stack:
            refits, is_solved = self.fold_systems.stack.lstd(supports)
        else:
            refits = np.zeros(supports.shape)
            is_solved = np.zeros(supports.shape[:2], bool)
        exists = np.ones(supports.shape[1], bool)
        for position, system in np.argwhere(~is_solved.T).tolist():
            if exists[position]:
                refit = self._refit(system, np.flatnonzero(supports[system, position]))
                refits[system, position] = refit.x
                exists[position] = refit.certified
        return refits, exists

    def _refit(self, system: int, support: Indices) -> LstdSolution:
        refit = self._last_refits[system]
        # Neighbouring λ often select the same features.
        if refit is None or not np.array_equal(refit.columns, support):
            refit = solve_lstd(self.fold_systems.systems[system], support)
            self._last_refits[system] = refit
        return refit


def fit_on_folds(problem: Problem, folds: Folds, hyperparameters: Hyperparameters) -> Candidates:
    """One candidate, fitted to each fold's training rows; none if some fold has no solution."""
    candidates = Candidates(problem, folds, with_full_data=False)
    if hyperparameters.lam:
        path = RegularizationPath(candidates.fold_systems, hyperparameters.alpha)
        for lambdas, solutions in path.advance([hyperparameters.lam]):
            candidates.add(lambdas, hyperparameters.alpha, solutions, [hyperparameters.relax])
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
