"""What the command must do differently on Windows."""

import importlib.util
import io
import sys

import typer


def require_unix(command: str) -> None:
    """End a command that opens a data folder, where the system lacks the locks that guard one."""
    if importlib.util.find_spec("fcntl") is None:
        typer.echo(
            f"sparsetd: {command} needs Linux or macOS. On Windows, run it in Docker or WSL. The "
            "library, the client and `sparsetd fit --local` work here.",
            err=True,
        )
        raise typer.Exit(1)


def write_utf8() -> None:
    """Make output to a file or a pipe UTF-8. Windows would use a code page that has no λ or ≤."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
