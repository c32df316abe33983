"""Refusing a long silence of the whole dataset that rests on a slip.

A mistyped year, or 9999-12-31 for "still active", leaves a stretch in which no episode has an
event. Filled with silent steps, it drags the values toward 0. A silence is refused if it is unusual
for its log, does harm, and has no ordinary explanation. The test is our own heuristic.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import InputError, Question, listing
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.readers.tables.parsing.times import describe_gap, describe_time
from sparsetd.readers.tables.rows.steps import Log, Steps
from sparsetd.readers.tables.timing.censoring import Censoring
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.timeline import Timeline

_FAR_LONGER = 3
"""One length of time is far longer than another if it is over this many times as long."""

_HARMFUL_SHARE = 0.1
"""Steps that pay nothing lower the values by about their share of all steps."""

_MIN_MISSING_FOLLOW_UPS = 30
"""Fewer may fail to come by chance, since they come in runs from a few episodes."""

_MAX_HOLIDAY = 31 * DAY
"""A log may close for so long and reopen with a single row."""

_YEAR = 365 * DAY
"""A wrong year in a whole batch leaves a silence at least this long, and an off-season less."""

_MIN_SEASON_EVENTS = 5
_MIN_SEASON_PACE = 1 / 3
"""A new season has several events, at this share of the usual pace. Slips are few or scattered."""

_MIN_WAVE_SHARE = 0.2
"""A study's second wave holds this share of its events even if three in four drop out."""

_MIN_DISTINCT_ENDS = 3
"""Real ends of observation differ from each other, and placeholders do not."""

_MAX_PAUSE = 12 * _YEAR
"""Waves may be a decade apart."""

_NINES = (999, 9999, 99_999, 999_999)
"""What stands for "no end" among times that are plain numbers."""


@dataclass(frozen=True)
class _Silence:
    """A silence, seen from the *bulk* of the dataset: the side of it that has more events."""

    start: float
    end: float
    follows_bulk: bool
    bulk: Timeline
    """Mirrored if need be, so that it leads up to the silence."""
    beyond: Timeline
    """The other side."""

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def dwarfs_log(self) -> bool:
        """Whether it is far longer than all the rest of the timeline."""
        return self.length > _FAR_LONGER * (self.bulk.duration + self.beyond.duration)


def require_no_stray_silence(
    timeline: Timeline,
    log: Log,
    news: Steps,
    censoring: Censoring,
    period: Period,
    n_earlier_steps: int,
) -> None:
    """Refuse a log whose episodes would be filled in across a silence that looks like a slip.

    `news` are the rows that the table adds, which the error may name.
    """
    first_times = log.steps.time[log.steps.is_first]
    last_times = _last_times(log, censoring)
    n_periods = np.maximum(last_times - first_times, 0) / period.duration + 1
    n_steps = n_earlier_steps + n_periods.sum()
    for silence in _unusual_silences(timeline, period):
        # An earlier batch may have taken an episode into the first period of the silence.
        spans_it = (first_times < silence.start + period.duration) & (last_times >= silence.end)
        share = spans_it.sum() * silence.length / period.duration / n_steps
        does_harm = share >= _HARMFUL_SHARE or (spans_it.any() and silence.dwarfs_log)
        if does_harm and not _is_explained(silence, censoring, log.dated):
            raise _silence_error(silence, log, news, censoring)


def _last_times(log: Log, censoring: Censoring) -> Floats:
    """The time up to which each episode is filled in."""
    last_row_times = log.steps.time[log.steps.is_last]
    ends = np.where(np.isnan(censoring.stated), last_row_times, censoring.stated)
    if censoring.is_administrative:
        return np.where(log.terminated, np.minimum(last_row_times, ends), ends)
    return ends


def _unusual_silences(timeline: Timeline, period: Period) -> list[_Silence]:
    """Those far longer than a period, and than any silence that has more events beyond it.

    So a season's end has a precedent in the last one's, but two slips cannot vouch for each other.
    """
    lengths = timeline.silences
    n_events = int(timeline.n_events.sum())
    n_before = np.cumsum(timeline.n_events)[:-1]
    n_beyond = np.minimum(n_before, n_events - n_before)
    unusual = []
    for i, length in enumerate(lengths.tolist()):
        precedent = lengths[n_beyond > n_beyond[i]].max(initial=period.duration)
        if length <= _FAR_LONGER * precedent:
            continue
        follows_bulk = bool(2 * n_before[i] >= n_events)
        before = timeline[: i + 1]
        after = timeline[i + 1 :]
        silence = _Silence(
            start=timeline.end[i],
            end=timeline.start[i + 1],
            follows_bulk=follows_bulk,
            bulk=before if follows_bulk else after.mirrored(),
            beyond=after if follows_bulk else before,
        )
        unusual.append(silence)
    return unusual


def _is_explained(silence: _Silence, censoring: Censoring, dated: bool) -> bool:
    """Whether the log had thinned out anyway, or what lies beyond the silence looks real."""
    is_absurd = silence.length > _MAX_PAUSE if dated else silence.end in _NINES
    if is_absurd and silence.dwarfs_log:
        return False
    n_beyond = silence.beyond.n_events.sum()
    is_wave = n_beyond >= _MIN_WAVE_SHARE * (n_beyond + silence.bulk.n_events.sum())
    later_ends = np.unique(censoring.stated[censoring.stated >= silence.end])
    is_follow_up = silence.follows_bulk and len(later_ends) >= _MIN_DISTINCT_ENDS
    had_thinned_out = _expected_follow_ups(silence) < _MIN_MISSING_FOLLOW_UPS
    return bool(had_thinned_out or is_wave or is_follow_up or _is_off_season(silence, dated))


def _expected_follow_ups(silence: _Silence) -> float:
    """How many the silence should hold, by the trend of the bulk.

    If the bulk's halves hold a and then b, a third such window would hold b·min(b/a, 1). Nothing is
    extrapolated further than that.
    """
    bulk = silence.bulk
    window = bulk.duration / 2
    n_late = bulk.n_follow_ups_after(bulk.end[-1] - window)
    n_early = bulk.n_follow_ups.sum() - n_late
    decay = n_late / n_early if n_late < n_early else 1
    return float(n_late * decay * silence.length / max(window, silence.length))


def _is_off_season(silence: _Silence, dated: bool) -> bool:
    """Whether it may be a holiday, or is brief and ends in events at about their usual pace."""
    if dated and silence.length <= _MAX_HOLIDAY and not silence.dwarfs_log:
        return True
    is_brief = silence.length < _YEAR if dated else not silence.dwarfs_log
    n_beyond = silence.beyond.n_events.sum()
    # Rows that are dated by the month stand for a month.
    resolution = silence.bulk.silences.min(initial=silence.length)
    pace = n_beyond / (silence.beyond.duration + resolution)
    usual_pace = silence.bulk.n_events.sum() / (silence.bulk.duration + resolution)
    is_busy = n_beyond >= _MIN_SEASON_EVENTS and pace >= _MIN_SEASON_PACE * usual_pace
    return bool(is_brief and is_busy)


def _silence_error(silence: _Silence, log: Log, news: Steps, censoring: Censoring) -> InputError:
    culprit, remedy, asked = _describe_culprit(silence, log, news, censoring)
    return InputError.of(
        f"{culprit}: no episode has a row in the {describe_gap(silence.length, log.dated)} "
        f"after {describe_time(silence.start, log.dated)}, and all that time would count as "
        "silent",
        f"{remedy}. If truly nothing happened, give one episode a row in each of those "
        "periods, with reward 0",
        *asked,
    )


def _describe_culprit(
    silence: _Silence, log: Log, news: Steps, censoring: Censoring
) -> tuple[str, str, list[Question]]:
    """The rows, or else the `until`, that lie beyond a silence, and how to mend them."""
    steps = log.steps
    rows = news[news.time <= censoring.until[news.episode]]
    is_before = rows.time <= silence.start
    # Where the lesser side came in an earlier batch, it is this one that lies far from it.
    strays = rows[~is_before if silence.follows_bulk or not is_before.any() else is_before]
    if len(strays):
        time = describe_time(strays.time[strays.row_number.argmin()], log.dated)
        return (
            f"{_describe_rows(strays.row_number)}: the time {time} lies far from the others",
            "Correct the time, or remove the row",
            [],
        )
    is_late = censoring.stated >= silence.end
    until = describe_time(censoring.stated[is_late.argmax()], log.dated)
    if censoring.is_administrative:
        last_row = f"row {news.row_number[news.time.argmax()]}" if len(news) else "the last row"
        return (
            f"until is {until}, long after {last_row}",
            "Correct it, or use until=end",
            [questions.until()],
        )
    return (
        f"{_describe_rows(steps.row_number[steps.is_last][is_late])}: until is {until}, far "
        "beyond the other times",
        "If it stands for an episode that still runs, write the end of observation in its place, "
        "or use until=end with a terminated column",
        [questions.until()],
    )


def _describe_rows(row_numbers: Indices) -> str:
    noun = "Rows" if len(row_numbers) > 1 else "Row"
    return f"{noun} {listing(np.sort(row_numbers))}"
