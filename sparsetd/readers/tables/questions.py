"""The questions by which a form can ask for a table's options; see also `time_questions`."""

from collections.abc import Iterable

from sparsetd.errors import Question, quoted
from sparsetd.readers.tables.role_words import name_score

_MAX_CHOICES = 50
"""More are of no use in a menu."""

_ROLE_PROMPTS = {
    "episode": "Which column says whose row it is, such as a customer or a patient?",
    "time": "Which column holds the time of each row?",
    "stop": "Which column says when each row stops?",
    "reward": "Which column holds what you want to add up?",
    "action": "Which column says what was done?",
    "propensity": "Which column holds the chance of the action that was taken?",
    "terminated": "Which column says that an episode ended for good?",
    "truncated": "Which column says that a record merely stops?",
}
_NO_COLUMN = {"none": "No column does"}
_OTHER_ANSWERS = {
    "episode": {
        "none": "None: all rows are one history",
        "row": "None: each row stands alone",
        "endings": "None: a new episode starts after each ending",
    },
    "time": {"none": "None: each row is one step, in the order of the file"},
    "stop": {},
    "reward": {"1": "None: count the steps"},
}

ENDING = Question.of(
    "ending",
    "What happens after an episode's last row?",
    {
        "truncated": "It may go on: the record merely stops there",
        "terminated": "Nothing: it ended for good, as with a closed account or a death",
    },
)
ENDED = Question.of(
    "ending", "Did the episodes end at such rows?", {"terminated": "Yes, nothing follows them"}
)
DECIMAL = Question.of(
    "decimal",
    "Which mark comes before the decimals?",
    {"point": "A point, as in 1,234.50", "comma": "A comma, as in 1.234,50"},
)
DROP_INCOMPLETE = Question.of(
    "drop_incomplete",
    "Should rows that lack an id or a time be left out?",
    {"true": "Yes, leave them out"},
)
SEPARATOR = Question.of(
    "separator",
    "What separates the columns?",
    {"comma": "Commas", "semicolon": "Semicolons", "tab": "Tabs", "|": "Bars", "space": "Spaces"},
    is_open=True,
)
HEADER_ROW = Question.of(
    "header_row", "Which row holds the names of the columns?", {}, is_open=True
)
TIMEZONE = Question.of(
    "timezone",
    "In which time zone does a day start?",
    {
        zone: zone.replace("_", " ")
        for zone in (
            "UTC",
            "America/New_York",
            "America/Chicago",
            "America/Los_Angeles",
            "Europe/London",
            "Europe/Berlin",
            "Asia/Kolkata",
            "Asia/Tokyo",
            "Australia/Sydney",
        )
    },
    is_open=True,
)
ARRIVING = Question.of(
    "reward_timing",
    "Was a row's amount already known along with its other columns?",
    {"arriving": "Yes, it came with them"},
)

ENCODINGS = {
    "utf-8": "Unicode (UTF-8)",
    "cp1252": "Western European (Windows)",
    "cp1250": "Central European (Windows)",
    "cp1251": "Cyrillic (Windows)",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese, simplified",
    "cp949": "Korean",
    "utf-16": "Unicode (UTF-16)",
    "utf-16-le": "Unicode (UTF-16, little-endian)",
}
"""The usual encodings of exports, with their labels."""

_DATE_ORDERS = {
    "day_first": "The day, as in 31/01/2024",
    "month_first": "The month, as in 01/31/2024",
    "year_first": "The year, as in 24/01/31",
}


def is_role(option: str) -> bool:
    """Whether an option names the one column that has a role."""
    return option in _ROLE_PROMPTS


def column_for(role: str, names: Iterable[str], may_be_none: bool = True) -> Question:
    """Which of these columns has a role, if any."""
    ranked = _likeliest(role, names)
    labels = {name: name for name in ranked[:_MAX_CHOICES]}
    others = _OTHER_ANSWERS.get(role, _NO_COLUMN) if may_be_none else {}
    # A column's name wins over a keyword.
    labels |= {value: label for value, label in others.items() if value not in ranked}
    return Question.of(role, _ROLE_PROMPTS[role], labels, is_open=len(ranked) > _MAX_CHOICES)


def ending_value(role: str, column: str, values: Iterable[str]) -> Question:
    """Which value of a column marks the ending `role`."""
    # The option takes these two marks for separators.
    plain = (value for value in values if not {":", ","} & set(value))
    labels = {f"{column}:{value}": value for value in _likeliest(role, plain)[:_MAX_CHOICES]}
    meaning = "an episode ended for good" if role == "terminated" else "a record merely stops"
    prompt = f"Which value of {quoted(column)} means that {meaning}?"
    return Question.of(role, prompt, labels | {"none": "None: the column is a measurement"})


def leave_out(column: str) -> Question:
    """Whether to add a column to those that are ignored."""
    prompt = f"Should {quoted(column)} be left out?"
    return Question.of("ignore", prompt, {column: "Yes, leave it out"})


def as_labels(column: str) -> Question:
    """Whether to add a column to those that are categorical."""
    prompt = f"Is each value of {quoted(column)} a label, just as it is written?"
    return Question.of("categorical", prompt, {column: "Yes, they are labels"})


def date_order(orders: Iterable[str]) -> Question:
    """Which of these orders the parts of a date have."""
    labels = {order: _DATE_ORDERS[order] for order in orders}
    return Question.of("dates", "What comes first in the dates?", labels)


def encoding(codecs: Iterable[str]) -> Question:
    """Which of these `ENCODINGS` a file has."""
    labels = {codec: ENCODINGS[codec] for codec in codecs}
    return Question.of("encoding", "How was the file's text saved?", labels, is_open=True)


def sheet(names: list[str]) -> Question:
    """Which of these sheets to read."""
    labels = {name: name for name in names[:_MAX_CHOICES]}
    return Question.of("sheet", "Which sheet holds the table?", labels, len(names) > _MAX_CHOICES)


def period(labels: dict[str, str]) -> Question:
    """How long a step is. `labels` has the choices."""
    return Question.of("period", "How long should one step be?", labels, is_open=True)


def named_period(*units: str) -> Question:
    """Which of these units of the calendar a step is."""
    return period({unit: f"One {unit}" for unit in units})


def any_period() -> Question:
    """How long a step is, with choices that suit dates and numbers alike."""
    return period({"1": "One unit of the times; for dates, one day"})


def until(labels: dict[str, str] | None = None) -> Question:
    """How far the episodes were watched. `labels` has the choices that the log's times suggest."""
    choices = labels or {"end": "To the last time in the file"}
    choices = choices | {"last_row": "Each only to its own last row"}
    return Question.of("until", "Up to when were the episodes watched?", choices, is_open=True)


def _likeliest(role: str, names: Iterable[str]) -> list[str]:
    return sorted(filter(None, names), key=lambda name: -name_score(role, name))
