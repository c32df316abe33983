"""`sparsetd fit`: upload a file to a running server, fit it, and say what came out."""

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sparsetd.client.errors import ServiceError
from sparsetd.errors import InputError
from sparsetd.readers.formats import format_of
from sparsetd_service.cli.summary import escape_control_characters, summary_text

if TYPE_CHECKING:
    from sparsetd import Client

# An option's panel in --help also decides whether it goes to the upload or to the fit.
_TABLE_PANEL = "Reading a table"
_FIT_PANEL = "Fitting"
_BOOLEANS: dict[str, bool | str] = {"true": True, "false": False}


def _table_option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=_TABLE_PANEL, show_default=False)


def _fit_option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=_FIT_PANEL, show_default=False)


def fit(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(help="CSV, Parquet, Arrow, npz, JSON, Minari or d3rlpy.", exists=True),
    ],
    gamma: Annotated[
        float | None, _fit_option("The discount, from 0 to 1. Required without --horizon.")
    ] = None,
    horizon: Annotated[int | None, _fit_option("The value counts this many steps.")] = None,
    url: Annotated[
        str | None,
        typer.Option(help="The server; also SPARSETD_URL.", show_default="127.0.0.1:8000"),
    ] = None,
    verify: Annotated[
        str,
        typer.Option(help="Check an https certificate: true, false, or a file of authorities."),
    ] = "true",
    name: Annotated[
        str | None, typer.Option(help="The dataset's name.", show_default="the file's")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a summary.")] = False,
    episode: Annotated[str | None, _table_option("The column of ids; none, or endings.")] = None,
    time: Annotated[str | None, _table_option("The column of times, or none.")] = None,
    reward: Annotated[
        str | None, _table_option("A column, or a number to pay at each step.")
    ] = None,
    action: Annotated[str | None, _table_option("The column of actions.")] = None,
    propensity: Annotated[
        str | None, _table_option("The column with the chance of the action taken, or none.")
    ] = None,
    terminated: Annotated[
        str | None, _table_option("COLUMN or COLUMN:VALUE: nothing follows.")
    ] = None,
    truncated: Annotated[
        str | None, _table_option("COLUMN or COLUMN:VALUE: the record stops.")
    ] = None,
    features: Annotated[list[str] | None, _table_option("Only these columns, with commas.")] = None,
    ignore: Annotated[list[str] | None, _table_option("Not these columns.")] = None,
    categorical: Annotated[
        list[str] | None, _table_option("Columns whose values are labels.")
    ] = None,
    ending: Annotated[
        str | None, _table_option("terminated or truncated, where no column says.")
    ] = None,
    reward_timing: Annotated[str | None, _table_option("leaving or arriving.")] = None,
    period: Annotated[str | None, _table_option("row, a length, or day, week, month, ...")] = None,
    until: Annotated[
        str | None, _table_option("End of observation: a time, column, end or last_row.")
    ] = None,
    timezone: Annotated[
        str | None, _table_option("Where periods start, as America/New_York.")
    ] = None,
    decimal: Annotated[str | None, _table_option("point or comma.")] = None,
    dates: Annotated[str | None, _table_option("day_first, month_first or year_first.")] = None,
    encoding: Annotated[str | None, _table_option("Of a CSV that is not UTF-8.")] = None,
    method: Annotated[
        str | None, _fit_option("elastic_net_td, lasso_td, lstd, fitted_q or q_learning.")
    ] = None,
    policy: Annotated[
        str | None, _fit_option("logged, optimal, action:LABEL, column:NAME, model_id:ID, or JSON.")
    ] = None,
    baseline: Annotated[str | None, _fit_option("The policy to compare with.")] = None,
    min_support: Annotated[
        int | None, _fit_option("The rows that an action needs in a state.")
    ] = None,
    regressor: Annotated[str | None, _fit_option("For fitted_q: linear or mlp.")] = None,
    hidden: Annotated[str | None, _fit_option("The sizes of mlp's layers, with commas.")] = None,
    lambda_: Annotated[
        str | None, _fit_option("A number, several with commas, or theory.", "--lambda")
    ] = None,
    alpha: Annotated[float | None, _fit_option("The share of the penalty that is L1.")] = None,
    relax: Annotated[float | None, _fit_option("How far to undo the shrinking.")] = None,
    trace: Annotated[float | None, _fit_option("The λ of LSTD(λ), from 0 to 1.")] = None,
    unpenalized: Annotated[
        list[str] | None, _fit_option("Columns that are never shrunk, with commas or as JSON.")
    ] = None,
    criterion: Annotated[str | None, _fit_option("cv or ebic.")] = None,
    standardize: Annotated[bool | None, _fit_option("Penalise in standard deviations.")] = None,
    basis: Annotated[
        str | None, _fit_option("A name such as rbf, or JSON with its options.")
    ] = None,
    history: Annotated[
        bool | None, _fit_option("Let the basis auto use an episode's earlier rows.")
    ] = None,
    solver: Annotated[str | None, _fit_option("auto or admm.")] = None,
    delta: Annotated[
        float | None, _fit_option("Intervals hold with probability 1 − delta.")
    ] = None,
    seed: Annotated[int | None, _fit_option("Decides the folds.")] = None,
) -> None:
    """Upload FILE to a running server, fit it, and print what came out."""
    if gamma is None and horizon is None:  # Said before a long upload, not after it.
        context.fail("Missing option '--gamma' or '--horizon'.")
    # Imported here so that --help does not wait for httpx.
    from sparsetd import Client

    table_options = _given_options(context, _TABLE_PANEL)
    fit_options = _parse_fit_options(_given_options(context, _FIT_PANEL))
    try:
        with Client(url, retries=2, verify=_BOOLEANS.get(verify.lower(), verify)) as client:
            if not _is_table(file):  # Arrays keep all their columns, and the fit picks among them.
                for option in "features", "ignore":
                    if option in table_options:
                        fit_options[option] = ",".join(table_options.pop(option)).split(",")
            result = _upload_and_fit(client, file, name or file.name, table_options, fit_options)
    except (InputError, ServiceError, OSError) as error:
        typer.echo(f"sparsetd: {escape_control_characters(str(error))}", err=True)
        raise typer.Exit(1) from None
    typer.echo(json.dumps(result, indent=2) if as_json else summary_text(result))


def _upload_and_fit(
    client: Client,
    file: Path,
    name: str,
    table_options: dict[str, Any],
    fit_options: dict[str, Any],
) -> dict[str, Any]:
    """The API's answers about the new dataset and its model."""
    dataset = client.upload(file, name=name, **table_options)
    try:
        model = client.fit_record(dataset, **fit_options)
    except InputError:
        client.delete(dataset)  # The corrected command uploads it again.
        raise
    return {
        "dataset": dataset,
        "model": model,
        "features": client.get(f"/models/{model.id}/features")["features"],
        "bound": client.get(f"/models/{model.id}/bound"),
    }


def _given_options(context: typer.Context, panel: str) -> dict[str, Any]:
    """The options of one panel of --help that the user gave, by name."""
    names = {
        parameter.name
        for parameter in context.command.params
        if getattr(parameter, "rich_help_panel", None) == panel
    }
    return {
        name: value
        for name, value in context.params.items()
        if name in names and value not in (None, (), [])
    }


def _parse_fit_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options with those that are text only on a command line as `POST /fit` takes them."""
    parsed = dict(options)
    if options.get("lambda_"):
        text = options["lambda_"]
        parsed["lambda_"] = _parse_value(f"[{text}]" if "," in text else text)
    if options.get("basis"):
        parsed["basis"] = _parse_value(options["basis"])
    if options.get("hidden"):
        parsed["hidden"] = _parse_value(f"[{options['hidden']}]")
    if options.get("unpenalized"):
        parsed["unpenalized"] = _parse_names(options["unpenalized"])
    for name in "policy", "baseline":
        if name in options:
            parsed[name] = _parse_policy(options[name])
    return parsed


def _parse_names(texts: list[str]) -> list[Any]:
    """Names with commas between them, or in a JSON list, since a built feature's may hold one."""
    names: list[Any] = []
    for text in texts:
        value = _parse_value(text)
        names += value if isinstance(value, list) else text.split(",")
    return names


def _parse_policy(text: str) -> Any:
    """A policy from KIND:NAME, as in action:left, or else from JSON or a bare word."""
    kind, colon, name = text.partition(":")
    if colon and kind.isidentifier():
        return {kind: name}
    return _parse_value(text)


def _parse_value(text: str) -> Any:
    """A number if the text is one, else what it means as JSON, else the text itself."""
    for parse in float, json.loads:
        with contextlib.suppress(ValueError):
            return parse(text)
    return text


def _is_table(file: Path) -> bool:
    return file.is_file() and format_of(file) in ("csv", "parquet", "arrow")
