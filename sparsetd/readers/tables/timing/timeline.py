"""When a dataset's events happened, in a summary small enough to carry from batch to batch.

An *event* is a row, or a stated end of observation at a time that no row has. A *follow-up* is any
event but an episode's first row. A *silence* is the time between two consecutive events, of any
episodes. A few silences are kept, and divide the timeline into *spells*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.layout import Reading, Spell
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.timing.censoring import Censoring

_N_LONGEST_SILENCES = 20
"""Enough to hold any that is long beside the rest."""


@dataclass(frozen=True)
class Timeline:
    """The fields of `Spell` as arrays, in order of time. Silence i follows spell i."""

    start: Floats
    end: Floats
    n_events: Indices
    n_follow_ups: Indices

    @property
    def silences(self) -> Floats:
        """The length of each."""
        return self.start[1:] - self.end[:-1]

    @property
    def duration(self) -> float:
        return float(self.end[-1] - self.start[0])

    def __getitem__(self, spells: slice) -> Timeline:
        return Timeline(**{field.name: getattr(self, field.name)[spells] for field in fields(self)})

    def mirrored(self) -> Timeline:
        """The same with time running backward."""
        backward = self[::-1]
        return replace(backward, start=-backward.end, end=-backward.start)

    def n_follow_ups_after(self, time: float) -> float:
        """Their number, if they are spread evenly within each spell."""
        lengths = self.end - self.start
        shares = np.divide(self.end - time, lengths, out=1.0 * (self.end > time), where=lengths > 0)
        return float(self.n_follow_ups @ np.clip(shares, 0, 1))

    def spells(self) -> list[Spell]:
        columns = self.start, self.end, self.n_events, self.n_follow_ups
        return [
            Spell(start=start, end=end, n_events=n_events, n_follow_ups=n_follow_ups)
            for start, end, n_events, n_follow_ups in zip(*columns, strict=True)
        ]


def dataset_timeline(
    log: Log, news: Steps, censoring: Censoring, previous: Reading | None
) -> Timeline:
    """The timeline of the `news` of a log and any earlier batches, up to `until`."""
    spells = _batch_timeline(log, news, censoring, previous).spells()
    if previous:
        spells += previous.spells or _unrecorded_spells(log, previous)
    spells.sort(key=lambda spell: spell.start)
    overlapping = Timeline(
        start=np.array([spell.start for spell in spells]),
        end=np.maximum.accumulate([spell.end for spell in spells]),
        n_events=np.array([spell.n_events for spell in spells], int),
        n_follow_ups=np.array([spell.n_follow_ups for spell in spells], int),
    )
    return _merged(overlapping)


def _batch_timeline(
    log: Log, news: Steps, censoring: Censoring, previous: Reading | None
) -> Timeline:
    first_times = log.steps.time[log.steps.is_first]
    is_first = news.is_first & (news.time == first_times[news.episode])
    is_row = news.time <= censoring.until[news.episode]
    row_times = news.time[is_row]
    ends = np.unique(censoring.stated[censoring.stated >= first_times])
    ends = ends[~np.isin(ends, row_times)]
    if previous and previous.spells:  # Those within earlier spells may have been counted.
        bounds = np.array([(spell.start, spell.end) for spell in previous.spells])
        spell = np.searchsorted(bounds[:, 0], ends, "right") - 1
        ends = ends[(spell < 0) | (ends > bounds[spell, 1])]
    times, n_events = np.unique(np.append(row_times, ends), return_counts=True)
    first_rows = np.searchsorted(times, news.time[is_row & is_first])
    n_follow_ups = n_events - np.bincount(first_rows, minlength=len(times))
    return _merged(Timeline(start=times, end=times, n_events=n_events, n_follow_ups=n_follow_ups))


def _unrecorded_spells(log: Log, previous: Reading) -> Sequence[Spell]:
    """A stand-in for the batches of release 0.2.0, from the steps that the log takes up."""
    times = log.steps.time[log.steps.n_rows == 0]
    if not len(times):
        return []
    return [Spell(start=times.min(), end=times.max(), n_events=previous.rows.total, n_follow_ups=0)]


def _merged(timeline: Timeline) -> Timeline:
    """The spells joined across most silences.

    The longest stay. So do those before the last 1, 2, 4, … events, which show a log thinning out.
    """
    silences = timeline.silences
    if not len(silences):
        return timeline
    n_longest = min(_N_LONGEST_SILENCES, len(silences))
    longest = np.argpartition(silences, -n_longest)[-n_longest:]
    n_before = np.cumsum(timeline.n_events)
    n_last = 2 ** np.arange(int(n_before[-1]).bit_length())
    before_last = np.searchsorted(n_before, n_before[-1] - n_last, "right") - 1
    kept = np.union1d(longest, before_last[before_last >= 0])
    kept = kept[silences[kept] > 0]
    firsts = np.append(0, kept + 1)
    return Timeline(
        start=timeline.start[firsts],
        end=timeline.end[np.append(kept, -1)],
        n_events=np.add.reduceat(timeline.n_events, firsts),
        n_follow_ups=np.add.reduceat(timeline.n_follow_ups, firsts),
    )
