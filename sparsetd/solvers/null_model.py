"""The top of a regularization path, where only the columns free of the penalty have weights."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, reciprocal
from sparsetd.solvers.free_columns import refit_columns
from sparsetd.solvers.pivoting import NEGLIGIBLE_VIOLATION
from sparsetd.systems.base import System


@dataclass(frozen=True)
class NullModel:
    """The weights `x` that solve the equations of the free `columns`, with all others at 0."""

    columns: Indices
    x: Floats
    correlations: Floats
    """b − Ax."""

    @classmethod
    def of(cls, system: System) -> NullModel:
        columns = system.standardizer.constants[:1]
        x: Floats = np.zeros(len(system.b))
        correlations = system.b
        if len(system.standardizer.free_features):
            columns = np.setdiff1d(system.standardizer.free, system.redundant)
            x = refit_columns(system, x, columns)
            correlations = system.b - system.product(x)
            # Rounding, in the columns that the free ones span, must not set λ_max.
            correlations[system.redundant] = 0
            correlations[np.abs(correlations) < NEGLIGIBLE_VIOLATION] = 0
        elif len(columns):
            x[columns] = system.b[columns] * reciprocal(system.block(columns, columns)[0])
            correlations = system.b - system.product(x)
        return cls(columns=columns, x=x, correlations=correlations)

    def lambda_max(self, system: System, alpha: float) -> float:
        """λ_max, the smallest λ that gives this model; infinite for ridge."""
        if not alpha:
            return np.inf
        return float(np.max(np.abs(self.correlations) * reciprocal(system.penalty(alpha).l1)))
