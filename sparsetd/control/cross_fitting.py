"""Cross-fitting for the value of a learned policy (Hubbard, Kherad-Pajouh and van der Laan, 2016).

A greedy policy's own Q overstates its value, since the largest of several noisy estimates is too
high. So the policy is learned again without each fold of episodes, and evaluated on that fold.
Only λ and the partition of the states for support come from all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd._utils.threads import thread_map
from sparsetd.control.evaluation.evaluator import Fold, too_few_episodes_reason
from sparsetd.control.evaluation.policy_evaluation import Contender
from sparsetd.control.methods import fit_q
from sparsetd.control.q_fit import QFit
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import Hyperparameters
from sparsetd.selection.folds import N_FOLDS
from sparsetd.statistics.groups import assign_folds

_ALL_ROWS = -1
"""The job, numbered before the folds, that holds nothing out."""

_MIN_THREADED_ENTRIES = 1 << 18
"""With fewer rows times features, starting threads costs more than it saves."""


@dataclass(frozen=True)
class LearnedPolicy:
    training: TrainingSet
    q_fit: QFit
    contender: Contender


def cross_fit(
    training: TrainingSet,
    hyperparameters: Hyperparameters,
    progress: Callable[[float], None],
    *,
    raise_fold_errors: bool,
) -> LearnedPolicy:
    """Learn on all rows, and without each fold, on as many threads as help.

    If learning fails on a fold the policy cannot be measured, or with `raise_fold_errors` there is
    a `FitError`.
    """
    data = training.data
    options = data.problem.options
    fold_of_group = assign_folds(data.problem.statistics.group_rows, N_FOLDS, options.seed)
    fold_of_row = fold_of_group[data.groups]
    final: list[QFit] = []
    folds: dict[int, Fold] = {}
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

    reason = too_few_episodes_reason(data)
    if reason:
        reason = f"A learned policy is measured on other episodes. {reason}"
    # scikit-learn's loops would only queue for the interpreter.
    is_large = data.n_rows * data.states.n_features > _MIN_THREADED_ENTRIES
    jobs = [_ALL_ROWS] if reason else [_ALL_ROWS, *range(N_FOLDS)]
    thread_map(learn, jobs, is_large and options.regressor == "linear")
    if errors:
        if _ALL_ROWS in errors or raise_fold_errors:
            raise errors[min(errors)]
        reason = f"Without some of the episodes: {errors[min(errors)]}"
    policy = training.constraint.greedy_policy(final[0].q)
    contender = Contender(policy, folds=[folds[fold] for fold in sorted(folds)], reason=reason)
    return LearnedPolicy(training, final[0], contender)


def _learn_without(
    training: TrainingSet, hyperparameters: Hyperparameters, is_held_out: Mask
) -> Fold:
    representation = training.task.representation
    mdp = representation.empirical_mdp(training.data, np.flatnonzero(~is_held_out))
    fold_training = TrainingSet(training.task, mdp)
    fit = fit_q(fold_training, None, hyperparameters, representation.limits.lspi_fold_tolerance)
    return Fold(is_held_out, fold_training.constraint.greedy_policy(fit.q))
