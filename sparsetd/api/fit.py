"""`fit`: from a table or arrays, and options, to a model."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from sparsetd._utils.keywords import require_known, with_signature
from sparsetd.api import signatures
from sparsetd.api.inputs import holds_transition_arrays, is_episode_file, is_table
from sparsetd.api.model import Model
from sparsetd.api.tables import read_table
from sparsetd.data.layout import Data
from sparsetd.errors import InputError
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.fitting.fit import fit_problem
from sparsetd.options.fit import FitOptions
from sparsetd.predict.predictor import Predictor
from sparsetd.predict.value_function import ValueFunction
from sparsetd.readers.arrays import FIELDS, read_arrays
from sparsetd.readers.tables.options import TableOptions

_FIT_NAMES = (*FitOptions.model_fields, "lambda")
_TABLE_NAMES = tuple(TableOptions.model_fields)
_POLICY_OPTIONS = ("policy", "baseline")


@with_signature(signatures.fit)
def fit(data: Any = None, phi_next: Any = None, rewards: Any = None, **options: Any) -> Model:
    """Fit a value function in this process, as `POST /datasets` and `POST /fit` would.

    `data` is a data frame or the path of a table, with the options of a table; or what
    `read_table` returned; or a Minari or d3rlpy path. Or else give the arrays of an upload: by
    name, as a dict, or as `phi, phi_next, rewards`.

    With a table, `episode` and `terminated` name columns, and `features` and `ignore` choose the
    columns that are read. A `policy` or a `baseline` may be a model.

    Raises `InputError` for bad input, and `FitError` where no certified solution is found.
    """
    arguments = _given(options | {"phi_next": phi_next, "rewards": rewards})
    if is_episode_file(data):
        from sparsetd.readers.hdf5 import load_episodes  # Slow to import.

        data = load_episodes(data)
    if holds_transition_arrays(data):
        arguments = _given(dict(data)) | arguments
        data = None

    if isinstance(data, Data):
        advice = "does not apply to a table that has been read; give its roles to read_table"
        _refuse_names(arguments, (*FIELDS, *_TABLE_NAMES), allowed=_FIT_NAMES, advice=advice)
        fit_options, models = _parse_options(arguments, other_names=())
    elif is_table(data) and phi_next is None:
        fit_options, models = _parse_options(arguments, other_names=_TABLE_NAMES)
        data = read_table(data, **_pick(arguments, _TABLE_NAMES))
    else:
        advice = "says how to read a table, but the data is arrays; leave it out, or give a table"
        _refuse_names(arguments, _TABLE_NAMES, allowed=(*FIELDS, *_FIT_NAMES), advice=advice)
        fit_options, models = _parse_options(arguments, other_names=FIELDS)
        if data is not None and "phi" in arguments:
            raise InputError("phi is given twice: by name, and as the first argument.")
        data = read_arrays({"phi": data} | _pick(arguments, FIELDS))

    problem = prepare(data, fit_options, Cache(), lambda done: None)
    fitted = fit_problem(problem, models=models)
    parts = {field.name: getattr(fitted, field.name) for field in fields(fitted)}
    return Model(**parts, data=data, policy_models=models)


def _parse_options(
    arguments: dict[str, Any], other_names: Collection[str]
) -> tuple[FitOptions, dict[str, ValueFunction]]:
    """The arguments that are not among `other_names` as options, and any models among them."""
    require_known(arguments, (*other_names, *_FIT_NAMES))
    options: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in arguments.items()
        if name not in other_names
    }
    models = {
        name: options[name].function
        for name in _POLICY_OPTIONS
        if isinstance(options.get(name), Predictor)
    }
    # A model that is given as a policy takes the option's name as its id.
    model_references = {name: {"model_id": name} for name in models}
    fit_options = FitOptions.parse(**options | model_references)
    if any(policy.model_id not in (None, *models) for policy in fit_options.given_policies):
        raise InputError("model_id needs a server; here, give the model itself: policy=model.")
    return fit_options, models


def _refuse_names(
    arguments: dict[str, Any], names: Collection[str], allowed: Collection[str], advice: str
) -> None:
    """Raise `InputError` for an argument that belongs to another kind of data."""
    for name in arguments:
        if name in names and name not in allowed:
            raise InputError(f"{name} {advice}.")


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _pick(arguments: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in names}
