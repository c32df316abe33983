"""A cross-validated calibration curve (reliability diagram) of the values.

Rows are binned by the deciles of their held-out prediction, as in Hosmer and Lemeshow (1980). Each
bin sets its mean prediction beside the mean of the discounted returns that followed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.estimation.fixed_point import given_hyperparameters
from sparsetd.estimation.problem import Problem
from sparsetd.estimation.traces import with_trace
from sparsetd.options.fit import FitOptions
from sparsetd.selection.candidates import fit_on_folds
from sparsetd.selection.folds import N_FOLDS, Folds
from sparsetd.selection.lambda_returns import discounted_cumsum
from sparsetd.statistics.group_sums import group_labels
from sparsetd.statistics.groups import N_GROUPS

_N_BINS = 10

_MIN_ROWS = 50
"""About ten held-out rows for each fold."""

_ENOUGH_ROWS = 2_000_000
"""No further batch is scored after this many rows, which settle ten means."""

_MIN_BIN_GROUPS = 3
"""Two groups would leave a bin's standard error a single degree of freedom."""


@dataclass(frozen=True)
class Bin:
    """The rows whose predictions fall between two neighbouring deciles."""

    n: int
    """The number of rows."""
    predicted: float
    """The mean held-out prediction."""
    observed: float
    """The mean discounted return."""
    standard_error: float | None
    """The standard error of `observed`; None if the rows come from too few groups."""


@dataclass(frozen=True)
class Calibration:
    """A calibration curve, or the reason why there is none."""

    bins: list[Bin] = field(default_factory=list)
    """Up to ten, by rising prediction."""
    bootstrapped: float | None = None
    """The mean weight of the prediction that completes the return of a cut-off episode."""
    reason: str | None = None
    """Why there is no curve."""


@dataclass(frozen=True)
class _HeldOutRows:
    """Each array has an entry for each row."""

    predictions: Floats
    returns: Floats
    bootstrap_weights: Floats
    """The discount on the prediction that completes the return; 0 if the episode terminated."""
    groups: Indices

    @classmethod
    def concatenate(cls, batches: list[_HeldOutRows]) -> _HeldOutRows:
        return cls(
            predictions=np.concatenate([batch.predictions for batch in batches]),
            returns=np.concatenate([batch.returns for batch in batches]),
            bootstrap_weights=np.concatenate([batch.bootstrap_weights for batch in batches]),
            groups=np.concatenate([batch.groups for batch in batches]),
        )


def objection(options: FitOptions) -> str | None:
    """Why a fit with these options has no calibration, whatever its data."""
    if options.policy or options.iterates_values:
        return "It is for state values by LSTD, Lasso-TD or Elastic-Net-TD."
    return None


def calibrate(problem: Problem) -> Calibration:
    """The calibration curve of the model whose `settings` are the options of `problem`."""
    if problem.statistics.n < _MIN_ROWS:
        return Calibration(reason=f"It takes {_MIN_ROWS} rows to hold some out.")
    if problem.options.horizon:
        return Calibration(reason="It is for discounted values with no horizon.")

    # Traced rows keep their episodes and steps, and so their folds.
    traced = with_trace(problem, problem.options.trace or 0)
    folds = Folds(problem)
    training_folds = folds if traced is problem else Folds(traced)
    models = fit_on_folds(traced, training_folds, given_hyperparameters(problem))
    if not models.items:
        return Calibration(reason="Without a fifth of the episodes, this fit has no solution.")
    (mixing,) = models.mixing_matrix()
    fold_weights = dense([mixing @ models.weights(fold) for fold in range(N_FOLDS)])
    rows = _HeldOutRows.concatenate(list(_held_out_rows(problem, folds, fold_weights)))

    deciles = np.unique(np.quantile(rows.predictions, np.arange(1, _N_BINS) / _N_BINS))
    row_bins = np.searchsorted(deciles, rows.predictions)
    bins = []
    for index in np.unique(row_bins):
        in_bin = row_bins == index
        returns = rows.returns[in_bin]
        bins.append(
            Bin(
                n=len(returns),
                predicted=float(rows.predictions[in_bin].mean()),
                observed=float(returns.mean()),
                standard_error=_clustered_standard_error(returns, rows.groups[in_bin]),
            )
        )
    return Calibration(bins=bins, bootstrapped=float(rows.bootstrap_weights.mean()))


def _held_out_rows(problem: Problem, folds: Folds, fold_weights: Floats) -> Iterator[_HeldOutRows]:
    """For each batch, the predictions of the folds' models and the returns that followed.

    Where an episode is cut off, or leaves its batch or fold, γV(s′) completes the return.
    """
    gamma = problem.options.gamma
    row_groups = group_labels(problem.batches, problem.statistics)
    n_rows = 0
    for (batch, row_folds), groups in zip(folds.labelled_batches, row_groups, strict=True):
        values, discounted_next_values = batch.values_by_group(fold_weights, row_folds, gamma)
        successors = batch.episodes.successors()
        continues = (successors != np.arange(batch.n)) & (row_folds[successors] == row_folds)
        cut_off = ~continues & ~batch.terminated
        completed_rewards = batch.rewards + discounted_next_values * cut_off
        discounts = gamma * continues
        yield _HeldOutRows(
            predictions=values,
            returns=discounted_cumsum(completed_rewards, successors, discounts),
            bootstrap_weights=discounted_cumsum(gamma * cut_off, successors, discounts),
            groups=groups,
        )
        n_rows += batch.n
        if n_rows >= _ENOUGH_ROWS:
            return


def _clustered_standard_error(returns: Floats, groups: Indices) -> float | None:
    """The cluster-robust standard error of the mean, √(G/(G − 1)·Σ_g (Σ residuals)²)/n.

    Returns within an episode overlap, so only the G groups of episodes are independent.
    """
    n_groups = len(np.unique(groups))
    if n_groups < _MIN_BIN_GROUPS:
        return None
    influence = np.bincount(groups, returns - returns.mean(), N_GROUPS) / len(returns)
    return float(np.hypot.reduce(influence) * np.sqrt(n_groups / (n_groups - 1)))
