"""The active-set solver: a warm-started walk down λ on a growing working set.

The outline is that of glmnet (Friedman, Hastie and Tibshirani, 2010): screen the columns, solve on
the working set, check the KKT conditions of the rest, and add any violators. The inner solver is
block principal pivoting, because A is not symmetric and coordinate descent may not converge.

A *chunk* of several λ is solved before the other columns are checked, because one pass over wide
data checks them all for little more than the price of one.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.solvers.continuation import NEARBY_RATIO, PathPoint, warm_start, with_waypoints
from sparsetd.solvers.null_model import NullModel
from sparsetd.solvers.pivoting import TARGET_RESIDUAL, pivot, pivot_damped
from sparsetd.solvers.rescue import Rescue
from sparsetd.solvers.screening import CertifiedPoint, Screening, worst_violators
from sparsetd.solvers.solution import Solution
from sparsetd.solvers.workspaces import WholeSystem, WorkingSet
from sparsetd.systems.base import System
from sparsetd.systems.penalty import kkt_residual, kkt_residuals

_POLISH_TOLERANCE = 1e-15

_MAX_UNSCREENED = 128
"""With no more columns than this, all are in the working set from the start."""

_MAX_CHUNK = 16

_MAX_NEAR_ROUNDS = 12
"""How often `solve_from` may grow the working set before it gives up."""


class PathSolver:
    """Solves one system for ever smaller λ. A solver keeps its place between calls."""

    def __init__(self, system: System, alpha: float, rescue: Rescue | None = None) -> None:
        self.system = system
        self.rescue = rescue or Rescue()
        self._unit_penalty = system.penalty(alpha)
        self._screening = Screening(system, self._unit_penalty)
        self._workspace: WorkingSet | WholeSystem = WorkingSet(system)
        null_model = NullModel.of(system)
        self.lambda_max = null_model.lambda_max(system, alpha)
        """λ_max, the smallest λ that gives the null model; infinite for ridge."""
        # The last two solutions, from which the next ones are predicted.
        self._last = CertifiedPoint(self.lambda_max, null_model.x, null_model.correlations)
        self._previous = self._last
        self._extend(null_model.columns)
        if alpha == 0 or len(system.b) <= _MAX_UNSCREENED:
            self._extend(np.setdiff1d(system.standardizer.live, self._workspace.columns))

    @property
    def smallest_solved(self) -> float:
        """The smallest λ with a certified solution so far, waypoints included."""
        return self._last.lam

    def solve(
        self, lambdas: Iterable[float], progress: Callable[[float], None] = lambda done: None
    ) -> Iterator[Solution]:
        """Certified solutions for a decreasing run of λ > 0, up to the first that fails."""
        steps = list(with_waypoints(lambdas, start=self._last.lam, top=self.lambda_max))
        warm_starts: dict[float, Floats] = {}
        n_done = 0
        while n_done < len(steps):
            chunk = self._prepare_chunk([step.lam for step in steps[n_done:]])
            candidates = self._solve_chunk(chunk, warm_starts)
            solutions = self._certify(chunk, candidates, warm_starts) if candidates else None
            if solutions is None:
                if steps[n_done].requested:
                    return
                # A waypoint has no solution, but the requested λ beyond it may have one.
                while not steps[n_done].requested:
                    n_done += 1
                continue
            for solution in solutions:
                if steps[n_done].requested:
                    yield solution
                n_done += 1
            progress(n_done / len(steps))

    def solve_from(self, lam: float, start: Floats) -> Solution | None:
        """The solution at `lam` if pivoting reaches it from `start`, with no walk down the path.

        The system's b may have changed since the last call.
        """
        self._extend(np.setdiff1d(np.flatnonzero(start), self._workspace.columns))
        warm_starts = {lam: start}
        for _ in range(_MAX_NEAR_ROUNDS):
            columns = self._workspace.columns
            penalty = self._unit_penalty.restricted_to(columns).times(lam)
            b = self.system.b[columns]
            x = pivot(self._workspace, b, penalty, warm_starts[lam][columns], TARGET_RESIDUAL)
            if x is None:
                return None
            solutions = self._certify([lam], [x], warm_starts)
            if solutions is None:
                return None
            if solutions:
                return solutions[0]
        return None

    def polish(self, solution: Solution) -> Solution:
        """Take the last solution as close to exact as rounding allows."""
        workspace = self._workspace
        columns = workspace.columns
        penalty = self._unit_penalty.times(solution.lam)
        start = solution.x[columns]
        refined = pivot(
            workspace, workspace.b, penalty.restricted_to(columns), start, _POLISH_TOLERANCE
        )
        if refined is None:
            return solution
        x = np.zeros(len(solution.x))
        x[columns] = refined
        correlations = self.system.b - self.system.product(x)
        residual = kkt_residual(penalty.violations(correlations, x), x)
        if residual < solution.residual:
            return Solution(lam=solution.lam, x=x, residual=residual)
        return solution

    def _extend(self, new: Indices) -> None:
        """Add `new` to the working set, or turn to the whole system if it would grow too large."""
        if isinstance(self._workspace, WholeSystem):
            return
        if len(self._workspace.columns) + len(new) > self.system.block_limit:
            self._workspace = WholeSystem(self.system)
        else:
            self._workspace.extend(new)

    def _prepare_chunk(self, lambdas: list[float]) -> list[float]:
        """The next few λ, with the working set grown to hold what they are likely to select."""
        workspace = self._workspace
        if isinstance(workspace, WholeSystem):
            return lambdas[:1]
        last = self._last
        nearby = [lam for lam in lambdas[:_MAX_CHUNK] if lam >= NEARBY_RATIO * last.lam]
        chunk = nearby or lambdas[:1]
        columns = workspace.columns
        if len(columns) < len(last.x) and chunk[-1] < last.lam < np.inf:
            self._extend(self._screening.likely_to_enter(self._previous, last, chunk[-1], columns))
        return chunk if self._workspace is workspace else chunk[:1]

    def _solve_chunk(self, chunk: list[float], warm_starts: dict[float, Floats]) -> list[Floats]:
        """Solutions on the working set for `chunk`, up to the first λ where pivoting fails.

        Only the first λ is rescued, since a rescue needs a certified solution to start from.
        """
        workspace = self._workspace
        columns = workspace.columns
        unit_penalty = self._unit_penalty.restricted_to(columns)
        previous = PathPoint(self._previous.lam, self._previous.x[columns])
        last = PathPoint(self._last.lam, self._last.x[columns])
        candidates = []
        for lam in chunk:
            if lam in warm_starts:
                start = warm_starts.pop(lam)[columns]
            else:
                start = warm_start(previous, last, lam)
            x = pivot(workspace, workspace.b, unit_penalty.times(lam), start, TARGET_RESIDUAL)
            if x is None:
                break
            candidates.append(x)
            previous = last
            last = PathPoint(min(lam, self.lambda_max), x)
        if candidates:
            return candidates
        rescued = self._rescue(chunk[0])
        return [] if rescued is None else [rescued]

    def _rescue(self, lam: float) -> Floats | None:
        """A solution at `lam` on an enlarged working set, by methods slower than pivoting."""
        last = self._last
        if isinstance(self._workspace, WorkingSet):
            self._extend(self._screening.for_rescue(last, self._workspace.columns))
        workspace = self._workspace
        unit_penalty = self._unit_penalty.restricted_to(workspace.columns)
        start = last.x[workspace.columns]
        if isinstance(workspace, WorkingSet) and lam < last.lam < np.inf:
            return self.rescue.solve(
                workspace,
                unit_penalty,
                lam=lam,
                last_x=start,
                last_lam=last.lam,
                tolerance=TARGET_RESIDUAL,
            )
        return pivot_damped(workspace, unit_penalty.times(lam), start, TARGET_RESIDUAL)

    def _certify(
        self, chunk: list[float], candidates: list[Floats], warm_starts: dict[float, Floats]
    ) -> list[Solution] | None:
        """Check solutions on the working set against the KKT conditions of all columns.

        Returns the leading ones that pass. If a column outside the working set is violated, it is
        added, and that candidate and the later ones go into `warm_starts` for another try. Returns
        None if the first fails within the working set, which another try would not mend.
        """
        columns = self._workspace.columns
        xs = np.zeros((len(candidates), len(self.system.b)))
        xs[:, columns] = candidates
        all_correlations = self.system.b - self.system.product(xs)
        penalties = self._unit_penalty.times(np.array(chunk[: len(xs)])[:, None])
        all_violations = penalties.violations(all_correlations, xs)
        residuals = kkt_residuals(all_violations, xs).tolist()
        all_violations[:, columns] = 0
        outside_violations = np.zeros(len(self.system.b))
        solutions: list[Solution] = []
        points = zip(chunk, xs, all_correlations, all_violations, residuals, strict=False)
        for index, (lam, x, correlations, violations, residual) in enumerate(points):
            solution = Solution(lam=lam, x=x, residual=residual)
            if len(solutions) < index or violations.max() > TARGET_RESIDUAL:
                np.maximum(outside_violations, violations, out=outside_violations)
                warm_starts[lam] = x
            elif not solution.certified:
                return solutions or None
            else:
                solutions.append(solution)
                if lam < self._last.lam:
                    self._previous = self._last
                    self._last = CertifiedPoint(lam=lam, x=x, correlations=correlations)
        if len(solutions) < len(xs):
            self._extend(worst_violators(outside_violations, len(columns)))
        return solutions
