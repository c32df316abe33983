"""Grid search over λ, α and relax, along regularization paths.

As in glmnet (Friedman, Hastie and Tibshirani, 2010), the grid of λ falls geometrically from λ_max,
the smallest λ that selects nothing. Our own additions are that a path is extended only while its
best point is at its end, and that the grid of α follows the units of the rewards.
"""

from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.estimation.problem import Problem
from sparsetd.selection.candidates import FULL_DATA, Candidate, Candidates
from sparsetd.selection.cross_validation import (
    distances_to_returns,
    projected_td_errors,
    stored_products,
)
from sparsetd.selection.degrees_of_freedom import degrees_of_freedom, ridge_trace
from sparsetd.selection.ebic import Ebic
from sparsetd.selection.folds import Folds, HeldOutProducts
from sparsetd.selection.paths import RegularizationPath

_RELAX_GRID = (0.0, 0.5, 1.0)

_RIDGE_TO_L1_RATIOS = (0.0, 20.0)
"""The ridge over the L1 threshold, for columns and rewards of unit length. Lasso-TD finds a few
strong features; a heavy ridge finds correlated groups and many weak ones."""

_STEPS_PER_DECADE = 5
_MAX_STEPS = 8 * _STEPS_PER_DECADE
"""Eight decades below λ_max, a fit is as good as unpenalised."""

_ABOVE_LAMBDA_MAX = 1.001
"""The empty model is put just above λ_max, so that a refit cannot select a feature by rounding."""

_HEAVIEST_RIDGE = 100
"""No finite ridge selects nothing, so its path starts at this many times a typical XᵀX entry."""

_END_STEPS = 2
_MIN_IMPROVEMENT = 1e-3
"""A path is extended while its last `_END_STEPS` λ beat all earlier ones by this share."""

_MIN_FIRST_STEPS = 2 * _END_STEPS
"""The first round needs earlier steps to compare the last ones with."""

_MANY_FEATURES = 200
_STEPS_ON_MANY_FEATURES = 2
"""Scoring is cheap beside a step on many features, so it is then done after every few steps.
Beside a step on few it is dear, and done once a decade."""

_ALWAYS_AFFORDABLE_SUPPORT = 300
"""A dense path ends once it selects more features than both this and the number of rows. The L1
part has then stopped selecting, and each step costs more than the last."""

_TIE_TOLERANCE = 1e-9
"""Scores this close are equal, so that rounding does not decide the winner."""


class GridSearch:
    """Fits and scores candidates: by cross-validation on `folds`, or by EBIC if that is None."""

    def __init__(self, problem: Problem, folds: Folds | None) -> None:
        self._problem = problem
        self._criterion = folds or Ebic(problem)
        relax = problem.options.relax
        self._relax_grid = _RELAX_GRID if relax is None else (relax,)
        self._ridge_traces: dict[int, float] = {}
        self.candidates = Candidates(problem, folds)
        self.scores: Floats = np.empty(0)
        """The score of each candidate. Lower is better."""
        self.held_out: list[HeldOutProducts] = []
        """Under cross-validation, each fold's products of a constant and the stored solutions."""

    def run(self, progress: Callable[[float], None]) -> None:
        """Fill `candidates` and `scores`. A point that has no solution is left out."""
        fold_systems = self.candidates.fold_systems
        paths = [RegularizationPath(fold_systems, alpha) for alpha in _alpha_grid(self._problem)]
        lambdas = self._problem.options.lambda_
        if isinstance(lambdas, list):
            self._search_given_grid(paths, lambdas, progress)
        else:
            self._search_growing_grid(paths, progress)
        folds = self._criterion
        if isinstance(folds, Folds) and self.held_out:
            pilot = self.ranking()[0]
            self.scores = distances_to_returns(self.candidates, folds, self.held_out, pilot)

    def ranking(self) -> list[int]:
        """The indices of the candidates from best to worst. Ties go to the one tried first."""
        lowered_scores = self.scores - _TIE_TOLERANCE * np.abs(self.scores)
        ranks = np.searchsorted(np.sort(self.scores), lowered_scores)
        return [int(index) for index in np.argsort(ranks, kind="stable")]

    def degrees_of_freedom(self, candidate: Candidate) -> float:
        """The effective degrees of freedom of `candidate`, as fitted to all the data."""
        support = self.candidates.support(candidate)
        hyperparameters = candidate.hyperparameters
        # Candidates that differ only in `relax` share a trace.
        if candidate.penalised not in self._ridge_traces:
            trace = ridge_trace(self._problem.system, support, hyperparameters)
            self._ridge_traces[candidate.penalised] = trace
        return degrees_of_freedom(
            n_selected=len(support),
            ridge_trace=self._ridge_traces[candidate.penalised],
            relax=hyperparameters.relax,
            n=self._problem.statistics.n,
        )

    def _search_given_grid(
        self,
        paths: list[RegularizationPath],
        lambdas: list[float],
        progress: Callable[[float], None],
    ) -> None:
        if 0 in lambdas:
            self.candidates.add_lstd()
        decreasing = sorted(set(lambdas) - {0}, reverse=True)
        for index, path in enumerate(paths):
            for run, solutions in path.advance(decreasing):
                self.candidates.add(run, path.alpha, solutions, self._relax_grid)
            progress((index + 1) / len(paths))
        self._score_candidates()

    def _search_growing_grid(
        self, paths: list[RegularizationPath], progress: Callable[[float], None]
    ) -> None:
        """Try LSTD and the empty model, then extend the paths for as long as they improve."""
        self.candidates.add_lstd()
        self._add_empty_model(paths[0])
        many_features = len(self.candidates.standardizer.live) > _MANY_FEATURES
        steps_per_round = _STEPS_ON_MANY_FEATURES if many_features else _STEPS_PER_DECADE
        growing = [path for path in paths if 0 < self._lambda_max(path) < np.inf]
        n_steps = max(steps_per_round, _MIN_FIRST_STEPS)
        n_steps_taken = 0
        while True:
            for path in growing:
                self._extend(path, n_steps)
            n_steps_taken += n_steps
            progress(1 - 0.9**n_steps_taken)  # The total is not known in advance.
            self._score_candidates()
            growing = [path for path in paths if self._is_improving(path)]
            if not growing:
                return
            n_steps = steps_per_round

    def _add_empty_model(self, path: RegularizationPath) -> None:
        if path.lambda_max < np.inf:
            solutions = self.candidates.fold_systems.null_solutions[:, None]
            lam = path.lambda_max * _ABOVE_LAMBDA_MAX
            self.candidates.add([lam], path.alpha, solutions, self._relax_grid[:1])

    def _lambda_max(self, path: RegularizationPath) -> float:
        """The λ from which the path's grid falls; 0 if no feature is penalised."""
        if path.alpha:
            return path.lambda_max
        metric = self.candidates.standardizer.ridge_factors
        if not metric.any():
            return 0
        return _HEAVIEST_RIDGE / float(np.median(metric[metric > 0]))

    def _extend(self, path: RegularizationPath, n_steps: int) -> None:
        """Add the candidates of the path's next `n_steps` values of λ."""
        statistics = self._problem.statistics
        n_solved = len(path.lambdas)
        steps = np.arange(n_solved + 1, min(n_solved + n_steps, _MAX_STEPS) + 1)
        lambdas = self._lambda_max(path) * 0.1 ** (steps / _STEPS_PER_DECADE)
        can_saturate = path.alpha > 0 and not statistics.sparse
        max_selected = max(statistics.n, _ALWAYS_AFFORDABLE_SUPPORT)
        for run, solutions in path.advance(lambdas.tolist()):
            self.candidates.add(run, path.alpha, solutions, self._relax_grid)
            # Runs of several λ have too few columns to saturate, so the last λ tells.
            if can_saturate and np.count_nonzero(solutions[FULL_DATA, -1]) > max_selected:
                path.ended = True
                break
        if len(path.lambdas) >= _MAX_STEPS:
            path.ended = True

    def _is_improving(self, path: RegularizationPath) -> bool:
        """Whether the path's best candidate, or its best unrelaxed one, is at its end."""
        if path.ended or not path.lambdas:
            return False
        grid = [candidate.hyperparameters for candidate in self.candidates.items]
        on_path = np.array([point.alpha == path.alpha and point.lam > 0 for point in grid])
        unrelaxed = np.array([point.relax == self._relax_grid[0] for point in grid])
        end_lambda = max(path.lambdas[-_END_STEPS:])
        at_end = np.array([point.lam <= end_lambda for point in grid])
        for compared in on_path, on_path & unrelaxed:
            best_earlier = self.scores[compared & ~at_end].min(initial=np.inf)
            best_at_end = self.scores[compared & at_end].min(initial=np.inf)
            if best_at_end * (1 + _MIN_IMPROVEMENT) < best_earlier:
                return True
        return False

    def _score_candidates(self) -> None:
        """Score all candidates afresh, since both criteria take instruments from all of them."""
        candidates = self.candidates
        if not candidates.items:
            return
        if isinstance(self._criterion, Ebic):
            dof = np.array([self.degrees_of_freedom(candidate) for candidate in candidates.items])
            self.scores = self._criterion.scores(candidates, dof)
        else:
            self.held_out = stored_products(candidates, self._criterion)
            self.scores = projected_td_errors(candidates, self.held_out)


def _alpha_grid(problem: Problem) -> list[float]:
    """The α to try, largest first.

    The L1 and L2 parts scale differently with the rewards, so a fixed α would be another penalty
    for rewards in other units. These α give `_RIDGE_TO_L1_RATIOS` in any unit.
    """
    if problem.options.given_alpha is not None:
        return [problem.options.given_alpha]
    metric = problem.system.standardizer.ridge_factors
    if not metric.any():
        return [1.0]
    rewards = problem.statistics.rewards
    reward_norm = (rewards.deviation[0] or rewards.rms[0] or 1) * np.sqrt(problem.statistics.n)
    # In those units, ridge / threshold = scale·(1 − α)/α for a typical column.
    scale = float(np.sqrt(np.median(metric[metric > 0])) * reward_norm)
    return sorted({scale / (scale + ratio) for ratio in _RIDGE_TO_L1_RATIOS}, reverse=True)
