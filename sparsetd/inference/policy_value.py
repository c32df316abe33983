"""The logged policy's value: the mean return from the population of first states.

Where every episode is complete it is the Monte Carlo estimate, and where some are cut off the
Kaplan–Meier estimate, of which that is a special case. Data with no first states has no returns to
average, so its value is the mean of V over the visited states.
"""

from dataclasses import dataclass, replace
from typing import Literal

from sparsetd.estimation.problem import Problem
from sparsetd.inference.censored_returns import kaplan_meier_estimate
from sparsetd.inference.completion import FittedWeights
from sparsetd.inference.estimates import LinearizedEstimate, Method, ValueEstimate
from sparsetd.inference.monte_carlo import mean_return, monte_carlo_estimate
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.inference.visited_states import mean_visited_value
from sparsetd.statistics.groups import MIN_GROUPS
from sparsetd.statistics.sufficient import SufficientStatistics


@dataclass(frozen=True)
class PolicyValue(ValueEstimate):
    """The mean value of a policy over a population of states."""

    over: Literal["first_states", "visited_states"] = "first_states"
    """The population: the episodes' first states, or all visited states if there are none."""
    mean_return: float | None = None
    """The mean discounted return of the logged episodes, where every one is complete."""
    baseline: ValueEstimate | None = None
    """For action values, the value of the policy that this one is compared with."""
    difference: ValueEstimate | None = None
    """For action values, the policy's value less the baseline's."""
    support: float | None = None
    """For action values, the share of the decisions that the policy would meet whose action the
    data has."""
    method: Method | None = None
    """The estimator behind `estimate`. None for a model of a release that did not record it."""
    extrapolated: float | None = None
    """The share of the logged policy's value that lies beyond the steps that were observed."""

    @classmethod
    def of(cls, problem: Problem, value: LinearizedEstimate) -> PolicyValue:
        """`value` with its interval, as a model reports it."""
        over_first_states = has_first_states(problem.statistics)
        return cls(
            **vars(possible_value(problem, value)),
            over="first_states" if over_first_states else "visited_states",
            mean_return=mean_return(problem),
            method=value.method,
            extrapolated=value.extrapolated,
        )


def possible_value(problem: Problem, value: LinearizedEstimate) -> ValueEstimate:
    """`value` with its interval, which stops at 0 if no reward lies on the other side of it."""
    found = value.with_interval(problem)
    if found.estimate is None or found.interval is None:
        return found
    rewards = problem.statistics.rewards
    lower, upper = found.interval
    if rewards.low[0] >= 0 and found.estimate >= 0:
        lower = max(lower, 0.0)
    if rewards.high[0] <= 0 and found.estimate <= 0:
        upper = min(upper, 0.0)
    return replace(found, interval=(lower, upper))


def has_first_states(statistics: SufficientStatistics) -> bool:
    """Whether the data samples first states. One trajectory, or loose transitions, do not."""
    n = statistics.n
    one_trajectory = statistics.n_episodes == 1
    loose_transitions = statistics.n_episodes == n and statistics.n_terminated != n
    return n == 1 or not (one_trajectory or loose_transitions)


def has_complete_episodes(statistics: SufficientStatistics) -> bool:
    """Whether the data samples first states, and follows each of them to its episode's end."""
    return has_first_states(statistics) and statistics.n_terminated == statistics.n_episodes


def too_few_first_states(statistics: SufficientStatistics) -> str | None:
    """Why the episodes are too few for any interval; None if they are enough."""
    n_episodes = statistics.n_episodes
    if n_episodes >= MIN_GROUPS or not has_first_states(statistics):
        return None
    return f"It takes {MIN_GROUPS} episodes to tell how they vary, and the data has {n_episodes}."


def logged_policy_value(
    sandwich: SandwichEstimator, fitted_weights: FittedWeights
) -> LinearizedEstimate:
    """The logged policy's value, up to the horizon of the problem's options if they have one."""
    problem = sandwich.problem
    if not has_first_states(problem.statistics):
        value = mean_visited_value(sandwich, fitted_weights)
        return _beyond_first_steps(problem, value) if _shows_first_steps_only(problem) else value
    reason = too_few_first_states(problem.statistics)
    mean = mean_return(problem)
    if mean is None:
        value = kaplan_meier_estimate(sandwich, fitted_weights)
        return replace(value, reason=reason or value.reason)
    if reason:
        return LinearizedEstimate(mean, reason=reason, method="mean_return", extrapolated=0.0)
    return monte_carlo_estimate(problem)


def _shows_first_steps_only(problem: Problem) -> bool:
    """Whether a log has one step of each episode, although the value counts later ones too."""
    reading = problem.layout.reading
    is_log = reading is not None and reading.kind == "log"
    statistics = problem.statistics
    return is_log and statistics.n == statistics.n_episodes and problem.options.equivalent_gamma > 0


def _beyond_first_steps(problem: Problem, value: LinearizedEstimate) -> LinearizedEstimate:
    """`value` without its interval, since one step cannot show whether later ones are like it."""
    observed = abs(float(problem.statistics.rewards.mean[0]))
    beyond = abs((value.estimate or 0) - float(problem.statistics.rewards.mean[0]))
    reason = (
        "No episode was followed for more than one step, so the value rests on later steps being "
        "like the first. The data can answer horizon 1."
    )
    return replace(value, reason=reason, extrapolated=beyond / (observed + beyond or 1))
