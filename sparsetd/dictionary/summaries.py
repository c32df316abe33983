"""The summaries of history that the search may choose from."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.history import Signal, Statistic, Summary, signal_reader
from sparsetd.data.trajectories import Trajectories
from sparsetd.dictionary.factors import label_levels
from sparsetd.dictionary.sample import Sample

_WINDOWS = (3, 10, None)
_MAX_COLUMNS = 8
_MAX_LABELS = 4
"""History is tried for so many changing columns, and so many labels of each and of the action."""
_MIN_ZERO_SHARE = 0.05
"""Where this share of the rewards is 0, whether one comes is followed apart from its size."""


def propose_summaries(
    sample: Sample, columns: Sequence[int], actions: Sequence[str]
) -> tuple[list[Summary], list[str]]:
    """The summaries to try, and the names of what was left out. `columns` go by their promise."""
    rows = sample.rows
    inputs = sample.inputs
    read = signal_reader(rows, inputs, actions)
    summaries = [Summary(statistic="step")]

    summaries += _reward_summaries(rows, read)

    counts = np.bincount(rows.actions[rows.actions >= 0], minlength=len(actions))
    by_count = [label for _, label in sorted(zip(-counts, actions, strict=True))]
    for label in _informative(by_count):
        signal = Signal(source="action", label=label)
        summaries += _summaries(read, signal, ("last", "first", "mean", "since"))
    left_out = [f"action={label}" for label in by_count[_MAX_LABELS + 1 :]]

    continues = ~rows.is_last
    changing = [j for j in columns if read(Signal(source="change", column=j))[continues].any()]
    for j in changing[:_MAX_COLUMNS]:
        column = inputs.used[j]
        labels = [column.labels[int(level.origin)] for level in label_levels(j, column)]
        for label in _informative(labels) if column.is_category else [None]:
            signal = Signal(source="column", column=j, label=label)
            summaries += _summaries(read, signal, ("last", "mean"))
        if column.is_category or column.two_valued:
            summaries.append(Summary(statistic="since", signal=Signal(source="change", column=j)))
    if not sample.has_many_episodes:  # A first value would only tell the few episodes apart.
        summaries = [summary for summary in summaries if summary.statistic != "first"]
    return summaries, left_out + [inputs.used[j].name for j in changing[_MAX_COLUMNS:]]


def _reward_summaries(rows: Trajectories, read: Callable[[Signal], Floats]) -> Iterator[Summary]:
    reward = Signal(source="reward")
    event = Signal(source="event")
    is_event = rows.rewards != 0
    yield from _summaries(read, reward, ("last", "first"))
    if not (is_event.any() and np.mean(~is_event) > _MIN_ZERO_SHARE):
        yield from _summaries(read, reward, ("mean",))
        return
    yield from _summaries(read, event, ("last", "since"))
    yield Summary(statistic="size", prior=rows.rewards[is_event].mean())

    # A log of purchases starts each customer at one, which says nothing of how often they buy.
    repeats = bool(np.mean(~is_event[rows.is_first]) < _MIN_ZERO_SHARE)
    counted = ~rows.is_first if repeats else slice(None)
    for signal in reward, event:
        prior = float(read(signal)[counted].mean())
        for window in _WINDOWS:
            yield Summary(
                statistic="mean", signal=signal, window=window, repeats=repeats, prior=prior
            )


def _informative(labels: Sequence[str]) -> Sequence[str | None]:
    """Of labels by falling frequency, the next few after the commonest, which the others imply."""
    return labels[1 : _MAX_LABELS + 1]


def _summaries(
    read: Callable[[Signal], Floats], signal: Signal, statistics: Sequence[Statistic]
) -> Iterator[Summary]:
    """The `statistics` of a signal; none if it never varies."""
    values = read(signal)
    if not np.ptp(values):
        return
    for statistic in statistics:
        prior = 0 if statistic == "since" else float(values.mean())
        for window in _WINDOWS if statistic == "mean" else [None]:
            yield Summary(statistic=statistic, signal=signal, window=window, prior=prior)
