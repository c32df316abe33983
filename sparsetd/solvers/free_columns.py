"""The weights of the columns that are free of the penalty, given those of the others."""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.solvers.solution import Solution
from sparsetd.systems.base import System
from sparsetd.systems.linear import solve_singular
from sparsetd.systems.penalty import kkt_residual


def refit_columns(system: System, x: Floats, columns: Indices) -> Floats:
    """`x` with the weights on `columns` replaced by those that solve their own equations."""
    refitted = x.copy()
    refitted[columns] = 0
    b = (system.b - system.product(refitted))[columns]
    metric = system.standardizer.lstd_metric[columns]
    with np.errstate(all="ignore"):
        refitted[columns] = solve_singular(system.block(columns, columns), b, metric).x
    return refitted


def share_among_collinear(system: System, solution: Solution, alpha: float) -> Solution:
    """Share weight among collinear free columns as LSTD does; a solver leaves some of them at 0.

    The residual is that of the equation in which they are all free. The caller checks `certified`.
    """
    if not len(system.redundant):
        return solution
    penalty = system.standardizer.penalty(alpha).times(solution.lam)

    def checked(x: Floats) -> Solution:
        violations = penalty.violations(system.b - system.product(x), x)
        return Solution(lam=solution.lam, x=x, residual=kkt_residual(violations, x))

    shared = checked(refit_columns(system, solution.x, system.standardizer.free))
    # Columns that are collinear in Φ need not be so in Φ′, and sharing then changes the TD errors.
    return shared if shared.certified else checked(solution.x)
