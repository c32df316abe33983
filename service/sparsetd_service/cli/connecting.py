"""Reaching the server, or the saved file, that a command is about."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sparsetd.errors import InputError, quoted

if TYPE_CHECKING:
    from sparsetd import Client

ModelArgument = Annotated[str, typer.Argument(help="A model's id or name, or a saved file.")]

_BOOLEANS: dict[str, bool | str] = {"true": True, "false": False}


def connect(url: str | None, verify: str) -> Client:
    from sparsetd import Client  # --help does without httpx.

    return Client(url, retries=2, verify=_BOOLEANS.get(verify.lower(), verify))


def is_saved(model: str, url: str | None) -> bool:
    """Whether `model` is a file. With --url it is the server's, whatever files there are."""
    if url is None and Path(model).is_file():
        return True
    if "/" in model or (url is None and model.lower().endswith(".npz")):
        raise InputError(f"{quoted(model)} is neither a file here nor a model's name on a server.")
    return False
