"""The published finite-sample bounds for LSTD and Elastic-Net-TD.

With probability 1 − δ, each bounds ‖v − f_ŵ‖_n, the root mean square error over the visited states,
by an approximation term that cannot be observed plus the estimation error computed here. The
constants V_max = max|r|/(1 − γ) and L = max|φ_j| are those of `ProblemScale`.
"""

import math
from dataclasses import dataclass
from typing import Any

from sparsetd.estimation.scale import ProblemScale

MIN_DELTA = 1e-12
"""The smallest δ that a user may ask for, at which a bound is largest."""


@dataclass(frozen=True)
class Comparator:
    """The weights w that Theorem 3.1 compares the fit with."""

    source: str
    """Either "lstd" or "lstd_on_selected"."""
    l1_norm: float
    l2_norm: float
    distance: float
    """‖f_w − f_ŵ‖_n."""

    def report(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "l1_norm": self.l1_norm,
            "l2_norm": self.l2_norm,
            "distance": self.distance,
        }


@dataclass(frozen=True)
class Theorem:
    """The ingredients of a fit's bound at any δ: Theorem 3.1 if λ > 0, else the LSTD theorem."""

    scale: ProblemScale
    lam: float
    alpha: float
    relax: float
    one_trajectory: bool
    """Whether the rows are one episode that terminates."""
    free_constant: bool
    """Whether a constant feature is left out of the penalty."""
    nu: float | None = None
    """For LSTD, ν: the smallest positive eigenvalue of ΦᵀΦ/n."""
    comparator: Comparator | None = None
    """For a penalised fit, the weights that it is compared with."""
    reason: str | None = None
    """Why there is no bound."""

    def estimation_error(self, delta: float) -> float | None:
        """The observable term of the bound; None if there is a `reason`."""
        if self.nu is not None:
            return _lstd_bound(self.scale, self.nu, delta)
        if self.comparator is not None:
            return _elastic_net_bound(self.scale, self.comparator, self.alpha, delta)
        return None

    def report(self, delta: float) -> dict[str, Any]:
        """The bound at level 1 − δ, with its ingredients and the standing of its assumptions."""
        scale = self.scale
        error = self.estimation_error(delta)
        discounted = scale.gamma < 1
        prescribed_lambda = scale.prescribed_lambda(delta) if discounted and self.lam else None
        return {
            "name": "elastic_net_td_theorem_3_1" if self.lam else "lstd_theorem_1",
            "estimation_error": error,
            "reason": self.reason,
            "vacuous": None if error is None else error >= scale.v_max,
            "assumptions": self._assumptions(delta),
            "n": scale.n,
            "k": scale.k,
            "gamma": scale.gamma,
            "r_max": scale.r_max,
            "v_max": scale.v_max if discounted else None,
            "feature_max": scale.feature_max,
            "nu": self.nu,
            "prescribed_lambda": prescribed_lambda,
            "comparator": self.comparator and self.comparator.report(),
        }

    def _assumptions(self, delta: float) -> list[dict[str, Any]]:
        """What the proof needs, which is more than the statement of Theorem 3.1 says."""
        discounted = self.scale.gamma < 1
        assumptions = [
            _assumption("discounted", discounted, "gamma is below 1."),
            _assumption(
                "one_trajectory",
                self.one_trajectory,
                "The rows form one trajectory whose last phi_next is 0.",
            ),
            _assumption(
                "state_reward",
                None,
                "The reward is a function of the state. Data cannot show this.",
            ),
        ]
        if not self.lam:
            return assumptions
        prescribed_lambda = self.scale.prescribed_lambda(delta) if discounted else math.inf
        return [
            *assumptions,
            _assumption("alpha_at_least_half", self.alpha >= 0.5, "alpha is at least 0.5."),
            _assumption(
                "prescribed_lambda",
                math.isclose(self.lam, prescribed_lambda),
                "lambda is the theorem's for this delta.",
            ),
            _assumption("no_relax", not self.relax, "The weights are not relaxed."),
            _assumption(
                "all_penalised", not self.free_constant, "No constant is left free of the penalty."
            ),
        ]


def _assumption(name: str, holds: bool | None, statement: str) -> dict[str, Any]:
    return {"name": name, "holds": holds, "statement": statement}


def _lstd_bound(scale: ProblemScale, nu: float, delta: float) -> float:
    """The estimation error in Theorem 1 of Lazaric, Ghavamzadeh and Munos (2012).

    γ·V_max·L/(1 − γ) · √(k/ν) · (√(8·log(2k/δ)/n) + 1/n)
    """
    noise_scale = scale.gamma * scale.v_max * scale.feature_max
    rate = 2 * scale.concentration_rate(delta) + 1 / scale.n
    return noise_scale / (1 - scale.gamma) * math.sqrt(scale.k / nu) * rate


def _elastic_net_bound(
    scale: ProblemScale, comparator: Comparator, alpha: float, delta: float
) -> float:
    """The estimation error in Theorem 3.1 of Kobayashi, for the comparator w.

        √(4γ·V_max·L)/(1 − γ) · [(2·log(2k/δ)/n)^¼ + 1/√(2n)] · √((2α + 1)‖w‖₁ + (1 − α)‖w‖₂²)

    The source is "Finite sample analysis of value function estimation via the Elastic Net". At
    α = 1 this is Theorem 1 of Ghavamzadeh, Lazaric, Munos and Hoffman (2011) for Lasso-TD.
    """
    noise_scale = scale.gamma * scale.v_max * scale.feature_max
    rate = math.sqrt(scale.concentration_rate(delta)) + 1 / math.sqrt(2 * scale.n)
    complexity = math.hypot(
        math.sqrt((2 * alpha + 1) * comparator.l1_norm), math.sqrt(1 - alpha) * comparator.l2_norm
    )
    return math.sqrt(4 * noise_scale) * rate * complexity / (1 - scale.gamma)
