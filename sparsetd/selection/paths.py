"""A regularization path, followed on the folds and on all the data in step."""

import functools
from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.solvers.null_model import NullModel
from sparsetd.solvers.path import PathSolver
from sparsetd.solvers.rescue import BRIEF_EFFORT, Rescue
from sparsetd.solvers.stack import SystemStack
from sparsetd.systems.base import System

_MAX_STACKED_LAMBDAS = 8
"""More at once would take much memory, and start far from their solutions."""


class FoldSystems:
    """Systems on the same columns, each with its share of the rows."""

    def __init__(self, systems: list[System], row_shares: list[float]) -> None:
        self.systems = systems
        self.row_shares = row_shares
        self.stack = SystemStack.of(systems)

    @functools.cached_property
    def null_models(self) -> list[NullModel]:
        return [NullModel.of(system) for system in self.systems]

    @functools.cached_property
    def null_solutions(self) -> Floats:
        """The weights of `null_models`, with a row for each system."""
        return np.array([model.x for model in self.null_models])


class RegularizationPath:
    """The solutions for one α and decreasing λ, on all the systems.

    As in glmnet (Friedman, Hastie and Tibshirani, 2010), each λ is warm-started from the last.
    Small systems are solved as a stack for as long as their solutions are unique.
    """

    def __init__(self, fold_systems: FoldSystems, alpha: float) -> None:
        self.alpha = alpha
        self.lambdas: list[float] = []
        """The λ solved so far."""
        self.ended = False
        """Whether no smaller λ is to be tried."""
        self._fold_systems = fold_systems
        self._stack = fold_systems.stack
        self._last_solutions = fold_systems.null_solutions

    @functools.cached_property
    def lambda_max(self) -> float:
        """The smallest λ that selects nothing on the last system; infinite for ridge."""
        system = self._fold_systems.systems[-1]
        return self._fold_systems.null_models[-1].lambda_max(system, self.alpha)

    def advance(self, lambdas: list[float]) -> Iterator[tuple[list[float], Floats]]:
        """Yield runs of `lambdas`, up to the first λ that some system cannot solve.

        Each run comes with its solutions, whose axes are (system, λ, column).
        """
        for run, solutions in self._runs(lambdas):
            self.lambdas += run
            yield run, solutions
        if self.lambdas[-1:] != lambdas[-1:]:
            self.ended = True

    def _scaled(self, lambdas: list[float]) -> Floats:
        """Each system's λ. The loss is a sum, so fewer rows go with a smaller λ."""
        return np.outer(self._fold_systems.row_shares, lambdas)

    def _runs(self, lambdas: list[float]) -> Iterator[tuple[list[float], Floats]]:
        """The stack's runs until it declines one, and then single λ."""
        while lambdas and self._stack:
            run = lambdas[:_MAX_STACKED_LAMBDAS]
            solved = self._stack.solve(self.alpha, self._scaled(run), self._last_solutions)
            if solved is None:
                self._stack = None
                break
            solutions, _ = solved
            self._last_solutions = solutions[:, -1]
            yield run, solutions
            lambdas = lambdas[len(run) :]
        if lambdas:
            yield from self._walk(lambdas)

    def _walk(self, lambdas: list[float]) -> Iterator[tuple[list[float], Floats]]:
        """One λ after another, since each may be dear and the caller may stop early."""
        scaled = self._scaled(lambdas).tolist()
        walks = [solver.solve(each) for solver, each in zip(self._solvers, scaled, strict=True)]
        for lam, *solutions in zip(lambdas, *walks, strict=False):
            yield [lam], np.array([[solution.x] for solution in solutions])

    @functools.cached_property
    def _solvers(self) -> list[PathSolver]:
        """A solver for each system, at the last λ solved.

        Among several solutions the way there decides, so they retrace what the stack has solved.
        """
        solvers = []
        scaled = self._scaled(self.lambdas).tolist()
        for system, solved in zip(self._fold_systems.systems, scaled, strict=True):
            # Where a path gets hard, its best model has nearly always been passed.
            solver = PathSolver(system, self.alpha, Rescue(BRIEF_EFFORT))
            list(solver.solve(solved))
            solvers.append(solver)
        return solvers
