"""Cross-fitting for the value of a learned policy (Hubbard, Kherad-Pajouh and van der Laan, 2016).

A greedy policy's own Q overstates its value, since the largest of several noisy estimates is too
high. So the policy is learned again without each fold of episodes, and evaluated on that fold.
Only λ and the partition of the states for support come from all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd._utils.threads import thread_map
from sparsetd.control.held_out import HeldOutFold, evaluate_folds, is_worth_threads
from sparsetd.control.methods import fit_q
from sparsetd.control.pooling import too_few_episodes_reason
from sparsetd.control.q_fit import QFit
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import Hyperparameters
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.selection.folds import N_FOLDS
from sparsetd.statistics.groups import assign_folds

_ALL_ROWS = -1
"""The job, numbered before the folds, that holds nothing out."""


@dataclass(frozen=True)
class _Fits:
    final: QFit
    """The fit on all rows."""
    folds: list[HeldOutFold]
    fold_error: FitError | None
    """The error of the first fold on which learning failed. `folds` is then empty."""


def cross_fit(
    training: TrainingSet,
    hyperparameters: Hyperparameters,
    progress: Callable[[float], None],
    *,
    raise_fold_errors: bool,
) -> tuple[QFit, LinearizedEstimate]:
    """Q of the policy learned on all rows, and the mean held-out value of those of the folds.

    If learning fails on a fold there is no estimate, or with `raise_fold_errors` a `FitError`.
    """
    reason = too_few_episodes_reason(training.data.problem)
    if reason:
        reason = f"A learned policy is measured on other episodes. {reason}"
        return fit_q(training, None, hyperparameters), LinearizedEstimate(reason=reason)
    fits = _learn_all(training, hyperparameters, progress)
    if fits.fold_error is not None:
        if raise_fold_errors:
            raise fits.fold_error
        return fits.final, LinearizedEstimate(
            reason=f"Without some of the episodes: {fits.fold_error}"
        )
    estimate, occupancies = evaluate_folds(training, fits.folds)
    gain = _gain_of_final_policy(training, fits.final.q, fits.folds, occupancies)
    return fits.final, replace(estimate, margin_above=estimate.margin_above + max(gain, 0))


def _learn_all(
    training: TrainingSet, hyperparameters: Hyperparameters, progress: Callable[[float], None]
) -> _Fits:
    """Learn on all rows, and without each fold, on as many threads as help."""
    problem = training.data.problem
    fold_of_group = assign_folds(problem.statistics.group_rows, N_FOLDS, problem.options.seed)
    fold_of_row = fold_of_group[training.data.groups]
    final: list[QFit] = []
    folds: dict[int, HeldOutFold] = {}
    errors: dict[int, FitError] = {}

    def learn(job: int) -> None:
        try:
            if job == _ALL_ROWS:
                final.append(fit_q(training, None, hyperparameters))
            # Only an earlier failure cancels a job, so the error reported is not up to a race.
            elif not any(failed < job for failed in list(errors)):
                folds[job] = _learn_without(training, hyperparameters, fold_of_row == job)
        except FitError as error:
            errors[job] = error
        progress((len(folds) + len(final)) / (N_FOLDS + 2))  # The last step is the evaluation.

    # scikit-learn's loops would only queue for the interpreter.
    use_threads = is_worth_threads(training.data) and problem.options.regressor == "linear"
    thread_map(learn, [_ALL_ROWS, *range(N_FOLDS)], use_threads)
    if _ALL_ROWS in errors:
        raise errors[_ALL_ROWS]
    if errors:
        return _Fits(final=final[0], folds=[], fold_error=errors[min(errors)])
    return _Fits(final=final[0], folds=[folds[fold] for fold in range(N_FOLDS)], fold_error=None)


def _learn_without(
    training: TrainingSet, hyperparameters: Hyperparameters, is_held_out: Mask
) -> HeldOutFold:
    data = training.data
    representation = training.task.representation
    mdp = representation.empirical_mdp(data, np.flatnonzero(~is_held_out))
    fold_training = TrainingSet(training.task, mdp)
    fit = fit_q(fold_training, None, hyperparameters, representation.limits.lspi_fold_tolerance)
    return HeldOutFold(
        rows=np.flatnonzero(is_held_out),
        policy=fold_training.constraint.greedy_policy(fit.q),
        selected_features=fit.selected_features(data.states.n_features),
    )


def _gain_of_final_policy(
    training: TrainingSet, q: Floats, folds: Sequence[HeldOutFold], occupancies: Sequence[Floats]
) -> float:
    """How much the final policy may gain over those of the folds, from having seen more rows.

    By the performance difference lemma (Kakade and Langford, 2002), that is its advantage summed
    over their occupancy. Its own Q overstates the advantage, so this serves as an upper margin.
    """
    final_values = training.constraint.greedy_policy(q).expectation(q)
    gains = []
    for fold, occupancy in zip(folds, occupancies, strict=False):
        assert fold.policy is not None
        advantages = final_values - fold.policy.expectation(q)
        advantages[fold.policy.missing_probability > 0] = 0
        gains.append(float(occupancy @ advantages))
    return sum(gains)
