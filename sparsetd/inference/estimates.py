"""Asymptotically linear estimates (van der Vaart, 1998, chapter 25), and their t intervals.

The error of such an estimate is a sum of independent terms ψ, one for each cluster. So its variance
is Σψ², and the difference of two estimates from the same rows has the terms ψ₁ − ψ₂.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from sparsetd._utils.arrays import Floats
from sparsetd.estimation.problem import Problem
from sparsetd.statistics.groups import N_GROUPS, episode_groups

_ROUNDING_OF_ESTIMATE = 1e-12
_ROUNDING_OF_REWARDS = 1e-10
"""A standard error below these shares of the estimate, or of a typical reward, is rounding."""

_NORMAL_KURTOSIS = 3

_SKEWNESS_FACTOR = 2
"""With 1, intervals for Pareto rewards held in 87% of draws, and for a queue's cost in 89%."""

Method = Literal["mean_return", "kaplan_meier", "lstd", "backups", "fitted_values", "lstdq"]


@dataclass(frozen=True)
class ValueEstimate:
    """An estimate of a value, with its confidence interval at level 1 − `delta`.

    The interval may be shifted or widened for bias, so it need not be estimate ± t·standard_error.
    """

    estimate: float | None
    """The estimated value; None where the data cannot give one."""
    interval: tuple[float, float] | None = None
    """The low and the high end of the confidence interval at level 1 − `delta`."""
    reason: str | None = None
    """Why there is no estimate, or no interval."""
    standard_error: float | None = None
    """The standard deviation of the estimate between datasets like this one."""


@dataclass(frozen=True)
class SamplingError:
    """The terms of an estimate's error, and the spread of their sum."""

    influence: Floats = field(default_factory=lambda: np.empty(0))
    """ψ of each cluster."""
    unpaired: float = 0
    """The standard deviation of one more term, which no other estimate shares."""
    n_clusters: float = 0
    """G, the effective number of clusters."""
    standard_error: float = 0
    dof: float = 0
    """The degrees of freedom of Student's t."""
    skewness: float = 0
    """That of the estimate, where the interval is to allow for it."""

    @classmethod
    def of(cls, influence: Floats, n_clusters: float, unpaired: float = 0) -> SamplingError:
        """The error with these terms.

        The degrees of freedom are min(G − 1, 3·(Σψ²)²/Σψ⁴). The second is our own variant of
        Satterthwaite's (1946): about G for like clusters with normal ψ, and down to 3 where a few
        make up the variance, as with rare rewards.
        """
        terms = np.append(influence, unpaired)
        largest = float(np.abs(terms).max())
        if not largest:
            return cls(influence, unpaired, n_clusters)
        squares = (terms / largest) ** 2
        variance = float(squares.sum())
        dof = min(n_clusters - 1, _NORMAL_KURTOSIS * variance**2 / float(squares @ squares))
        return cls(influence, unpaired, n_clusters, largest * math.sqrt(variance), dof)

    def plus(self, standard_error: float) -> SamplingError:
        """With one more term, which no other estimate shares and which costs no freedom."""
        return replace(
            self,
            unpaired=math.hypot(self.unpaired, standard_error),
            standard_error=math.hypot(self.standard_error, standard_error),
        )

    def with_skewness(self) -> SamplingError:
        """The same error, with the skewness Σψ³/(Σψ²)^1.5 that its terms suggest.

        That of G normal terms is about √6/G, which is taken off. The rest is doubled, by our own
        rule: a sample understates a long tail, and most of all when its mean is furthest out.
        """
        if not self.standard_error:
            return self
        terms = self.influence / self.standard_error
        observed = float(terms**2 @ terms)
        excess = max(abs(observed) - math.sqrt(6) / self.n_clusters, 0)
        return replace(self, skewness=math.copysign(_SKEWNESS_FACTOR * excess, observed))

    def reach(self, delta: float) -> tuple[float, float]:
        """How far the interval at level 1 − `delta` reaches below its centre, and above.

        On the side of the skewness a, Student's quantile q gives way to that of Hall's (1992) cubic
        transformation, (3/a)·(1 − ∛(1 − a·(q + a/6))). Beyond the a that makes the root 0, at about
        3q, that formula turns back, so a is held there.
        """
        quantile = -float(stdtrit(self.dof, delta / 2))
        a = min(abs(self.skewness), 2 / (quantile + math.sqrt(quantile**2 + 2 / 3)))
        root = math.cbrt(max(1 - a * (quantile + a / 6), 0))
        short = self.standard_error * quantile
        long = self.standard_error * (quantile + a / 6) * (3 / (1 + root + root**2))
        return (short, long) if self.skewness > 0 else (long, short)

    @property
    def group_influence(self) -> Floats:
        """ψ summed over each group of episodes. Clusters that are groups stay as they are."""
        groups = episode_groups(np.arange(len(self.influence)))
        return np.bincount(groups, self.influence, N_GROUPS).astype(float, copy=False)

    def __sub__(self, other: SamplingError) -> SamplingError:
        """The error of a difference, paired by cluster so that common noise cancels."""
        if len(self.influence) == len(other.influence):
            influence = self.influence - other.influence
        else:
            influence = self.group_influence - other.group_influence
        n_clusters = min(self.n_clusters, other.n_clusters, len(influence))
        return self.of(influence, n_clusters, math.hypot(self.unpaired, other.unpaired))

    def minus_independent(self, other: SamplingError) -> SamplingError:
        """The error of a difference between estimates from different episodes.

        Variances add up and third cumulants subtract. The degrees of freedom are Welch's (1947),
        1/Σ(p²/dof), for p each estimate's share of the variance.
        """
        standard_error = math.hypot(self.standard_error, other.standard_error)
        if not (self.standard_error and other.standard_error):
            return SamplingError()
        ours = self.standard_error / standard_error
        theirs = other.standard_error / standard_error
        return SamplingError(
            unpaired=standard_error,
            n_clusters=self.n_clusters + other.n_clusters,
            standard_error=standard_error,
            dof=1 / (ours**4 / self.dof + theirs**4 / other.dof),
            skewness=self.skewness * ours**3 - other.skewness * theirs**3,
        )


@dataclass(frozen=True)
class LinearizedEstimate:
    """The value of a policy, or the difference of two values, or the reason why there is none."""

    estimate: float | None = None
    error: SamplingError = field(default_factory=SamplingError)
    reason: str | None = None
    """Why there is no estimate, or no interval."""
    support: float | None = None
    """The fraction of the policy's decisions that the data covers."""
    bias_correction: float = 0
    """How far the centre of the interval lies above the estimate."""
    margin_above: float = 0
    """What the interval adds to its upper end, for a bias of unknown size."""
    margin_below: float = 0
    method: Method = "lstdq"
    extrapolated: float | None = None
    """The share of the value that lies beyond the observed steps, where that is known."""

    def __sub__(self, other: LinearizedEstimate) -> LinearizedEstimate:
        if self.estimate is None:
            return LinearizedEstimate(reason=self.reason)
        if other.estimate is None:
            return LinearizedEstimate(reason=other.reason)
        return LinearizedEstimate(
            estimate=self.estimate - other.estimate,
            error=self.error - other.error,
            reason=self.reason or other.reason,
            bias_correction=self.bias_correction - other.bias_correction,
            margin_above=self.margin_above + other.margin_below,
            margin_below=self.margin_below + other.margin_above,
        )

    def coincides_with(self, other: LinearizedEstimate) -> bool:
        """Whether both are one estimate, noise and all, as for policies that never differ."""
        return (
            self.estimate is not None
            and self.estimate == other.estimate
            and (self is other or (self.reason is None and bool(self.error.influence.any())))
            and np.array_equal(self.error.influence, other.error.influence)
        )

    def with_interval(self, problem: Problem) -> ValueEstimate:
        """A t interval about the corrected estimate, extended to the estimate and by margins."""
        estimate = self.estimate
        if estimate is None or self.reason:
            return ValueEstimate(estimate, reason=self.reason)
        standard_error = self.error.standard_error
        typical_reward = problem.standardizer.reward_norm / math.sqrt(problem.statistics.n)
        rounding = max(_ROUNDING_OF_ESTIMATE * abs(estimate), _ROUNDING_OF_REWARDS * typical_reward)
        if standard_error <= rounding:
            reason = (
                "All episodes agree exactly, so the data cannot show how much others might differ."
            )
            return ValueEstimate(estimate, reason=reason)
        below, above = self.error.reach(problem.options.delta)
        centre = estimate + self.bias_correction
        lower = min(centre - below, estimate) - self.margin_below
        upper = max(centre + above, estimate) + self.margin_above
        return ValueEstimate(estimate, interval=(lower, upper), standard_error=standard_error)
