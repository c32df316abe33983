"""All that depends on whether Q is tabular or approximated, behind one interface.

`StateSpace.tabular` decides which it is. `tabular` and `function_approximation` hold the two sides.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.control.behaviour_partition import Partition
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.predict.support import Support

Covers = Callable[[Indices, Indices], Mask]
"""Given some states and an action for each, whether the data has that action in that cell."""


@dataclass(frozen=True)
class IterationLimits:
    """When LSPI and fitted Q iteration stop."""

    lspi_iterations: int
    lspi_patience: float
    """The iterations allowed without the greedy policy's advantage falling."""
    lspi_fold_tolerance: float
    """The fraction of rows in which the action of a fold's policy may still be changing."""
    fitted_q_patience: int
    """The iterations allowed without the residual falling."""
    fitted_q_shortcut_steps: int
    """The steps of policy iteration by which fitted Q may try to reach its limit at once."""
    is_contraction: bool
    """Whether a backup followed by the regression never moves two Q functions further apart."""


class Representation(ABC):
    """How Q is represented: by a value for each state and action, or by shared features."""

    limits: IterationLimits
    min_telling_rows: int
    """The fewest rows of an action that can speak for a whole cell."""

    @abstractmethod
    def empirical_mdp(self, data: DecisionData, rows: Indices) -> EmpiricalMdp:
        """The empirical MDP of `rows`, in which any state that they cannot value is absorbing."""

    @abstractmethod
    def is_deterministic(self, mdp: EmpiricalMdp) -> bool:
        """Whether the MDP of all the rows shows that one row of a pair tells its outcome."""

    @abstractmethod
    def partition(self, mdp: EmpiricalMdp) -> Partition:
        """The cells of like states, in which actions are counted."""

    @abstractmethod
    def estimable_part(self, policy: Policy, covers: Covers) -> Policy:
        """`policy` less the actions for which the model has no Q at all."""

    @abstractmethod
    def sparsify(self, probabilities: Floats, n_rows: int) -> Floats:
        """Rows of action probabilities, with few enough entries for LSTDQ to be affordable."""

    @abstractmethod
    def tie_delays(
        self, mdp: EmpiricalMdp, partition: Partition, support: Support, q: Floats
    ) -> Floats | None:
        """By cell and action, a cost that breaks ties of `q`; None if any tied action will do."""
