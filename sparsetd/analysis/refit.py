"""A model fitted again on earlier data, and its forecasts for the steps that came next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array, Floats, dense
from sparsetd.data.batches import batch_metadata
from sparsetd.data.episodes import shared_ids
from sparsetd.data.layout import Data
from sparsetd.data.trajectories import Trajectories
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.fit import fit_problem
from sparsetd.options.fit import FitOptions
from sparsetd.predict.value_function import ValueFunction
from sparsetd.scoring.predictions import Predictions

_AVERAGED_EPISODES = 5000
"""So many settle the mean state well enough for a standard error."""
_PREPARATION_SHARE = 0.3
"""About this share of a refit's time goes to its features."""


@dataclass(frozen=True)
class Forecast:
    values: Floats
    error_of_mean: float | None
    """The standard error of their mean that comes from the fit; None if it is not known."""


def refit_options(options: FitOptions, steps: int) -> FitOptions:
    """`options` for the state values of the next `steps` steps.

    The theorem gives no λ for a horizon, so that is tuned.
    """
    changes: dict[str, Any] = {
        "horizon": steps,
        "n_batches": None,
        "policy": None,
        "baseline": "logged",
        "min_support": None,
    }
    if options.policy_columns:
        changes["ignore"] = [*(options.ignore or ()), *options.policy_columns]
    if options.lambda_ == "theory":
        changes["lambda_"] = None
    return options.model_copy(update=changes)


def forecast(
    past: Data, options: FitOptions, ids: Array, progress: Callable[[float], None]
) -> Forecast:
    """Fit on `past`, and value the episodes with these `ids` as of its end."""
    problem = prepare(past, options, Cache(), lambda done: progress(_PREPARATION_SHARE * done))
    function = fit_problem(
        problem, lambda done: progress(_PREPARATION_SHARE + (1 - _PREPARATION_SHARE) * done)
    ).function
    scored = Predictions(function, past).table()
    ours, theirs = shared_ids(ids, scored["episode"].to_numpy().astype(str))
    assert len(ours) == len(ids)
    values = np.empty(len(ids))
    # A state that a table lacks has no value of its own, and gets the average.
    known = scored["value"].to_numpy()[theirs]
    values[ours] = np.where(np.isnan(known), np.nanmean(known), known)
    return Forecast(values, _error_of_mean(function, problem, ids))


def _error_of_mean(function: ValueFunction, problem: Problem, ids: Array) -> float | None:
    """‖L·φ̄‖, for Cov(w) = LᵀL and φ̄ the mean of the states that these episodes have reached."""
    is_asked = np.zeros(problem.statistics.n_episodes, bool)
    for index in range(len(problem.batches)):
        episodes = batch_metadata(problem.batches, index).episodes
        _, asked = shared_ids(ids, episodes.ids)
        is_asked[episodes.number[episodes.ends[asked]]] = True
    rows = Trajectories.of(problem.batches)
    ends = np.flatnonzero(rows.is_last & is_asked[rows.episode])
    if not (len(ends) and len(function.covariance_factor)):
        return None
    sample = rows[ends[:: -(-len(ends) // _AVERAGED_EPISODES)]]
    components = sample.next_states(
        lambda phi: dense(phi[:, function.covariance_columns] @ function.covariance_factor.T)
    )
    return float(np.hypot.reduce(np.abs(components.mean(axis=0))))
