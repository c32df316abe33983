"""A policy's value beside its baseline's, with the paired difference of the two.

Pairing by cluster cancels the noise that both estimates share, as in a paired t test.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate, ValueEstimate
from sparsetd.inference.policy_value import PolicyValue, possible_value

_NO_DIFFERENCE = ValueEstimate(estimate=0.0, interval=(0.0, 0.0), standard_error=0.0)

_RANGE_TOLERANCE = 1e-6
"""An estimate may pass the range of possible returns by this relative amount, from rounding."""


@dataclass(frozen=True)
class PolicyEstimates:
    """The ways to estimate one policy's value."""

    off_policy: LinearizedEstimate
    """That of the off-policy evaluator."""
    by_state_values: LinearizedEstimate | None = None
    """For the logged policy, the estimate that takes no notice of actions. It takes precedence."""


def compare(problem: Problem, policy: PolicyEstimates, baseline: PolicyEstimates) -> PolicyValue:
    """Both values and their difference, each with an interval, as a model reports them."""
    if policy.by_state_values and baseline.by_state_values:
        value = possible_value(problem, policy.by_state_values)
        logged = PolicyValue.of(problem, policy.by_state_values)
        difference = _difference(problem, policy.by_state_values, policy.by_state_values)
        return replace(logged, support=1.0, baseline=value, difference=difference)

    ours = _reported(problem, policy)
    theirs = ours if baseline is policy else _reported(problem, baseline)
    difference = _difference(problem, ours.off_policy, theirs.off_policy)
    if policy.by_state_values or baseline.by_state_values:
        difference = _interval_hull(
            difference, _difference(problem, ours.reported, theirs.reported)
        )
    return replace(
        PolicyValue.of(problem, ours.reported),
        **vars(ours.value),
        support=ours.off_policy.support,
        baseline=theirs.value,
        difference=difference,
    )


@dataclass(frozen=True)
class _Reported:
    off_policy: LinearizedEstimate
    reported: LinearizedEstimate
    value: ValueEstimate
    """`reported` with its interval."""


def _reported(problem: Problem, policy: PolicyEstimates) -> _Reported:
    off_policy, value = _within_possible_range(problem, policy.off_policy)
    if policy.by_state_values is None:
        return _Reported(off_policy, off_policy, value)
    reported = policy.by_state_values
    return _Reported(off_policy, reported, possible_value(problem, reported))


def _difference(
    problem: Problem, policy: LinearizedEstimate, baseline: LinearizedEstimate
) -> ValueEstimate:
    if policy.coincides_with(baseline):
        return _NO_DIFFERENCE
    return (policy - baseline).with_interval(problem)


def _interval_hull(off_policy: ValueEstimate, reported: ValueEstimate) -> ValueEstimate:
    """The `reported` difference, with an interval that also covers the one `off_policy`.

    This rule is our own. The evaluator's value of the logged policy shares the other policy's
    bias, and a mean return has none, so either difference may be the better one.
    """
    if off_policy.estimate is None or reported.estimate is None:
        return off_policy
    if off_policy.interval is None:
        return replace(off_policy, estimate=reported.estimate)
    ends = [*(reported.interval or ()), *off_policy.interval, reported.estimate]
    return ValueEstimate(
        estimate=reported.estimate,
        interval=(min(ends), max(ends)),
        standard_error=reported.standard_error or off_policy.standard_error,
    )


def _within_possible_range(
    problem: Problem, policy: LinearizedEstimate
) -> tuple[LinearizedEstimate, ValueEstimate]:
    """The estimate, and the same with its interval, clipped to the returns that rewards allow.

    By our own rule, one that is incompatible with that range is withheld: the features fail.
    """
    value = policy.with_interval(problem)
    if value.estimate is None:
        return policy, value
    low, high = problem.statistics.returns.value_range(problem.options.gamma)
    max_reward = float(problem.statistics.rewards.largest[0])
    slack = _RANGE_TOLERANCE * (abs(value.estimate) + max_reward)
    lower, upper = value.interval or (value.estimate, value.estimate)
    standard_error = value.standard_error or 0

    misses_range = upper < low - slack or lower > high + slack
    covers_range = lower <= low and upper >= high
    is_possible = low - slack <= value.estimate <= high + slack
    is_uninformative = standard_error > high - low or (covers_range and not is_possible)
    if misses_range or is_uninformative:
        reason = (
            f"The evaluator puts the value at {value.estimate:.4g} ± {standard_error:.2g}, but "
            f"the rewards allow only {low:.4g} to {high:.4g}: the logged episodes cannot tell "
            "this policy's value. The policy itself may be good or bad. Log some episodes under it."
        )
        withheld = LinearizedEstimate(reason=reason, support=policy.support)
        return withheld, ValueEstimate(None, reason=reason)
    lower, estimate, upper = np.clip([lower, value.estimate, upper], low, high).tolist()
    interval = None if value.interval is None else (lower, upper)
    return replace(policy, estimate=estimate), replace(value, estimate=estimate, interval=interval)
