"""What a user should know of a dataset before fitting it."""

from collections.abc import Iterator, Sequence

from sparsetd.data.layout import Column, Layout, Reading
from sparsetd.errors import Diagnostic, listing, quoted

NO_TRANSITIONS = (
    "The log gives no transition yet: no episode has two steps. Add the next batch; or check that "
    "the episode column names whose row it is, and that the period is not too long."
)

_MAX_LEAKS_REPORTED = 10
_WHAT_LEAKS = {
    "length": "how long it lasts",
    "ending": "how it ends",
    "total": "a total over its later rows",
}


def diagnose_counts(n: int, n_episodes: int, n_terminated: int) -> Iterator[Diagnostic]:
    """Warn of `n` rows that have no endings, or that are not grouped into episodes."""
    if not n_terminated:
        yield Diagnostic(
            "no_termination",
            "No row is terminated, so every episode counts as cut off and its last state keeps "
            "its value. If episodes do end, mark their last rows in terminated.",
        )
    if n_episodes == n > max(n_terminated, 1):
        yield Diagnostic(
            "loose_transitions",
            "Every row is an episode of its own. If rows share an episode, send its id in "
            "episode, so that they are not taken to be independent.",
        )


def diagnose_layout(layout: Layout) -> Iterator[Diagnostic]:
    """Warn of leaks and blanks in the columns, and of what reading the tables left out."""
    columns = layout.columns or ()
    yield from diagnose_left_out(columns)
    yield from diagnose_leaks([column for column in columns if not column.left_out])
    incomplete = [
        f"{column.name[:40]} ({column.n_missing:,})" for column in columns if column.n_missing
    ]
    if incomplete:
        yield Diagnostic(
            "missing_values",
            f"Some measurements are missing: {listing(incomplete)}. Each such column gets a "
            "feature that marks its blanks, and a blank number counts as the column's mean.",
        )
    if layout.reading:
        yield from _diagnose_reading(layout.reading)


def diagnose_leaks(columns: Sequence[Column]) -> Iterator[Diagnostic]:
    """Warn of columns in use that give away the future of their episode."""
    leaking = [column for column in columns if column.gives_away]
    for column in leaking[:_MAX_LEAKS_REPORTED]:
        yield Diagnostic(
            "leaking_column",
            f"{_describe_leak(column)}. Unless it was known from the start, list it under ignore, "
            "or the values will look far better than they can be.",
        )


def diagnose_left_out(columns: Sequence[Column]) -> Iterator[Diagnostic]:
    """Name the columns that leak so plainly that a fit leaves them out."""
    left_out = [column for column in columns if column.left_out]
    for column in left_out[:_MAX_LEAKS_REPORTED]:
        yield Diagnostic(
            "leaking_column",
            f"{_describe_leak(column)}, so it is left out. If it was known from the start, list "
            "it with the other columns under features.",
        )


def _describe_leak(column: Column) -> str:
    assert column.gives_away
    what = _WHAT_LEAKS[column.gives_away]
    return f"Column {quoted(column.name)} never changes within an episode and gives away {what}"


def diagnose_lost_steps(reading: Reading | None) -> Iterator[Diagnostic]:
    """Warn of a log that release 0.2.0 stored without the last steps of censored episodes."""
    if reading and reading.lost_last_steps:
        yield Diagnostic(
            "lost_last_steps",
            "This log was stored by sparsetd 0.2.0, which kept the last step of an episode that "
            "ended but not that of one which was cut off. Endings then look likelier than they "
            "are. Upload the log again.",
        )


def _diagnose_reading(reading: Reading) -> Iterator[Diagnostic]:
    unpaired = [name for name, role in reading.roles.items() if role == "unpaired"]
    if unpaired:
        yield Diagnostic(
            "unpaired_columns",
            "This is read as a table of transitions, so columns with no next value are left out: "
            f"{listing(unpaired)}. Give each a column next_NAME to use it. If the table is a log, "
            "list its measurements under features.",
        )
    if reading.lacks_transitions:
        yield Diagnostic("no_transitions", NO_TRANSITIONS)
    for role in reading.unmatched:
        yield Diagnostic(
            "unmatched_value",
            f"No row so far has the value that {role}={str(reading.options.get(role))[:80]} looks "
            "for. Check its spelling, unless a later batch will bring it.",
        )
    if reading.rows.alone:
        yield Diagnostic(
            "one_step_episodes",
            f"{reading.rows.alone:,} rows are episodes of a single step that give no transition, "
            "so the values say nothing of such episodes.",
        )
    if reading.rows.incomplete:
        yield Diagnostic(
            "incomplete_rows",
            f"{reading.rows.incomplete:,} rows have no episode id or no time, and are left out "
            "with their rewards and any endings.",
        )
    yield from diagnose_lost_steps(reading)
    if reading.continuous_action:
        yield Diagnostic(
            "continuous_action",
            "The action column has too many different values to be labels, so it is left out. "
            "Round it to a few levels to compare actions.",
        )
