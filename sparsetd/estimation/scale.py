"""The constants of a problem that the finite-sample theorems are stated in."""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import reciprocal
from sparsetd.estimation.problem import Problem


@dataclass(frozen=True)
class ProblemScale:
    """n, k, γ, R_max and L, in the notation of `sparsetd.inference.theorem`."""

    n: int
    k: int
    gamma: float
    r_max: float
    """R_max, the largest |r|."""
    feature_max: float
    """L, the largest |φ_j| in the coordinates where the penalty applies."""

    @property
    def v_max(self) -> float:
        """V_max = R_max/(1 − γ), which no value can exceed."""
        return self.r_max / (1 - self.gamma) if self.gamma < 1 else math.inf

    def concentration_rate(self, delta: float) -> float:
        """√(2·log(2k/δ)/n), from Azuma's inequality and a union bound over the k features."""
        return math.sqrt(2 * math.log(2 * self.k / delta) / self.n)

    def prescribed_lambda(self, delta: float) -> float:
        """λ = 2nγ·V_max·L·(2√(2·log(2k/δ)/n) + 1/n), which Kobayashi's Theorem 3.1 needs.

        The factor n is there because the loss is a sum.
        """
        noise_rate = 2 * self.concentration_rate(delta) + 1 / self.n
        return self.n * 2 * self.gamma * self.v_max * self.feature_max * noise_rate


def measure_scale(problem: Problem) -> ProblemScale:
    statistics = problem.statistics
    return ProblemScale(
        n=statistics.n,
        k=int(np.count_nonzero(problem.used)),
        gamma=problem.options.gamma,
        r_max=float(statistics.rewards.largest[0]),
        feature_max=_feature_max(problem),
    )


def _feature_max(problem: Problem) -> float:
    """The largest |φ_j| as the penalty sees it: scaled, and centred if a constant is free."""
    features = problem.statistics.features
    standardizer = problem.system.standardizer
    if len(standardizer.constants):
        largest = np.maximum(features.high - features.mean, features.mean - features.low)
        largest[standardizer.constants] = np.abs(standardizer.levels)
    else:
        largest = features.largest
    return float((largest * reciprocal(standardizer.unit))[standardizer.live].max(initial=0))
