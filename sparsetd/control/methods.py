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
) -> QFit:
    """Fit Q of `policy` or, given None, of the best policy that the training set supports."""
    options = training.data.problem.options
    if options.regressor == "mlp":
        return neural_fitted_q(training, policy)
    if options.iterates_values:
        solution = fitted_q_iteration(training, policy, hyperparameters)
    elif policy is not None:
        solution = solve_td(LstdqProblem.of(training, policy), hyperparameters)
    else:
        return least_squares_policy_iteration(training, hyperparameters, lspi_tolerance)
    return QFit(q_values(training.data, solution.weights), solution)
