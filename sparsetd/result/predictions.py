"""The values of a dataset's own episodes, each with its own history."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, Matrix, dense, row_slices
from sparsetd.bases.history import with_history
from sparsetd.data.batches import batch_metadata, replace_batches
from sparsetd.data.imputation import blank_successors
from sparsetd.data.labels import Codebook
from sparsetd.data.layout import Column, Data
from sparsetd.data.open_steps import open_steps_of_log
from sparsetd.data.renumbering import id_order
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import Patched
from sparsetd.dictionary.stepwise import least_squares
from sparsetd.predict.value_function import Answer, ValueFunction

_DRIFT_ROWS = 50_000
_MAX_DRIFT_FEATURES = 100
_ROWS_PER_DRIFT_FEATURE = 20


def step_values(function: ValueFunction, data: Data) -> dict[str, Any]:
    """The columns of a table with a row for each step that has a reward."""
    scored = _Scored.of(function, data)
    rows = scored.rows
    answers = scored.answers_for(rows, of_next=False)
    values, errors = scored.evaluate(answers)
    ids = _episode_ids(scored.batches)
    ranks = np.argsort(id_order(ids))
    order = np.argsort(ranks[rows.episode], kind="stable")
    columns = {"episode": ids[rows.episode], "step": rows.step, "value": values}
    return _ordered(
        columns | {"sampling_error": errors} | _action_column(function, answers[:, 2]), order
    )


def episode_values(function: ValueFunction, data: Data, training: Data) -> dict[str, Any]:
    """The columns of a table with each episode's value after its last reward.

    Where the state that followed that reward was not seen, `training` tells how states move. A
    policy's action is then that for the last state that was seen, one step later.
    """
    scored = _Scored.of(function, data)
    ends = scored.rows[np.flatnonzero(scored.rows.is_last)]
    answers = scored.answers_for(ends, of_next=True)
    is_open = scored.is_open[ends.rows]
    if is_open.any():
        drift = _Drift.of(scored if data is training else _Scored.of(function, training))
        open_ends = ends[np.flatnonzero(is_open)]
        answers[is_open, 0] += drift.after(
            open_ends.next_states(scored.features), open_ends.rewards
        )
    ids = _episode_ids(scored.batches)[ends.episode]
    is_over = ends.terminated

    times = np.full(len(ids), np.nan)
    last = _LastRows.of(data)
    if last and len(last.ids):  # They include the episodes that have no reward yet.
        order = np.argsort(ids)
        found = order[np.searchsorted(ids[order], last.ids).clip(max=len(ids) - 1)]
        is_new = ids[found] != last.ids
        answers = answers[found]
        if is_new.any():
            answers[is_new] = scored.answers(scored.with_no_past(last.states[is_new]))
        ids, times, is_over = last.ids, last.times, last.terminated

    values, errors = scored.evaluate(answers)
    columns = {
        "episode": ids,
        "time": _as_times(times, data),
        "value": np.where(is_over, 0, values),
        "sampling_error": np.where(is_over, 0, errors),
        **_action_column(function, np.where(is_over, -1, answers[:, 2])),
    }
    return _ordered(columns, id_order(ids))


@dataclass(frozen=True)
class _Scored:
    """A dataset as a value function reads it. A next state that was not seen repeats the state."""

    function: ValueFunction
    columns: list[Column]
    batches: Sequence[Transitions]
    """Their states are followed by the function's history."""
    rows: Trajectories
    is_open: Mask
    """For each row of the batches, whether its next state was not seen."""
    actions: list[str]
    """The labels of the dataset's action codes."""

    @classmethod
    def of(cls, function: ValueFunction, data: Data) -> _Scored:
        layout = data.layout
        batches = data.batches
        open_batch = open_steps_of_log(batches, layout.reading, with_action=False)
        unseen: dict[int, Indices]
        if open_batch:
            batches = replace_batches(batches, {len(batches): open_batch})
            unseen = {len(batches) - 1: np.arange(open_batch.n)}
        else:
            is_log = layout.reading is not None and layout.reading.kind == "log"
            unseen = blank_successors(batches) if layout.columns and not is_log else {}
        if unseen:
            batches = replace_batches(
                batches, {index: _staying(batches[index], rows) for index, rows in unseen.items()}
            )

        columns = layout.columns or [Column(name=name) for name in layout.names(batches[0].k)]
        if function.basis:
            inputs = function.basis.inputs.within(columns)
            batches = with_history(batches, function.basis.history, inputs, layout.actions or [])
        rows = Trajectories.of(batches)
        is_open = np.zeros(len(rows), bool)
        for index, open_rows in unseen.items():
            is_open[rows.offsets[index] + open_rows] = True
        return cls(function, columns, batches, rows, is_open, layout.actions or [])

    @functools.cached_property
    def features(self) -> Callable[[Matrix], Matrix]:
        return self.function.reader(self.columns)

    @functools.cached_property
    def _answer(self) -> Callable[[Matrix, Mask | None], Answer]:
        return self.function.answerer(self.columns)

    def answers(self, states: Matrix, allowed: Mask | None = None) -> Floats:
        """Three columns: the value, its sampling error or NaN, and the action's index or −1."""
        table = np.full((states.shape[0], 3), [np.nan, np.nan, -1])
        for rows in row_slices(len(table), self.function.entries_per_row):
            answer = self._answer(states[rows], None if allowed is None else allowed[rows])
            table[rows, 0] = answer.values
            if answer.sampling_errors is not None:
                table[rows, 1] = answer.sampling_errors
            if answer.recommendation:
                table[rows, 2] = answer.recommendation.indices
        return table

    def answers_for(self, rows: Trajectories, of_next: bool) -> Floats:
        """`answers` for the states or the next states of `rows`, under the dataset's masks."""
        gather = Trajectories.next_states if of_next else Trajectories.states
        allowed = self._allowed(of_next)
        if allowed is None:
            return np.asarray(gather(rows, self.answers))
        blocks = (rows[block] for block in row_slices(len(rows), len(self.columns)))
        return np.vstack([self.answers(gather(block), allowed[block.rows]) for block in blocks])

    def _allowed(self, of_next: bool) -> Mask | None:
        """For each row of the batches, which of the function's actions it allows; None for all."""
        actions = self.function.actions
        if not (actions and actions.labels):
            return None
        codes = Codebook(self.actions).codes(actions.provenance.labels)
        allowed = None
        for index, (start, stop) in enumerate(itertools.pairwise(self.rows.offsets)):
            decisions = batch_metadata(self.batches, index).decisions
            if decisions is None:
                continue
            mask = decisions.next_allowed if of_next else decisions.allowed
            if mask is not None:
                if allowed is None:
                    allowed = np.ones((len(self.rows), len(codes)), bool)
                has_column = codes < mask.shape[1]
                allowed[start:stop, has_column] = mask[:, codes[has_column]]
        return allowed

    def evaluate(self, answers: Floats) -> tuple[Floats, Floats]:
        return self.function.clipped(answers[:, 0]), answers[:, 1]

    def with_no_past(self, states: Floats) -> Floats:
        history = self.function.basis.history if self.function.basis else []
        priors = [summary.prior for summary in history]
        return np.hstack([states, np.broadcast_to(priors, (len(states), len(priors)))])

    def unchanged(self, rows: Trajectories) -> Matrix:
        """The next states of `rows` as they would be had no column changed."""
        states = rows.states()
        history = self.function.basis.history if self.function.basis else []
        if not history:
            return states
        before = states[:, len(self.columns) :]
        after = rows.next_states(lambda block: block[:, len(self.columns) :])
        counts_stay = np.array([summary.signal.source == "change" for summary in history])
        return np.hstack([states[:, : len(self.columns)], np.where(counts_stay, before + 1, after)])


@dataclass(frozen=True)
class _Drift:
    """How much a step adds to the value of a state that is merely carried forward.

    It is a regression on that state's main features and on the reward, among the rows that show
    where they led. It is 0 where no column ever changes.
    """

    columns: Indices
    means: Floats
    slopes: Floats
    intercept: float

    @classmethod
    def of(cls, scored: _Scored) -> _Drift:
        seen = np.flatnonzero(~scored.rows.terminated & ~scored.is_open[scored.rows.rows])
        if not len(seen):
            return cls(np.empty(0, int), np.zeros(1), np.zeros(1), 0)
        function = scored.function
        n_rows = min(_DRIFT_ROWS, (1 << 24) // max(function.entries_per_row, len(scored.columns)))
        rows = scored.rows[seen[:: -(-len(seen) // max(n_rows, 1))]]
        carried = scored.unchanged(rows)
        changes = rows.next_states(scored.answers) - scored.answers(carried)
        phi = scored.features(carried)

        used = np.flatnonzero(function.weights)
        spans = np.abs(function.weights[used]) * (function.high - function.low)[used]
        n_columns = min(_MAX_DRIFT_FEATURES, len(rows) // _ROWS_PER_DRIFT_FEATURE)
        columns = used[np.argsort(-spans, kind="stable")[:n_columns]]
        design = np.column_stack([dense(phi[:, columns]), rows.rewards * (n_columns > 0)])
        means = design.mean(axis=0)
        centred = np.where(np.ptp(design, axis=0) > 0, design - means, 0)
        slopes = least_squares(centred.T, changes[:, 0])
        return cls(columns, means, slopes, float(changes[:, 0].mean()))

    def after(self, phi: Matrix, rewards: Floats) -> Floats:
        design = np.column_stack([dense(phi[:, self.columns]), rewards])
        return np.asarray(self.intercept + (design - self.means) @ self.slopes)


@dataclass(frozen=True)
class _LastRows:
    """The latest row of each episode of a log that has ids."""

    ids: Array
    times: Floats
    states: Floats
    terminated: Mask

    @classmethod
    def of(cls, data: Data) -> _LastRows | None:
        parts = []
        for batch in reversed(list(data.batches)):
            last = batch.last_steps
            if last is None or not len(last.ids):
                return None
            states = batch.phi.states[last.states]
            parts.append((last.ids.astype(str), last.times, states, last.terminated))
        ids, times, states, terminated = map(np.concatenate, zip(*parts, strict=True))
        _, latest = np.unique(ids, return_index=True)
        return cls(ids[latest], times[latest], states[latest], terminated[latest])


def _action_column(function: ValueFunction, indices: Floats) -> dict[str, Array]:
    """A policy's actions by label, with None for the index −1. State values have no such column."""
    if not function.labels:
        return {}
    return {"action": np.array([*function.labels, None], object)[indices.astype(int)]}


def _staying(batch: Transitions, rows: Indices) -> Transitions:
    return replace(batch, phi_next=Patched(batch.phi_next, rows, dense(batch.phi[rows])))


def _episode_ids(batches: Sequence[Transitions]) -> Array:
    """The id of each episode as text, by its number; the number itself where it has none."""
    episodes = [batch_metadata(batches, index).episodes for index in range(len(batches))]
    ids = np.arange(episodes[-1].total).astype(str).astype(object)
    for each in episodes:
        if len(each.ids):
            ids[each.number[each.ends]] = each.ids.astype(str)
    return ids.astype(str)


def _as_times(times: Floats, data: Data) -> Array:
    reading = data.layout.reading
    return times.astype("datetime64[s]") if reading and reading.dated else times


def _ordered(columns: dict[str, Array], order: Indices) -> dict[str, Any]:
    return {name: column[order] for name, column in columns.items()}
