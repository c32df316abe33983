"""One policy's value on one design, with the terms of its error and where the policy would lead."""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.control.decision_data import DecisionData
from sparsetd.inference.delta_method import ClusterTotals, effective_count, weighted_cluster_count
from sparsetd.inference.estimates import SamplingError


@dataclass(frozen=True)
class Measurement:
    """Each array has an entry for each of `rows`. A row has weight only if the policy agrees."""

    rows: Indices
    weights: Floats
    """h, the row's weight in the estimate."""
    td_errors: Floats
    leverage: Floats
    q: Floats
    initial_values: Floats
    """V, where the row is an initial one."""
    estimate: float
    exits: float
    """The discounted number of an episode's decisions that take an action which the data lacks."""
    n_decisions: float
    """That of all its decisions."""

    @property
    def support(self) -> float:
        return float(np.clip(1 - self.exits / self.n_decisions, 0, 1))

    @property
    def extrapolation(self) -> float:
        """Σ|h|/Σh, which is 1 if the estimate is an average of rows and not a difference."""
        total = float(self.weights.sum())
        return float(np.abs(self.weights).sum()) / total if total > 0 else math.inf

    def error(self, data: DecisionData) -> SamplingError:
        is_initial = data.is_initial[self.rows]
        totals = ClusterTotals.of_rows(
            data.clusters[self.rows],
            importance_weights=self.weights,
            td_errors=self.td_errors,
            leverage=self.leverage,
            fitted=self.q,
            rewards=data.rewards[self.rows],
            is_initial=is_initial,
            initial_values=self.initial_values[is_initial],
        )
        n_clusters = min(
            effective_count(totals.row_shares), weighted_cluster_count(totals.squared_weights)
        )
        return SamplingError.of(totals.influence, n_clusters, totals.unseen_error)
