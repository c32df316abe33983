"""The result of fitting action values, by any method."""

from dataclasses import dataclass, field

from sparsetd._utils.arrays import Floats
from sparsetd.errors import Diagnostic
from sparsetd.estimation.fixed_point import TdSolution
from sparsetd.predict.network import Network


@dataclass(frozen=True)
class QFit:
    """A fitted model of Q on the standardized features x(s), with its predictions."""

    q: Floats
    """Q(s, a), in a row for each state of the dataset and a column for each action."""
    model: TdSolution | Network
    diagnostics: list[Diagnostic] = field(default_factory=list)
