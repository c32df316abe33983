"""The true value of a policy, exactly or by simulation, and a log that comes with it.

A policy is a function of the recorded columns and the step, as in `World.returns`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve

from tests.support.worlds import DEFER, World


@dataclass(frozen=True)
class Case:
    log: pd.DataFrame
    options: dict
    """The keywords of `sparsetd.fit`."""
    logged: float
    """The true value of the logged policy."""
    true_value: Callable
    """(model) -> the true value of the policy that it was asked about, or that it learned."""
    best: float | None = None
    """The value of the optimal policy, where it is known."""


def learning(log, truth, best=None):
    """The case of learning a policy. `truth` is `Simulated` or `Tabular`."""

    def true_value(model):
        return truth.value(policy_of(model, truth.labels))

    options = {"gamma": truth.gamma, "policy": "optimal"}
    return Case(log, options, truth.logged, true_value, best)


def policy_of(model, labels):
    """What the model recommends. Where it recommends nothing, the logged policy acts."""
    index = pd.Index(labels)

    def policy(columns, t):
        answers = np.asarray(model.action(observations=pd.DataFrame(columns | {"step": t})))
        actions = index.get_indexer(answers)
        unknown = actions < 0
        assert pd.isna(answers[unknown]).all(), "The model names an action that does not exist."
        return np.where(unknown, DEFER, actions)

    return policy


@dataclass(frozen=True, eq=False)
class Simulated:
    """Values from `n` rollouts, paired with those of a policy whose value is known if it helps."""

    world: World
    n: int
    known: dict[Callable, float] = field(default_factory=dict)
    """The exact values of some policies. The closer one is to a policy, the smaller the error."""
    n_precise: int = 200_000
    """The rollouts behind a value that is needed only once."""
    steps: int | None = None

    @property
    def gamma(self):
        return self.world.gamma

    @property
    def labels(self):
        return self.world.labels or range(self.world.n_actions)

    @cached_property
    def logged(self):
        return self.precise_value(None) if self.world.value is None else self.world.value

    @cache  # noqa: B019 - truths are constants
    def precise_value(self, policy):
        return float(self.world.returns(policy, self.n_precise, self.steps, seed=988).mean())

    def value(self, policy):
        return float(self.samples(policy).mean())

    def samples(self, policy):
        """An unbiased estimate of the value from each rollout."""
        returns = self.world.returns(policy, self.n, self.steps)
        return min([returns, *(returns - luck for luck in self._luck)], key=np.var)

    @cached_property
    def _luck(self):
        """For each policy of known value, how far each rollout's return is above that value."""
        values = self.known | {None: self.logged}
        return [self.world.returns(each, self.n, self.steps) - values[each] for each in values]


@dataclass(frozen=True, eq=False)
class Tabular:
    """Exact values, where the state is one column with finitely many values."""

    column: str
    states: np.ndarray
    start: np.ndarray
    moves: np.ndarray
    """By state, action and next state. What a row lacks of 1 is the chance of ending."""
    rewards: np.ndarray
    """By state and action, as is `logging`."""
    logging: np.ndarray
    gamma: float
    steps: int = 1
    """A policy is asked about this many steps, and is taken to keep to its last answers."""

    @property
    def labels(self):
        return range(self.rewards.shape[1])

    @cached_property
    def logged(self):
        return float(self.start @ self._state_values(self.logging))

    @cached_property
    def best_actions(self):
        """By policy iteration. Of equally good actions it takes the first."""
        actions, previous = self.rewards.argmax(axis=1), None
        while not np.array_equal(actions, previous):
            q = self._backup(self._state_values(self._shares(actions)))
            actions, previous = (q >= q.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1), actions
        return actions

    @cached_property
    def best(self):
        return float(self.start @ self._state_values(self._shares(self.best_actions)))

    def value(self, policy):
        columns = {self.column: np.tile(self.states, self.steps)}
        t = np.repeat(np.arange(self.steps), len(self.states))
        plan = np.broadcast_to(policy(columns, t), t.shape).reshape(self.steps, -1)
        values = self._state_values(self._shares(plan[-1]))
        if (plan != plan[-1]).any():
            for actions in plan[-2::-1]:
                values = (self._shares(actions) * self._backup(values)).sum(axis=1)
        return float(self.start @ values)

    @cached_property
    def _sparse_moves(self):
        return sparse.csr_array(self.moves.reshape(-1, len(self.states)))

    def _shares(self, actions):
        return np.where(actions[:, None] == DEFER, self.logging, actions[:, None] == self.labels)

    def _backup(self, values):
        return self.rewards + self.gamma * (self._sparse_moves @ values).reshape(len(values), -1)

    def _state_values(self, shares):
        moves = sparse.csc_array(np.einsum("sa,sat->st", shares, self.moves))
        system = sparse.eye_array(len(shares), format="csc") - self.gamma * moves
        return spsolve(system, (shares * self.rewards).sum(axis=1))
