"""Means over episodes of which some are cut off, by Kaplan–Meier weights (Kaplan and Meier, 1958).

An episode that is cut off hands its weight to those that go on, so a leg weighs W = 1/(E·G), for G
its chance of being observed (Robins and Rotnitzky, 1992). Where too few go on, the weight is not
handed on, and the caller must say what the rest of that episode is worth.

For a quantity y of each leg, the mean of its sum over an episode is estimated by Σ W·y. Let a_j be
that mean from stage j on. Then an episode has the influence

    ψ = Σ over its legs W·(y + a_{j+1} if its weight goes on − a_j)

which allows for G having been estimated, and for survival gives Greenwood's variance.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, reciprocal
from sparsetd.statistics.follow_up import Legs


@dataclass(frozen=True)
class KaplanMeier:
    legs: Legs
    is_open_ended: Mask
    """The legs that are cut off with no others to stand for what follows them."""
    weights: Floats
    """W of each leg."""
    survival: Floats
    """Their sum in each stage, which is 1 in the first."""

    @classmethod
    def of(cls, legs: Legs, n_observed_steps: int, relative_weights: Floats | None) -> KaplanMeier:
        """Within a stage the weights are equal, or else proportional to `relative_weights`."""
        if relative_weights is None:
            relative_weights = np.ones(len(legs.stages))
        is_open_ended = legs.is_cut_off & (legs.ends >= n_observed_steps)
        totals = legs.stage_sums(relative_weights)
        passed_on = legs.stage_sums(relative_weights * (legs.goes_on & ~is_open_ended))
        survival = np.cumprod(np.append(1, (passed_on / totals)[:-1]))
        weights = relative_weights * (survival / totals)[legs.stages]
        return cls(legs, is_open_ended, weights, survival)

    def mean(self, values: Floats) -> float:
        """Σ W·y, where y is `values`."""
        return float(self.weights @ values)

    def influence(self, values: Floats) -> Floats:
        """ψ of each episode on the `mean` of `values`."""
        legs = self.legs
        stage_totals = legs.stage_sums(self.weights * values)
        still_to_come = stage_totals[::-1].cumsum()[::-1]
        means = np.append(still_to_come * reciprocal(self.survival), 0)
        passes_on = legs.goes_on & ~self.is_open_ended
        residuals = values + passes_on * means[1:][legs.stages] - means[legs.stages]
        return np.bincount(legs.episodes, self.weights * residuals).astype(float, copy=False)
