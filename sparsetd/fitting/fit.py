"""`fit`: from transitions and options to a model."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sparsetd._utils.threads import one_blas_thread
from sparsetd.control.fitting import fit_actions
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data import checks
from sparsetd.data.layout import Data
from sparsetd.errors import InputError
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.estimation.problem import Problem, require_termination
from sparsetd.fitting.assembly import assemble_model
from sparsetd.fitting.state_values import fit_state_values
from sparsetd.options.fit import FitOptions
from sparsetd.predict.predictor import Predictor
from sparsetd.readers.arrays import FIELDS, read_arrays
from sparsetd.result.model import Model

_POLICY_OPTIONS = ("policy", "baseline")

_MAX_SMALL_FEATURES = 256
_MAX_SMALL_ENTRIES = 1 << 20
"""Up to this size, waking a second BLAS thread takes longer than the work that it would do."""


def fit(phi: Any = None, phi_next: Any = None, rewards: Any = None, **options: Any) -> Model:
    """Do what `POST /fit` does, in this process, with the same options.

    The data is the arrays of an upload, by their names, or else what `read_table` returned.
    `lambda` is a keyword in Python, so it may also be written `lambda_`. A `policy` or a
    `baseline` may be a model. Raises `InputError` for bad input and `FitError` where no certified
    solution is found.
    """
    arrays = {name: options.pop(name) for name in FIELDS if name in options}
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
    data = _read_data(phi, phi_next, rewards, arrays)
    problem = prepare(data, fit_options, Cache(), lambda done: None)
    return replace(fit_problem(problem, models=models), data=data)


def _read_data(phi: Any, phi_next: Any, rewards: Any, other_arrays: dict[str, Any]) -> Data:
    """The dataset that the arguments of `fit` hold: arrays, or a table in the place of `phi`."""
    if isinstance(phi, Data):
        if other_arrays or phi_next is not None or rewards is not None:
            raise InputError(
                "A table that has been read takes no arrays; give its roles to read_table."
            )
        return phi
    if phi_next is None and (hasattr(phi, "columns") or isinstance(phi, str | os.PathLike)):
        raise InputError("To fit a table, read it first: fit(sparsetd.read_table(table), ...).")
    return read_arrays(other_arrays | {"phi": phi, "phi_next": phi_next, "rewards": rewards})


def fit_problem(
    problem: Problem,
    progress: Callable[[float], None] = lambda done: None,
    models: PolicyModels | None = None,
) -> Model:
    """Fit state values, or action values if the options ask for them.

    `models` holds the models that the options name by `model_id`.
    """
    options = problem.options
    if options.horizon is None:
        require_termination(options.gamma, problem.statistics.n_terminated)
    _require_no_underflow(problem)
    if options.policy or options.iterates_values:
        return assemble_model(problem, fit_actions(problem, models or {}, progress))
    with one_blas_thread(_is_small(problem)):
        return assemble_model(problem, fit_state_values(problem, progress))


def _require_no_underflow(problem: Problem) -> None:
    """Raise `InputError` for a feature, or rewards, too small to be squared."""
    statistics = problem.statistics
    tiny_columns = np.flatnonzero(checks.too_small(statistics.features.largest) & problem.used)
    if len(tiny_columns):
        raise checks.too_small_error(f"feature {problem.names[int(tiny_columns[0])][:80]}")
    if checks.too_small(statistics.rewards.largest)[0]:
        raise checks.too_small_error("rewards")


def _is_small(problem: Problem) -> bool:
    statistics = problem.statistics
    # With the moments of each group at hand, the number of rows no longer matters.
    reads_little = statistics.group_moments is not None or statistics.n_stored < _MAX_SMALL_ENTRIES
    return statistics.k <= _MAX_SMALL_FEATURES and reads_little
