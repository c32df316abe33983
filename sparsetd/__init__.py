"""Value functions from logged transitions, by LSTD, Lasso-TD and Elastic-Net-TD."""

from sparsetd.errors import Diagnostic, FitError, InputError
from sparsetd.fitting import fit
from sparsetd.model import Feature, Model
from sparsetd.options import FitOptions
from sparsetd.paths import TdPath, td_path
from sparsetd.selection.choice import PathPoint
from sparsetd.trust.policy_value import PolicyValue

__all__ = [
    "Diagnostic",
    "Feature",
    "FitError",
    "FitOptions",
    "InputError",
    "Model",
    "PathPoint",
    "PolicyValue",
    "TdPath",
    "fit",
    "td_path",
]
