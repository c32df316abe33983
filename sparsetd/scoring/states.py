"""A dataset's rows as the states that a value function answers for."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices
from sparsetd.bases.history import Summary, summarise
from sparsetd.data.labels import Codebook
from sparsetd.data.layout import Column, Layout
from sparsetd.data.trajectories import Trajectories
from sparsetd.predict.stored_states import StoredStates
from sparsetd.predict.value_function import SPARSE_ROW_ENTRIES, ValueFunction

_CHUNK_CELLS = 1 << 21
"""About how many numbers the states and histories of the rows in hand may take."""


@dataclass(frozen=True)
class Visits:
    """Some rows of a dataset, with the summaries of history before and after each."""

    rows: Trajectories
    before: Floats
    after: Floats

    def __getitem__(self, picks: Indices) -> Visits:
        return Visits(self.rows[picks], self.before[picks], self.after[picks])

    def states(self) -> Matrix:
        return _joined(self.rows.states(), self.before)

    def next_states(self) -> Matrix:
        return _joined(self.rows.next_states(), self.after)


@dataclass(frozen=True)
class Scores:
    """What a model says of some states. Each array has an entry for each."""

    values: Floats
    """NaN for a state that a table lacks."""
    errors: Floats
    """The sampling errors; NaN where they are unknown."""
    actions: Indices
    """Positions among the function's labels; −1 for no action."""
    outside: Mask
    """The states that are unlike any in the model's data."""

    @classmethod
    def of_ended(cls, n: int) -> Scores:
        """For `n` episodes from which nothing follows."""
        return cls(np.zeros(n), np.zeros(n), np.full(n, -1), np.zeros(n, bool))

    def assign(self, rows: slice | Indices, other: Scores) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)


@dataclass(frozen=True)
class Scorer:
    """A value function, applied to the stored states of one dataset."""

    function: ValueFunction
    layout: Layout
    n_columns: int

    @functools.cached_property
    def columns(self) -> list[Column]:
        if self.layout.columns is not None:
            return self.layout.columns
        return [Column(name=name) for name in self.layout.names(self.n_columns)]

    @property
    def history(self) -> list[Summary]:
        return self.function.basis.history if self.function.basis else []

    @functools.cached_property
    def stored(self) -> StoredStates:
        return StoredStates(self.function, self.columns)

    def features(self, states: Matrix) -> Matrix:
        """φ of states that are followed by their history."""
        return self.stored.features(states)

    def visits(self, rows: Trajectories, wanted: Mask) -> Iterator[Visits]:
        """The `wanted` rows in pieces of bounded size. `rows` must begin where episodes do."""
        width = self.n_columns + 2 * len(self.history) + 1
        if not self.history:  # Then no row depends on another.
            picked = rows[np.flatnonzero(wanted)]
            if len(picked) and self.layout.columns is None:
                first = rows.batches[0].phi
                width = width if isinstance(first, np.ndarray) else min(width, SPARSE_ROW_ENTRIES)
            for block in row_slices(len(picked), width, _CHUNK_CELLS):
                nothing = np.empty((block.stop - block.start, 0))
                yield Visits(picked[block], nothing, nothing)
            return
        assert self.function.basis is not None
        inputs = self.function.basis.inputs.within(self.columns)
        start = 0
        for chunk in rows.chunks(_CHUNK_CELLS // width):
            picks = np.flatnonzero(wanted[start : start + len(chunk)])
            start += len(chunk)
            if len(picks):
                pasts = summarise(self.history, chunk, inputs, self.layout.actions or [])
                for block in row_slices(len(picks), width, _CHUNK_CELLS):
                    yield Visits(chunk, *pasts)[picks[block]]

    def carried_forward(self, visits: Visits) -> Matrix:
        """The next states as they would be had no column changed."""
        counts_on = np.array([summary.signal.source == "change" for summary in self.history], bool)
        return _joined(visits.rows.states(), np.where(counts_on, visits.before + 1, visits.after))

    def score(self, states: Matrix, allowed: Mask | None = None) -> Scores:
        """`allowed` has a column for each of the function's actions."""
        scores = Scores.of_ended(states.shape[0])
        is_table = bool(self.function.basis and self.function.basis.tabular)
        for rows in row_slices(states.shape[0], self._entries_per_row(states), 1 << 18):
            answer = self.stored.answer(states[rows], None if allowed is None else allowed[rows])
            assert answer.outside is not None
            is_unknown = answer.outside & is_table
            errors = np.nan if answer.sampling_errors is None else answer.sampling_errors
            scores.values[rows] = np.where(is_unknown, np.nan, answer.values)
            scores.errors[rows] = np.where(is_unknown, np.nan, errors)
            scores.outside[rows] = answer.outside
            if answer.recommendation:
                scores.actions[rows] = answer.recommendation.indices
        return scores

    def allowed(self, rows: Trajectories, of_next: bool) -> Mask | None:
        """Which of the function's actions the dataset allows in, or after, each row."""
        actions = self.function.actions
        if not (actions and actions.labels):
            return None
        codes = Codebook(self.layout.actions or []).codes(actions.provenance.labels)
        allowed = rows.allows(codes, of_next)
        return None if allowed.all() else allowed

    def _entries_per_row(self, states: Matrix) -> int:
        """About how many numbers it takes to answer for one of `states`."""
        function = self.function
        if function.basis or isinstance(states, np.ndarray):
            return function.entries_per_row
        # Features that were uploaded as sparse stay so, however many they are.
        return SPARSE_ROW_ENTRIES + len(function.covariance_factor) + len(function.labels)


def reads_actions(function: ValueFunction) -> bool:
    """Whether a state's value depends on the actions that were logged before it."""
    history = function.basis.history if function.basis else []
    return any(summary.signal.source == "action" for summary in history)


def _joined(states: Matrix, history: Floats) -> Matrix:
    return np.hstack([dense(states), history]) if history.shape[1] else states
