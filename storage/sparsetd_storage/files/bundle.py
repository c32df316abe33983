"""A bundle is a file of named arrays that can be mapped into memory.

It is a run of .npy records, each padded to 64 bytes; the first lists the names of the others.
An npz would do, but its members are not aligned, and BLAS cannot read those in place.
"""

import contextlib
import math
import os
import uuid
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import xxhash

from sparsetd._utils.arrays import Array
from sparsetd_storage.files.npy import map_file, npy_bytes, npy_header, npy_pieces, view_npy_record

DRAFT_OFFSET = 1 << 16
"""It leaves room for the names of a batch's arrays, and is a whole number of pages."""

_FILLER = "filler"
_ALIGNMENT = 64
_SEAL_BYTES = 32
"""The length of a 128-bit digest in hexadecimal."""
_READ_BYTES = 1 << 18
_MAX_VERIFIED_FILES = 50_000


type _FileVersion = tuple[str, str | None, int, int, int]
"""A file's path, expected digest, inode, size and time of change. Any write gives a new version."""

_verified_files: set[_FileVersion] = set()


@dataclass(frozen=True)
class Draft:
    """A file that holds one array of a bundle already, at `DRAFT_OFFSET`, and nothing else."""

    path: Path
    values: np.memmap[Any, Any]

    def holds(self, array: Array) -> bool:
        """Whether `array` is the file's values themselves, in any shape."""
        starts_alike = array.ctypes.data == self.values.ctypes.data
        return starts_alike and array.nbytes == self.values.nbytes and array.flags.c_contiguous


def write_bundle(
    path: Path, arrays: Mapping[str, Array], sealed: bool = False, draft: Draft | None = None
) -> str:
    """Write, fsync, then rename, so that `path` is whole or absent. Returns the file's digest.

    A `sealed` file ends with that digest, for want of a database row to hold it. Such a file can be
    made again, and its seal shows if a power cut has torn it, so it is spared the fsync.

    If a `draft` holds one of the arrays, the bundle is written around that, and replaces the draft.
    """
    hasher = xxhash.xxh3_128()
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        arrays, in_place = _adopt(draft, arrays, partial) if draft else (arrays, range(0))
        with partial.open("r+b" if in_place else "wb") as file:
            for array in (np.array(list(arrays)), *arrays.values()):
                for piece in npy_pieces(array):
                    hasher.update(piece)
                    if file.tell() in in_place:
                        file.seek(len(piece), os.SEEK_CUR)
                    else:
                        file.write(piece)
                padding = bytes(_padding_after(file.tell()))
                hasher.update(padding)
                file.write(padding)
            digest = hasher.hexdigest()
            if sealed:
                file.write(digest.encode())
            else:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError):
        _remember_verified(_file_version(path, None if sealed else digest))
    return digest


def read_bundle(path: Path) -> dict[str, Array]:
    """Read-only views of a bundle's arrays. Raises ValueError if the file is cut short."""
    buffer = map_file(path)
    names, offset = view_npy_record(buffer)
    arrays = {}
    for name in names.tolist():
        offset += _padding_after(offset)
        arrays[name], n_bytes = view_npy_record(buffer[offset:])
        offset += n_bytes
    return arrays


def is_intact(path: Path | str, digest: str | None) -> bool:
    """Whether the file has this digest or, given None, the one that it is sealed with.

    A process reads each file through once, and again whenever it has been touched.
    """
    try:
        version = _file_version(path, digest)
        if version in _verified_files:
            return True
        if not _has_digest(Path(path), digest):
            return False
    except FileNotFoundError:
        return False
    _remember_verified(version)
    return True


def damaged_files(folder: Path, digests: Mapping[str, str]) -> Iterator[str]:
    """Those of a folder's files that are missing or lack their digest."""
    # Making a `Path` for each would take longer than asking whether it has been touched.
    prefix = f"{folder}/"
    return (name for name, digest in digests.items() if not is_intact(prefix + name, digest))


def copy_with_holes(source: IO[bytes], path: Path, skipped: Collection[str]) -> None:
    """Copy a bundle to a sparse file, without reading the data of the `skipped` arrays.

    A damaged bundle gives a short copy and no error, which is left to whoever opens the copy.
    """
    with (
        path.open("wb") as target,
        contextlib.suppress(ValueError, EOFError, TypeError, SyntaxError, TokenError),
    ):
        holes = _find_holes(source, skipped)
        source.seek(0)
        for hole in holes:
            target.write(source.read(hole.start - source.tell()))
            source.seek(hole.stop)
            target.seek(hole.stop)
            target.truncate(hole.stop)


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _adopt(
    draft: Draft, arrays: Mapping[str, Array], path: Path
) -> tuple[Mapping[str, Array], range]:
    """Move a draft to `path` if it can serve. Returns the arrays to write, and the bytes it has.

    Its array comes second, after one of zeros that is just long enough to put it in its place.
    """
    name = next((name for name, array in arrays.items() if draft.holds(array)), None)
    if name is None:
        return arrays, range(0)
    ordered = {_FILLER: np.zeros(0, np.uint8), name: arrays[name]} | dict(arrays)
    n_bytes = len(npy_bytes(np.array(list(ordered))))
    n_bytes += _padding_after(n_bytes) + len(npy_header(ordered[_FILLER]))
    ordered[_FILLER] = np.zeros(DRAFT_OFFSET - n_bytes - len(npy_header(arrays[name])), np.uint8)
    try:
        draft.path.replace(path)
    except OSError:  # It is on another file system.
        return arrays, range(0)
    draft.values.flush()
    return ordered, range(DRAFT_OFFSET, DRAFT_OFFSET + draft.values.nbytes)


def _find_holes(source: IO[bytes], skipped: Collection[str]) -> list[range]:
    """For each array, the bytes to leave out: its data if skipped, or else none, at its end."""
    names = np.lib.format.read_array(source).tolist()
    holes = []
    for name in names:
        source.seek(_padding_after(source.tell()), os.SEEK_CUR)
        np.lib.format.read_magic(source)
        shape, _, dtype = np.lib.format.read_array_header_1_0(source)
        data_start = source.tell()
        data_stop = source.seek(math.prod(shape) * dtype.itemsize, os.SEEK_CUR)
        holes.append(range(data_start if name in skipped else data_stop, data_stop))
    return holes


def _padding_after(offset: int) -> int:
    return -offset % _ALIGNMENT


def _has_digest(path: Path, digest: str | None) -> bool:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        remaining = path.stat().st_size
        if not digest:
            remaining -= _SEAL_BYTES
        while remaining > 0:
            piece = file.read(min(remaining, _READ_BYTES))
            if not piece:
                break
            hasher.update(piece)
            remaining -= len(piece)
        expected = digest.encode() if digest else file.read()
    return hasher.hexdigest().encode() == expected


def _file_version(path: Path | str, digest: str | None) -> _FileVersion:
    status = os.stat(path)
    return str(path), digest, status.st_ino, status.st_size, status.st_ctime_ns


def _remember_verified(version: _FileVersion) -> None:
    if len(_verified_files) >= _MAX_VERIFIED_FILES:
        _verified_files.clear()
    _verified_files.add(version)
