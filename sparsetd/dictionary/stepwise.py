"""Stepwise least squares (Efroymson, 1960), in which held-out clusters decide.

Let q be a column made orthogonal to those in the model, e the residuals, s = qᵀe, and s_g the part
of s from cluster g. When each cluster is predicted from the others, adding the column lowers the
squared error by about

    (s² − 2·Σs_g²) / qᵀq

The best of many columns gains that much by luck. So the 2 is replaced by the column's *charge*,
which grows as twice the logarithm of the number of its rivals (Foster and George, 1994). And Σs_g²
counts as no less than it would for independent errors of one variance, since rows in which a rare
outcome happens not to occur would seem to have no noise.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, reciprocal

_RIDGE = 1e-10
"""On columns of length 1. It stands in for a choice among collinear ones."""
_MIN_NEW_SHARE = 1e-5
"""A column with less of its variance outside the model's span would only add rounding."""
_MIN_GAIN = 1e-5
"""As a share of the target's variance. Less is not worth a feature, however certain it is."""
_DROP_CHARGE = 0.8
"""A column stays at this share of its charge, so that the search does not go round in circles."""


@dataclass(frozen=True)
class Regression:
    """The cross-products of centred columns Z and a target y, all of length 1."""

    gram: Floats
    """ZᵀZ."""
    target: Floats
    """Zᵀy."""
    meat: Floats
    """Σ s_g·s_gᵀ, for s_g = Z_gᵀe_g and e the residuals of the model that the search starts
    from."""
    variance: float
    """The mean of e², over the rows that have any weight."""

    @classmethod
    def of(
        cls, gram: Floats, products: Floats, scores: Floats, variance: float, target_norm: float
    ) -> Regression:
        """From those of columns and a target of any length. The s_g are the columns of `scores`."""
        scale = reciprocal(np.sqrt(gram.diagonal()))
        target_scale = 1 / (target_norm or 1)
        both_scales = np.outer(scale, scale)
        return cls(
            gram=gram * both_scales,
            target=products * scale * target_scale,
            meat=scores @ scores.T * both_scales * target_scale**2,
            variance=variance * target_scale**2,
        )

    def search(self, chosen: Mask, charges: Floats, max_chosen: int) -> Mask:
        """Drop and add one column at a time, from `chosen` on. Those with no charge stay."""
        chosen = chosen.copy()
        for _ in range(2 * len(chosen)):
            gains = self.gains(chosen, charges * np.where(chosen, _DROP_CHARGE, 1))
            losing = np.where(chosen & (charges > 0), gains, np.inf)
            winning = np.where(chosen, -np.inf, gains)
            if losing.min() <= 0:
                chosen[losing.argmin()] = False
            elif winning.max() > _MIN_GAIN and np.count_nonzero(chosen) < max_chosen:
                chosen[winning.argmax()] = True
            else:
                break
        return chosen

    def gains(self, chosen: Mask, charges: Floats) -> Floats:
        """The gain from each column, beside the other `chosen` ones."""
        inside = np.flatnonzero(chosen)
        inverse = np.linalg.inv(self.gram[np.ix_(inside, inside)] + _RIDGE * np.eye(len(inside)))
        # Column j holds the combination of Z that makes z_j orthogonal to the model's others.
        combinations = np.eye(len(chosen))
        combinations[inside] -= inverse @ self.gram[inside]
        combinations[np.ix_(inside, inside)] = inverse / inverse.diagonal()
        squares = (combinations * (self.gram @ combinations)).sum(axis=0)
        noise = (combinations * (self.meat @ combinations)).sum(axis=0)
        noise = np.maximum(noise, self.variance * squares)
        gains = ((self.target @ combinations) ** 2 - charges * noise) * reciprocal(squares)
        return np.asarray(np.where(squares > _MIN_NEW_SHARE, gains, -1))


def least_squares(columns: Floats, targets: Floats) -> Floats:
    """The weights of the rows of `columns`, which may be collinear, for a target or several."""
    return np.linalg.solve(ridged(columns @ columns.T), columns @ targets)


def ridged(gram: Floats) -> Floats:
    return np.asarray(gram + np.diag(_RIDGE * np.where(gram.diagonal() > 0, gram.diagonal(), 1)))
