"""The value of a model's policy among some of its episodes, beside that of its baseline.

The logged policy is valued by its returns, and any other by the off-policy evaluator. That searches
for its features once, on all episodes, and then fits them to each segment's rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.analysis.segment_logged import logged_value_within
from sparsetd.control.cross_fitting import cross_fit
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.comparison import PolicyEstimates, compare
from sparsetd.control.evaluation.policy_evaluation import Contender, PolicyEvaluation
from sparsetd.control.fitting import contender_of
from sparsetd.control.policy import Policy
from sparsetd.control.target_policies import PolicyModels, recommended_actions
from sparsetd.control.training_set import ControlTask, TrainingSet
from sparsetd.estimation.fixed_point import given_hyperparameters
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate, ValueEstimate
from sparsetd.inference.policy_value import PolicyValue
from sparsetd.predict.value_function import ValueFunction

_MIN_AGREEMENT = 0.99
"""A policy that is learned again is the model's own if they agree in this share of the rows."""

_MIN_LOGGED_EPISODES = 10
_MIN_OFF_POLICY_EPISODES = 30
"""An interval takes so many episodes. On 5 of them those of the logged policy held in about 85% of
draws, and on 20 so did those of another policy, which can use only some of the rows."""


@dataclass(frozen=True)
class SegmentValue:
    reported: PolicyValue
    linearized: LinearizedEstimate
    """The same value with the terms of its error, for differences."""

    def requiring(self, n_needed: int, is_member: Mask) -> SegmentValue:
        """This value, without its intervals unless the segment has `n_needed` episodes."""
        if np.count_nonzero(is_member) >= n_needed:
            return self
        reason = f"It takes {n_needed} episodes to tell how they vary, and this segment has fewer."

        def bare[Value: ValueEstimate](value: Value) -> Value:
            return replace(value, interval=None, standard_error=None, reason=value.reason or reason)

        value = self.reported
        baseline = value.baseline and bare(value.baseline)
        difference = value.difference and bare(value.difference)
        reported = replace(bare(value), baseline=baseline, difference=difference)
        return SegmentValue(reported, replace(self.linearized, reason=reported.reason))


class Valuer(Protocol):
    @property
    def episodes(self) -> Indices:
        """The episodes on which the policy may be measured."""

    def within(self, is_member: Mask) -> SegmentValue:
        """The value of some of them. `is_member` has an entry for every episode."""


def valuer_of(
    problem: Problem,
    function: ValueFunction,
    models: PolicyModels,
    progress: Callable[[float], None],
) -> Valuer:
    """That of the model `function`. Raises `FitError` if its policy cannot be learned again."""
    options = problem.options
    if options.policy in (None, "logged") and options.baseline == "logged":
        return _LoggedValuer(problem, function.weights)
    task = ControlTask.of(DecisionData.of(problem))
    training = TrainingSet(task, task.mdp)
    data = training.data
    if options.policy == "optimal" and data.labels:
        policy = _cross_fitted(training, function, progress)
    else:
        policy = contender_of(data, options.policy, models)
    baseline = policy
    if options.policy != options.baseline:
        baseline = contender_of(data, options.baseline, models)
    return _PolicyValuer(
        problem=problem,
        weights=function.weights,
        evaluation=PolicyEvaluation(problem, data, [policy, baseline]),
        policy=policy,
        baseline=baseline,
        has_logged_side=policy.is_logged(data) or baseline.is_logged(data),
        episode_of_row=np.concatenate([batch.episodes.number for batch in problem.batches]),
        is_initial=data.is_initial,
    )


@dataclass(frozen=True)
class _LoggedValuer:
    problem: Problem
    weights: Floats

    @property
    def episodes(self) -> Indices:
        return np.arange(self.problem.statistics.n_episodes)

    def within(self, is_member: Mask) -> SegmentValue:
        value = logged_value_within(self.problem, self.weights, is_member)
        found = SegmentValue(PolicyValue.of(self.problem, value), value)
        return found.requiring(_MIN_LOGGED_EPISODES, is_member)


@dataclass(frozen=True)
class _PolicyValuer:
    problem: Problem
    weights: Floats
    evaluation: PolicyEvaluation
    policy: Contender
    baseline: Contender
    has_logged_side: bool
    episode_of_row: Indices
    is_initial: Mask

    @property
    def episodes(self) -> Indices:
        rows = self.evaluation.rows
        return self.episode_of_row[rows[self.is_initial[rows]]]

    def within(self, is_member: Mask) -> SegmentValue:
        logged = LinearizedEstimate()
        if self.has_logged_side:
            logged = logged_value_within(self.problem, self.weights, is_member)
        rows = np.flatnonzero(is_member[self.episode_of_row])
        ours, theirs = self.evaluation.pair_within(self.policy, self.baseline, rows, logged)
        reported = compare(self.problem, ours, theirs)
        found = SegmentValue(reported, _as_reported(ours, reported))
        return found.requiring(_MIN_OFF_POLICY_EPISODES, is_member)


def _as_reported(estimates: PolicyEstimates, reported: PolicyValue) -> LinearizedEstimate:
    """The estimate behind `reported`, which may have been clipped or withheld."""
    value = estimates.by_state_values or estimates.off_policy
    return replace(value, estimate=reported.estimate, reason=reported.reason)


def _cross_fitted(
    training: TrainingSet, function: ValueFunction, progress: Callable[[float], None]
) -> Contender:
    """The model's learned policy, with those learned without each fold, which show its luck.

    A model does not keep the folds, so they are learned again at its hyperparameters. Of the ways
    to learn, the one is taken that comes nearest to the model's own recommendations.
    """
    data = training.data
    hyperparameters = given_hyperparameters(data.problem)
    candidates = cross_fit(training, hyperparameters, progress, raise_fold_errors=False)
    actions = recommended_actions(data, function)
    rows = np.flatnonzero(actions[: data.n_rows] >= 0)

    def agreement(contender: Contender) -> float:
        policy = contender.policy
        assert policy is not None
        if not len(rows):
            return 1.0
        return float(policy.probabilities[policy.points.current[rows], actions[rows]].mean())

    nearest = max((candidate.contender for candidate in candidates), key=agreement)
    if agreement(nearest) >= _MIN_AGREEMENT:
        return nearest
    return replace(nearest, policy=Policy.from_row_actions(data, actions))
