"""The `sparsetd` command."""

from pathlib import Path
from typing import Annotated

import typer

from sparsetd_service.cli.copies import backup, copy_to_postgres
from sparsetd_service.cli.fit import fit
from sparsetd_service.cli.platforms import require_unix, write_utf8
from sparsetd_service.cli.predict import predict
from sparsetd_service.cli.questions import backtest, effects, explain, rule, segments
from sparsetd_service.startup import lasting_imports

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # Slow to import.

        typer.echo(f"sparsetd {version('sparsetd')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Value functions from logged transitions."""
    write_utf8()


for command in fit, predict, effects, explain, rule, segments, backtest:
    app.command()(command)


@app.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="Address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="0 picks a free one.", show_default="8000")
    ] = None,
    data_dir: Annotated[
        Path | None,
        typer.Option(help="Where datasets and models are kept.", show_default="sparsetd-data"),
    ] = None,
) -> None:
    """Run the service. Every setting is also an environment variable, such as SPARSETD_PORT."""
    require_unix("serve")
    # Imported here so that --help does not wait for NumPy and FastAPI.
    with lasting_imports():
        from sparsetd_service.server import StartError, run_server

    options = {"host": host, "port": port, "data_dir": data_dir}
    try:
        run_server({name: value for name, value in options.items() if value is not None})
    except StartError as error:
        typer.echo(f"sparsetd: {error}", err=True)
        raise typer.Exit(1) from None


app.command()(backup)
app.command()(copy_to_postgres)
