"""The sampling covariance of the weights of a finite horizon, by the delta method.

Step h of the backward induction solves Xᵀ(R + γX′x_{h−1} − Xx_h) = 0. With G = XᵀX and s_{g,h} the
part of that sum from group g, the group's influence is carried from step to step:

    z_{g,h} = G⁻¹·(s_{g,h} + γXᵀX′·z_{g,h−1})

It is taken around unpenalised regressions on the selected features, with no trace.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, reciprocal
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.statistics.clusters import n_group_clusters
from sparsetd.statistics.group_sums import GroupSums
from sparsetd.statistics.groups import MIN_GROUPS

_MIN_ROWS_PER_FEATURE = 4
_MAX_FEATURES = 2000
_RANK_TOLERANCE = 1e-11
_CONVERGED = 1e-4
"""Steps that change the weights and their influences by less than this share are not taken."""


def horizon_covariance_factor(problem: Problem, columns: Indices) -> Floats:
    """F such that Var(x) ≈ FᵀF in the centred system. Raises `FitError` if it is not estimable."""
    statistics = problem.statistics
    system = problem.centred_system
    standardizer = system.standardizer
    groups = GroupSums(problem.batches, statistics, n_group_clusters(statistics))
    max_columns = min(statistics.n / _MIN_ROWS_PER_FEATURE, _MAX_FEATURES)
    if len(groups.sizes) < MIN_GROUPS or not 0 < len(columns) <= max_columns:
        raise FitError("The rows are too few to measure the sampling error.")

    def scores(x: Floats, gamma: float) -> Floats:
        sums = groups.td_errors(standardizer.weights(x), gamma)
        return np.asarray(standardizer.products(sums)[:, columns] / standardizer.reward_norm)

    gram = system.gram(columns)
    inverse = np.linalg.pinv(gram, _RANK_TOLERANCE, hermitian=True)
    onward = gram - system.block(columns, columns)
    x = np.zeros(len(system.b))
    at_x = scores(x, 0)
    influence = np.zeros(at_x.shape)
    for _ in range(problem.options.horizon or 0):
        # s_h is the TD error of x_{h−1}, and then the change from V_{h−1}(s) to V_h(s).
        td_scores = scores(x, system.gamma)
        change = inverse @ td_scores.sum(axis=0)
        x[columns] += change
        at_previous_x = at_x
        at_x = scores(x, 0)
        previous = influence
        influence = (td_scores + at_x - at_previous_x + previous @ onward.T) @ inverse
        if _is_settled(change, x) and _is_settled(influence - previous, influence):
            break

    residual_shares = (1 - groups.sizes / statistics.n) * (1 - len(columns) / statistics.n)
    factor = np.zeros((len(influence), len(x)))
    factor[:, columns] = influence * np.sqrt(reciprocal(residual_shares))[:, None]
    return factor


def _is_settled(change: Floats, total: Floats) -> bool:
    return bool(np.linalg.norm(change) <= _CONVERGED * np.linalg.norm(total))
