"""The Monte Carlo estimate of the logged policy's value (Sutton and Barto, 2018, section 5.1).

It is the mean discounted return of complete episodes, and rests on no model.
"""

import math
from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.statistics.follow_up import FollowUp, Legs


def mean_return(problem: Problem) -> float | None:
    """The mean discounted return of the episodes; None unless every one is complete.

    An episode is complete if it is terminated, or was observed up to the horizon.
    """
    statistics = problem.statistics
    options = problem.options
    if statistics.n_terminated != statistics.n_episodes and not (
        options.horizon and follow_up_of(problem).is_complete.all()
    ):
        return None
    return statistics.returns.total(options.gamma, options.horizon) / statistics.n_episodes


def follow_up_of(problem: Problem) -> FollowUp:
    return FollowUp.of(problem.batches, problem.options.gamma, problem.options.horizon)


def monte_carlo_estimate(problem: Problem, episodes: Indices | None = None) -> LinearizedEstimate:
    """The mean return of two or more complete `episodes`, by default all, with a mean's error."""
    returns = Legs.of(follow_up_of(problem)).rewards
    influence = np.zeros(len(returns))
    chosen = slice(None) if episodes is None else episodes
    returns = returns[chosen]
    n_episodes = len(returns)
    influence[chosen] = (returns - returns.mean()) / math.sqrt(n_episodes * (n_episodes - 1))
    error = SamplingError.of(influence, n_episodes).with_skewness()
    if problem.statistics.grouping.block:  # Other estimates' clusters are then no episodes.
        error = replace(error, influence=np.empty(0), unpaired=error.standard_error)
    estimate = mean_return(problem) if episodes is None else float(returns.mean())
    return LinearizedEstimate(estimate, error, method="mean_return", extrapolated=0.0)
