"""Fields that earlier releases did not store, inferred when a record is read."""

from sparsetd.data.layout import Reading
from sparsetd.data.scalars import casefolded
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.timing.until import ends_a_period, kind_of_until


def with_lost_steps(reading: Reading) -> Reading:
    """A reading that release 0.2.0 stored, with its `lost_last_steps` filled in."""
    return reading.model_copy(update={"lost_last_steps": _has_lost_last_steps(reading)})


def _has_lost_last_steps(reading: Reading) -> bool:
    """Whether the files of release 0.2.0 lack the last steps of a log's cut-off episodes.

    That release kept no last steps under `episode=endings`. With a period it kept them, but not
    whether the period was over, which can be told now only if one `until` held for all episodes.
    """
    options = TableOptions.parse(**reading.options)
    n_last_rows = reading.rows.successor_only + reading.rows.alone
    if reading.kind != "log" or options.arriving or not n_last_rows:
        return False
    if casefolded(options.episode or "") == "endings":
        return True
    if casefolded(options.period or "row") == "row":
        return False
    if kind_of_until(options, "until" in reading.roles.values()) != "time":
        return True
    return not ends_a_period(options, reading.dated, reading.date_order)
