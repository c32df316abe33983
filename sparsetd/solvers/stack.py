"""Many small problems solved at once: each of several systems at each of several λ.

On a few dozen columns a NumPy call costs more than its arithmetic, so here one call takes a step
of every problem. Arrays have the axes (system, λ, column).

The step is block principal pivoting with Murty's (1974) single pivots as the safeguard (Júdice and
Pires, 1994). It follows no path, so it serves only where the fixed point is unique, and hence the
one that `PathSolver` would walk to. That is so if A + Aᵀ, with the ridge, is positive definite. If
it is semidefinite the solutions form a convex set (Cottle, Pang and Stone, 1992, section 3.1), and
it need be definite only on the columns that are at their thresholds. Other problems are declined.
"""

import functools
from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.solvers.pivoting import TARGET_RESIDUAL
from sparsetd.systems.base import System
from sparsetd.systems.linear import probe_vector, solve_or_nan
from sparsetd.systems.penalty import Penalty, kkt_residuals
from sparsetd.systems.tall import TallSystem

_MAX_COLUMNS = 300
"""With more, factoring each active block afresh gains little over updating an inverse."""

_MIN_EIGENVALUE = 1e-7
"""Nearer to singular, the certificate admits weights that differ by more than rounding."""

_EIGENVALUE_ROUNDING = 1e-12
"""A negative eigenvalue this small is a rounded 0, since the entries are of about unit size."""

_GUIDING_RIDGE = 1e-7
"""Keeps the blocks of a singular A regular while the active set is sought."""

_TIE_MARGIN = 1e-8
"""A correlation this near its threshold counts as being at it."""

_MAX_GAIN = 1e5
"""A block whose inverse magnifies a random vector by less is far from having a lower rank."""

_PATIENCE = 3
"""Rounds of block swaps allowed without a new low in the number of violators."""

_MAX_ROUNDS = 40
"""A few rounds are usual. After this many, walking the path is the cheaper way."""

_SIZE_STEP = 12
"""Active blocks are padded to a multiple of this size, and those of one size solved together."""


class SystemStack:
    """Tall systems with the same columns, as one array of matrices."""

    def __init__(self, systems: Sequence[System]) -> None:
        self._systems = systems
        k = len(systems[0].b)
        columns = np.arange(k)
        # An identity matrix after the last column is what pads an active block.
        self._padded = np.tile(np.eye(k + _SIZE_STEP), (len(systems), 1, 1))
        self._matrices = self._padded[:, :k, :k]
        self._matrices[:] = [system.block(columns, columns) for system in systems]
        self._symmetric = (self._matrices + self._matrices.mT)[:, None] / 2
        self._is_live = systems[0].standardizer.scale != 0
        self._b = np.array([[system.b] for system in systems])

    @classmethod
    def of(cls, systems: Sequence[System]) -> SystemStack | None:
        """The stack of `systems`; None unless they are tall and small."""
        is_tall = all(isinstance(system, TallSystem) for system in systems)
        return cls(systems) if is_tall and len(systems[0].b) <= _MAX_COLUMNS else None

    def solve(self, alpha: float, lambdas: Floats, start: Floats) -> tuple[Floats, Floats] | None:
        """The solutions at `lambdas`, which has a row for each system, and their KKT residuals.

        Pivoting begins at each system's row of `start`. Returns None if some solution may not be
        unique or is not found.
        """
        unit_penalties = [system.penalty(alpha) for system in self._systems]
        penalty = Penalty(
            l1=np.array([[each.l1] for each in unit_penalties]),
            l2=np.array([[each.l2] for each in unit_penalties]),
        ).times(lambdas[..., None])
        live = self._is_live
        least_ridge = penalty.l2.min(axis=1, keepdims=True)
        is_definite = self._needs_no_ridge or self._is_definite(live, least_ridge - _MIN_EIGENVALUE)
        guess: Floats | None = start[:, None]
        if not is_definite:
            if not self._is_definite(live, least_ridge + _EIGENVALUE_ROUNDING):
                return None
            guess = self._pivot(Penalty(penalty.l1, penalty.l2 + _GUIDING_RIDGE), start[:, None])
        x = None if guess is None else self._pivot(penalty, guess)
        if x is None:
            return None
        violations = penalty.violations(self._correlations(x), x)
        residuals = kkt_residuals(violations, x)
        if residuals.max() > TARGET_RESIDUAL:
            return None
        at_threshold = (violations > -_TIE_MARGIN) & live
        if is_definite or self._is_definite(at_threshold, penalty.l2 - _MIN_EIGENVALUE):
            return x, residuals
        return None

    def lstd(self, supports: Mask) -> tuple[Floats, Mask]:
        """LSTD on each of `supports`, and which of these are certified and of full rank."""
        sides = np.zeros((2, *supports.shape))
        sides[0] = self._b
        sides[1] = probe_vector(supports.shape[-1])
        with np.errstate(all="ignore"):
            x, probe_solutions = self._solve_on(supports, np.zeros(supports.shape), sides)
            residuals = kkt_residuals(np.abs(self._correlations(x)) * supports, x)
        is_regular = np.abs(probe_solutions).max(axis=-1) < _MAX_GAIN
        return x, is_regular & (residuals <= TARGET_RESIDUAL)

    def _correlations(self, x: Floats) -> Floats:
        """b − Ax."""
        return np.asarray(self._b - x @ self._matrices.mT)

    @functools.cached_property
    def _needs_no_ridge(self) -> bool:
        return self._is_definite(self._is_live, np.array(-_MIN_EIGENVALUE))

    def _is_definite(self, columns: Mask, ridge: Floats) -> bool:
        """Whether (A + Aᵀ)/2 + diag(ridge) is positive definite on `columns`, in every problem."""
        symmetric = self._symmetric * (columns[..., None] & columns[..., None, :])
        _diagonals(symmetric)[:] += np.where(columns, ridge, 1)
        try:
            np.linalg.cholesky(symmetric)
        except np.linalg.LinAlgError:
            return False
        return True

    def _pivot(self, penalty: Penalty, start: Floats) -> Floats | None:
        """Solve on the signed active sets and swap the violators, until none is left."""
        thresholds = penalty.l1 + TARGET_RESIDUAL
        correlations = self._correlations(start)
        entering_signs = np.sign(correlations) * (np.abs(correlations) > thresholds)
        signs = np.where(start != 0, np.sign(start), entering_signs)
        x = np.zeros(signs.shape)
        is_open = np.ones((*signs.shape[:2], 1), bool)
        fewest_swaps = np.full(is_open.shape, np.inf)
        n_stalls = np.zeros(is_open.shape, int)
        for _ in range(_MAX_ROUNDS):
            active = signs != 0
            subgradients = penalty.l1 * signs
            (solved,) = self._solve_on(active & is_open, penalty.l2, (self._b - subgradients)[None])
            np.copyto(x, solved, where=is_open)
            correlations = self._correlations(x)
            swaps = np.where(active, x * subgradients < 0, np.abs(correlations) > thresholds)
            n_swaps = swaps.sum(axis=-1, keepdims=True)
            is_open = n_swaps > 0
            if not is_open.any():
                return x
            n_stalls = (n_stalls + 1) * (n_swaps >= fewest_swaps) * is_open
            fewest_swaps = np.minimum(fewest_swaps, n_swaps)
            if n_stalls.max() > _PATIENCE:  # Those problems swap their first violator alone.
                swaps &= (n_stalls <= _PATIENCE) | (swaps.cumsum(axis=-1) == 1)
            np.copyto(signs, np.sign(correlations) * ~active, where=swaps)
        return None

    def _solve_on(self, active: Mask, ridge: Floats, sides: Floats) -> Floats:
        """(A + diag(ridge))⁻¹ on each `active` set, applied to each of `sides`; 0 elsewhere."""
        n_systems, n_lambdas, k = active.shape
        n_problems = n_systems * n_lambdas
        width = k + _SIZE_STEP
        sizes = active.sum(axis=-1).ravel()
        n_pads = -sizes % _SIZE_STEP
        padded_sizes = sizes + n_pads
        is_pad = np.arange(_SIZE_STEP) < n_pads[:, None]
        members = np.concatenate([active.reshape(n_problems, k), is_pad], axis=1)
        vectors = np.zeros((len(sides) + 1, n_systems, n_lambdas, width))
        vectors[0, ..., :k] = ridge
        vectors[1:, ..., :k] = sides
        vectors = vectors.reshape(len(vectors), -1)
        solutions = np.zeros((len(sides), n_problems * width))
        for size in set(padded_sizes.tolist()) - {0}:
            problems = (padded_sizes == size).nonzero()[0][:, None]
            columns = members[problems[:, 0]].nonzero()[1].reshape(-1, size)
            row_starts = (problems // n_lambdas * width + columns) * width
            blocks = self._padded.take(row_starts[:, :, None] + columns[:, None, :])
            places = problems * width + columns
            taken = vectors.take(places, axis=1)
            _diagonals(blocks)[:] += taken[0]
            solved = solve_or_nan(blocks, taken[1:].transpose(1, 2, 0))
            solutions[:, places] = solved.transpose(2, 0, 1)
        return solutions.reshape(-1, n_systems, n_lambdas, width)[..., :k]


def _diagonals(matrices: Floats) -> Floats:
    """A writable view of the diagonal of each matrix."""
    return np.asarray(np.einsum("...jj->...j", matrices))
