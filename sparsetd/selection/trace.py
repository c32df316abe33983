"""Choosing the trace: the λ of LSTD(λ).

One step is unbiased only if the state is Markov and the features can express its value. Whole
returns are unbiased regardless, and noisier. So LSTD(λ) is fitted on the selected features for a
few λ, and each is scored by its distance from the returns of held-out episodes. A trace is taken
only if it beats 0 by more than chance.
"""

from __future__ import annotations

import numpy as np

from sparsetd._utils.arrays import Floats, dense
from sparsetd.data.trajectories import Trajectories
from sparsetd.estimation.fixed_point import TdSolution
from sparsetd.estimation.problem import Problem
from sparsetd.selection.folds import N_FOLDS
from sparsetd.statistics.groups import MIN_GROUPS, N_GROUPS, assign_folds

_PROBE = 0.8
_TRACES = (0.5, 0.9, 0.95, 1.0)
"""The others are tried only if `_PROBE` does better than 0."""
_Z = 2
"""The gain must be this many standard errors."""

_MAX_FEATURES = 300
_ROWS_PER_FEATURE = 10
"""With more features or fewer rows, whole returns are too noisy to be a rival."""
_CELLS = 1 << 19
_MIN_ROWS = 10_000
"""The sample has about so many entries of Φ, or so many rows."""
_MAX_CROSSING_WEIGHT = 0.05
"""Where folds are blocks of steps, a return may have this much of its weight beyond one block."""
_RIDGE = 1e-9


def choose_trace(problem: Problem, one_step: TdSolution) -> float:
    """The trace for a model on the features that the `one_step` fit selected."""
    columns = one_step.support
    statistics = problem.statistics
    k = len(columns)
    is_worth_trying = 0 < k <= min(_MAX_FEATURES, statistics.n // _ROWS_PER_FEATURE)
    gamma = problem.options.gamma
    block = statistics.grouping.block
    returns_cross_folds = block > 0 and gamma**block > _MAX_CROSSING_WEIGHT
    if returns_cross_folds or not (gamma and is_worth_trying):
        return 0.0
    max_rows = max(_CELLS // k, _MIN_ROWS)
    if not Trajectories.of(problem.uploaded, _MIN_ROWS).are_linked:
        return 0.0
    scorer = _HeldOutReturns(problem, Trajectories.of(problem.batches, max_rows), one_step)
    if scorer.n_groups < MIN_GROUPS:
        return 0.0

    weights = {trace: scorer.fold_weights(trace) for trace in (0, _PROBE)}
    without_trace, probe = scorer.losses(weights, pilot=_PROBE).sum(axis=1)
    if not probe < without_trace:
        return 0.0
    weights |= {trace: scorer.fold_weights(trace) for trace in _TRACES}
    losses = scorer.losses(weights, pilot=_PROBE)
    best = int(losses.sum(axis=1).argmin())
    gains = losses[0] - losses[best]
    standard_error = np.sqrt(len(gains) * np.var(gains))
    return float(list(weights)[best]) if gains.sum() > _Z * standard_error else 0.0


class _HeldOutReturns:
    """LSTD(λ) on a sample, by fold, as a correction to the one-step fit so as to save digits."""

    def __init__(self, problem: Problem, rows: Trajectories, one_step: TdSolution) -> None:
        self._rows = rows
        self._gamma = problem.options.gamma
        standardizer = one_step.system.standardizer
        columns = one_step.support

        def standardized(block: Floats) -> Floats:
            return dense(standardizer.columns(block)[:, columns])

        self._phi = rows.states(standardized)
        self._phi_next = np.where(rows.terminated[:, None], 0, rows.next_states(standardized))
        fitted_rewards = (self._phi - self._gamma * self._phi_next) @ one_step.x[columns]
        self._rewards = rows.rewards / standardizer.reward_norm - fitted_rewards
        groups = problem.statistics.grouping.labels(rows.episode, rows.step)
        sizes = np.bincount(groups, minlength=N_GROUPS)
        self.n_groups = np.count_nonzero(sizes)
        self._folds = assign_folds(sizes, N_FOLDS, problem.options.seed)[groups]
        self._fold_rows = [np.flatnonzero(self._folds == fold) for fold in range(N_FOLDS)]
        self._clusters = np.flatnonzero(rows.is_first | np.append(True, np.diff(groups) != 0))

    def fold_weights(self, trace: float) -> Floats:
        """For each fold, the solution of Σ z·δ = 0 on the other folds, for z the eligibilities."""
        eligibility = self._rows.sum_so_far(self._phi, self._gamma * trace) if trace else self._phi
        sides = np.column_stack([self._phi - self._gamma * self._phi_next, self._rewards])
        products = np.array([eligibility[rows].T @ sides[rows] for rows in self._fold_rows])
        training = products.sum(axis=0) - products
        ridge = _RIDGE * np.abs(training[:, :, :-1]).max() * np.eye(self._phi.shape[1])
        return np.linalg.solve(training[:, :, :-1] + ridge, training[:, :, -1:])[:, :, 0]

    def losses(self, weights: dict[float, Floats], pilot: float) -> Floats:
        """For each trace and cluster, the squared distance from the returns.

        The model of the trace `pilot` completes those of cut-off episodes.
        """
        completion = self._held_out(self._phi_next, weights[pilot]) * self._rows.is_last
        returns = self._rows.sum_to_come(self._rewards + self._gamma * completion, self._gamma)
        errors = np.array([self._held_out(self._phi, each) - returns for each in weights.values()])
        return np.add.reduceat(errors**2, self._clusters, axis=1)

    def _held_out(self, phi: Floats, weights: Floats) -> Floats:
        return np.asarray((phi @ weights.T)[np.arange(len(phi)), self._folds])
