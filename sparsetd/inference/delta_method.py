"""The delta method for a policy's value, whether LSTD estimated V or Q.

The estimate is the mean of V over the E initial states, mᵀA⁻¹b for m their mean features. Row i
enters it with the importance weight ω_i = x_iᵀA⁻ᵀm. With δ the TD errors, cluster g then has the
influence

    ψ_g = Σ over its rows (ω·δ − mean ω·δ) + Σ over its initial states (V(s₀) − mean V(s₀)) / E

and Σψ_g² is the cluster-robust variance (Liang and Zeger, 1986). Residuals are smaller than errors,
so each δ is divided by √(1 − its leverage). That is HC2 (MacKinnon and White, 1985) for a table,
and nearer HC1 where the leverage is a mean. Each ψ_g is divided by √(1 − its share of the rows),
which is CR2 (Bell and McCaffrey, 2002) for a model with only a constant.
"""

import math
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, dense, reciprocal
from sparsetd.statistics.clusters import RowClusters

_NO_NOISE = 1e-10
"""A variance below this share of that of all rows is rounding."""


@dataclass(frozen=True)
class ClusterTotals:
    """The sums from which the influences follow. Each array has an entry for each cluster."""

    n_rows: Floats
    scores: Floats
    """Σ ω·δ, with δ corrected for its leverage."""
    n_initial: Floats
    initial_values: Floats
    """Σ V(s₀)."""
    squared_weights: Floats
    """Σ ω², or anything proportional to it: how much of the noise each cluster would bring."""
    unseen_error: float = 0
    """The standard error due to noise that the TD errors cannot show."""

    @classmethod
    def of_rows(
        cls,
        clusters: RowClusters,
        *,
        importance_weights: Floats,
        td_errors: Floats,
        leverage: Floats | float,
        fitted: Floats,
        rewards: Floats,
        is_initial: Mask,
        initial_values: Floats,
    ) -> ClusterTotals:
        """The totals of rows with these `fitted` V or Q, and V of those that are initial."""
        residual_shares = np.broadcast_to(1 - np.minimum(leverage, 1), td_errors.shape)
        corrected_errors = td_errors * np.sqrt(reciprocal(residual_shares))
        errors_by_cluster = clusters.error_matrix(corrected_errors, fitted, rewards)
        initial_clusters = clusters[np.flatnonzero(is_initial)]
        return cls(
            n_rows=clusters.sums(),
            scores=dense(errors_by_cluster @ importance_weights),
            n_initial=initial_clusters.sums(),
            initial_values=initial_clusters.sums(initial_values),
            squared_weights=clusters.sums(importance_weights**2),
            unseen_error=_unseen_error(corrected_errors, importance_weights, residual_shares == 0),
        )

    @property
    def estimate(self) -> float:
        return float(self.initial_values.sum() / self.n_initial.sum())

    @property
    def row_shares(self) -> Floats:
        return np.asarray(self.n_rows / self.n_rows.sum())

    @property
    def influence(self) -> Floats:
        """ψ of each cluster."""
        row_shares = self.row_shares
        from_rows = self.scores - row_shares * self.scores.sum()
        deviations = self.initial_values - self.n_initial * self.estimate
        from_initial_states = deviations / self.n_initial.sum()
        return np.asarray((from_rows + from_initial_states) * np.sqrt(reciprocal(1 - row_shares)))


def effective_count(sizes: Floats) -> float:
    """Kish's (1965) effective number of clusters of sizes w, (Σw)²/Σw²; ∞ if all are 0."""
    total = float(sizes.sum())
    if not total:
        return math.inf
    shares = sizes / total
    return 1 / float(shares @ shares)


def weighted_cluster_count(squared_weights: Floats) -> float:
    """How many clusters the estimate in effect rests on, but 2 at least, for a t interval's sake.

    Less 1, it is about the degrees of freedom of Bell and McCaffrey (2002): an action that was
    taken twice gives one, however many rows the other actions have.
    """
    return max(effective_count(squared_weights), 2)


def _unseen_error(td_errors: Floats, importance_weights: Floats, is_exact: Mask) -> float:
    """Our own allowance for rows whose TD errors are 0 whatever their noise.

    Rows of leverage 1 add σ·‖ω‖, for σ² the mean δ² of the others, weighted by ω². If those all
    agree, as a few may by chance, one more row is imagined with the noise of the rest of the data.
    """
    squared_weights = importance_weights**2
    squared_errors = td_errors**2
    free_weights = np.where(is_exact, 0, squared_weights)
    variance = float(free_weights @ squared_errors / (free_weights.sum() or 1))
    pooled_variance = float(squared_errors.sum() / max(int(np.count_nonzero(~is_exact)), 1))
    if variance < _NO_NOISE * pooled_variance:
        return math.sqrt(pooled_variance * squared_weights.sum() / effective_count(squared_weights))
    return math.sqrt(variance * float(squared_weights[is_exact].sum()))
