"""Following the piecewise-linear curve of solutions through its turning points.

The curve is that of the problem with right-hand side b + t·b_slope and thresholds
l1 + t·l1_slope, from a known solution at t = 1 to the wanted one at t = 0. With b_slope = 0 and
no ridge, it is the path of LARS-TD (Kolter and Ng, 2009).

Where A + Aᵀ is indefinite the curve folds back, so t cannot simply fall. At each breakpoint the
column that just entered or left must keep moving away from its boundary, which says whether t
falls or rises. That is the complementary pivoting rule of Lemke (1965).
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.solvers.workspaces import WorkingSet
from sparsetd.systems.penalty import Penalty

_REFRESH_INTERVAL = 200
"""Pivots between recomputations of the point, which keep rounding errors from adding up."""

_MIN_RELATIVE_RATE = 1e-9
"""A margin that shrinks more slowly than this, relative to the slopes, is taken to be level."""

_MIN_MARGIN = 1e-200
"""Margins are kept above 0, so that the ratio test can divide by them."""

_INTERIOR = 0.999
"""Inactive correlations start within this share of their thresholds, so none is on a boundary."""

_MAX_T = 1e6
"""A curve that rises beyond this t is taken to leave for infinity."""

_UPPER = 0
_LOWER = 1
"""The two sides of a column's margins."""


@dataclass
class HomotopyResult:
    """Where a curve ended, and the work that it took."""

    x: Floats | None = None
    """The solution at t = 0, or None if the curve did not get there."""
    n_pivots: int = 0
    passed_turning_point: bool = False


def follow_homotopy(
    working_set: WorkingSet, penalty: Penalty, start: Floats, l1_slope: Floats, max_pivots: int
) -> HomotopyResult:
    """Follow the curve that passes through `start` where the thresholds are l1 + `l1_slope`.

    `start` may be any point: b_slope is chosen to make it a solution at t = 1.
    """
    curve = _Curve(working_set, penalty, start, l1_slope)
    result = HomotopyResult()
    while result.n_pivots < max_pivots:
        result.n_pivots += 1
        if result.n_pivots % _REFRESH_INTERVAL == 0:
            curve.refresh(curve.inverse.members)
        direction = curve.orient()
        if direction > 0:
            result.passed_turning_point = True
        side, column, step = curve.ratio_test()
        if direction < 0 and step >= curve.t:
            result.x = curve.solution_at_zero()
            break
        curve.t += direction * step
        if not curve.t < _MAX_T:
            break
        try:
            curve.pivot(side, column, step)
        except np.linalg.LinAlgError:
            break
    return result


class _Curve:
    """A point of the curve, with the active set of the straight piece that it lies on.

    The piece ends where one of its margins reaches 0. An inactive column with net correlation c
    has the upper margin threshold − c and the lower margin threshold + c. An active column has
    the upper margin |x|. A margin that cannot end the piece is infinite.
    """

    def __init__(
        self, working_set: WorkingSet, penalty: Penalty, start: Floats, l1_slope: Floats
    ) -> None:
        self.t = 1.0
        self._working_set = working_set
        self._penalty = penalty
        self._l1_slope = l1_slope
        self._signs = np.sign(start) * (penalty.l1 > 0)

        thresholds = penalty.l1 + l1_slope
        correlations = working_set.b - working_set.product(start) - penalty.l2 * start
        interior = np.clip(correlations, -_INTERIOR * thresholds, _INTERIOR * thresholds)
        self._b_slope = np.where(start != 0, self._signs * thresholds, interior) - correlations
        self._min_rate = _MIN_RELATIVE_RATE * float(l1_slope.max() + np.abs(self._b_slope).max())

        self._last_pivot: tuple[int, int] | None = None
        """The side and column of the margin that the last pivot left at 0."""
        self._dependent: list[int] = []
        """Columns that reached their threshold but depend on the active ones, so cannot enter."""
        # Columns of A are held as rows; the active ones in the order of `inverse.members`.
        self._all_columns = np.ascontiguousarray(working_set.matrix.T)
        self._active_columns = np.empty_like(self._all_columns)
        self._rates, self._inverse_steps = np.empty((2, 2, len(start)))
        self._x = np.zeros(len(start))
        self.refresh(np.flatnonzero((start != 0) | (penalty.l1 == 0)))

    def refresh(self, active: Indices) -> None:
        """Compute the inverse, the weights and the margins at this t from scratch."""
        working_set = self._working_set
        self.inverse = working_set.new_inverse(self._penalty.l2)
        self.inverse.add(active)
        # Columns that depend on the others are not taken in.
        self._signs[np.setdiff1d(active, self.inverse.members)] = 0
        active = self.inverse.members
        self._active_columns[: len(active)] = self._all_columns[active]
        b = working_set.b + self.t * self._b_slope
        thresholds = self._penalty.l1 + self.t * self._l1_slope
        self._x[:] = 0
        self._x[active] = self.inverse.apply((b - thresholds * self._signs)[active])
        correlations = b - working_set.product(self._x)
        self._margins = np.stack([thresholds - correlations, thresholds + correlations])
        self._margins[_UPPER, active] = (self._x * self._signs)[active]
        self._margins[_LOWER, active] = np.inf
        self._margins[_UPPER, self._penalty.l1 == 0] = np.inf

    def orient(self) -> float:
        """The direction of t along this piece, 1 or −1, by Lemke's rule.

        It also sets the rate at which each margin shrinks in that direction.
        """
        active = self.inverse.members
        signs = self._signs[active]
        x_slope = self.inverse.apply(self._b_slope[active] - self._l1_slope[active] * signs)
        correlation_slope = self._b_slope - x_slope @ self._active_columns[: len(active)]
        rates = self._rates
        np.subtract(self._l1_slope, correlation_slope, out=rates[_UPPER])
        np.add(self._l1_slope, correlation_slope, out=rates[_LOWER])
        rates[_UPPER][active] = x_slope * signs
        rising = self._last_pivot is not None and rates[self._last_pivot] > 0
        direction = 1.0 if rising else -1.0
        rates *= -direction
        if self._dependent:
            rates[:, self._dependent] = 0
        return direction

    def ratio_test(self) -> tuple[int, int, float]:
        """The side and column of the margin that reaches 0 first, and how far off in t that is."""
        margins = self._margins
        inverse_steps = self._inverse_steps
        np.maximum(margins, _MIN_MARGIN, out=margins)
        np.subtract(self._rates, self._min_rate, out=inverse_steps)
        np.divide(inverse_steps, margins, out=inverse_steps)
        side, column = divmod(int(inverse_steps.argmax()), len(self._x))
        if inverse_steps[side, column] > 0:
            return side, column, margins[side, column] / self._rates[side, column]
        return side, column, np.inf

    def pivot(self, side: int, column: int, step: float) -> None:
        """Move the margins by `step`, to the breakpoint at which `column` enters or leaves.

        Raises LinAlgError if the block of the remaining columns is singular.
        """
        self._rates *= step
        self._margins -= self._rates
        if self._signs[column]:
            self._leave(column)
        else:
            self._enter(column, side)

    def solution_at_zero(self) -> Floats:
        """The weights where this piece meets t = 0."""
        self.t = 0
        self.refresh(self.inverse.members)
        return self._x

    def _enter(self, column: int, side: int) -> None:
        """Activate a column whose correlation has reached its threshold on `side`."""
        n_active = len(self.inverse.members)
        self.inverse.add(np.array([column]))
        if len(self.inverse.members) == n_active:
            self._dependent.append(column)
            return
        self._active_columns[n_active] = self._all_columns[column]
        self._signs[column] = 1 if side == _UPPER else -1
        self._margins[_UPPER, column] = 0
        self._margins[_LOWER, column] = np.inf
        self._last_pivot = (_UPPER, column)

    def _leave(self, column: int) -> None:
        """Drop a column whose weight has reached 0. Its correlation is then at its threshold."""
        leaving = self.inverse.members == column
        side = _LOWER if self._signs[column] < 0 else _UPPER
        # The inverse moves its last member into the hole, and the columns follow suit.
        self._active_columns[leaving.argmax()] = self._active_columns[len(leaving) - 1]
        self.inverse.remove(leaving)
        threshold = self._penalty.l1[column] + self.t * self._l1_slope[column]
        self._margins[:, column] = 2 * threshold
        self._margins[side, column] = 0
        self._signs[column] = 0
        self._last_pivot = (side, column)
        self._dependent = []
