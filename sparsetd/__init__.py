"""Value functions from logged transitions, by LSTD, Lasso-TD and Elastic-Net-TD."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsetd.api.fit import fit
    from sparsetd.api.model import Model
    from sparsetd.api.saved_model import SavedModel, load
    from sparsetd.api.tables import read_table
    from sparsetd.client.client import Client
    from sparsetd.client.errors import ServiceError
    from sparsetd.errors import Diagnostic, FitError, InputError
    from sparsetd.fitting.path import TdPath, td_path
    from sparsetd.inference.policy_value import PolicyValue
    from sparsetd.options.fit import FitOptions
    from sparsetd.predict.predictor import Predictor
    from sparsetd.readers.hdf5 import load_d3rlpy, load_minari
    from sparsetd.result.model import Feature
    from sparsetd.selection.tuning import PathPoint

# A module is imported on first use, so that the command line need not wait for SciPy, nor a fit
# for Arrow and the HTTP client.
_MODULES = {
    "Client": "client.client",
    "Diagnostic": "errors",
    "Feature": "result.model",
    "FitError": "errors",
    "FitOptions": "options.fit",
    "InputError": "errors",
    "Model": "api.model",
    "PathPoint": "selection.tuning",
    "PolicyValue": "inference.policy_value",
    "Predictor": "predict.predictor",
    "SavedModel": "api.saved_model",
    "ServiceError": "client.errors",
    "TdPath": "fitting.path",
    "fit": "api.fit",
    "load": "api.saved_model",
    "load_d3rlpy": "readers.hdf5",
    "load_minari": "readers.hdf5",
    "read_table": "api.tables",
    "td_path": "fitting.path",
}

__all__ = [
    "Client",
    "Diagnostic",
    "Feature",
    "FitError",
    "FitOptions",
    "InputError",
    "Model",
    "PathPoint",
    "PolicyValue",
    "Predictor",
    "SavedModel",
    "ServiceError",
    "TdPath",
    "fit",
    "load",
    "load_d3rlpy",
    "load_minari",
    "read_table",
    "td_path",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sparsetd' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"sparsetd.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
