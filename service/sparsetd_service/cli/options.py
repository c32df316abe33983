"""The options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

TABLE_PANEL = "Reading a table"

Url = Annotated[
    str | None, typer.Option(help="The server; also SPARSETD_URL.", show_default="127.0.0.1:8000")
]
Verify = Annotated[
    str, typer.Option(help="Check an https certificate: true, false, or a file of authorities.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a summary.")]

_TABLE_OPTIONS = {
    "episode": "The column of ids; none, or endings.",
    "time": "The column of times, or none.",
    "reward": "A column, or a number to pay at each step.",
    "action": "The column of actions.",
    "propensity": "The column with the chance of the action taken, or none.",
    "terminated": "COLUMN or COLUMN:VALUE: nothing follows.",
    "truncated": "COLUMN or COLUMN:VALUE: the record stops.",
    "features": "Only these columns, with commas.",
    "ignore": "Not these columns.",
    "categorical": "Columns whose values are labels.",
    "ending": "terminated or truncated, where no column says.",
    "reward_timing": "leaving or arriving.",
    "period": "row, a length, or day, week, month, ...",
    "until": "End of observation: a time, column, end or last_row.",
    "timezone": "Where periods start, as America/New_York.",
    "decimal": "point or comma.",
    "dates": "day_first, month_first or year_first.",
    "encoding": "Of a CSV that is not UTF-8.",
}
_LIST_OPTIONS = ("features", "ignore", "categorical")


def with_table_options[Command: Callable[..., None]](command: Command) -> Command:
    """Give a command the options of a table in place of its `**table_options`."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, text in _TABLE_OPTIONS.items():
        option = typer.Option(help=text, rich_help_panel=TABLE_PANEL, show_default=False)
        kind: Any = list[str] | None if name in _LIST_OPTIONS else str | None
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind, option],
            )
        )
    command.__dict__["__signature__"] = signature.replace(parameters=parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value not in (None, (), [])}
