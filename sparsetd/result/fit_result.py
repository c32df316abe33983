"""What a fit of state values or of action values hands over to be made into a `Model`."""

from dataclasses import dataclass, field

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import Diagnostic
from sparsetd.estimation.fixed_point import Hyperparameters
from sparsetd.inference.policy_value import PolicyValue
from sparsetd.options.fit import FitOptions
from sparsetd.predict.action_values import ActionValues
from sparsetd.result.model import Bounds
from sparsetd.selection.tuning import PathPoint


@dataclass(frozen=True)
class Covariance:
    """The sampling covariance of the weights on `columns`, as factorᵀ·factor."""

    columns: Indices = field(default_factory=lambda: np.empty(0, int))
    factor: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """It has no rows if the covariance is unknown."""


@dataclass(frozen=True)
class FitResult:
    options: FitOptions
    """With the defaults that depend on the data filled in."""
    hyperparameters: Hyperparameters
    state_weights: Floats
    """The weights of V on φ."""
    feature_weights: Floats
    """The weights that count as selected: a row for V or for each action, or none for a network."""
    stability: Floats | None
    """The share of the folds that selected each of those; None if λ was not chosen on folds."""
    kkt_residual: float | None
    path: list[PathPoint]
    policy_value: PolicyValue
    diagnostics: list[Diagnostic]
    bounds: Bounds | None = None
    """This and `covariance` are for state values."""
    covariance: Covariance = field(default_factory=Covariance)
    actions: ActionValues | None = None
