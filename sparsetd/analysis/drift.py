"""Whether a backtest missed its total because behaviour changed.

A model may miss in a world that never changes: it may be too simple, or be asked about ages that it
never saw. So drift also takes evidence that needs no model. If episodes behave alike whenever they
begin, a step at a given age pays as much, and ends as often, after the cutoff as before it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.analysis.outcomes import in_window, lags_after_cutoff
from sparsetd.data.panel import Rewards
from sparsetd.errors import Diagnostic

_MIN_MISS = 0.01
"""A total that is off by less is not worth a finding, however certain that is."""
_MIN_EPISODES = 10
"""With fewer on either side of the cutoff, an age has not really been seen there."""
_MIN_UNSEEN_SHARE = 0.1
"""From this share of the window's steps on, unseen ages are named as a cause of a miss."""
_MIN_EXPLAINED_SHARE = 0.5
"""A change is blamed for a miss only if it is large enough to account for most of it."""
_ROUNDING = 1e-10
"""Residuals below this share of the values are rounding errors."""


def diagnose_total(
    rewards: Rewards, n_known: Indices, steps: int, interval: list[float] | None, delta: float
) -> list[Diagnostic]:
    """`drift` or `missed_total`, if the `interval` of predicted over actual leaves out 1.

    It is drift if rewards or endings have also changed, age for age, in the direction of the miss
    and by enough to explain it.
    """
    if interval is None or (interval[0] <= 1 + _MIN_MISS and interval[1] >= 1 - _MIN_MISS):
        return []
    least_miss = (interval[0] if interval[0] > 1 else interval[1]) - 1
    is_later = in_window(rewards, n_known, steps)
    is_earlier = rewards.step < n_known[rewards.episode]
    n_earlier = np.bincount(rewards.step[is_earlier], minlength=rewards.step.max() + 1)
    is_seen = (n_earlier >= _MIN_EPISODES)[rewards.step]
    # Episodes that are there when the log begins may be of any age (left truncation).
    has_known_age = n_known[rewards.episode] < n_known.max()
    rows = np.flatnonzero((is_earlier | is_later) & is_seen & has_known_age)
    comparison = _AgeMatched(is_later[rows], rewards.step[rows], rewards.episode[rows], delta)

    # To first order, a share f more reward makes the total 1 + f times as large, and a rise h in
    # the chance of ending makes it 1 − h·(mean lag) times.
    amounts = rewards.amount[is_later]
    total_size = np.abs(amounts).sum()
    mean_lag = np.abs(amounts) @ lags_after_cutoff(rewards, n_known)[is_later] / total_size
    reward_change = comparison.change(rewards.amount[rows])
    ending_change = comparison.change(rewards.terminated[rows].astype(float))
    overstatements = {
        f"the mean reward of a step has changed by {reward_change:+.3g}": (
            -reward_change / (amounts.mean() or np.inf)
        ),
        f"the chance of ending in a step has changed by {ending_change:+.3g}": (
            ending_change * mean_lag
        ),
    }
    causes = {text: size for text, size in overstatements.items() if size * least_miss > 0}

    miss = f"The predicted total is {interval[0]:.2f} to {interval[1]:.2f} times the actual one"
    if sum(causes.values()) / least_miss >= _MIN_EXPLAINED_SHARE:
        message = (
            f"{miss}, and behaviour has drifted: since the cutoff, among episodes of the same age, "
            f"{' and '.join(causes)}. Consider fitting on recent data only."
        )
        return [Diagnostic("drift", message)]
    unseen_share = 1 - is_seen[is_later].mean()
    cause = "No change among episodes of the same age explains it, so the model may be at fault."
    if unseen_share >= _MIN_UNSEEN_SHARE:
        cause = (
            f"{unseen_share:.0%} of the predicted steps are at ages that the refit had hardly "
            "seen, where the data cannot tell a change over time from a change with age."
        )
    return [Diagnostic("missed_total", f"{miss}. {cause}")]


@dataclass(frozen=True)
class _AgeMatched:
    """Steps from before and after the cutoff, to be compared within each age."""

    is_later: Mask
    ages: Indices
    episodes: Indices
    delta: float

    def change(self, values: Floats) -> float:
        """The later mean less the earlier one, or 0 unless a test at level δ finds a difference.

        It is Σ (x − x̄)(y − ȳ) / Σ (x − x̄)², where x marks the later steps, y is `values`, and the
        means are those of each age. The numerator is tested as by Mantel and Haenszel (1959), with
        a variance that is clustered by episode.
        """
        n_later_episodes = len(np.unique(self.episodes[self.is_later]))
        if n_later_episodes < _MIN_EPISODES:
            return 0.0
        lateness = self._centred(self.is_later.astype(float))
        residuals = self._centred(values)
        residuals[np.abs(residuals) <= _ROUNDING * np.abs(values)] = 0
        scores = np.bincount(self.episodes, lateness * residuals)
        critical = -stdtrit(n_later_episodes - 1, self.delta / 2)
        if abs(scores.sum()) <= critical * np.hypot.reduce(np.abs(scores)):
            return 0.0
        return float(scores.sum() / (lateness @ lateness))

    def _centred(self, values: Floats) -> Floats:
        means = np.bincount(self.ages, values) / np.maximum(np.bincount(self.ages), 1)
        return np.asarray(values - means[self.ages])
