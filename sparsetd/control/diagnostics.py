"""Warnings about a fit of action values, by rules of thumb of our own."""

from collections.abc import Iterator

import numpy as np

from sparsetd.control.decision_data import DecisionData
from sparsetd.control.learning import GreedyFit
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.revealing_columns import diagnose_revealing_columns
from sparsetd.errors import Diagnostic
from sparsetd.inference.diagnostics import diagnose_features, diagnose_range
from sparsetd.inference.policy_value import PolicyValue

_MAX_UNKNOWN_NEXT_ACTIONS = 0.2
"""Past this fraction, SARSA rests noticeably on the estimated behaviour policy."""


_MAX_SINGLE_ACTION_FRACTION = 0.5
"""Past this fraction of rows with one supported action, a learned policy mostly imitates."""


def diagnose_actions(
    problem: LstdqProblem, fit: GreedyFit, value: PolicyValue
) -> Iterator[Diagnostic]:
    """The warnings about the features, the range of Q, and the policy's value."""
    data = problem.training.data
    yield from diagnose_features(data.problem)
    yield from diagnose_range(problem, fit.q_fit.q[data.states.current, data.actions])
    yield from data.diagnostics
    if value.estimate is None or problem.options.policy == "optimal":
        yield from diagnose_revealing_columns(data)
    if value.estimate is None:
        yield Diagnostic("no_policy_value", f"The policy's value is unknown. {value.reason}")
    if value.difference and value.difference.interval and value.difference.interval[1] < 0:
        low, high = value.difference.interval
        yield Diagnostic(
            "worse_than_baseline",
            f"The data shows this policy to be worse than the baseline, by {-high:.3g} to "
            f"{-low:.3g}. Keep the baseline.",
        )
    if fit.is_cautious:
        yield Diagnostic(
            "cautious_policy",
            "The data does not show that optimising further would help, so the policy is one step "
            "of improvement on the logged one, and keeps to the usual actions unless another is "
            "clearly better. Its q are those of the logged policy.",
        )
    if problem.options.policy == "logged":
        yield from _diagnose_sarsa(data)
    if problem.options.policy == "optimal":
        yield from _diagnose_learned_policy(problem, value)


def _diagnose_sarsa(data: DecisionData) -> Iterator[Diagnostic]:
    unknown_fraction = np.mean(data.next_actions < 0)
    # A tabular state's own action frequencies are as good as its logged next actions.
    if unknown_fraction > _MAX_UNKNOWN_NEXT_ACTIONS and not data.states.tabular:
        yield Diagnostic(
            "next_actions_unknown",
            f"{unknown_fraction:.0%} of the rows have no next action, so the logged policy was "
            "estimated from the actions in like states. Upload whole episodes, or next_actions.",
        )


def _diagnose_learned_policy(problem: LstdqProblem, value: PolicyValue) -> Iterator[Diagnostic]:
    training = problem.training
    has_no_choice = training.constraint.n_supported_actions(training.mdp.pairs.states) < 2
    single_action_fraction = training.mdp.counts @ has_no_choice / training.data.n_rows
    if single_action_fraction > _MAX_SINGLE_ACTION_FRACTION:
        yield Diagnostic(
            "little_choice",
            f"In {single_action_fraction:.0%} of the visited states the data supports only one "
            "action, so the policy does there what the logged one mostly did.",
        )
    if (
        value.difference
        and value.difference.interval
        and value.difference.interval[0] <= 0 <= value.difference.interval[1]
    ):
        yield Diagnostic(
            "no_proven_gain",
            "Held-out episodes do not show that the learned policy is better than the baseline.",
        )
