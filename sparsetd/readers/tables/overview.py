"""The options that shaped a dataset's steps, as they took effect."""

from dataclasses import dataclass
from typing import Literal

from sparsetd.data.layout import Reading
from sparsetd.data.scalars import number
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.until import kind_of_until


@dataclass(frozen=True)
class ReadingOverview:
    """How a dataset's tables were read. A field is null if it does not apply or is not known."""

    period: str | None
    """What a step is: `row`, a unit such as `month`, or a length such as `30 days` or `7`."""
    until: str | None
    """With a period, the end of observation: a time, `last_row`, or the name of a column."""
    ending: Literal["terminated", "truncated"] | None
    """How episodes end where no column says; null if a column marks those that terminate."""
    reward_timing: Literal["leaving", "arriving"] | None
    """Of a log: whether a row's reward follows its state, or came with it."""
    timezone: str | None
    """The zone in which periods start, if one was named."""
    first_time: str | None
    """The earliest time of any row: a date, or a number."""
    last_time: str | None
    """The latest time of any row."""

    @classmethod
    def of(cls, reading: Reading) -> ReadingOverview:
        options = TableOptions.parse(**reading.options)
        first_time, last_time = (
            None if time is None else describe_time(time, reading.dated)
            for time in reading.span or (None, reading.last_time)
        )
        ending = None if "terminated" in reading.roles.values() else options.ending
        return cls(
            period=_period(options, reading.dated),
            until=_until(options, reading, last_time, ends_by_default=ending == "terminated"),
            ending=ending,
            reward_timing=options.reward_timing if reading.kind == "log" else None,
            timezone=options.timezone,
            first_time=first_time,
            last_time=last_time,
        )


def time_span(log: Log, previous: Reading | None) -> tuple[float, float] | None:
    """The earliest and the latest time of a log and of the batches before it, if all are known."""
    if not log.has_times or (previous and previous.span is None):
        return None
    times = log.steps.time
    if log.zoned_times is not None:
        times = log.zoned_times.local[log.steps.state_index]
    ends = [float(times.min()), float(times.max())]
    if previous and previous.span:
        ends += previous.span
    return min(ends), max(ends)


def _period(options: TableOptions, dated: bool) -> str | None:
    length = number(options.period or "")
    if length is None or not dated:
        return options.period
    return "1 day" if length == 1 else f"{length:g} days"


def _until(
    options: TableOptions, reading: Reading, last_time: str | None, ends_by_default: bool
) -> str | None:
    if not options.resamples:
        return None
    match kind_of_until(options, is_column="until" in reading.roles.values()):
        case "unstated" if ends_by_default or options.arriving:
            return "last_row"
        case "unstated" | "end":
            return last_time
        case "last_row":
            return "last_row"
        case _:
            return options.stop or options.until
