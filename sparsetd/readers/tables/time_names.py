"""Whether the name of a column says that it is the time of a row."""

import re

from sparsetd.data.scalars import name_words

_DATE = re.compile(
    r"(.* )?(date|datetime|timestamp|time stamp)|(created|updated) (at|on)|日付|日時"
)
_UNIT = "second|minute|hour|day|week|month|quarter|year"
_QUALIFIER = "visit|event|obs|observation|study|start|row|log|elapsed"
_SUFFIX = "id|idx|index|no|nr|num|number|point|step|s|sec|ms|min|h|" + f"({_UNIT})s?"
_TIME = re.compile(
    rf"t|ts|tstart|(({_QUALIFIER}) ?)?(time|step|period|visit|wave|{_UNIT})( ?({_SUFFIX}))?"
    r"|(.* )?(day|week|month|visit)s?"
)
"""A qualifier may say which time it is, as in visit_time. Other words make it a measurement, as in
response_time."""


def is_date_name(name: str) -> bool:
    """Whether the name is that of a date, such as order_date or createdAt."""
    return bool(_DATE.fullmatch(" ".join(name_words(name))))


def is_time_name(name: str) -> bool:
    """Whether the name is that of a date, or of a count such as step, TIME0 or visitNumber."""
    words = name_words(name)
    # t1 and week_2 are one of a series of measurements.
    is_numbered = any(map(str.isdigit, name)) and "time" not in "".join(words)
    return is_date_name(name) or (not is_numbered and bool(_TIME.fullmatch(" ".join(words))))
