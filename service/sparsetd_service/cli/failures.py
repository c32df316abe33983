"""How a command ends when it cannot do what was asked."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from sparsetd.client.errors import ServiceError
from sparsetd.errors import FitError, InputError
from sparsetd_storage.errors import StoreError


@contextmanager
def reported_failures() -> Iterator[None]:
    """Turn an error that is no bug into a line on standard error, and exit status 1."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has had enough, as `head` does, and Typer ends without a word.
    except (InputError, FitError, ServiceError, StoreError, OSError) as error:
        from sparsetd.report.display import escape_control_characters  # --help does without.

        typer.echo(f"sparsetd: {escape_control_characters(str(error))}", err=True)
        raise typer.Exit(1) from None
