"""Which estimator, on which rows, gives the value of a policy and of its baseline.

The logged policy is evaluated on-policy, as a fit of state values does it: from its returns, with
Kaplan–Meier weights where episodes are cut off. Any other goes to the off-policy evaluator.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.comparison import PolicyEstimates
from sparsetd.control.evaluation.evaluator import Evaluation, Evaluator, Fold
from sparsetd.control.evaluation.held_out import NOT_HELD_OUT, unseen_rows
from sparsetd.control.evaluation.measurer import Measurer
from sparsetd.control.policy import Policy
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.inference.monte_carlo import monte_carlo_estimate
from sparsetd.inference.policy_value import has_complete_episodes, logged_policy_value
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.predict.provenance import Provenance
from sparsetd.selection.tuning import tune
from sparsetd.statistics.groups import MIN_GROUPS


@dataclass(frozen=True, eq=False)
class Contender:
    """One side of a comparison."""

    policy: Policy | None
    """None is the logged policy."""
    provenance: Provenance | None = None
    """That of the model whose recommendations the policy follows, if there is one."""
    folds: Sequence[Fold] = ()
    """For a policy that was just learned, those that were learned without each fold."""
    reason: str | None = None
    """Why it cannot be measured."""

    def is_logged(self, data: DecisionData) -> bool:
        """Whether it is the logged policy, as any is that keeps to a dataset's only action."""
        if self.policy is None:
            return True
        return data.n_actions == 1 and not self.policy.missing_probability.any()


class PolicyEvaluation:
    """The estimates of some contenders, from the rows that no model among them was learned on.

    On different rows, a drift between batches would pass for a difference between the policies.
    """

    def __init__(self, problem: Problem, data: DecisionData, sides: Sequence[Contender]) -> None:
        """`problem` has the user's own options, and not the defaults that a fit of Q adds."""
        self._problem = problem
        self._data = data
        self._policies = [side.policy for side in sides if side.policy]
        self._sources = {side: unseen_rows(data, side.provenance) for side in sides}
        self.of = functools.cache(self._evaluate)
        self.rows: Indices = np.arange(data.n_rows)
        """The rows on which all contenders are measured."""
        for source in self._sources.values():
            if isinstance(source, np.ndarray) and data.is_initial[source].any():
                self.rows = min(self.rows, source, key=len)

    def pair(self, policy: Contender, baseline: Contender) -> tuple[PolicyEstimates, ...]:
        return self._pair(policy, baseline, self.of, self._on_policy)

    def pair_within(
        self, policy: Contender, baseline: Contender, rows: Indices, on_policy: LinearizedEstimate
    ) -> tuple[PolicyEstimates, ...]:
        """The `pair` for the episodes that have these `rows`, and this value as they were logged.

        The features come from all episodes, and their weights from these alone.
        """

        def evaluate(side: Contender) -> Evaluation:
            assert side.policy is not None
            if reason := self._why_no_parts(side):
                return Evaluation(LinearizedEstimate(reason=reason), LinearizedEstimate())
            return self.evaluator.within(rows).evaluate(side.policy, side.folds)

        return self._pair(policy, baseline, evaluate, lambda _: on_policy)

    def _why_no_parts(self, side: Contender) -> str | None:
        """Why a side cannot be measured on any part of the episodes; None if it can.

        The checks have less power on fewer rows, so where all rows fail, a part may pass by luck.
        """
        if isinstance(self._sources[side], LinearizedEstimate):
            return NOT_HELD_OUT  # A model's record of its own value is for all episodes at once.
        whole = self.of(side).value
        return f"Over all episodes: {whole.reason}" if whole.estimate is None else None

    def _pair(
        self,
        policy: Contender,
        baseline: Contender,
        evaluate: Callable[[Contender], Evaluation],
        on_policy: Callable[[LinearizedEstimate], LinearizedEstimate | None],
    ) -> tuple[PolicyEstimates, ...]:
        sides = [policy] if baseline is policy else [policy, baseline]
        evaluations = [None if side.is_logged(self._data) else evaluate(side) for side in sides]
        logged = next((each.logged for each in evaluations if each), LinearizedEstimate())
        estimates = [
            PolicyEstimates(each.value) if each else PolicyEstimates(logged, on_policy(logged))
            for each in evaluations
        ]
        return estimates[0], estimates[-1]

    def prefers(self, bold: Contender, cautious: Contender) -> bool:
        """Whether the data puts `bold` above `cautious`, and shows that it beats the logged policy.

        It need not show that, nor pass its own checks, if `cautious` is shown to be worse than the
        logged policy.
        """
        if bold.is_logged(self._data) or bold.reason:
            return False
        ours = self.of(bold)
        if ours.unchecked == -math.inf or ours.unchecked < self.of(cautious).unchecked:
            return False
        gain = (ours.value - ours.logged).with_interval(self._problem).interval
        is_proven = gain is not None and gain[0] > 0
        theirs = self.of(cautious)
        loss = (theirs.value - theirs.logged).with_interval(self._problem).interval
        return is_proven or (loss is not None and loss[1] < 0)

    def _evaluate(self, side: Contender) -> Evaluation:
        """The off-policy evaluation of a side that is not the logged policy."""
        assert side.policy is not None
        source = self._sources[side]
        if side.reason:
            source = LinearizedEstimate(reason=side.reason)
        if isinstance(source, np.ndarray) and not self._data.is_initial[source].any():
            source = LinearizedEstimate(reason="No episode begins in the later rows; add some.")
        if isinstance(source, LinearizedEstimate):
            return Evaluation(source, self.evaluator.logged())
        return self.evaluator.evaluate(side.policy, side.folds)

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self._data, Measurer.of(self._data, self._policies, self.rows))

    def _on_policy(self, off_policy: LinearizedEstimate) -> LinearizedEstimate | None:
        """The logged policy's value from its returns; None if only `off_policy` can give it."""
        statistics = self._problem.statistics
        is_complete = has_complete_episodes(statistics)
        # State values count a state that is never left as 0, which would pass for a difference.
        is_never_left = (statistics.features.largest == 0) & statistics.arrivals
        is_comparable = is_complete or off_policy.estimate is None or not is_never_left.any()
        if len(self.rows) == self._data.n_rows and is_comparable:
            return self._state_value_estimate
        first_rows = self.rows[self._data.is_initial[self.rows]]
        if len(first_rows) < MIN_GROUPS or not is_complete:
            return None if off_policy.estimate is not None else self.evaluator.logged()
        episodes = np.concatenate([batch.episodes.number for batch in self._problem.batches])
        return monte_carlo_estimate(self._problem, episodes[first_rows])

    @functools.cached_property
    def _state_value_estimate(self) -> LinearizedEstimate:
        """The logged policy's value as a fit without a policy reports it."""
        weights = functools.cache(lambda: tune(self._problem, lambda _: None).estimate.weights)
        try:
            return logged_policy_value(SandwichEstimator(self._problem), weights)
        except FitError as error:
            return LinearizedEstimate(reason=str(error))
