"""Which estimator, on which rows, gives the value of a policy and of its baseline.

The logged policy is evaluated on-policy, as a fit of state values does it: from its returns, with
Kaplan–Meier weights where episodes are cut off. Any other is evaluated off-policy by LSTDQ.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.control.comparison import PolicyEstimates
from sparsetd.control.held_out import HeldOutFold, evaluate_folds, unseen_rows
from sparsetd.control.policy import Policy
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.inference.monte_carlo import monte_carlo_estimate
from sparsetd.inference.policy_value import has_complete_episodes, logged_policy_value
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.predict.provenance import Provenance
from sparsetd.selection.tuning import tune
from sparsetd.statistics.groups import MIN_GROUPS


@dataclass(frozen=True)
class Contender:
    """One side of a comparison: a given policy, one that was just learned, or else the logged."""

    given: Policy | None
    provenance: Provenance | None
    """That of the model whose recommendations `given` follows, if there is one."""
    cross_fitted: LinearizedEstimate | None = None
    """The value of a policy that was just learned."""


@dataclass(frozen=True)
class PolicyEvaluation:
    problem: Problem
    """With the user's own options, and not the defaults that a fit of Q adds."""
    training: TrainingSet
    selected_features: Mask
    """The columns of x(s) to evaluate on, if the rows are too few for all."""

    def on_common_rows(
        self, policy: Contender, baseline: Contender
    ) -> tuple[PolicyEstimates, PolicyEstimates]:
        """The estimates of both, from the rows that neither was learned on.

        On different rows, a drift between batches would pass for a difference between the policies.
        """
        data = self.training.data
        sides = [policy] if baseline is policy else [policy, baseline]
        sources = [side.cross_fitted or unseen_rows(data, side.provenance) for side in sides]
        common_rows: Indices = np.arange(data.n_rows)
        for source in sources:
            if isinstance(source, np.ndarray) and data.is_initial[source].any():
                common_rows = min(common_rows, source, key=len)
        estimates = []
        for side, source in zip(sides, sources, strict=True):
            has_more_rows = isinstance(source, np.ndarray) and len(source) > len(common_rows)
            estimates.append(self._estimates(side, common_rows if has_more_rows else source))
        return estimates[0], estimates[-1]

    def _estimates(self, side: Contender, source: Indices | LinearizedEstimate) -> PolicyEstimates:
        """`source` is the rows to evaluate on, or the value if that is known already."""
        data = self.training.data

        def by_lstdq() -> LinearizedEstimate:
            if isinstance(source, LinearizedEstimate):
                return source
            fold = HeldOutFold(source, side.given, self.selected_features)
            return evaluate_folds(self.training, [fold])[0]

        if not self._is_logged(side):
            return PolicyEstimates(by_lstdq)
        if isinstance(source, LinearizedEstimate) or len(source) == data.n_rows:
            return PolicyEstimates(by_lstdq, self._state_value_estimate)
        return PolicyEstimates(by_lstdq, self._mean_return(source))

    def _is_logged(self, side: Contender) -> bool:
        """Whether it is the logged policy, as any is that keeps to a dataset's only action."""
        has_one_action = self.training.data.n_actions == 1
        if side.given is None:
            return side.cross_fitted is None or has_one_action
        return has_one_action and not side.given.missing_probability.any()

    @functools.cached_property
    def _state_value_estimate(self) -> LinearizedEstimate | None:
        """The logged policy's value as a fit without a policy reports it.

        None where other policies are evaluated on a table of the states and only a model can give
        the logged one's value. It must then come from the same table, to be compared with theirs.
        """
        data = self.training.data
        is_on_table = data.n_actions > 1 and data.evaluation_views[0].states.tabular
        if is_on_table and not has_complete_episodes(self.problem.statistics):
            return None
        weights = functools.cache(lambda: tune(self.problem, lambda _: None).estimate.weights)
        try:
            return logged_policy_value(SandwichEstimator(self.problem), weights)
        except FitError as error:
            return LinearizedEstimate(reason=str(error))

    def _mean_return(self, rows: Indices) -> LinearizedEstimate | None:
        """That of the episodes which begin in `rows`; None if they are cut off or too few."""
        first_rows = rows[self.training.data.is_initial[rows]]
        if len(first_rows) < MIN_GROUPS or not has_complete_episodes(self.problem.statistics):
            return None
        episodes = np.concatenate([batch.episodes.number for batch in self.problem.batches])
        return monte_carlo_estimate(self.problem, episodes[first_rows])
