"""A sample of the logged states, as the variables that a value function reads."""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Indices, Mask, Matrix, stack
from sparsetd.bases.basis import Basis
from sparsetd.bases.history import summarise
from sparsetd.data.labels import Codebook
from sparsetd.data.trajectories import Trajectories
from sparsetd.estimation.problem import Problem
from sparsetd.predict.drivers import entries_per_state
from sparsetd.predict.value_function import ValueFunction

_MAX_ENTRIES = 1 << 20
_MIN_ROWS = 64
"""A wide dataset gives fewer rows, so that the sample costs little beside the fit."""
_MAX_BATCHES = 16
"""Rows come from so many evenly spaced batches, so that a long dataset is not all opened."""
_SUMMARISED_PER_ROW = 8
"""A row's history needs its whole episode. Thinning more episodes keeps the sample varied."""


@dataclass(frozen=True)
class LoggedStates:
    """Rows of the dataset, the same ones every time."""

    states: Matrix
    """A column for each variable. It is sparse only if the user's features are."""
    episodes: Indices
    allowed: Mask
    """Which of the function's actions each row allowed."""

    @classmethod
    def of(cls, function: ValueFunction, problem: Problem, max_rows: int) -> LoggedStates:
        basis = function.basis
        statistics = problem.statistics
        width = entries_per_state(function) if basis else statistics.n_stored // statistics.n + 1
        size = min(max_rows, max(_MAX_ENTRIES // width, _MIN_ROWS))
        labels = function.actions.provenance.labels if function.actions else []
        codes = Codebook(problem.layout.actions or []).codes(labels)
        if basis and basis.history and not basis.history_is_step:
            return _with_history(basis, problem, size, codes)
        return _uniform(basis, problem, size, codes)


def _uniform(basis: Basis | None, problem: Problem, size: int, codes: Indices) -> LoggedStates:
    n_batches = len(problem.uploaded)
    indices = sorted({i * n_batches // _MAX_BATCHES for i in range(_MAX_BATCHES)})
    batches = [problem.uploaded[index] for index in indices]
    n = sum(batch.n for batch in batches)
    rng = np.random.default_rng(0)
    states, episodes, allowed = [], [], []
    for batch in batches:
        rows = np.sort(rng.choice(batch.n, min(batch.n, -(-size * batch.n // n)), replace=False))
        block = basis.inputs.of_states(batch.phi[rows]) if basis else batch.phi[rows]
        if basis and basis.history:
            block = np.column_stack([block, batch.episodes.step[rows]])
        states.append(block)
        episodes.append(batch.episodes.number[rows])
        allowed.append(batch.allows(rows, codes))
    return LoggedStates(stack(states), np.concatenate(episodes), np.concatenate(allowed))


def _with_history(basis: Basis, problem: Problem, size: int, codes: Indices) -> LoggedStates:
    episodes = Trajectories.of(problem.uploaded, size * _SUMMARISED_PER_ROW)
    summaries, _ = summarise(basis.history, episodes, basis.inputs, problem.layout.actions or [])
    rng = np.random.default_rng(0)
    picks = np.sort(rng.choice(len(episodes), min(size, len(episodes)), replace=False))
    sample = episodes[picks]
    states = np.hstack([sample.states(basis.inputs.of_states), summaries[picks]])
    return LoggedStates(states, sample.episode, sample.allows(codes))
