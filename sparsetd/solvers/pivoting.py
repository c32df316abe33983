"""Block principal pivoting: solve on the signed active set, swap every violator, repeat.

The L1-regularised fixed point is a linear complementarity problem (Johns, Painter-Wakefield and
Parr, 2010), and this is the method of Júdice and Pires (1994) for those. Where they fall back on
single pivots, this gives up: A + Aᵀ may be indefinite, and then single pivots can cycle too.

The linear solves need only be approximate. Each round corrects what the last one left, so the
rounds that find the active set also refine the weights.
"""

from typing import Protocol

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.systems.base import System
from sparsetd.systems.penalty import Penalty

TARGET_RESIDUAL = 2e-10
"""The residual that pivoting aims for: a fifth of `KKT_TOLERANCE`, to leave room for rounding."""

NEGLIGIBLE_VIOLATION = 1e-13
"""A correlation that exceeds its threshold by less is rounding, and brings no column in."""

_PATIENCE = 6
"""Rounds of swaps allowed without a new low in the number of violators, before it is a cycle."""

_MAX_ROUNDS = 200

_ENTERING_SHARE = 0.2
_MIN_ENTERING = 4
"""Without a ridge, the columns that enter in one round take at most this share of the rank that is
left. On a block that is nearly singular the weights swing widely, and pivoting cycles."""

_DIVERGED = 1e12
"""A residual above this is divergence, since that of x = 0 is about 1 at most."""

_ROUNDING = 1e-14
"""A residual this small, relative to the weights, cannot be reduced further."""

_MAX_STALLED_RESIDUAL = 1e-10
"""Where refinement stalls, a smaller residual is accepted, since it will still be certified."""

_INITIAL_DAMPING = 0.1
_MAX_PROXIMAL_STEPS = 30
_MAX_FAILED_STEPS = 4


class Workspace(Protocol):
    """The columns that a solver works on, with a way to solve on some of them."""

    system: System
    columns: Indices
    b: Floats

    def product(self, x: Floats) -> Floats:
        """A·x on `columns`."""

    def activate(self, active: Mask, ridge: Floats) -> Mask:
        """Prepare to solve on `active`; returns it less any columns that depend on the others."""

    def refine(self, x: Floats, residual: Floats) -> None:
        """Add about (A + diag(ridge))⁻¹·residual to the active part of `x`."""

    def increase_precision(self) -> bool:
        """Make `refine` exact from the next `activate` on. Returns False if it can do no better."""


def pivot(
    workspace: Workspace, b: Floats, penalty: Penalty, start: Floats, tolerance: float
) -> Floats | None:
    """The solution that pivoting reaches from `start`, or None if it cycles or diverges.

    It stops at a residual of `tolerance`, or above it where rounding allows no better.
    """
    iterate = _Iterate(workspace, b, penalty, start, tolerance)
    x = iterate.x
    fewest_swaps = len(x) + 1
    patience = _PATIENCE
    previous_norm = np.inf
    for round_number in range(_MAX_ROUNDS):
        n_swaps, residual = iterate.swap_violators()
        residual_norm = float(np.abs(residual).max(initial=0))
        refactor = True
        if n_swaps:
            patience = _PATIENCE if n_swaps < fewest_swaps else patience - 1
            fewest_swaps = min(fewest_swaps, n_swaps)
            previous_norm = np.inf
        elif residual_norm <= tolerance:
            return x
        elif residual_norm < 0.5 * previous_norm:  # Refinement is still converging.
            previous_norm = residual_norm
            refactor = round_number == 0
        elif residual_norm < _ROUNDING * np.linalg.norm(x) or not workspace.increase_precision():
            return x if residual_norm < _MAX_STALLED_RESIDUAL else None
        else:
            previous_norm = np.inf
        if patience < 0 or not residual_norm < _DIVERGED:
            return None
        if refactor:
            iterate.active = workspace.activate(iterate.active, penalty.l2)
            x *= iterate.active
        workspace.refine(x, residual)
    return None


def pivot_damped(
    workspace: Workspace, penalty: Penalty, start: Floats, tolerance: float
) -> Floats | None:
    """The proximal point method (Rockafellar, 1976), with each step solved by pivoting.

    A step adds the penalty damping·‖x − last x‖²/2. That makes it well posed, so this gets through
    the ties and nearly dependent columns on which plain pivoting cycles. The damping is divided by
    3 after a step that succeeds and multiplied by 6 after one that fails; that schedule is our own.
    """
    x = start
    damping = _INITIAL_DAMPING
    n_failures = 0
    for _ in range(_MAX_PROXIMAL_STEPS):
        damped = Penalty(l1=penalty.l1, l2=penalty.l2 + damping)
        next_x = pivot(workspace, workspace.b + damping * x, damped, x, tolerance / 2)
        if next_x is None:
            n_failures += 1
            if n_failures > _MAX_FAILED_STEPS:
                break
            damping *= 6
            continue
        # The proximal term is all that the step's conditions add to those of the real problem.
        if damping * np.abs(next_x - x).max() <= max(tolerance / 2, _ROUNDING):
            return next_x
        x = next_x
        damping /= 3
    return None


class _Iterate:
    """Weights `x`, updated in place, with their signed active set."""

    def __init__(
        self, workspace: Workspace, b: Floats, penalty: Penalty, start: Floats, tolerance: float
    ) -> None:
        self.x = start.copy()
        self.active: Mask = self.x != 0
        self._workspace = workspace
        self._b = b
        self._penalty = penalty
        self._subgradient = penalty.l1 * np.sign(self.x)
        """l1·sign: the net correlation that each active column must have."""
        self._entry_thresholds = penalty.l1 + max(tolerance, NEGLIGIBLE_VIOLATION)
        # At γ = 0 the problem is convex, so the order of entry cannot change the fit.
        self._rations_entries = workspace.system.symmetric and not penalty.l2.any()

    def swap_violators(self) -> tuple[int, Floats]:
        """Activate columns that correlate beyond their threshold; drop those of the wrong sign.

        Returns the number of swaps, and the residual of the equations of the new active set.
        """
        correlations = self._net_correlations()
        # On masks, p > q is p & ~q in one pass.
        entering = (np.abs(correlations) > self._entry_thresholds) > self.active
        leaving = self.x * self._subgradient < 0
        n_entering = np.count_nonzero(entering)
        n_leaving = np.count_nonzero(leaving)
        if n_entering > _MIN_ENTERING and self._rations_entries:
            self._keep_strongest(entering, correlations)
        if n_entering:
            l1 = self._penalty.l1[entering]
            self._subgradient[entering] = np.copysign(l1, correlations[entering])
            self.active |= entering
        if n_leaving:
            self.x[leaving] = 0
            self.active[leaving] = False
            correlations = self._net_correlations()
        return int(n_entering + n_leaving), (correlations - self._subgradient) * self.active

    def _keep_strongest(self, entering: Mask, correlations: Floats) -> None:
        """Unmark the weaker of `entering`, if all of them would bring the block near singular."""
        spare_rank = self._workspace.system.max_rank - np.count_nonzero(self.active)
        limit = max(int(_ENTERING_SHARE * spare_rank), _MIN_ENTERING)
        columns = entering.nonzero()[0]
        excess = np.abs(correlations[columns]) - self._entry_thresholds[columns]
        entering[columns[np.argsort(-excess, kind="stable")[limit:]]] = False

    def _net_correlations(self) -> Floats:
        return self._b - self._workspace.product(self.x) - self._penalty.l2 * self.x
