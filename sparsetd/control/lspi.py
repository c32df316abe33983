"""Least-squares policy iteration, LSPI (Lagoudakis and Parr, 2003).

Evaluate a policy by LSTDQ, replace it by the greedy policy of that Q, and repeat until it stands.
With function approximation the policies may cycle. Our own rule is then to keep the Q whose greedy
policy promised the least gain over the policy that was evaluated.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.policy import Policy
from sparsetd.control.q_fit import QFit
from sparsetd.control.state_actions import q_values
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import Diagnostic, FitError
from sparsetd.estimation.fixed_point import Hyperparameters, TdSolution, solve_td


@dataclass(frozen=True)
class _Improvement:
    """How the greedy policy of a solution differs from the policy that it evaluates."""

    solution: TdSolution
    changed_fraction: float
    """The fraction of the rows in whose next state the action changes."""
    advantage: float
    """The mean over the rows of Q(s′, new action) − Q(s′, old action)."""


def least_squares_policy_iteration(
    training: TrainingSet, logged: QFit, hyperparameters: Hyperparameters, tolerance: float = 0
) -> QFit:
    """Iterate until the action changes in no more than a fraction `tolerance` of the rows.

    It starts from the fit of the `logged` policy, which at γ = 1 is known to end its episodes.
    """
    data = training.data
    limits = training.task.representation.limits
    frequencies = _next_point_frequencies(training)
    solution = logged.model
    assert isinstance(solution, TdSolution)
    actions = training.constraint.greedy_actions(logged.q)
    iteration_of_policy = {hash(actions.tobytes()): 1}
    best: _Improvement | None = None
    best_iteration = 0
    for iteration in range(2, limits.lspi_iterations + 1):
        solution = _evaluate(training, actions, hyperparameters, solution.penalised_x, iteration)
        q = q_values(data, solution.weights)
        greedy_actions = training.constraint.greedy_actions(q)
        changed = np.flatnonzero(greedy_actions != actions)
        states = data.points.states[changed]
        advantages = q[states, greedy_actions[changed]] - q[states, actions[changed]]
        improvement = _Improvement(
            solution=solution,
            changed_fraction=float(frequencies[changed].sum()),
            advantage=float(frequencies[changed] @ advantages),
        )
        if improvement.changed_fraction <= tolerance:
            return QFit(q, solution)
        if best is None or improvement.advantage < best.advantage:
            best = improvement
            best_iteration = iteration
        actions = greedy_actions
        period = iteration - iteration_of_policy.setdefault(hash(actions.tobytes()), iteration)
        if period:
            return _unconverged_fit(training, best, f"cycles through {period} policies")
        if iteration - best_iteration >= limits.lspi_patience:
            break
    assert best is not None
    return _unconverged_fit(training, best, f"cycles without settling in {iteration} rounds")


def _next_point_frequencies(training: TrainingSet) -> Floats:
    """The fraction of the rows that continue to each decision point."""
    mdp = training.mdp
    points = training.data.points
    next_points = points.next[mdp.rows[mdp.continues]]
    return np.bincount(next_points, minlength=len(points)) / len(mdp.rows)


def _evaluate(
    training: TrainingSet,
    actions: Indices,
    hyperparameters: Hyperparameters,
    warm_start: Floats | None,
    iteration: int,
) -> TdSolution:
    """LSTDQ for the greedy policy that takes `actions`."""
    policy = Policy.deterministic(training.data, training.data.points, actions)
    try:
        return solve_td(LstdqProblem.of(training, policy), hyperparameters, warm_start=warm_start)
    except FitError as error:
        raise FitError(
            f"Policy iteration diverged in round {iteration}: the greedy policy has no finite "
            f"values. {error}"
        ) from None


def _unconverged_fit(training: TrainingSet, best: _Improvement, symptom: str) -> QFit:
    diagnostic = Diagnostic(
        "policy_cycle",
        f"Policy iteration {symptom}. The model is the one closest to agreeing with its own greedy "
        f"policy; they differ in {100 * best.changed_fraction:.2g}% of the visited states. If that "
        "is many, try a larger lambda or other features.",
    )
    return QFit(q_values(training.data, best.solution.weights), best.solution, [diagnostic])
