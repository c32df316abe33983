"""From a prepared problem to a fitted model."""

from collections.abc import Callable

import numpy as np

from sparsetd._utils.threads import one_blas_thread
from sparsetd.control.fitting import fit_actions
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data import checks
from sparsetd.estimation.problem import Problem, require_termination
from sparsetd.fitting.assembly import assemble_model
from sparsetd.fitting.state_values import fit_state_values
from sparsetd.result.model import Model

_MAX_SMALL_FEATURES = 256
_MAX_SMALL_ENTRIES = 1 << 20
"""Up to this size, waking a second BLAS thread takes longer than the work that it would do."""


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
