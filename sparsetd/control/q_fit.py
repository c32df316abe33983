"""The result of fitting action values, by any method."""

from dataclasses import dataclass, field

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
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

    def selected_features(self, n_features: int) -> Mask:
        """The columns of x(s) that have a weight in any block. A network uses them all."""
        if isinstance(self.model, Network):
            return np.ones(n_features, bool)
        return np.asarray(self.model.x.reshape(-1, n_features).any(axis=0))
