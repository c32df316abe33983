"""The mean value of the visited states, for one trajectory or loose transitions.

It is the plug-in estimate mᵀx, for m the mean of φ. A cluster's influence is that on x, plus its
share of the deviations of V from its mean.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, reciprocal
from sparsetd.errors import FitError
from sparsetd.inference.backups import BackupCompletion
from sparsetd.inference.completion import Completion, FittedWeights, LstdCompletion, require_stable
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.statistics.clusters import episodes_are_clusters


def mean_visited_value(
    sandwich: SandwichEstimator, fitted_weights: FittedWeights
) -> LinearizedEstimate:
    """The mean of the fit's own values is the estimate where no interval can be had."""
    try:
        if sandwich.problem.options.horizon:
            return _plug_in_estimate(sandwich, BackupCompletion.of(sandwich, fitted_weights))
        return _plug_in_estimate(sandwich, LstdCompletion.of(sandwich, fitted_weights))
    except FitError as error:
        fitted_mean = float(sandwich.problem.statistics.features.mean @ fitted_weights())
        return LinearizedEstimate(fitted_mean, reason=str(error), method="fitted_values")


def _plug_in_estimate(sandwich: SandwichEstimator, completion: Completion) -> LinearizedEstimate:
    problem = sandwich.problem
    statistics = problem.statistics
    columns = completion.weights.columns
    weights = np.zeros(statistics.k)
    weights[columns] = completion.weights.table[0]
    estimate = float(statistics.features.mean @ weights)

    gradient = np.zeros((len(completion.weights.table), len(columns) + 1))
    gradient[0] = np.append(statistics.features.mean[columns], 1)
    of_weights = completion.error(gradient)
    sizes, value_sums = _cluster_values(sandwich, weights)
    of_states = (value_sums - sizes * estimate) / statistics.n
    influence = of_weights.influence + of_states * np.sqrt(reciprocal(1 - sizes / statistics.n))
    error = SamplingError.of(influence, of_weights.n_clusters)
    require_stable(problem, of_weights.bias_correction, error.standard_error)
    return LinearizedEstimate(
        estimate,
        error.with_skewness(),
        bias_correction=of_weights.bias_correction,
        method="backups" if problem.options.horizon else "lstd",
    )


def _cluster_values(sandwich: SandwichEstimator, weights: Floats) -> tuple[Floats, Floats]:
    """The number of rows in each cluster, and the sum of their values."""
    problem = sandwich.problem
    if episodes_are_clusters(problem.statistics):
        clusters = sandwich.scores.clusters
        return clusters.sums(), clusters.sums(sandwich.scores.values(weights))
    state_sums = sandwich.scores.group_sums.states(first_only=False)
    return state_sums[:, -1], state_sums[:, :-1] @ weights
