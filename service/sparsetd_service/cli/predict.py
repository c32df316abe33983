"""`sparsetd predict`: a table of every episode's value."""

import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from sparsetd_service.cli.connecting import ModelArgument, connect, is_saved
from sparsetd_service.cli.failures import reported_failures
from sparsetd_service.cli.options import Url, Verify, given, with_table_options


@with_table_options
def predict(
    context: typer.Context,
    model: ModelArgument,
    file: Annotated[
        Path | None,
        typer.Argument(help="A table to score; else the model's dataset.", exists=True),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .csv or .parquet file; else CSV is printed.", dir_okay=False
        ),
    ] = None,
    rows: Annotated[str, typer.Option(help="last: each episode. all: each step.")] = "last",
    dataset: Annotated[str | None, typer.Option(help="The id of another stored dataset.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Score again after a failure.")] = False,
    url: Url = None,
    verify: Verify = "true",
    **table_options: Any,
) -> None:
    """Value every episode as of the end of the data. FILE is read as the model's data was."""
    from sparsetd.report.display import escape_control_characters  # --help does without.

    with reported_failures(), tempfile.TemporaryDirectory() as folder:
        target = output or Path(folder, "scores.csv")
        arguments = {"rows": rows, "to": target, **given(table_options)}
        with warnings.catch_warnings(record=True, category=UserWarning, action="always") as notes:
            if is_saved(model, url):
                if dataset:
                    context.fail("'--dataset' needs a model on a server; give a FILE.")
                from sparsetd import load

                load(model).predict(file, **arguments)
            else:
                with connect(url, verify) as client:
                    client.write_predictions(model, file, dataset=dataset, retry=retry, **arguments)
        for note in notes:
            typer.echo(f"sparsetd: {escape_control_characters(str(note.message))}", err=True)
        if output is None:
            _print_file(target)


def _print_file(path: Path) -> None:
    """Copy a file to standard output: as it is, unless an id in it could steer a terminal."""
    from sparsetd.report.display import escape_control_characters  # --help does without.

    if sys.stdout.isatty():
        with path.open(encoding="utf-8-sig") as lines:
            for line in lines:
                typer.echo(escape_control_characters(line.removesuffix("\n")))
    else:
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
