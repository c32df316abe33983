"""Times that carry a zone, and the *period scale* on which their periods are counted.

Rows are always ordered by their time in UTC. Periods of whole days follow the local clock, so that
23:30 on January 31 is in January and a day of 23 hours is one day. Shorter ones count elapsed time,
so that daylight saving neither merges two hours nor adds a silent one.
"""

from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.layout import Reading
from sparsetd.errors import InputError
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.dates import DAY, HOUR
from sparsetd.readers.tables.parsing.times import Times, utc_offsets_in

_DAYLIGHT_SAVING = HOUR
"""Offsets that differ by more than this belong to different zones."""

_TICK = 1e-6
"""Seconds enough to tell two times apart as floats, and too few to matter otherwise."""


@dataclass(frozen=True)
class Clock:
    """By which clock a dataset reads times that carry a zone."""

    zone: str | None
    """The option `timezone`. None takes each time as it is written."""
    legacy_utc: bool = False
    """Whether to use UTC, as release 0.2.0 did, whose datasets must go on as they began."""

    @classmethod
    def for_dataset(cls, zone: str | None, previous: Reading | None) -> Clock:
        return cls(zone, legacy_utc=previous is not None and previous.zoned is None)

    def convert(self, times: Times) -> Times:
        """The times as this clock shows them. Those without a zone stay as they are."""
        if times.utc_offsets is None:
            return times
        if self.legacy_utc:  # That release took local midnights for dates.
            all_at_midnight = not np.nan_to_num(times.local % DAY).any()
            values = times.local if all_at_midnight else times.values
            return Times(values, dated=True, date_order=times.date_order)
        if self.zone:
            offsets = utc_offsets_in(self.zone, times.values)
            return replace(times, utc_offsets=offsets, zone=self.zone)
        return times


def to_period_scale(utc_times: Floats, utc_offsets: Floats, whole_days: bool) -> Floats:
    """Local time for periods of `whole_days`, and else elapsed time.

    In elapsed time an hour still starts with the local hour, which in India is half past in UTC.
    """
    return utc_times + (utc_offsets if whole_days else utc_offsets % HOUR)


def make_monotone(times: Floats, utc_times: Floats, episode: Indices) -> Floats:
    """The running maximum of `times` in each episode, for rows sorted by episode and UTC.

    Local time runs backward where a clock is put back. Holding it still keeps the rows sorted.
    """
    goes_back = (np.diff(times) <= 0) & (np.diff(utc_times) > 0) & (np.diff(episode) == 0)
    if not goes_back.any():
        return times
    # Complex numbers compare by their real part first, so the maximum restarts with each episode.
    running_max = np.maximum.accumulate(episode + 1j * times)
    is_new_max = np.append(True, running_max[1:] != running_max[:-1])
    utc_of_max = utc_times[is_new_max][np.cumsum(is_new_max) - 1]
    return np.asarray(running_max.imag + np.where(utc_times > utc_of_max, _TICK, 0))


def offsets_at_local_times(local_times: Floats, row_times: Times) -> Floats:
    """The offset from UTC that the rows' clock has at each of some local times.

    It is that of the latest row up to then, corrected by the zone's rules if its name is known.
    """
    assert row_times.utc_offsets is not None
    if np.ptp(row_times.utc_offsets) > _DAYLIGHT_SAVING:
        raise InputError(
            "until has no time zone, and the rows are in several. Write its offset, or name one "
            "zone for all with timezone=NAME.",
            cause="The rows are in several time zones, and the end of observation has none.",
            questions=[questions.TIMEZONE],
        )
    order = np.argsort(row_times.local)
    n_earlier_rows = np.searchsorted(row_times.local[order], local_times, "right")
    offsets = row_times.utc_offsets[order[np.maximum(n_earlier_rows - 1, 0)]]
    return utc_offsets_in(row_times.zone, local_times - offsets) if row_times.zone else offsets


def require_same_zone(until: Times, row_times: Times) -> None:
    """Refuse an `until` in another zone than the rows. As written, it would be hours off."""
    if until.utc_offsets is None or row_times.utc_offsets is None:
        return
    offsets = until.utc_offsets[~np.isnan(until.values)]
    low = row_times.utc_offsets.min() - _DAYLIGHT_SAVING
    high = row_times.utc_offsets.max() + _DAYLIGHT_SAVING
    if ((offsets < low) | (offsets > high)).any():
        raise InputError(
            "until is in another time zone than the rows. Write it in theirs, or name the zone in "
            "which periods start with timezone=NAME, such as America/New_York or UTC.",
            cause="The end of observation is in another time zone than the rows.",
            questions=[questions.TIMEZONE],
        )
