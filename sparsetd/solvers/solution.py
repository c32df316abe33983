"""What every solver returns."""

from dataclasses import dataclass

from sparsetd._utils.arrays import Floats
from sparsetd.systems.penalty import KKT_TOLERANCE


@dataclass(frozen=True)
class Solution:
    """Weights `x` in the system's coordinates, with their KKT `residual` at λ = `lam`."""

    lam: float
    x: Floats
    residual: float

    @property
    def certified(self) -> bool:
        """Whether the residual is small enough for `x` to be returned as the fixed point."""
        return self.residual <= KKT_TOLERANCE
