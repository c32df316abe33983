"""The inverse of the active block of a matrix, kept up to date as columns come and go.

Everything here is the inverse of a partitioned matrix by its Schur complement S = H − GE⁻¹F:

    ⎡E  F⎤⁻¹   ⎡E⁻¹ + E⁻¹F·S⁻¹·GE⁻¹   −E⁻¹F·S⁻¹⎤
    ⎣G  H⎦   = ⎣−S⁻¹·GE⁻¹              S⁻¹     ⎦

Only NumPy's BLAS is called. SciPy ships another, and where calls alternate between the two, each
one's idle threads spin on the cores that the other needs.
"""

import numpy as np
from numpy.typing import DTypeLike

from sparsetd._utils.arrays import Floats, Indices, Mask, submatrix

_MAX_DIRECT_SIZE = 48
"""Larger blocks are inverted by halves, which turns the work into matrix products."""

_SMALLEST_PIVOT = 1e-11
"""Entries are of about unit size, so a smaller pivot means a column that depends on the others."""

_MIN_DEFERRED_SIZE = 100
"""From this size on, a pass over the inverse costs more than carrying its updates as factors."""

_MAX_PENDING_RANK = 160
"""The most updates that are carried as factors before they are applied in one product."""


class ActiveInverse:
    """(matrix + diag(ridge))⁻¹ on the rows and columns `members`, in that order.

    It is held as a dense part less leftᵀ·right, the low-rank updates that are still pending.
    """

    def __init__(self, matrix: Floats, ridge: Floats, dtype: DTypeLike = np.float64) -> None:
        self.matrix = matrix
        self.ridge = ridge
        self.members: Indices = np.empty(0, np.intp)
        self._dtype = dtype
        self._dense: Floats = np.empty((0, 0), dtype)
        self._updates: Floats = np.empty((2, _MAX_PENDING_RANK, 0), dtype)
        """The factors left and right, of which the first `_n_pending` rows are in use."""
        self._n_pending = 0

    def apply(self, vectors: Floats) -> Floats:
        """inverse·vectors, for a vector or a matrix with a row for each member."""
        size = len(self.members)
        vectors = vectors.astype(self._dtype, copy=False)
        result = self._dense[:size, :size] @ vectors
        if self._n_pending:
            left, right = self._updates[:, : self._n_pending, :size]
            result -= left.T @ (right @ vectors)
        return np.asarray(result)

    def add(self, entering: Indices) -> None:
        """Append `entering` to the members, but for those that would make the block singular."""
        if not len(entering):
            return
        old_size = len(self.members)
        members = np.concatenate([self.members, entering])
        size = len(members)
        new_rows = submatrix(self.matrix, entering, members).astype(self._dtype, copy=False)
        g = new_rows[:, :old_size]
        e_inverse_f = self.apply(submatrix(self.matrix, self.members, entering))
        schur = new_rows[:, old_size:] - g @ e_inverse_f if old_size else new_rows
        schur.flat[:: len(entering) + 1] += self.ridge[entering]
        try:
            schur_inverse = _invert(schur)
        except np.linalg.LinAlgError:
            if len(entering) > 1:  # Bisection finds the dependent columns.
                half = len(entering) // 2
                self.add(entering[:half])
                self.add(entering[half:])
            return
        self._reserve(size)
        dense = self._dense
        if old_size:
            g_e_inverse = g @ dense[:old_size, :old_size]
            if self._n_pending:
                left, right = self._updates[:, : self._n_pending, :old_size]
                g_e_inverse -= (g @ left.T) @ right
            minus_schur_inverse = -schur_inverse
            lower_left = minus_schur_inverse @ g_e_inverse
            dense[old_size:size, :old_size] = lower_left
            dense[:old_size, old_size:size] = e_inverse_f @ minus_schur_inverse
            self._subtract(e_inverse_f.T, lower_left)
            self._updates[:, : self._n_pending, old_size:size] = 0
        dense[old_size:size, old_size:size] = schur_inverse
        self.members = members

    def remove(self, leaving: Mask) -> None:
        """Drop the members marked in `leaving`. Raises LinAlgError if the rest is singular.

        With B the inverse and J those members, the new inverse is B − B[:, J]·B[J, J]⁻¹·B[J, :].
        """
        removed = leaving.nonzero()[0]
        old_size = len(leaving)
        size = old_size - len(removed)
        dense = self._dense[:old_size, :old_size]
        rows = dense[removed]
        columns = dense[:, removed].T
        if self._n_pending:
            left, right = self._updates[:, : self._n_pending, :old_size]
            rows -= left[:, removed].T @ right
            columns -= right[:, removed].T @ left
        self._subtract(columns, _invert(rows[:, removed]) @ rows)
        # The last members move into the holes, so the block stays compact.
        holes = removed[removed < size]
        moved = size + (~leaving[size:]).nonzero()[0]
        dense[holes] = dense[moved]
        dense[:size, holes] = dense[:size, moved]
        if self._n_pending:
            self._updates[:, : self._n_pending, holes] = self._updates[:, : self._n_pending, moved]
        members = self.members[:size].copy()
        members[holes] = self.members[moved]
        self.members = members

    def _subtract(self, left: Floats, right: Floats) -> None:
        """Take leftᵀ·right off the inverse: at once if it is small, else as a pending update."""
        rank, size = left.shape
        if size < _MIN_DEFERRED_SIZE or rank > _MAX_PENDING_RANK:
            self._subtract_from_dense(left, right)
            return
        if self._n_pending + rank > min(_MAX_PENDING_RANK, max(rank, size // 4)):
            self._subtract_from_dense(*self._updates[:, : self._n_pending, :size])
            self._n_pending = 0
        start = self._n_pending
        self._n_pending += rank
        self._updates[0, start : self._n_pending, :size] = left
        self._updates[1, start : self._n_pending, :size] = right

    def _subtract_from_dense(self, left: Floats, right: Floats) -> None:
        rank, size = left.shape
        # np.dot, unlike matmul, hands a product of one column and one row to BLAS too.
        multiply = np.dot if rank == 1 else np.matmul
        self._dense[:size, :size] -= multiply(left.T, right)

    def _reserve(self, size: int) -> None:
        """Make room for `size` members, and for half as many again so that copies are rare."""
        if size <= len(self._dense):
            return
        old_size = len(self.members)
        capacity = size + size // 2 + 16
        dense = np.empty((capacity, capacity), self._dtype)
        updates = np.empty((2, _MAX_PENDING_RANK, capacity), self._dtype)
        dense[:old_size, :old_size] = self._dense[:old_size, :old_size]
        updates[:, : self._n_pending, :old_size] = self._updates[:, : self._n_pending, :old_size]
        self._dense = dense
        self._updates = updates


def _invert(block: Floats) -> Floats:
    """block⁻¹. Raises LinAlgError if the block, or a leading part of it, is nearly singular."""
    if len(block) == 1 and abs(block.item()) > _SMALLEST_PIVOT:
        return 1 / block
    if len(block) <= _MAX_DIRECT_SIZE:
        inverse = np.linalg.inv(block)
        if not np.abs(inverse).max() < 1 / _SMALLEST_PIVOT:
            raise np.linalg.LinAlgError
        return inverse
    half = len(block) // 2
    inverse = np.empty_like(block)
    g = block[half:, :half]
    e_inverse = _invert(block[:half, :half])
    e_inverse_f = e_inverse @ block[:half, half:]
    schur_inverse = _invert(block[half:, half:] - g @ e_inverse_f)
    inverse[half:, half:] = schur_inverse
    minus_schur_inverse = np.negative(schur_inverse, out=schur_inverse)
    np.matmul(minus_schur_inverse, g @ e_inverse, out=inverse[half:, :half])
    np.matmul(e_inverse_f, minus_schur_inverse, out=inverse[:half, half:])
    np.subtract(e_inverse, e_inverse_f @ inverse[half:, :half], out=inverse[:half, :half])
    return inverse
