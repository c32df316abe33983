"""Summaries of an episode's earlier rows, which make a state of what one row does not show.

A summary follows one *signal* u of the rows. Before a row it covers the earlier rows only, and
after it that row too. So it never holds the row's own reward, and a row's next state has the
summaries that the next row starts with. Fits and predictions both take them from `summarise`.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sparsetd._utils.arrays import Floats, Matrix, dense
from sparsetd._utils.mapped import scratch_matrix
from sparsetd.bases.inputs import Inputs
from sparsetd.data.batches import batch_metadata, converted_each
from sparsetd.data.dynamics import same_values
from sparsetd.data.labels import positions_among
from sparsetd.data.layout import Record
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import Joined, Patched, RowView

_CHUNK_ROWS = 1 << 15

Statistic = Literal["step", "last", "first", "mean", "size", "since"]


class Signal(Record):
    """A number for each row."""

    source: Literal["reward", "event", "action", "column", "change"]
    """An *event* is a reward other than 0, and a *change* a next state with another value."""
    column: int | None = None
    """The input that a column or a change is of, as an index of `Inputs.used`."""
    label: str | None = None
    """The action, or the column's label, that the signal indicates."""

    def name(self, inputs: Inputs) -> str:
        if self.column is None:
            subject: str = "rewards" if self.source == "event" else self.source
        else:
            subject = inputs.used[self.column].name
        if self.source == "change":
            return f"{subject} changed"
        return subject if self.label is None else f"{subject}={self.label}"


class Summary(Record):
    """A statistic of a signal over the earlier rows."""

    statistic: Statistic
    signal: Signal = Signal(source="reward")
    window: int | None = None
    """A mean's weights fade by 1 − 1/window a step, so they add up to it. None weighs all alike."""
    repeats: bool = False
    """Whether a mean leaves out the first step, whose reward is only what starts an episode."""
    prior: float = 0
    """The summary of no rows. Means start from one such observation, so a short past counts
    less."""

    @property
    def counts_steps(self) -> bool:
        return self.statistic in ("step", "since")

    def name(self, inputs: Inputs) -> str:
        signal = self.signal.name(inputs)
        if self.statistic == "mean":
            subject = f"repeat {signal}" if self.repeats else signal
            is_indicator = self.signal.source == "event" or self.signal.label is not None
            span = f", last {self.window} steps" if self.window else " so far"
            return f"{'rate of' if is_indicator else 'mean'} {subject}{span}"
        if self.signal.source == "event":
            return "steps since a reward" if self.counts_steps else "last step had a reward"
        names = {"step": "step", "size": "mean nonzero reward", "since": f"steps since {signal}"}
        return names.get(self.statistic, f"{self.statistic} {signal}")

    def after(self, signal: Floats, rows: Trajectories) -> Floats:
        """The summary once each row has passed."""
        match self.statistic:
            case "step":
                return rows.step + 1.0
            case "last":
                return signal
            case "first":
                return rows.sum_so_far(signal * rows.is_first, 1)
            case "since":
                return rows.sum_so_far(1 - signal, 1 - signal)
            case "size":
                n_events = rows.sum_so_far(dense(signal != 0), 1)
                return (rows.sum_so_far(signal, 1) + self.prior) / (n_events + 1)
        decay = 1 - 1 / self.window if self.window else 1
        exposures = np.append(0, np.cumsum(decay ** np.arange(rows.step.max() + 1.0)))
        if self.repeats:
            signal = np.where(rows.is_first, 0, signal)
        exposure = exposures[rows.step + (not self.repeats)]
        return np.asarray((rows.sum_so_far(signal, decay) + self.prior) / (exposure + 1))


def signal_reader(
    rows: Trajectories, inputs: Inputs, actions: Sequence[str]
) -> Callable[[Signal], Floats]:
    """Gives the value of a signal in each row. `actions` are the labels of the dataset's codes."""
    states = functools.cache(lambda: rows.states(inputs.of_states))
    next_states = functools.cache(lambda: rows.next_states(inputs.of_states))

    @functools.cache
    def read(signal: Signal) -> Floats:
        if signal.source == "action":
            (position,) = positions_among([signal.label or ""], actions)
            code = position if position >= 0 else len(actions)
            return dense(rows.actions == code)
        if signal.column is None:
            return dense(rows.rewards if signal.source == "reward" else rows.rewards != 0)
        column = inputs.used[signal.column]
        values = states()[:, signal.column]
        if signal.source == "change":
            return dense(~same_values(values, next_states()[:, signal.column]))
        if signal.label is not None:
            return dense(values == column.labels.index(signal.label))
        return np.asarray(np.where(np.isnan(values), column.mean, values))

    return read


def summarise(
    summaries: Sequence[Summary], rows: Trajectories, inputs: Inputs, actions: Sequence[str]
) -> tuple[Floats, Floats]:
    """The summaries before each row and after it, as two matrices with a column for each."""
    read = signal_reader(rows, inputs, actions)
    before, after = np.empty((2, len(summaries), len(rows)))
    firsts = np.flatnonzero(rows.is_first)
    for j, summary in enumerate(summaries):
        after[j] = summary.after(read(summary.signal), rows)
        before[j, 1:] = after[j, :-1]
        before[j, firsts] = summary.prior
    return before.T, after.T


@dataclass(frozen=True)
class BatchHistory:
    """The summaries before and after each row of a batch."""

    before: Floats
    after: Matrix

    def join(self, batch: Transitions) -> Transitions:
        return replace(
            batch, phi=Joined(batch.phi, self.before), phi_next=Joined(batch.phi_next, self.after)
        )


def summarise_batches(
    batches: Sequence[Transitions],
    summaries: Sequence[Summary],
    inputs: Inputs,
    actions: Sequence[str],
) -> list[BatchHistory]:
    """What `summarise` gives, for each batch and in the order of its rows.

    The summaries after a row are those before its successor, and are held only if it has none.
    """
    rows = Trajectories.of(batches)
    successors = [batch_metadata(batches, i).episodes.successors() for i in range(len(batches))]
    is_end = np.concatenate([each == np.arange(len(each)) for each in successors])
    ends = np.flatnonzero(is_end)
    before = scratch_matrix(len(rows), len(summaries))
    after_ends = np.empty((len(ends), len(summaries)))
    for chunk in rows.chunks(_CHUNK_ROWS):
        before[chunk.rows], after = summarise(summaries, chunk, inputs, actions)
        picks = np.flatnonzero(is_end[chunk.rows])
        after_ends[np.searchsorted(ends, chunk.rows[picks])] = after[picks]

    histories = []
    for (start, stop), following in zip(itertools.pairwise(rows.offsets), successors, strict=True):
        own_ends = slice(*np.searchsorted(ends, [start, stop]))
        shifted = RowView(before[start:stop], following)
        patched = Patched(shifted, ends[own_ends] - start, after_ends[own_ends])
        histories.append(BatchHistory(shifted.states, patched))
    return histories


def join_histories(
    batches: Sequence[Transitions], histories: Sequence[BatchHistory]
) -> Sequence[Transitions]:
    """The batches with their summaries as further columns of their states and next states."""
    return converted_each(batches, [history.join for history in histories])


def with_history(
    batches: Sequence[Transitions],
    summaries: Sequence[Summary],
    inputs: Inputs,
    actions: Sequence[str],
) -> Sequence[Transitions]:
    """The batches joined with these summaries, if there are any."""
    if not summaries:
        return batches
    return join_histories(batches, summarise_batches(batches, summaries, inputs, actions))
