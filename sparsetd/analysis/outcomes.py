"""What followed a cutoff, and what two naive forecasts made of the time before it."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.panel import Rewards

_MAX_STRATA = 5
"""Quintiles remove most of the bias that one covariate causes (Cochran, 1968)."""
_MIN_STRATUM = 100
"""In fewer episodes the estimated weights would add more noise than they remove bias."""


@dataclass(frozen=True)
class Outcomes:
    """Each array has an entry for each episode that was live at the cutoff and seen after it."""

    episodes: Indices
    returns: Floats
    """Σ γʲ·r_j over the steps j of the window that were seen."""
    n_seen: Indices
    is_complete: Mask
    """Whether the episode was seen to its end or to the window's."""

    @classmethod
    def of(cls, rewards: Rewards, n_known: Indices, steps: int, gamma: float) -> Outcomes:
        rows = np.flatnonzero(in_window(rewards, n_known, steps))
        episodes, owner = np.unique(rewards.episode[rows], return_inverse=True)
        discounts = gamma ** lags_after_cutoff(rewards, n_known)[rows]
        n_seen = np.bincount(owner)
        has_ended = np.bincount(owner, rewards.terminated[rows]) > 0
        returns = np.bincount(owner, discounts * rewards.amount[rows]).astype(float)
        return cls(episodes, returns, n_seen, has_ended | (n_seen == steps))

    @property
    def is_identified(self) -> bool:
        """Whether every episode that is cut off leaves another that was followed for longer."""
        return bool(self.is_complete[self.n_seen == self.n_seen.max()].all())

    def weights(self, predictions: Floats) -> Floats:
        """Inverse probability of censoring weights (Robins and Rotnitzky, 1992).

        An episode that is cut off inside the window has weight 0, and hands its share to those that
        go on. Merely leaving it out would favour the episodes that ended early. Weights are handed
        on within quantiles of the `predictions`, so censoring may depend on the state.
        """
        for n_strata in range(min(_MAX_STRATA, len(predictions) // _MIN_STRATUM), 1, -1):
            edges = np.quantile(predictions, np.arange(1, n_strata) / n_strata)
            weights = self._weights_within(np.searchsorted(edges, predictions))
            if np.isclose(weights.sum(), len(weights)):  # No stratum has lost all its survivors.
                return weights
        return self._weights_within(np.zeros(len(predictions), int))

    def _weights_within(self, strata: Indices) -> Floats:
        """1/G, for G the Kaplan–Meier chance of being followed for as long as the episode was."""
        weights = np.zeros(len(strata))
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            n_seen = self.n_seen[members]
            is_complete = self.is_complete[members]
            n_cut_off = np.bincount(n_seen, ~is_complete)[:-1]
            n_going_on = len(members) - np.cumsum(np.bincount(n_seen))[:-1]
            chances = np.cumprod(n_going_on / (n_going_on + n_cut_off))
            weights[members] = is_complete / chances[n_seen - 1]
        return weights


def in_window(rewards: Rewards, n_known: Indices, steps: int) -> Mask:
    """The rewards of the next `steps` steps of the episodes that had begun by the cutoff."""
    lags = lags_after_cutoff(rewards, n_known)
    return np.asarray((lags >= 0) & (lags < steps) & (n_known[rewards.episode] > 0))


def naive_forecasts(
    rewards: Rewards, n_known: Indices, steps: int, gamma: float
) -> tuple[float, Floats]:
    """A constant, and a forecast for each episode, from the last `steps` steps before the cutoff.

    The constant is r·Σ (γs)ʲ, where r is the mean reward of those steps and s the share of them
    that did not end an episode. An episode's own forecast is r·Σ γʲ with its own mean reward, or
    with that of all if it has none yet.
    """
    lags = lags_after_cutoff(rewards, n_known)
    is_recent = (lags < 0) & (lags >= -steps)
    if not is_recent.any():
        is_recent = lags < 0
    amounts = rewards.amount[is_recent]
    survival = 1 - rewards.terminated[is_recent].mean()
    constant = amounts.mean() * np.sum((gamma * survival) ** np.arange(steps))

    counts = np.bincount(rewards.episode[is_recent], minlength=len(n_known))
    sums = np.bincount(rewards.episode[is_recent], amounts, len(n_known))
    means = np.where(counts > 0, sums / np.maximum(counts, 1), amounts.mean())
    return float(constant), means * np.sum(gamma ** np.arange(steps))


def lags_after_cutoff(rewards: Rewards, n_known: Indices) -> Indices:
    """0 for the first step after the cutoff, and −1 for the last before it."""
    return rewards.step - n_known[rewards.episode]
