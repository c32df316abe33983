"""LSTD (Bradtke and Barto, 1996): the fixed point without a penalty, on all columns or on some."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.solvers.solution import Solution
from sparsetd.systems.base import System
from sparsetd.systems.penalty import kkt_residual


@dataclass(frozen=True)
class LstdSolution(Solution):
    """A solution of Ax = b on `columns`. Its residual covers only those equations."""

    columns: Indices
    rank: int | None
    """The rank of A on `columns`, where it is known."""
    dependent: Indices
    """The columns whose weights the data does not tell apart, where they are known."""


def solve_lstd(system: System, columns: Indices | None = None) -> LstdSolution:
    """Solve Ax = b on `columns`, by default all that take part, with all other weights 0.

    Where A is singular this is the limit of a vanishing ridge. The caller checks `certified`.
    """
    if columns is None:
        columns = system.standardizer.live
    x = np.zeros(len(system.b))
    if not len(columns):
        return LstdSolution(lam=0.0, x=x, residual=0.0, columns=columns, rank=0, dependent=columns)
    with np.errstate(all="ignore"):
        solution = system.solve_unpenalised(columns)
        x[columns] = solution.x
        residual = kkt_residual(np.abs(system.b - system.product(x))[columns], x)
    return LstdSolution(
        lam=0.0,
        x=x,
        residual=residual,
        columns=columns,
        rank=solution.rank,
        dependent=columns[solution.dependent],
    )
