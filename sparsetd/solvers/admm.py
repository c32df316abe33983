"""ADMM for the Elastic-Net-TD fixed point.

It is the iteration of Kobayashi, "Finite sample analysis of value function estimation via the
Elastic Net", with the corrections that docs/methods.md lists. With S the soft threshold and h the
scaled dual variable (Boyd et al., 2011), the answer is z:

    w ← (A + ρI)⁻¹ (b + ρ(z − h))
    z ← S_l1(ρ(w + h)) / (l2 + ρ)
    h ← h + w − z
"""

from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.solvers.solution import Solution
from sparsetd.systems.base import Solve, System
from sparsetd.systems.penalty import Penalty, kkt_residual

_MAX_ITERATIONS = 50_000

_TOLERANCE = 1e-13
"""The KKT residual at which only rounding is left."""

_DIVERGED = 1e8
"""A residual above this is divergence, since that of x = 0 is about 1 at most."""

_MIN_IMPROVEMENT = 0.9
"""An iterate is progress if its residual is below this share of the best so far."""

_PATIENCE = 3000
_PATIENCE_ONCE_CERTIFIED = 200
"""Iterations allowed without progress; fewer when there is already an answer to return."""

_INITIAL_RHO = 0.1
_MIN_RHO = 1e-9
_MAX_RHO = 1e3

_RHO_INTERVAL = 50
"""Iterations between reviews of ρ, and between reports of progress."""

_MAX_RHO_CHANGES = 20
"""Each change costs a factorisation, and ADMM is known to converge only once ρ stays fixed."""


def solve_admm(
    system: System, unit_penalty: Penalty, lam: float, progress: Callable[[float], None]
) -> Solution:
    """The best iterate of ADMM at `lam`, where `unit_penalty` is the penalty at λ = 1.

    The caller checks `certified`, because ADMM may diverge if A + Aᵀ is indefinite.
    """
    penalty = unit_penalty.times(lam)
    admm = _Admm(system, penalty)
    x = admm.x
    best = Solution(lam=lam, x=x.copy(), residual=np.inf)
    best_iteration = 0
    for iteration in range(1, _MAX_ITERATIONS + 1):
        correlations = system.b - system.product(x)
        residual = kkt_residual(penalty.violations(correlations, x), x)
        if residual < _MIN_IMPROVEMENT * best.residual:
            best = Solution(lam=lam, x=x.copy(), residual=residual)
            best_iteration = iteration
        patience = _PATIENCE_ONCE_CERTIFIED if best.certified else _PATIENCE
        if residual <= _TOLERANCE or residual > _DIVERGED or iteration > best_iteration + patience:
            break
        w, previous_z = admm.step(correlations)
        if iteration % _RHO_INTERVAL == 0:
            share_of_digits = np.log(best.residual) / np.log(_TOLERANCE)
            progress(min(1.0, max(0.0, share_of_digits)))
            admm.balance_residuals(w, previous_z)
    return best


class _Admm:
    """The variables of ADMM. `x`, updated in place, is z on the live columns and 0 elsewhere."""

    def __init__(self, system: System, penalty: Penalty) -> None:
        self.x = np.zeros(len(system.b))
        self._system = system
        self._live = system.standardizer.live
        self._penalty = penalty.restricted_to(self._live)
        self._h = np.zeros(len(self._live))
        self._rho = _INITIAL_RHO
        self._n_rho_changes = 0
        self._solve: Solve | None = None

    def step(self, correlations: Floats) -> tuple[Floats, Floats]:
        """Do one iteration, given `correlations` = b − Ax. Returns the new w and the old z."""
        live = self._live
        rho = self._rho
        if self._solve is None:
            self._solve = self._system.approximate_solver(live, np.full(len(live), rho))
        previous_z = self.x[live]
        # Solved as a correction to z, so that an inexact solve does not move the fixed point.
        w = previous_z + self._solve(correlations[live] - rho * self._h)
        unshrunk = w + self._h
        magnitude = np.maximum(rho * np.abs(unshrunk) - self._penalty.l1, 0)
        z = np.sign(unshrunk) * magnitude / (self._penalty.l2 + rho)
        self._h += w - z
        self.x[live] = z
        return w, previous_z

    def balance_residuals(self, w: Floats, previous_z: Floats) -> None:
        """Rescale ρ if the relative primal and dual residuals of the last step are far apart.

        This is residual balancing (Boyd et al., 2011, section 3.4.1). The factor √(primal/dual)
        is applied if it is 3 or more either way, and capped at 10; those limits are our own.
        """
        z = self.x[self._live]
        primal = np.linalg.norm(w - z) / (np.linalg.norm(w) or 1)
        dual = np.linalg.norm(z - previous_z) / (np.linalg.norm(self._h) or 1)
        factor = float(np.clip(np.sqrt(primal / dual if dual else 1), 0.1, 10))
        if self._n_rho_changes >= _MAX_RHO_CHANGES or 1 / 3 < factor < 3:
            return
        if _MIN_RHO < self._rho * factor < _MAX_RHO:
            self._rho *= factor
            self._h /= factor
            self._n_rho_changes += 1
            self._solve = None
