"""The coordinates that solvers work in, and the way back to the user's units.

Columns and rewards are scaled to unit length, so a violation there is already the certificate's.
A nonzero constant column is *free*, that is unpenalised, in a standardized fit, and acts as the
intercept. The other columns are then centred, which is exact: the intercept takes up the
difference. Several constant columns act as one, and share its weight equally. The user may
set other columns free as well.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, reciprocal
from sparsetd.errors import InputError
from sparsetd.statistics.sufficient import SufficientStatistics
from sparsetd.systems.penalty import Penalty

_MIN_RELATIVE_REWARD_SCALE = 1e-3
"""Rewards are divided by their standard deviation, but by no less than this share of their root
mean square. Rewards that barely vary would otherwise ask for more digits than a float has."""

_INTERCEPT_ROUNDING = 1e-14
"""An intercept this close to 1 is set to 1, or its rounding would be multiplied by the shift."""

_MAX_UNPENALIZED = 2000
"""Their block of A is factored densely, once for each fold and each path."""

_ALL = slice(None)


@dataclass(frozen=True)
class Standardizer:
    """Column j of X is (φ_j − shift_j)·scale_j, and the system's rewards are r / reward_norm.

    Weights are called w in the user's units and x in these coordinates.
    """

    shift: Floats
    scale: Floats
    """0 for a column that takes no part, such as one that is zero throughout Φ."""
    unit: Floats
    """The penalty applies to unit_j·w_j. A free constant has its own size here."""
    reward_norm: float
    constants: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The free constant columns. The first stands for them all in the system."""
    levels: Floats = field(default_factory=lambda: np.empty(0))
    """The value of each of `constants`."""
    unpenalized: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The live columns that the user has set free."""

    @classmethod
    def published(cls, norms: Floats, reward_norm: float) -> Standardizer:
        """The coordinates of the equation as published: every weight is penalised, in raw units.

        `norms` are the lengths of the columns of Φ.
        """
        k = len(norms)
        return cls(
            shift=np.zeros(k),
            scale=reciprocal(norms),
            unit=np.ones(k),
            reward_norm=reward_norm or 1.0,
        )

    @classmethod
    def of(cls, statistics: SufficientStatistics, standardize: bool, used: Mask) -> Standardizer:
        """The coordinates of a fit on the `used` columns.

        With `standardize`, each weight is penalised in standard deviations of its column.
        """
        features = statistics.features
        sqrt_n = np.sqrt(statistics.n)
        reward_rms = float(statistics.rewards.rms[0])
        if not standardize:
            return cls.published(sqrt_n * features.rms * used, sqrt_n * reward_rms)
        unit = features.deviation * used
        varying = unit > 0
        constants = np.flatnonzero(features.constant & used)
        if not len(constants):
            return cls(
                shift=np.zeros(statistics.k),
                scale=reciprocal(sqrt_n * features.rms) * varying,
                unit=unit,
                reward_norm=(sqrt_n * reward_rms) or 1.0,
            )

        shift = features.mean * varying
        if statistics.sparse:
            # Centring fills a column, and only one that is over half full can be far from centred.
            shift[np.abs(shift) <= unit] = 0
        levels = features.low[constants]
        unit[constants[0]] = abs(levels[0])
        reward_deviation = float(statistics.rewards.deviation[0]) or reward_rms
        reward_scale = max(reward_deviation, _MIN_RELATIVE_REWARD_SCALE * reward_rms) or 1.0
        return cls(
            shift=shift,
            scale=reciprocal(sqrt_n * unit),
            unit=unit,
            reward_norm=sqrt_n * reward_scale,
            constants=constants,
            levels=levels,
        )

    def freeing(self, columns: Mask) -> Standardizer:
        """The same coordinates, with no penalty on `columns`."""
        unpenalized = np.flatnonzero(columns & (self.scale > 0))
        if len(unpenalized) > _MAX_UNPENALIZED:
            raise InputError(
                f"unpenalized would free {len(unpenalized):,} weights, and the limit is "
                f"{_MAX_UNPENALIZED:,}; list fewer columns or single labels, or use lstd."
            )
        return replace(self, unpenalized=unpenalized)

    @property
    def free(self) -> Indices:
        """The live columns with no penalty: the constant first, and then the others."""
        intercept = self.constants[:1]
        return np.concatenate([intercept, self.free_features])

    @property
    def free_features(self) -> Indices:
        """The free columns other than the constant."""
        if not len(self.unpenalized):
            return self.unpenalized
        return np.setdiff1d(self.unpenalized, self.constants)

    @property
    def live(self) -> Indices:
        """The columns that take part in the system."""
        return np.flatnonzero(self.scale)

    @property
    def ridge_factors(self) -> Floats:
        """The ridge on each column of X at λ = 1 and α = 0."""
        return self._penalty_factors(self.unpenalized) ** 2

    @property
    def lstd_metric(self) -> Floats:
        """The ridge whose vanishing picks one of many LSTD solutions. It spares only a constant."""
        return self._penalty_factors(self.constants) ** 2

    @property
    def to_penalty_units(self) -> Floats:
        """The factor that turns column j of X into (φ_j − shift_j) / unit_j."""
        return reciprocal(self.unit * self.scale)

    @property
    def intercept_weights(self) -> Floats:
        """Weights on `constants` that give 1 on any row of Φ."""
        return 1 / (self.levels * len(self.levels))

    def _penalty_factors(self, free: Indices) -> Floats:
        """The penalty applies to factor_j·x_j; the factor of `free` and of a free constant is 0."""
        factors = self.unit * self.scale
        factors[self.constants] = 0
        factors[free] = 0
        return factors

    def penalty(self, alpha: float, free: Indices | None = None) -> Penalty:
        """The elastic-net penalty on x at λ = 1, where `alpha` is the share of the L1 term.

        It spares a free constant and the columns `free`, by default those that are `unpenalized`.
        """
        factors = self._penalty_factors(self.unpenalized if free is None else free)
        return Penalty(l1=alpha * factors / self.reward_norm, l2=(1 - alpha) * factors**2)

    def columns(self, phi: Matrix) -> Matrix:
        """Standardize some rows of Φ or Φ′. Sparse rows stay sparse."""
        if sp.issparse(phi):
            return self.centred(sp.csr_array(phi, dtype=float)) @ sp.diags_array(self.scale)
        phi = dense(phi)
        if not len(self.constants):
            return phi * self.scale
        intercept = self._intercept(phi)
        if (intercept == 1).all():
            features = phi - self.shift
        else:
            features = phi - np.outer(intercept, self.shift)
        features[:, self.constants[0]] = intercept * self.levels[0]
        features *= self.scale
        return features

    def centred(self, phi: Matrix) -> Matrix:
        """Sparse rows less the shift, with the first constant column standing for them all."""
        if not len(self.constants):
            return phi
        drop_constants = np.ones(len(self.shift))
        drop_constants[self.constants] = 0
        offsets = -self.shift
        offsets[self.constants[0]] = self.levels[0]
        row_offsets = sp.csr_array(self._intercept(phi)[:, None]) @ sp.csr_array([offsets])
        return phi @ sp.diags_array(drop_constants) + row_offsets

    def _intercept(self, phi: Matrix) -> Floats:
        """The intercept's feature in each row: 1 throughout Φ, but not always in Φ′."""
        intercept = dense(phi[:, self.constants]) @ self.intercept_weights
        intercept[np.abs(intercept - 1) < _INTERCEPT_ROUNDING] = 1
        return np.asarray(intercept)

    def products(self, sums: Floats, columns: Indices | slice = _ALL) -> Floats:
        """Xᵀv on `columns` from [Φᵀv on them, Σv], for a vector or for each row of `sums`."""
        centred_sums = sums[..., :-1]
        if self.shift.any():
            centred_sums = centred_sums - sums[..., -1:] * self.shift[columns]
        return centred_sums * self.scale[columns]

    def from_weights(self, weights: Floats) -> Floats:
        """The x that gives the same values as `weights`, which are in the user's units."""
        if len(self.constants):
            intercept = weights[self.constants] @ self.levels + weights @ self.shift
            weights = weights.copy()
            weights[self.constants[0]] = intercept / self.levels[0]
        return weights * reciprocal(self.scale * self.reward_norm)

    def weights(self, x: Floats) -> Floats:
        """The weights in the user's units, for a vector or for each row of `x`."""
        weights = x * (self.scale * self.reward_norm)
        if len(self.constants):
            intercept = weights[..., self.constants[0]] * self.levels[0] - weights @ self.shift
            weights[..., self.constants] = np.multiply.outer(intercept, self.intercept_weights)
        weights += 0.0  # No negative zeros.
        return weights

    def selected(self, x: Floats) -> Mask:
        """Which columns `x`, or each row of it, selects. The free ones count whatever they hold."""
        selected: Mask = x != 0
        selected[..., self.constants[:1]] = True
        selected[..., self.unpenalized] = True
        return selected

    def support(self, x: Floats) -> Indices:
        """The indices of the columns that `x` selects."""
        return self.selected(x).nonzero()[0]
