"""LSTDQ as a `Problem`, so that the penalised solvers and the search for λ apply to Q as to V."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from sparsetd._utils.arrays import Floats
from sparsetd.control.policy import Policy
from sparsetd.control.state_actions import action_weights
from sparsetd.control.training_set import TrainingSet
from sparsetd.estimation.problem import Problem
from sparsetd.systems.base import System
from sparsetd.systems.standardizer import Standardizer


@dataclass(frozen=True)
class LstdqProblem(Problem):
    """The TD fixed point for the action values of `policy`.

    Its system and weights are those of the block features. Its batches and statistics remain those
    of the states.
    """

    training: TrainingSet = field(kw_only=True)
    policy: Policy = field(kw_only=True)

    @classmethod
    def of(cls, training: TrainingSet, policy: Policy) -> LstdqProblem:
        names = [attribute.name for attribute in fields(Problem) if attribute.init]
        inherited = {name: getattr(training.data.problem, name) for name in names}
        return cls(**inherited, training=training, policy=policy)

    @functools.cached_property
    def standardizer(self) -> Standardizer:
        return self.training.task.standardizer

    @functools.cached_property
    def centred_system(self) -> System:
        return self.system

    def td_errors(self, weights: Floats) -> Iterator[Floats]:
        yield self.sampled_td_errors(weights)

    def sampled_td_errors(self, weights: Floats) -> Floats:
        """The TD errors of all rows, which are in memory already."""
        mdp = self.training.mdp
        return mdp.td_errors(mdp.pairs.q(weights), self.policy.values(weights), self.policy.points)

    def reported_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each action's weights on φ, one action after another, and their importance."""
        data = self.training.data
        phi_weights = data.states.to_weights(action_weights(weights, data.n_actions))
        _, importance = super().reported_weights(phi_weights)
        return phi_weights.ravel(), importance.ravel()

    def _build_system(self, standardizer: Standardizer, gamma: float) -> System:
        return self.training.lstdq.system(self.policy if gamma else None)
