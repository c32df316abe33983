"""Unpacking a compressed file, a piece at a time and up to a limit."""

import contextlib
import lzma
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa

from sparsetd.errors import InputError, listing
from sparsetd.readers.formats import (
    COMPRESSED,
    PIECEWISE_ZIP_METHODS,
    Format,
    format_of,
    reporting_unpacking,
)
from sparsetd.readers.tables.files.workbook_size import require_loadable
from sparsetd.readers.tables.scratch import Scratch

_PIECE_BYTES = 1 << 20
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".arrow", ".feather", ".xlsx")


@contextlib.contextmanager
def unpacked(path: Path, kind: Format, scratch: Scratch) -> Iterator[tuple[Path, Format]]:
    """A file and its format; for a compressed one, a temporary copy of what it holds.

    What would unpack to more than `scratch` allows is refused, and so is such a workbook.
    """
    if kind == "xlsx":
        require_loadable(path, scratch)
    if kind not in COMPRESSED:
        yield path, kind
        return
    # Windows cannot delete a file that is still open or mapped, as it is while an error holds it.
    with tempfile.TemporaryDirectory(dir=scratch.folder, ignore_cleanup_errors=True) as folder:
        target = Path(folder, "unpacked")
        with reporting_unpacking(kind), _open(path, kind, scratch) as source:
            _copy(source, target, scratch)
        inner_kind = format_of(target)
        if inner_kind in COMPRESSED:
            raise InputError(f"The {kind} file holds a {inner_kind} file; compress it only once.")
        with unpacked(target, inner_kind, scratch) as contents:
            yield contents


def _copy(source: IO[bytes], target: Path, scratch: Scratch) -> None:
    with target.open("wb") as file:
        while piece := source.read(_PIECE_BYTES):
            scratch.require_room(file.tell() + len(piece))
            file.write(piece)


@contextlib.contextmanager
def _open(path: Path, kind: Format, scratch: Scratch) -> Iterator[IO[bytes]]:
    if kind == "zip":
        with zipfile.ZipFile(path) as archive:
            member = _only_table(archive)
            scratch.require_room(member.file_size)
            with archive.open(member.filename) as stream:
                yield stream
    elif kind == "xz":
        with lzma.open(path) as stream:
            yield stream
    else:
        with pa.input_stream(str(path), compression=kind) as stream:
            yield stream


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """The archive's one file, or the one that is named as a table. Hidden files do not count."""
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    tables = [member for member in files if member.filename.lower().endswith(_TABLE_SUFFIXES)]
    candidates = tables or files
    if len(candidates) != 1:
        names = listing(member.filename for member in candidates) or "no file"
        raise InputError(f"The zip archive holds {names}; it needs exactly one table.")
    if candidates[0].compress_type not in PIECEWISE_ZIP_METHODS:
        raise InputError("The zip archive has an unusual compression method; use Deflate.")
    return candidates[0]
