"""The commands that copy a store. Their imports wait, so that --help does not load SQLAlchemy."""

import os
from pathlib import Path
from typing import Annotated

import typer

from sparsetd_service.cli.failures import reported_failures
from sparsetd_service.cli.platforms import require_unix
from sparsetd_storage.errors import StoreError

DataDir = Annotated[Path, typer.Option(help="The folder to copy.", envvar="SPARSETD_DATA_DIR")]
_DEFAULT_DATA_DIR = Path("sparsetd-data")


def backup(
    target: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    data_dir: DataDir = _DEFAULT_DATA_DIR,
) -> None:
    """Copy a data folder, also while a server uses it. To restore, serve the copy."""
    require_unix("backup")
    from sparsetd_storage.backup import back_up

    with reported_failures():
        counts = back_up(data_dir, target)
    typer.echo(f"Copied to {target}. {counts}")


def copy_to_postgres(data_dir: DataDir = _DEFAULT_DATA_DIR) -> None:
    """Copy a data folder to SPARSETD_DATABASE_URL and SPARSETD_ARRAY_URL, and check the copy.

    Stop its server first. The folder is only read. Run this again if it is interrupted.
    """
    require_unix("copy-to-postgres")
    from sparsetd_storage import to_postgres

    # They are no options, since any user of the machine can read a command line.
    database_url = os.environ.get("SPARSETD_DATABASE_URL")
    array_url = os.environ.get("SPARSETD_ARRAY_URL")
    with reported_failures():
        if not (database_url and array_url):
            raise StoreError(
                "Set SPARSETD_DATABASE_URL and SPARSETD_ARRAY_URL to where the copy should go."
            )
        counts = to_postgres.copy_to_postgres(data_dir, database_url, array_url)
    typer.echo(f"Copied and checked. {counts}")
    typer.echo("Serve it with the same two variables and a new --data-dir.")
