"""The choice among LSTDQ, LSPI, fitted Q iteration and neural fitted Q."""

from sparsetd.control.fitted_q import fitted_q_iteration
from sparsetd.control.lspi import least_squares_policy_iteration
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.neural_q import neural_fitted_q
from sparsetd.control.policy import Policy
from sparsetd.control.q_fit import QFit
from sparsetd.control.state_actions import q_values
from sparsetd.control.training_set import TrainingSet
from sparsetd.estimation.fixed_point import Hyperparameters, solve_td


def fit_q(
    training: TrainingSet,
    policy: Policy | None,
    hyperparameters: Hyperparameters,
    lspi_tolerance: float = 0,
    logged: QFit | None = None,
) -> QFit:
    """Fit Q of `policy` or, given None, of the best policy that the training set supports.

    LSPI needs `logged`, the fit of the logged policy, to start from.
    """
    options = training.data.problem.options
    if options.regressor == "mlp":
        return neural_fitted_q(training, policy)
    if options.iterates_values:
        solution = fitted_q_iteration(training, policy, hyperparameters)
        return QFit(q_values(training.data, solution.weights), solution)
    if policy is not None:
        return fit_by_lstdq(training, policy, hyperparameters)
    assert logged is not None
    return least_squares_policy_iteration(training, logged, hyperparameters, lspi_tolerance)


def fit_by_lstdq(training: TrainingSet, policy: Policy, hyperparameters: Hyperparameters) -> QFit:
    solution = solve_td(LstdqProblem.of(training, policy), hyperparameters)
    return QFit(q_values(training.data, solution.weights), solution)
