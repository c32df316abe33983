"""`sparsetd fit`: fit a file, on a running server or in this process, and say what came out."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from sparsetd_service.cli.failures import reported_failures
from sparsetd_service.cli.fit_task import FitTask
from sparsetd_service.cli.options import AsJson, Url, Verify, given, with_table_options
from sparsetd_service.cli.parsing import parse_fit_options

_FIT_PANEL = "Fitting"
"""The options in this panel of --help go to the fit."""


def _fit_option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=_FIT_PANEL, show_default=False)


@with_table_options
def fit(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(help="CSV, xlsx, Parquet, Arrow, npz, JSON, Minari or d3rlpy.", exists=True),
    ],
    gamma: Annotated[
        float | None, _fit_option("The discount, from 0 to 1. Required without --horizon.")
    ] = None,
    horizon: Annotated[int | None, _fit_option("The value counts this many steps.")] = None,
    url: Url = None,
    verify: Verify = "true",
    name: Annotated[
        str | None,
        typer.Option(help="The name of the model and of its dataset, which else has the file's."),
    ] = None,
    local: Annotated[bool, typer.Option("--local", help="Fit here, with no server.")] = False,
    save: Annotated[
        Path | None, typer.Option(help="Write the model to this npz file.", dir_okay=False)
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write the report to this HTML file.", dir_okay=False)
    ] = None,
    as_json: AsJson = False,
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
    **table_options: Any,
) -> None:
    """Fit FILE, on a running server or with --local, and print what came out."""
    # These are said before a long upload, not after it.
    if gamma is None and horizon is None:
        context.fail("Missing option '--gamma' or '--horizon'.")
    if local and url:
        context.fail("Give '--local' or '--url', not both.")
    # Imported here, like the two ways to fit, so that --help does not wait for them.
    from sparsetd.report.summary import command_summary

    with reported_failures():
        task = FitTask.checked(
            file=file,
            table_options=given(table_options),
            fit_options=parse_fit_options(_given_options(context, _FIT_PANEL)),
            name=name,
            save=save,
            report=report,
        )
        if local:
            from sparsetd_service.cli.local_fit import fit_locally

            result = fit_locally(task)
        else:
            from sparsetd_service.cli.remote_fit import fit_on_server

            result = fit_on_server(task, url, verify)
    typer.echo(json.dumps(result, indent=2) if as_json else command_summary(result).text())


def _given_options(context: typer.Context, panel: str) -> dict[str, Any]:
    """The options of one panel of --help that the user gave, by name."""
    names = {
        parameter.name
        for parameter in context.command.params
        if getattr(parameter, "rich_help_panel", None) == panel
    }
    return given({name: value for name, value in context.params.items() if name in names})
