"""A column of times: plain numbers, or dates as seconds since 1970."""

import contextlib
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.data.scalars import BLANKS, casefolded
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.parsing.cells import (
    N_PROBED_CELLS,
    Cells,
    NumberParser,
    starts_with_numbers,
    to_numpy,
)
from sparsetd.readers.tables.parsing.dates import (
    DAY,
    HOUR,
    DateReadings,
    compact_dates,
    looks_dated,
    read_date,
    split_times,
)

_UTC_OFFSET = re.compile(r"([-+])(\d\d?):?(\d\d)?$")
_REMEDY = (
    "a time is a number, a duration such as 3 days, or a date such as 2024-01-31, "
    "2024-01-31 08:30 or 2024-01-31 08:30-05:00"
)

_MAX_SPAN_WITHOUT_DATES = DAY / 2
"""Times of day that lie further apart may be on both sides of a midnight."""


@dataclass(frozen=True)
class Times:
    """The parsed values of a column of times."""

    values: Floats
    """NaN for a blank. Times that carry a zone are in UTC."""
    dated: bool
    """Whether they are dates, in seconds since 1970, and not plain numbers."""
    date_order: str | None = None
    """day_first, month_first or year_first, where the dates showed it."""
    utc_offsets: Floats | None = None
    """Where the times carry a zone, how many seconds each one's clock is ahead of UTC."""
    zone: str | None = None
    """The name of that zone, if it is known."""

    @property
    def local(self) -> Floats:
        """The times as their own clocks showed them."""
        return self.values if self.utc_offsets is None else self.values + self.utc_offsets


def read_times(
    cells: Cells, numbers: NumberParser, date_order: str | None, fallback_order: str | None
) -> Times:
    """Parse a column of numbers, durations, dates or timestamps. A duration is a number of days.

    `date_order` is the user's word on whether the day, the month or the year comes first.
    `fallback_order` serves if there is none and the dates do not tell.
    """
    if cells.is_temporal:
        seconds = _to_seconds(cells.values)
        zone = getattr(cells.values.type, "tz", None)
        offsets = utc_offsets_in(zone, seconds) if zone else None
        return Times(seconds, dated=True, utc_offsets=offsets, zone=zone)
    if not _spells_dates(cells):
        values = numbers.read_bounded(cells, _REMEDY.capitalize())
        dates = compact_dates(values)
        return Times(values, dated=False) if dates is None else Times(dates, dated=True)
    text = pc.utf8_trim_whitespace(cells.values)
    return _read_iso(text) or _read_free_form(cells, text, date_order, fallback_order)


def _spells_dates(cells: Cells) -> bool:
    if not cells.is_text or starts_with_numbers(cells.values):
        return False
    return looks_dated(cells) and not cells.has_durations()


def utc_offsets_in(zone: str, utc_times: Floats) -> Floats:
    """How many seconds the clocks of a named zone are ahead of UTC at each time."""
    seconds = np.floor(np.nan_to_num(utc_times)).astype(np.int64)
    try:
        local = pc.local_timestamp(pa.array(seconds).cast(pa.timestamp("s", zone)))
    except pa.ArrowInvalid:
        raise InputError.of(
            f"The time zone {quoted(zone)} is unknown",
            "use a name such as America/New_York or UTC",
            questions.TIMEZONE,
        ) from None
    return np.asarray(to_numpy(local.cast(pa.int64())) - seconds, float)


def describe_time(time: float, dated: bool) -> str:
    """A time as a message shows it."""
    if not dated:
        return f"{time:.12g}"
    return str(np.datetime64(round(time), "s")).removesuffix("T00:00:00")


def describe_gap(gap: float, dated: bool) -> str:
    """A length of time as a message shows it."""
    return f"{gap / DAY:.4g} days" if dated else f"{gap:.6g}"


def _to_seconds(values: pa.Array) -> Floats:
    """Arrow's dates, timestamps or times of day in seconds, cut at microseconds."""
    if pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    times = to_numpy(values)
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "s")
    if times.dtype == "timedelta64[ns]":  # As a float, 23:59:59.9999999 would be the next day.
        times = times.astype("timedelta64[us]")
    return np.asarray(times / np.timedelta64(1, "s"), float)


def _read_iso(text: pa.Array) -> Times | None:
    """ISO 8601 times, of which all or none carry a zone, by Arrow's fast cast; else None."""
    for timestamp_type in pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            text[:N_PROBED_CELLS].cast(timestamp_type)
            seconds = _to_seconds(text.cast(timestamp_type))
            offsets = _written_offsets(text) if timestamp_type.tz else None
            return Times(seconds, dated=True, utc_offsets=offsets)
    return None


def _written_offsets(text: pa.Array) -> Floats:
    """The offset from UTC, in seconds, that ends each text; 0 where there is none."""
    suffixes = pc.utf8_slice_codeunits(text, -len("+00:00"))
    encoded = pc.dictionary_encode(pc.fill_null(suffixes, ""))
    offsets = [_parse_offset(suffix) for suffix in encoded.dictionary.to_pylist()]
    return np.asarray(np.array(offsets, float)[to_numpy(encoded.indices)])


def _parse_offset(suffix: str) -> float:
    match = _UTC_OFFSET.search(suffix)
    if not match:
        return 0
    sign, hours, minutes = match.groups()
    seconds = HOUR * int(hours) + 60 * int(minutes or 0)
    return -seconds if sign == "-" else seconds


def _read_free_form(
    cells: Cells, text: pa.Array, date_order: str | None, fallback_order: str | None
) -> Times:
    """Dates in any spelling that `read_date` knows, times of day, or both."""
    fields = split_times(text)
    cells.require(to_numpy(fields.is_valid()), _REMEDY)
    time_of_day = _time_of_day(fields)
    distinct, inverse = Cells(cells.name, fields.field("date"), cells.row_numbers).unique()
    date_texts = [casefolded(date) for date in distinct.to_pylist()]
    lacks_date = np.array([date in BLANKS for date in date_texts])[inverse]
    is_blank = lacks_date & ~_is_written(fields, "hour")
    if lacks_date.all():
        cells.require(~_is_written(fields, "offset"), _REMEDY)
        earliest = time_of_day[~is_blank].min(initial=DAY)
        cells.require(
            time_of_day <= earliest + _MAX_SPAN_WITHOUT_DATES,
            "these times of day may run past midnight. Add the date",
        )
        return Times(np.where(is_blank, np.nan, time_of_day), dated=True)

    readings = np.array([read_date(date) for date in date_texts]).T[:, inverse]
    cells.require(is_blank | ~np.isnan(readings).all(axis=0), _REMEDY)
    dates_by_order = dict(zip(DateReadings._fields, readings, strict=True))
    date_order = date_order or _infer_date_order(cells, dates_by_order, is_blank, fallback_order)
    dates = dates_by_order[date_order or "day_first"]
    fitting_orders = [
        order for order, each in dates_by_order.items() if (is_blank | ~np.isnan(each)).all()
    ]
    asked = [questions.date_order(fitting_orders)] if fitting_orders else []
    problem = f"the dates are read {date_order}. Write all alike"
    cells.require(is_blank | ~np.isnan(dates), problem, *asked)
    offsets = _utc_offsets(cells, fields, is_blank)
    seconds = dates + time_of_day - (0 if offsets is None else offsets)
    return Times(seconds, dated=True, date_order=date_order, utc_offsets=offsets)


def _is_written(fields: pa.StructArray, name: str) -> Mask:
    return to_numpy(pc.not_equal(fields.field(name), ""))


def _utc_offsets(cells: Cells, fields: pa.StructArray, is_blank: Mask) -> Floats | None:
    """The offsets of the times from UTC, in seconds; None if they carry no zone.

    Times without a zone may stand among times in UTC, but not among other offsets.
    """
    offsets = _written_offsets(fields.field("offset"))
    has_zone = is_blank | _is_written(fields, "utc") | _is_written(fields, "offset")
    if offsets.any():
        cells.require(has_zone, "other rows have a time zone. Write an offset on all or on none")
    return offsets if has_zone.all() else None


def _time_of_day(fields: pa.StructArray) -> Floats:
    """Seconds since midnight, from the fields of `split_times`; 0 where there is no clock."""

    def numbers(digits: pa.Array) -> Floats:
        return to_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    hour, minute, second = (numbers(fields.field(name)) for name in ("hour", "minute", "second"))
    microseconds = numbers(pc.utf8_rpad(fields.field("fraction"), 6, "0"))
    is_pm = to_numpy(pc.equal(pc.ascii_lower(fields.field("am_pm")), "pm"))
    hour = np.where(_is_written(fields, "am_pm"), hour % 12 + 12 * is_pm, hour)
    return HOUR * hour + 60 * minute + second + microseconds / 1e6


def _infer_date_order(
    cells: Cells, dates_by_order: dict[str, Floats], is_blank: Mask, fallback_order: str | None
) -> str | None:
    """The order under which most values are dates. None if it makes no difference.

    Dates that fit several orders, and mean different days under them, are refused.
    """
    n_failures = {
        order: int((np.isnan(dates) & ~is_blank).sum()) for order, dates in dates_by_order.items()
    }
    fewest_failures = min(n_failures.values())
    best_orders = [order for order, count in n_failures.items() if count == fewest_failures]
    if fallback_order in best_orders:
        return fallback_order
    order = best_orders[0]
    if fewest_failures or len(best_orders) == 1:
        return order

    def agrees(other_order: str) -> Mask:
        return np.asarray(is_blank | (dates_by_order[other_order] == dates_by_order[order]))

    rivals = [other for other in best_orders if not agrees(other).all()]
    if rivals:
        choices = " or ".join(f"dates={choice}" for choice in (order, *rivals))
        cells.require(
            agrees(rivals[0]),
            f"that may be more than one date. Say what comes first with {choices}",
            questions.date_order([order, *rivals]),
        )
    return None if order == "day_first" else order
