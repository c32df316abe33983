"""Choosing the trace: the λ of LSTD(λ).

One step is unbiased only if the state is Markov and the features can express its value. Whole
returns are unbiased regardless, and noisier. So the selected features are fitted with a few traces,
and each fit is scored by its distance from the returns of held-out episodes. A trace is taken only
if it beats 0 by more than chance.
"""

import functools
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats, dense
from sparsetd.data.induction import bootstraps, horizon_returns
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
_MAX_ROWS = 100_000
"""The sample has about so many entries of Φ, within these numbers of rows."""
_MAX_CROSSING_WEIGHT = 0.05
"""Where folds are blocks of steps, a return may have this much of its weight beyond one block."""
_RIDGE = 1e-9


def choose_trace(problem: Problem, one_step: TdSolution) -> float:
    """The trace for a model on the features that the `one_step` fit selected."""
    statistics = problem.statistics
    gamma = problem.options.equivalent_gamma
    k = len(one_step.support)
    is_worth_trying = 0 < k <= min(_MAX_FEATURES, statistics.n // _ROWS_PER_FEATURE)
    block = statistics.grouping.block
    returns_cross_folds = block > 0 and gamma**block > _MAX_CROSSING_WEIGHT
    if returns_cross_folds or not (gamma and is_worth_trying):
        return 0.0
    if not Trajectories.of(problem.uploaded, _MIN_ROWS).are_linked:
        return 0.0
    rows = Trajectories.of(problem.batches, min(max(_CELLS // k, _MIN_ROWS), _MAX_ROWS))
    folds = (_HorizonFolds if problem.options.horizon else _Folds)(problem, rows, one_step)
    if folds.n_groups < MIN_GROUPS:
        return 0.0

    losses = {trace: folds.losses(trace) for trace in (0.0, _PROBE)}
    if not losses[_PROBE].sum() < losses[0].sum():
        return 0.0
    losses |= {trace: folds.losses(trace) for trace in _TRACES}
    best = min(losses, key=lambda trace: losses[trace].sum())
    gains = losses[0] - losses[best]
    standard_error = np.sqrt(len(gains) * np.var(gains))
    return best if gains.sum() > _Z * standard_error else 0.0


class _Folds:
    """LSTD(λ) on a sample, by fold, as a correction to the one-step fit so as to save digits."""

    def __init__(self, problem: Problem, rows: Trajectories, one_step: TdSolution) -> None:
        standardizer = one_step.system.standardizer
        columns = one_step.support

        def standardized(block: Floats) -> Floats:
            return dense(standardizer.columns(block)[:, columns])

        self._options = problem.options
        self._rows = replace(rows, rewards=rows.rewards / standardizer.reward_norm)
        self._phi = np.asfortranarray(rows.states(standardized))
        self._phi_next = np.array(rows.next_states(standardized), order="F")
        self._phi_next[rows.terminated] = 0
        self._one_step = one_step.x[columns]

        groups = problem.statistics.grouping.labels(rows.episode, rows.step)
        sizes = np.bincount(groups, minlength=N_GROUPS)
        self.n_groups = np.count_nonzero(sizes)
        self._folds = assign_folds(sizes, N_FOLDS, problem.options.seed)[groups]
        self._fold_rows = [np.flatnonzero(self._folds == fold) for fold in range(N_FOLDS)]
        self._held_out_cells = np.ravel_multi_index(
            (self._folds, np.arange(len(rows))), (N_FOLDS, len(rows))
        )
        self._clusters = np.flatnonzero(rows.is_first | np.append(True, np.diff(groups) != 0))

    def losses(self, trace: float) -> Floats:
        """For each cluster, the squared distance of its held-out predictions from its returns."""
        errors = self._held_out(self._weights(trace) @ self._phi.T) - self._returns
        return np.add.reduceat(errors**2, self._clusters)

    def _weights(self, trace: float) -> Floats:
        """For each fold, the solution of Σ z·δ = 0 on the other folds, for z the eligibilities."""
        decay = self._options.gamma * trace
        eligibility = self._rows.sum_so_far(self._phi, decay) if trace else self._phi
        training = self._training_products(eligibility, self._td_features_and_errors)
        return np.linalg.solve(_ridged(training[:, :, :-1]), training[:, :, -1:])[:, :, 0]

    @functools.cached_property
    def _td_features_and_errors(self) -> Floats:
        td_features = self._phi - self._options.gamma * self._phi_next
        return np.vstack([td_features.T, self._rows.rewards - td_features @ self._one_step]).T

    @functools.cached_property
    def _returns(self) -> Floats:
        """The model of the trace `_PROBE` completes those of cut-off episodes."""
        gamma = self._options.gamma
        completion = self._held_out(self._weights(_PROBE) @ self._phi_next.T) * self._rows.is_last
        td_errors = self._td_features_and_errors[:, -1]
        return self._rows.sum_to_come(td_errors + gamma * completion, gamma)

    def _training_products(self, left: Floats, right: Floats) -> Floats:
        products = np.array(
            [left.T.take(rows, axis=1) @ right.T.take(rows, axis=1).T for rows in self._fold_rows]
        )
        return np.asarray(products.sum(axis=0) - products)

    def _held_out(self, by_fold: Floats) -> Floats:
        return by_fold.take(self._held_out_cells)


class _HorizonFolds(_Folds):
    """The same for the regressions of a finite horizon, with all folds taking each step at once."""

    def _weights(self, trace: float) -> Floats:
        return self._regress(self._targets(trace))

    @functools.cached_property
    def _returns(self) -> Floats:
        return self._held_out(np.broadcast_to(self._targets(1), self._is_training.shape))

    def _targets(self, trace: float) -> Floats:
        options = self._options
        assert options.horizon is not None
        of_features = bootstraps(
            self._rows, self._phi.T, self._phi_next.T, gamma=options.gamma, trace=trace
        )
        return horizon_returns(
            self._rows,
            lambda targets: self._regress(targets) @ of_features,
            decay=options.gamma * trace,
            horizon=options.horizon,
        )

    def _regress(self, targets: Floats) -> Floats:
        products = (targets * self._is_training) @ self._phi
        return np.asarray((self._inverse_grams @ products[:, :, None])[:, :, 0])

    @functools.cached_property
    def _is_training(self) -> Floats:
        return dense(self._folds != np.arange(N_FOLDS)[:, None])

    @functools.cached_property
    def _inverse_grams(self) -> Floats:
        return np.linalg.inv(_ridged(self._training_products(self._phi, self._phi)))


def _ridged(matrices: Floats) -> Floats:
    return np.asarray(matrices + _RIDGE * (np.abs(matrices).max() or 1) * np.eye(matrices.shape[1]))
