"""Marginalized importance weights (Xie, Ma and Wang, 2019), from the adjoint of LSTDQ.

A policy's value is mᵀA⁻¹b, for m the mean of x(s₀, a₀) over its initial decisions. With u = A⁻ᵀm
that is Σ ω(s, a)·r over the rows, where ω = x(s, a)·u. So ω estimates the policy's discounted
occupancy of a pair divided by the pair's count in the data, with no need for propensities. This is
minimax weight learning with linear features (Uehara, Huang and Jiang, 2020).
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.control.evaluation_system import EvaluationSystem
from sparsetd.errors import FitError

IMPROPER_POLICY = "The policy may never end an episode, so at gamma = 1 it has no value."

_MAX_HORIZONS = 1e3
"""Exact weights add up to at most the horizon. This many times more shows that A is singular."""


@dataclass(frozen=True)
class Occupancy:
    """Where a policy spends its discounted time, as the rows of an empirical MDP show it."""

    importance_weights: Floats
    """ω of each row."""
    by_point: Floats
    """d(s) = d₀(s) + γ·Σ ω over the rows that lead to s, at each decision point."""


def estimate_occupancy(system: EvaluationSystem, is_terminal_state: Mask) -> Occupancy:
    """The occupancy of the system's policy. No time is spent in a terminal state."""
    mdp = system.mdp
    data = mdp.data
    policy = system.policy
    points = policy.points
    initial_points = points.current[mdp.rows[data.is_initial[mdp.rows]]]
    initial_distribution = np.bincount(initial_points, minlength=len(points)) / len(initial_points)
    mean_features = policy.pairs.feature_sums(initial_distribution @ policy.pair_probabilities)
    pair_weights = mdp.pairs.q(system.solve_adjoint(mean_features))

    horizon = 1 / (1 - data.gamma) if data.gamma < 1 else len(mdp.rows)
    if not np.abs(pair_weights) @ mdp.counts < _MAX_HORIZONS * horizon:
        if data.gamma == 1:
            raise FitError(IMPROPER_POLICY)
        raise FitError("LSTD has no solution for this policy.")

    weights = pair_weights[mdp.pair_of_row]
    ongoing_weights = np.where(data.terminated[mdp.rows], 0, weights)
    inflow = np.bincount(points.next[mdp.rows], ongoing_weights, len(points))
    by_point = initial_distribution + data.gamma * inflow
    by_point[is_terminal_state[points.states]] = 0
    return Occupancy(importance_weights=weights, by_point=by_point)
