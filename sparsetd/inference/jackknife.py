"""The delete-a-cluster jackknife's correction (Quenouille, 1956) for the O(k/n) bias of LSTD.

Leaving out cluster g changes A as well as b. With A_g its part of A, s_g its score and
z_g = A⁻¹s_g,

    x − x₍₋g₎ = (A − A_g)⁻¹s_g ≈ z_g + A⁻¹A_g·z_g

The z_g sum to 0, so the jackknife adds about A⁻¹·Σ A_g·z_g to x. That takes one pass over the rows
and one solve, instead of a refit for each cluster.
"""

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.solvers.lstd import LstdSolution
from sparsetd.statistics.group_sums import weighted_sum


def jackknife_bias_correction(sandwich: SandwichEstimator, lstd: LstdSolution) -> Floats:
    """A⁻¹·Σ c_g²·A_g·z_g, to be added to the LSTD solution; c_g is the small-sample correction.

    It is taken as 0 where k² < n, since noise of order 1/√n then exceeds the bias.
    """
    problem = sandwich.problem
    if len(lstd.columns) ** 2 < problem.statistics.n:
        return np.zeros(len(lstd.x))
    system = sandwich.system
    standardizer = system.standardizer
    scores = sandwich.scores
    if scores.are_by_episode(np.arange(len(lstd.x))) and len(lstd.columns) <= system.block_limit:
        influence = sandwich.episode_influence(lstd)
        labels = [batch.episodes.number for batch in problem.batches]
    else:
        influence = sandwich.influence(lstd.columns)
        labels = sandwich.group_sums.labels
    cluster_weights = standardizer.weights(influence.dfbeta)
    corrections = influence.small_sample_correction**2

    # Σ A_g·z_g = Σ φ·(V(s) − γV(s′)) over the rows, where each cluster has its own V.
    total = np.zeros((1, len(lstd.x) + 1))
    for batch, clusters in zip(problem.batches, labels, strict=True):
        differences, next_values = batch.values_by_group(cluster_weights, clusters, system.gamma)
        differences -= next_values
        differences *= corrections.take(clusters)
        total += weighted_sum(batch, differences)
    standardized_total = standardizer.products(total) / standardizer.reward_norm
    return np.asarray(sandwich.apply_bread(lstd, standardized_total[:, lstd.columns])[0])
