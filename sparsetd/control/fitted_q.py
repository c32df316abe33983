"""Fitted Q iteration (Ernst, Geurts and Wehenkel, 2005) with a linear regressor.

Hold the targets y = r + γ·max_a′ Q(s′, a′) fixed, regress them on x(s, a), and repeat. For a given
policy the maximum is a mean over π, which is fitted Q evaluation. The iteration can diverge
(Tsitsiklis and Van Roy, 1996), and is then reported as such.

With tabular features the regression is the mean of each pair's targets. So is a sweep of Q-learning
with the step 1/t at a pair's t-th row, so the same loop is Q-learning in phases. As each phase
reuses the rows, it is value iteration on the empirical MDP (Kearns and Singh, 1999).
"""

import contextlib

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.policy import Policy
from sparsetd.control.state_actions import q_values
from sparsetd.control.training_set import TrainingSet
from sparsetd.errors import FitError
from sparsetd.estimation.fixed_point import Hyperparameters, TdSolution, solve_td
from sparsetd.solvers.path import PathSolver
from sparsetd.solvers.rescue import BRIEF_EFFORT, Rescue
from sparsetd.systems.penalty import KKT_TOLERANCE, kkt_residual

_MAX_ITERATIONS = 5000
_CONVERGED_RESIDUAL = KKT_TOLERANCE / 5
"""Iteration goes a little past what the certificate requires."""

_CHECK_INTERVAL = 10
_MIN_DECREASE = 1e-7
"""Progress is checked at that interval. A smaller relative fall of the residual may be rounding."""


_DIVERGENCE_FACTOR = 100
"""Q has diverged once it is this many times what the rewards could add up to."""

_PROXIMAL_RIDGE = 1e-8
"""Lets a singular XᵀX be factored. It applies to each step, so the fixed point is unbiased."""


def bellman_target_sums(training: TrainingSet, policy: Policy | None, q: Floats) -> Floats:
    """Σ (r + γ·V(s′)) over each pair's rows. V is the mean of Q under `policy`, or its maximum."""
    mdp = training.mdp
    if policy is None:
        transitions = mdp.transitions(training.data.points)
        values = training.constraint.max_q(q)
    else:
        transitions = mdp.transitions(policy.points)
        values = policy.expectation(q)
    next_values = transitions.data * values[transitions.col]
    next_value_sums = np.bincount(transitions.row, next_values, len(mdp.pairs))
    return np.asarray(mdp.reward_sums + training.data.gamma * next_value_sums)


def fitted_q_iteration(
    training: TrainingSet, policy: Policy | None, hyperparameters: Hyperparameters
) -> TdSolution:
    """Iterate from Q = 0 to a certified fixed point, for `policy` or else the greedy policy."""
    mdp = training.mdp
    standardizer = training.task.standardizer
    limits = training.task.representation.limits
    regression = _Regression(training, hyperparameters)
    max_reward = float(np.abs(mdp.reward_sums / mdp.counts).max())
    x: Floats = np.zeros(len(standardizer.scale))
    checked_residual = np.inf
    last_decrease = 0
    next_shortcut = _CHECK_INTERVAL
    for iteration in range(_MAX_ITERATIONS):
        q = q_values(training.data, standardizer.weights(x))
        _require_bounded(mdp, q, max_reward, iteration)
        regression.set_targets(bellman_target_sums(training, policy, q))
        residual = regression.residual(x)
        if residual <= _CONVERGED_RESIDUAL:
            return TdSolution(regression.system, x, residual)
        if iteration % _CHECK_INTERVAL == 0:
            if residual < (1 - _MIN_DECREASE) * checked_residual:
                last_decrease = iteration
            checked_residual = residual
            # Only a converging iteration may skip to its limit, lest divergence be hidden.
            is_converging = limits.is_contraction or last_decrease == iteration
            if is_converging and iteration >= next_shortcut:
                next_shortcut = 2 * iteration
                solution = _fixed_point_by_lstdq(training, policy, regression, q, x)
                if solution is not None:
                    return solution
            if iteration - last_decrease > limits.fitted_q_patience:
                break
        x = regression.refit(x)
    raise _divergence(iteration, f"cycles or keeps growing, at a residual of {residual:.1e}")


def _fixed_point_by_lstdq(
    training: TrainingSet, policy: Policy | None, regression: _Regression, q: Floats, x: Floats
) -> TdSolution | None:
    """Try to reach the iteration's limit at once, by a few steps of policy iteration from `q`.

    This shortcut is our own. A result counts only if a further regression would leave it as it is.
    Otherwise the regression gets its targets back, and None is returned.
    """
    original_b = regression.system.b
    max_greedy_steps = training.task.representation.limits.fitted_q_shortcut_steps
    with contextlib.suppress(FitError):
        for _ in range(max_greedy_steps if policy is None else 1):
            problem = LstdqProblem.of(training, policy or training.constraint.greedy_policy(q))
            solution = solve_td(problem, regression.hyperparameters, warm_start=x)
            x = solution.x
            q = q_values(training.data, solution.weights)
            regression.set_targets(bellman_target_sums(training, policy, q))
            residual = regression.residual(x)
            if residual <= KKT_TOLERANCE:
                return TdSolution(regression.system, x, residual)
    regression.system.b = original_b
    return None


class _Regression:
    """Least squares or the elastic net on fixed features X, for targets y that change."""

    def __init__(self, training: TrainingSet, hyperparameters: Hyperparameters) -> None:
        self.system = training.lstdq.system(None)
        self.hyperparameters = hyperparameters
        self._pairs = training.mdp.pairs
        unit_penalty = self.system.standardizer.penalty(hyperparameters.alpha)
        self._penalty = unit_penalty.times(hyperparameters.lam)
        if hyperparameters.lam:
            self._path_solver = PathSolver(self.system, hyperparameters.alpha)
        else:
            self._columns = training.lstdq.design.independent_columns()
            ridge = np.full(len(self._columns), _PROXIMAL_RIDGE)
            self._solve_gram = self.system.approximate_solver(self._columns, ridge)

    def set_targets(self, target_sums: Floats) -> None:
        """Set b = Xᵀy, from the sum of y over each pair's rows."""
        standardizer = self.system.standardizer
        feature_sums = self._pairs.feature_sums(target_sums)
        self.system.b = feature_sums * standardizer.scale / standardizer.reward_norm

    def residual(self, x: Floats) -> float:
        """The largest violation of the regression's optimality conditions at the weights `x`."""
        return kkt_residual(self._penalty.violations(self._gradient(x), x), x)

    def refit(self, x: Floats) -> Floats:
        """The weights for the present targets, found from a warm start at `x`."""
        return self._elastic_net(x) if self.hyperparameters.lam else self._least_squares(x)

    def _gradient(self, x: Floats) -> Floats:
        return self.system.b - self.system.product(x)

    def _least_squares(self, x: Floats) -> Floats:
        updated = x.copy()
        updated[self._columns] += self._solve_gram(self._gradient(x)[self._columns])
        return updated

    def _elastic_net(self, x: Floats) -> Floats:
        lam = self.hyperparameters.lam
        solution = self._path_solver.solve_from(lam, x)
        if solution is None:
            cold_solver = PathSolver(self.system, self.hyperparameters.alpha, Rescue(BRIEF_EFFORT))
            solution = next(cold_solver.solve([lam]), None)
        if solution is None:
            raise FitError(f"The regression has no solution at lambda = {lam:g}; use a larger one.")
        return solution.x


def _require_bounded(mdp: EmpiricalMdp, q: Floats, max_reward: float, iteration: int) -> None:
    """Raise if Q of a logged pair is far past max|r|·min(iteration, 1/(1 − γ)), or is NaN."""
    gamma = mdp.data.gamma
    horizon = min(iteration, 1 / (1 - gamma)) if gamma < 1 else iteration
    max_q = float(np.abs(q[mdp.pairs.states, mdp.pairs.actions]).max())
    if not max_q <= _DIVERGENCE_FACTOR * max_reward * horizon:
        raise _divergence(iteration, f"has grown to {max_q:.3g}, far past what rewards allow")


def _divergence(iteration: int, symptom: str) -> FitError:
    return FitError(
        f"Fitted Q diverged: after {iteration + 1} rounds the value {symptom}. Regression can feed "
        "on its own errors where next states are unlike the logged ones, and at gamma = 1 a policy "
        "may collect rewards for ever. Use a smaller gamma, a larger lambda, other features, or "
        "elastic_net_td."
    )
