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
from sparsetd.result.predictions import episode_values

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
    """`options` for the state values of the next `steps` steps, with nothing tuned on later data.

    A model's `settings` do not say which of λ, α, relax and trace were tuned, so all are tuned
    again. The theorem gives no λ for a horizon, so that is tuned too.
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
    resolved = (options.lambda_, options.relax, options.trace, options.basis, options.n_batches)
    if options.penalised and None not in resolved:
        changes |= dict.fromkeys(("lambda_", "alpha", "relax", "trace"))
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
    scored = episode_values(function, past, training=past)
    ours, theirs = shared_ids(ids, scored["episode"])
    assert len(ours) == len(ids)
    values = np.empty(len(ids))
    values[ours] = scored["value"][theirs]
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
