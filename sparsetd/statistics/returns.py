"""What the rewards alone say about values: the Monte Carlo return, and the range they allow."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class ReturnStatistics:
    """Statistics of the rewards from which discounted returns follow for every γ."""

    by_step: Floats
    """The sum over episodes of the reward at step t, for each t."""
    low: Floats
    """The least reward of continuing rows, then that of terminated rows; ∞ for no such rows."""
    high: Floats
    """The greatest reward of continuing rows, then that of terminated rows; −∞ for no such rows."""

    @classmethod
    def of(cls, batch: Transitions) -> ReturnStatistics:
        terminal = batch.rewards[batch.terminated]
        continuing = batch.rewards[~batch.terminated] if len(terminal) else batch.rewards
        return cls(
            by_step=np.bincount(batch.episodes.step, weights=batch.rewards).astype(float),
            low=np.array([continuing.min(initial=np.inf), terminal.min(initial=np.inf)]),
            high=np.array([continuing.max(initial=-np.inf), terminal.max(initial=-np.inf)]),
        )

    def __add__(self, other: ReturnStatistics) -> ReturnStatistics:
        shorter, longer = sorted((self.by_step, other.by_step), key=len)
        return ReturnStatistics(
            by_step=longer + np.pad(shorter, (0, len(longer) - len(shorter))),
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
        )

    def total(self, gamma: float, horizon: int | None = None) -> float:
        """The sum over episodes of the discounted return Σ γᵗ·r_t, for t below any `horizon`."""
        rewards = self.by_step[:horizon]
        return float(rewards @ gamma ** np.arange(len(rewards)))

    def value_range(self, gamma: float, horizon: int | None = None) -> tuple[float, float]:
        """The least and the greatest return that rewards in the observed ranges could add up to."""
        # The zeros turn −0.0 into 0.0.
        least = 0.0 - _greatest_return(-self.low, gamma, horizon)
        greatest = _greatest_return(self.high, gamma, horizon) + 0.0
        return least, greatest


def _greatest_return(greatest_rewards: Floats, gamma: float, horizon: int | None) -> float:
    """max(r/(1 − γ), r_T) for the greatest continuing reward r and terminal reward r_T.

    Those are the returns of continuing for ever and of terminating at once. That of terminating
    later is a weighted mean of the two. With a horizon, the last step that counts may pay either.
    """
    continuing, terminal = map(float, greatest_rewards)
    if continuing == -np.inf:
        return terminal
    if horizon:
        discounts = gamma ** np.arange(horizon)
        longest = continuing * discounts[:-1].sum() + max(continuing, terminal) * discounts[-1]
        return max(float(longest), terminal)
    if gamma == 1:
        return np.inf if continuing > 0 else terminal
    return max(continuing / (1 - gamma), terminal)
