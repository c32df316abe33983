"""The two kinds of `pivoting.Workspace`: a dense block of A on some columns, and all of A."""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.solvers.inverse import ActiveInverse
from sparsetd.systems.base import Solve, System

_RIDGE_BAND = 1.2
"""An inverse made for one ridge serves, with refinement, all ridges within this factor of it."""

_MAX_ALWAYS_EXACT = 48
"""Up to this many active columns, inverting afresh is cheaper than refining."""

_MIN_SINGLE_PRECISION_RIDGE = 1e-3
"""A larger mean ridge bounds the condition number, so a float32 inverse will do to refine with."""


class WorkingSet:
    """The columns that may become active soon, with their block of A in order of arrival."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.columns: Indices = np.empty(0, np.intp)
        self.b = system.b[:0]
        self._buffer: Floats = np.empty((0, 0))
        self.matrix: Floats = self._buffer
        """A on `columns`: the leading block of a buffer that has room to grow."""
        self._inverse: ActiveInverse | None = None
        self._inverse_is_exact = False
        self._exact_inverse_wanted = False

    def extend(self, new: Indices) -> None:
        """Append the columns `new`, forming only the entries of A that they add."""
        if not len(new):
            return
        old = self.columns
        old_size = len(old)
        size = old_size + len(new)
        if size > len(self._buffer):
            capacity = min(size + max(384, size // 2), len(self.system.b))
            self._buffer = np.empty((capacity, capacity))
            self._buffer[:old_size, :old_size] = self.matrix
        self.columns = np.concatenate([old, new])
        self._buffer[old_size:size, :size] = self.system.block(new, self.columns)
        if self.system.symmetric:
            self._buffer[:old_size, old_size:size] = self._buffer[old_size:size, :old_size].T
        elif old_size:
            self._buffer[:old_size, old_size:size] = self.system.block(old, new)
        self.matrix = self._buffer[:size, :size]
        self.b = self.system.b[self.columns]

    def new_inverse(self, ridge: Floats) -> ActiveInverse:
        """An inverse of `matrix` + diag(ridge) in double precision, with no members yet."""
        return ActiveInverse(self._buffer, ridge)

    def product(self, x: Floats) -> Floats:
        return np.asarray(self.matrix @ x)

    def activate(self, active: Mask, ridge: Floats) -> Mask:
        inverse = self._reused_inverse(active, ridge) or self._fresh_inverse(active, ridge)
        is_member = np.zeros(len(active), bool)
        is_member[inverse.members] = True
        entering = (active > is_member).nonzero()[0]  # On masks, p > q is p & ~q in one pass.
        if len(entering):
            inverse.add(entering)
            is_member[inverse.members] = True
        self._inverse = inverse
        return is_member

    def refine(self, x: Floats, residual: Floats) -> None:
        assert self._inverse is not None
        members = self._inverse.members
        x[members] += self._inverse.apply(residual[members])

    def increase_precision(self) -> bool:
        if self._inverse_is_exact:
            return False
        self._inverse = None
        self._exact_inverse_wanted = True
        return True

    def _fresh_inverse(self, active: Mask, ridge: Floats) -> ActiveInverse:
        """An inverse with no members: an approximate one where that is safe and saves time."""
        approximate = (
            not self._exact_inverse_wanted
            and int(np.count_nonzero(active)) > _MAX_ALWAYS_EXACT
            and _mean(ridge) > _MIN_SINGLE_PRECISION_RIDGE
        )
        self._inverse_is_exact = not approximate
        self._exact_inverse_wanted = False
        if not approximate:
            return self.new_inverse(ridge)
        # Made for a smaller ridge, just inside the band, it serves the next few λ of a path too.
        return ActiveInverse(self._buffer, ridge / _RIDGE_BAND**0.9, np.float32)

    def _reused_inverse(self, active: Mask, ridge: Floats) -> ActiveInverse | None:
        """The last inverse less the columns that have left, or None if a fresh one is better.

        That is so if the ridge has changed too much, or if most of the members are leaving.
        """
        inverse = self._inverse
        if inverse is None:
            return None
        old_size = len(inverse.ridge)
        old_ridge = _mean(inverse.ridge)
        new_ridge = _mean(ridge[:old_size])
        band = _RIDGE_BAND if len(inverse.members) > _MAX_ALWAYS_EXACT else 1
        leaving = ~active[inverse.members]
        n_leaving = np.count_nonzero(leaving)
        if not old_ridge / band <= new_ridge <= old_ridge * band or 2 * n_leaving > len(leaving):
            return None
        if old_size < len(ridge):  # The working set has grown since.
            added_ridge = ridge[old_size:] * (old_ridge / new_ridge if new_ridge else 1)
            inverse.ridge = np.concatenate([inverse.ridge, added_ridge])
            inverse.matrix = self._buffer
        if n_leaving:
            try:
                inverse.remove(leaving)
            except np.linalg.LinAlgError:
                return None
        self._inverse_is_exact = False
        return inverse


class WholeSystem:
    """Every column, for active sets too large for a dense block. The system does the solving."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.b = system.b
        self.columns: Indices = np.arange(len(system.b))
        self._active = self.columns[:0]
        self._solve: Solve = np.zeros_like

    def product(self, x: Floats) -> Floats:
        return self.system.product(x)

    def activate(self, active: Mask, ridge: Floats) -> Mask:
        self._active = active.nonzero()[0]
        self._solve = self.system.approximate_solver(self._active, ridge[self._active])
        return active

    def refine(self, x: Floats, residual: Floats) -> None:
        x[self._active] += self._solve(residual[self._active])

    def increase_precision(self) -> bool:
        return False


def _mean(ridge: Floats) -> float:
    """The mean, or 0 for no entries."""
    return float(ridge.sum()) / max(len(ridge), 1)
