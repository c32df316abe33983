"""Held-out λ-returns (Sutton, 1988), the targets against which candidates are finally scored.

    G_t = V(s_t) + Σ_i (γ·decay)^i·δ_{t+i}

where V is the model of the row's fold and δ are its TD errors. The sum stops where the episode
leaves the fold or meets a row that is not scored. It goes on from one batch into the next, so that
how a dataset was batched changes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import EPSILON, Floats, Indices, Mask
from sparsetd.data.batches import batch_metadata, map_reduce, select_batches
from sparsetd.data.transitions import TdRows, Transitions
from sparsetd.statistics.group_sums import labelled_sums
from sparsetd.statistics.groups import Grouping


@dataclass(frozen=True)
class FoldAssignment:
    """Which fold holds each row out, and whether the row is scored there."""

    grouping: Grouping
    fold_of_group: Indices
    unseen_features: Floats | None = None
    """For each fold, random weights on the features that its training rows lack; None for none."""

    def folds(self, episodes: Indices, steps: Indices) -> Indices:
        return self.fold_of_group.take(self.grouping.labels(episodes, steps))

    def scored(self, rows: TdRows, folds: Indices, gamma: float) -> Mask:
        """The rows with no unseen feature. A sum with random weights is 0 only if its terms are."""
        if self.unseen_features is None:
            return np.ones(rows.n, bool)
        in_state, in_next_state = rows.values_by_group(self.unseen_features, folds, gamma)
        return np.asarray((in_state == 0) & (in_next_state == 0))


@dataclass(frozen=True)
class ReturnSums:
    """Sums over the scored rows of G, a λ-return less an offset that saves its digits."""

    by_fold: Floats
    """[Φ, 1]ᵀG of each fold."""
    squares: float
    """GᵀG."""

    def __add__(self, other: ReturnSums) -> ReturnSums:
        return ReturnSums(self.by_fold + other.by_fold, self.squares + other.squares)


@dataclass(frozen=True)
class LambdaReturns:
    assignment: FoldAssignment
    weights: Floats
    """Row f is the model of fold f."""
    gamma: float
    decay: float
    offset: float

    def sums(self, batches: Sequence[Transitions]) -> ReturnSums:
        """One pass over the rows, after one over the batches that continue earlier episodes."""
        return map_reduce(batches, self._batch_sums, arguments=self._later_errors(batches))

    def _batch_sums(self, batch: Transitions, later_errors: Floats | None) -> ReturnSums:
        trace = _Trace.of(batch, self)
        if later_errors is not None:
            trace.td_errors[batch.episodes.ends] += trace.exit_discounts * later_errors
        returns = (trace.values + trace.summed(trace.td_errors) - self.offset) * trace.scored
        by_fold = labelled_sums(batch, returns, trace.folds, len(self.weights))
        return ReturnSums(by_fold, float(returns @ returns))

    def _later_errors(self, batches: Sequence[Transitions]) -> list[Floats | None]:
        """For each batch and each of its episodes, G − V at the episode's first later row."""
        episodes = [batch_metadata(batches, index).episodes for index in range(len(batches))]
        continuing = [i for i, each in enumerate(episodes) if len(each.starts) < len(each.ends)]
        if not continuing:
            return [None] * len(batches)
        heads = map_reduce(select_batches(batches, continuing), self._heads)
        heads_of_batch = dict(zip(continuing, heads, strict=True))
        by_episode = np.zeros(episodes[-1].total)
        later_errors: list[Floats | None] = []
        for index in reversed(range(len(batches))):
            later_errors.append(by_episode[episodes[index].number[episodes[index].ends]])
            head = heads_of_batch.get(index)
            if head is not None:
                by_episode[head.episodes] = head.errors + head.discounts * by_episode[head.episodes]
        return later_errors[::-1]

    def _heads(self, batch: Transitions) -> list[_Heads]:
        trace = _Trace.of(batch, self)
        is_head = batch.episodes.step > 0
        is_head[trace.successors[trace.successors != np.arange(batch.n)]] = False
        exits = np.zeros(batch.n)
        exits[batch.episodes.ends] = trace.exit_discounts
        heads = _Heads(
            episodes=batch.episodes.number[is_head],
            errors=(trace.summed(trace.td_errors) * trace.scored)[is_head],
            discounts=(trace.summed(exits) * trace.scored)[is_head],
        )
        return [heads]


@dataclass(frozen=True)
class _Heads:
    """The first rows, in one batch, of the episodes that began in an earlier one."""

    episodes: Indices
    errors: Floats
    """G − V, counting this batch's rows alone."""
    discounts: Floats
    """The weight there of whatever follows the batch."""


@dataclass(frozen=True)
class _Trace:
    """The terms of the λ-returns of one batch, with an entry for each row."""

    folds: Indices
    scored: Mask
    values: Floats
    td_errors: Floats
    successors: Indices
    discounts: Floats
    exit_discounts: Floats
    """For each episode's last row in the batch, the discount on a later batch's rows."""

    @classmethod
    def of(cls, batch: Transitions, returns: LambdaReturns) -> _Trace:
        episodes = batch.episodes
        assignment = returns.assignment
        folds = assignment.folds(episodes.number, episodes.step)
        scored = assignment.scored(batch, folds, returns.gamma)
        values, discounted_next_values = batch.values_by_group(
            returns.weights, folds, returns.gamma
        )
        stays_in_fold = assignment.folds(episodes.number, episodes.step + 1) == folds
        discounts = returns.decay * returns.gamma * stays_in_fold
        successors = episodes.successors()
        return cls(
            folds=folds,
            scored=scored,
            values=values,
            td_errors=batch.rewards + discounted_next_values - values,
            successors=successors,
            discounts=discounts * scored[successors],
            exit_discounts=discounts[episodes.ends],
        )

    def summed(self, terms: Floats) -> Floats:
        return discounted_cumsum(terms, self.successors, self.discounts)


def discounted_cumsum(terms: Floats, successors: Indices, discounts: Floats) -> Floats:
    """y_t = terms_t + discounts_t·y_{successors_t}. A row that is its own successor ends its sum.

    The recursion is solved by pointer jumping (Hillis and Steele, 1986), which doubles the number
    of summed steps in each vectorised round.
    """
    discounts = discounts * (successors != np.arange(len(terms)))
    sums = terms
    while discounts.max(initial=0) > EPSILON:
        sums = sums + discounts * sums[successors]
        discounts = discounts * discounts[successors]
        successors = successors[successors]
    return sums
