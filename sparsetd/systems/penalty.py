"""The elastic-net penalty, and the one certificate that every solution is held to.

b − Ax holds the correlation of each feature with the TD errors. With c = b − Ax − l2·x, the net
correlation, x is a fixed point if it meets the KKT conditions

    c_j = l1_j·sign(x_j) where x_j ≠ 0,    |c_j| ≤ l1_j elsewhere.

These are the conditions of LARS-TD (Kolter and Ng, 2009) with the ridge of the elastic net (Zou
and Hastie, 2005). A is not symmetric, so there is no objective and no duality gap to check.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import EPSILON, Floats, Indices

KKT_TOLERANCE = 1e-9
"""The largest KKT residual of a result that is returned."""


@dataclass(frozen=True)
class Penalty:
    """Σ l1_j·|x_j| + Σ l2_j·x_j²/2. An unpenalised column has 0 in both `l1` and `l2`."""

    l1: Floats
    l2: Floats

    def times(self, lam: float | Floats) -> Penalty:
        """The penalty multiplied by `lam`."""
        return Penalty(l1=lam * self.l1, l2=lam * self.l2)

    def restricted_to(self, columns: Indices) -> Penalty:
        return Penalty(l1=self.l1[columns], l2=self.l2[columns])

    def violations(self, correlations: Floats, x: Floats) -> Floats:
        """By how much each column misses its KKT condition, given `correlations` = b − Ax.

        An inactive column with room to spare has a negative entry.
        """
        violations = np.abs(correlations) - self.l1
        active = x != 0
        weights = x[active]
        net_correlations = correlations[active] - self.l2[active] * weights
        violations[active] = np.abs(net_correlations - self.l1[active] * np.sign(weights))
        return violations


def kkt_residuals(violations: Floats, x: Floats) -> Floats:
    """The KKT residual of each row of `x`: its largest violation, but at least its rounding.

    Without that floor, the huge weights of a system with no solution could cancel to a residual
    that looks small.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rounding = EPSILON * np.sqrt(np.vecdot(x, x))
        residuals = np.maximum(violations.max(axis=-1, initial=0), rounding)
    return np.asarray(np.fmin(residuals, np.inf))  # NaN becomes infinite.


def kkt_residual(violations: Floats, x: Floats) -> float:
    """The KKT residual of a single `x`."""
    return float(kkt_residuals(violations, x))
