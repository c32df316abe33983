"""The rows that Q is fitted to, with what is estimated from them before any fit."""

import copy
import functools
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, reciprocal
from sparsetd.control.batch_constraint import BatchConstraint, observed_counts
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.behaviour_policy import BehaviourPolicy
from sparsetd.control.block_moments import BlockMoments, FoldMoments
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.function_approximation import FunctionApproximation
from sparsetd.control.lstdq import Lstdq, require_memory
from sparsetd.control.lstdq_design import design_of
from sparsetd.control.policy import Policy
from sparsetd.control.representation import Representation
from sparsetd.control.state_space import StateSpace
from sparsetd.control.tabular import Tabular
from sparsetd.predict.support import MIN_SUPPORT
from sparsetd.systems.standardizer import Standardizer


def representation_of(states: StateSpace) -> Representation:
    return Tabular(len(states)) if states.tabular else FunctionApproximation()


@dataclass(frozen=True)
class ControlTask:
    """What is settled once, on all the rows, and shared by the training sets of all folds."""

    representation: Representation
    moments: BlockMoments
    """Those of all the rows."""
    standardizer: Standardizer
    """The coordinates of the block weights, in which λ means the same in every fold."""
    partition: Partition
    min_support: int
    is_deterministic: bool
    logged_actions: Policy
    """The policy that repeats each logged action, and has none where that is not known."""

    @classmethod
    def of(cls, data: DecisionData) -> ControlTask:
        representation = representation_of(data.states)
        mdp = representation.empirical_mdp(data, np.arange(data.n_rows))
        require_memory(mdp)
        is_deterministic = representation.is_deterministic(mdp)
        partition = representation.partition(mdp)
        if not np.isnan(data.propensities).all():
            data = replace(data, weights=_balancing_weights(data, partition))
            mdp = representation.empirical_mdp(data, mdp.rows)
        default_min_support = 1 if is_deterministic else MIN_SUPPORT
        logged_actions = Policy.from_row_actions(data, np.append(data.actions, data.next_actions))
        moments = BlockMoments(mdp)
        return cls(
            representation=representation,
            moments=moments,
            standardizer=design_of(moments).standardizer,
            partition=partition,
            min_support=data.problem.options.min_support or default_min_support,
            is_deterministic=is_deterministic,
            logged_actions=logged_actions,
        )

    @property
    def mdp(self) -> EmpiricalMdp:
        """The empirical MDP of all the rows."""
        return self.moments.mdp

    @property
    def shares_moments(self) -> bool:
        """Whether a fold's moments are best had from those of all rows.

        A table's are not, since each fold has absorbing states of its own.
        """
        return self.moments.are_compact and not self.mdp.data.states.tabular


class TrainingSet:
    """An empirical MDP with its LSTDQ systems, behaviour policy and supported actions."""

    def __init__(
        self, task: ControlTask, mdp: EmpiricalMdp, moments: BlockMoments | None = None
    ) -> None:
        """`moments` are those of `mdp`, and may be left out for the task's own."""
        self.task = task
        self.mdp = mdp
        self.data = mdp.data
        self.lstdq = Lstdq(design_of(moments or task.moments, task.standardizer))
        self.behaviour = BehaviourPolicy(mdp, task.partition, task.representation)
        self.constraint = self._constraint(observed_counts(mdp, task.partition))

    def without(self, is_held_out: Mask) -> TrainingSet:
        """The training set of a fold."""
        task = self.task
        moments: BlockMoments
        if task.shares_moments:
            moments = FoldMoments(task.moments, is_held_out)
        else:
            rows = np.flatnonzero(~is_held_out)
            moments = BlockMoments(task.representation.empirical_mdp(self.data, rows))
        return TrainingSet(task, moments.mdp, moments)

    def supported_by(self, counts: Floats) -> TrainingSet:
        """The same rows, with the support that these counts by cell and action give."""
        training = copy.copy(self)
        training.constraint = self._constraint(counts)
        return training

    def _constraint(self, counts: Floats) -> BatchConstraint:
        task = self.task
        return BatchConstraint(
            self.mdp, task.partition, task.representation, counts, task.min_support
        )

    @functools.cached_property
    def logged_policy(self) -> Policy:
        """The logged next action, as in SARSA; where that is unknown, the behaviour policy."""
        return self.behaviour.complete(self.task.logged_actions)


def _balancing_weights(data: DecisionData, partition: Partition) -> Floats:
    """Stabilised inverse propensities (Robins, Hernán and Brumback, 2000).

    They have the mean 1 for each cell and action, as has a row whose propensity is not known.
    """
    is_known = ~np.isnan(data.propensities)
    inverses = np.where(is_known, 1 / data.propensities, 0)
    strata = partition.strata
    scales = np.bincount(strata, is_known) * reciprocal(np.bincount(strata, inverses))
    return np.where(is_known, inverses * scales[strata], 1)
