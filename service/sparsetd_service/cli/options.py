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
    "episode": "The column of ids, or several with commas; row, none or endings.",
    "time": "The column of times, or none.",
    "stop": "For start/stop rows, the column where each interval ends.",
    "reward": "A column, COLUMN*COLUMN, COLUMN:VALUE, or a number to pay at each step.",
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
    "summed": "Columns that are added up in each period.",
    "drop_incomplete": "Leave out the rows that have no id or no time.",
    "timezone": "Where periods start, as America/New_York.",
    "decimal": "point or comma.",
    "dates": "day_first, month_first or year_first.",
    "encoding": "Of a CSV that is not UTF-8.",
    "separator": "Of a CSV that does not tell: a character, tab or space.",
    "header_row": "The row, from 1, that names the columns.",
    "sheet": "Of a workbook that has several tables.",
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("features", "ignore", "categorical", "summed"), list[str]),
    "drop_incomplete": bool,
    "header_row": int,
}
"""The other options are text."""


def with_table_options[Command: Callable[..., None]](command: Command) -> Command:
    """Give a command the options of a table in place of its `**table_options`."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, text in _TABLE_OPTIONS.items():
        option = typer.Option(help=text, rich_help_panel=TABLE_PANEL, show_default=False)
        kind: Any = _TYPES.get(name, str) | None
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
