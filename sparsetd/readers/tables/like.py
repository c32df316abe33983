"""Reading other episodes as a model's dataset was read, to score them."""

from typing import Any

from sparsetd.data.layout import Data, Layout, Reading
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.times import describe_gap, describe_time
from sparsetd.readers.tables.reading import read_next
from sparsetd.readers.tables.rows.spacing import is_even
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.until import kind_of_until


def read_like(table: Any, layout: Layout, options: TableOptions, scratch: Scratch) -> Data:
    """A file or a frame, read as the first batch of a dataset that has this `layout` already.

    It needs the layout's columns, and its actions if there are any. `options` go before the
    layout's own.
    """
    fitted = layout.reading
    if fitted is None:
        raise InputError("This model was fitted to arrays; ask for the value of other states.")
    unused: dict[str, Any] = {"propensity": "none"}
    if layout.actions is None:
        unused["action"] = "none"
    categorical = [*(options.categorical or ()), *_literal_ids(fitted, options)]
    options = TableOptions.parse(**unused | options.given() | {"categorical": categorical})
    blank = fitted.model_copy(update={"last_time": None, "partial_period": False})
    blank = blank.model_copy(update={"lost_last_steps": False, "n_filled": 0, "gaps": None})
    blank = blank.model_copy(update={"blank_columns": [], "unmatched": []})
    data = read_next(
        table, options, Data([], layout.model_copy(update={"reading": blank})), scratch
    )
    reading = data.layout.reading
    assert reading is not None
    require_same_steps(reading, fitted)
    if options.until is None:
        _require_known_end(reading, fitted)
    if fitted.gaps and reading.dated == fitted.dated:  # A short table may not show its spacing.
        gaps = (*(reading.gaps or ()), *fitted.gaps)
        reading = reading.model_copy(update={"gaps": (min(gaps), max(gaps))})
    return Data(data.batches, data.layout.model_copy(update={"reading": reading}))


def require_same_steps(reading: Reading | None, fitted: Reading | None) -> None:
    """Refuse to score a dataset whose steps are not those that the model's values count."""
    if not (reading and fitted and reading.kind == fitted.kind == "log"):
        return
    ours, theirs = (TableOptions.parse(**each.options) for each in (reading, fitted))
    if _period(ours, reading.dated) != _period(theirs, fitted.dated):
        raise InputError(
            f"The model counts periods of {_describe_period(theirs, fitted.dated)}, but this log "
            f"has {_describe_period(ours, reading.dated)}. Read it as the model's data was read."
        )
    if ours.reward_timing != theirs.reward_timing:
        raise InputError(
            f"The model's data has reward_timing={theirs.reward_timing}, but this log has "
            f"{ours.reward_timing}. Read it as the model's data was read."
        )
    if reading.gaps and fitted.gaps:
        gaps = (*reading.gaps, *fitted.gaps)
        if not is_even(min(gaps), max(gaps), fitted.dated):
            raise InputError(
                f"The model's steps are {describe_gap(fitted.gaps[0], fitted.dated)} apart, but "
                f"this log's are {describe_gap(reading.gaps[0], reading.dated)} apart."
            )


def _literal_ids(fitted: Reading, options: TableOptions) -> list[str]:
    """The columns of the table's key whose counterparts in the model's were `categorical`."""
    listed = set(map(casefolded, fitted.options.get("categorical", ())))
    fitted_key = fitted.options.get("episode", "episode")
    key = options.episode or fitted_key
    if casefolded(key) in ("none", "endings", "row"):
        return []
    if casefolded(fitted_key) in listed:
        return [key]
    parts = zip(key.split(","), fitted_key.split(","), strict=False)
    return [part.strip() for part, theirs in parts if casefolded(theirs.strip()) in listed]


def _period(options: TableOptions, dated: bool) -> Period | None:
    return Period.parse(options.period, dated) if options.period and options.resamples else None


def _describe_period(options: TableOptions, dated: bool) -> str:
    if not options.resamples:
        return "one row"
    return f"{quoted(options.period)} among {'dates' if dated else 'numbers'}"


def _require_known_end(reading: Reading, fitted: Reading) -> None:
    """A table that stops before the model's data did may be older, or just of silent episodes."""
    options = TableOptions.parse(**reading.options)
    period = _period(options, reading.dated)
    kind = kind_of_until(options, is_column="until" in reading.roles.values())
    if period is None or kind != "end" or reading.dated != fitted.dated:
        return
    if reading.last_time is None or fitted.last_time is None:
        return
    if reading.last_time + period.duration <= fitted.last_time:
        raise InputError(
            f"This table stops at {describe_time(reading.last_time, reading.dated)}, and the "
            f"model's data at {describe_time(fitted.last_time, fitted.dated)}. Say with until how "
            "far its episodes were watched, since their silent periods count."
        )
