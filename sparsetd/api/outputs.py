"""How predictions reach a Python caller, from a local model or a remote one."""

import contextlib
import os
import uuid
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal

from sparsetd.errors import Diagnostic, InputError, quoted

_FORMATS: dict[str, Literal["csv", "parquet"]] = {".csv": "csv", ".parquet": "parquet"}


def output_format(path: str | os.PathLike[str], *inputs: Any) -> Literal["csv", "parquet"]:
    """The format that the name of `path` asks for, if it can be written and is none of `inputs`."""
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"The name {quoted(path.name)} must end in .csv or .parquet.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {quoted(path.parent)}; create it.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and path.resolve() == Path(source).resolve():
            raise InputError(f"The scores would overwrite {quoted(source)}; give another name.")
    return _FORMATS[path.suffix.lower()]


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole, so a failure loses nothing."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def require_table(table: Any, options: dict[str, Any]) -> None:
    """Refuse options for reading a table where none is to be read."""
    if options and table is None:
        raise InputError(f"{next(iter(options))} says how to read a table; give one.")


def warn_of(diagnostics: Iterable[Diagnostic]) -> None:
    """A warning for each diagnostic, at the user's own line."""
    package = (str(Path(__file__).parents[1]) + os.sep,)
    for diagnostic in diagnostics:
        warnings.warn(f"{diagnostic.code}: {diagnostic.message}", skip_file_prefixes=package)
