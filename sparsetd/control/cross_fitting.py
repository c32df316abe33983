"""Cross-fitting for the value of a learned policy (Hubbard, Kherad-Pajouh and van der Laan, 2016).

A greedy policy's own Q overstates its value, since the largest of several noisy estimates is too
high. So the policy is learned again without each fold of episodes, which then shows by how much.
Only the features, λ and the partition of the states for support come from all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Mask
from sparsetd._utils.threads import thread_map
from sparsetd.control.evaluation.evaluator import Fold, too_few_episodes_reason
from sparsetd.control.evaluation.policy_evaluation import Contender
from sparsetd.control.learning import GreedyFit, learn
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
    fit: GreedyFit
    contender: Contender


def cross_fit(
    training: TrainingSet,
    hyperparameters: Hyperparameters,
    progress: Callable[[float], None],
    *,
    raise_fold_errors: bool,
) -> list[LearnedPolicy]:
    """Learn on all rows and without each fold, in each of the ways that `learn` has.

    A way that fails on all rows is left out. One that fails on a fold cannot be measured. If none
    is left, or with `raise_fold_errors` none to measure, there is a `FitError`.
    """
    data = training.data
    options = data.problem.options
    fold_of_group = assign_folds(data.problem.statistics.group_rows, N_FOLDS, options.seed)
    fold_of_row = fold_of_group[data.groups]
    finals: list[GreedyFit | FitError] = []
    folds: dict[int, list[Fold | FitError]] = {}

    def has_failed() -> bool:
        return bool(finals) and all(isinstance(final, FitError) for final in finals)

    def run(job: int) -> None:
        if job == _ALL_ROWS:
            finals.extend(learn(training, hyperparameters))
        elif not has_failed():
            folds[job] = _learn_without(training, hyperparameters, fold_of_row == job)
        progress((len(folds) + 1) / (N_FOLDS + 2))  # The last step is the evaluation.

    too_few = too_few_episodes_reason(data)
    # scikit-learn's loops would only queue for the interpreter.
    is_large = data.n_rows * data.states.n_features > _MIN_THREADED_ENTRIES
    jobs = [_ALL_ROWS] if too_few else [_ALL_ROWS, *range(N_FOLDS)]
    if training.task.shares_moments:  # The folds start from the moments of all rows.
        run(jobs.pop(0))
    thread_map(run, jobs, is_large and options.regressor == "linear")

    learned = []
    errors = [final for final in finals if isinstance(final, FitError)]
    for way, final in enumerate(finals):
        if isinstance(final, FitError):
            continue
        # A fold on which even the logged policy has no values has one error for all ways.
        results = [folds[fold][min(way, len(folds[fold]) - 1)] for fold in sorted(folds)]
        failures = [result for result in results if isinstance(result, FitError)]
        errors += failures
        reason = too_few and f"A learned policy is measured on other episodes. {too_few}"
        if failures:
            reason = f"Without some of the episodes: {failures[0]}"
        if not (failures and raise_fold_errors):
            kept = [result for result in results if isinstance(result, Fold)]
            learned.append(LearnedPolicy(final, Contender(final.policy, None, kept, reason)))
    if not learned:
        raise errors[0]
    return learned


def _learn_without(
    training: TrainingSet, hyperparameters: Hyperparameters, is_held_out: Mask
) -> list[Fold | FitError]:
    tolerance = training.task.representation.limits.lspi_fold_tolerance
    # λ weighs against a sum over rows, so it must shrink with them.
    share = float(np.mean(~is_held_out))
    hyperparameters = replace(hyperparameters, lam=share * hyperparameters.lam)
    try:
        fits = learn(training.without(is_held_out), hyperparameters, tolerance)
    except FitError as error:
        return [error]
    return [fit if isinstance(fit, FitError) else Fold(is_held_out, fit.policy) for fit in fits]
