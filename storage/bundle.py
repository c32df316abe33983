"""A file of named arrays that can be mapped into memory.

It is a run of .npy records, each padded to 64 bytes; the first lists the names of the others.
An npz would do, but its members are not aligned, and BLAS cannot read those in place.
"""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xxhash

from sparsetd.arrays import Array
from storage.npy import map_file, npy_pieces, view_npy

_ALIGNMENT = 64


def write_bundle(path: Path, arrays: Mapping[str, Array]) -> str:
    """Write, fsync, then rename, so that `path` is whole or absent. Returns the file's digest."""
    digest, partial = xxhash.xxh3_128(), path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            for array in (np.array(list(arrays)), *arrays.values()):
                for piece in npy_pieces(array):
                    digest.update(piece)
                    file.write(piece)
                padding = bytes(-file.tell() % _ALIGNMENT)
                digest.update(padding)
                file.write(padding)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return digest.hexdigest()


def read_bundle(path: Path) -> dict[str, Array]:
    """Read-only views of a bundle's arrays. Raises ValueError if the file is cut short."""
    buffer, arrays = map_file(path), {}
    names, offset = view_npy(buffer)
    for name in names.tolist():
        offset += -offset % _ALIGNMENT
        arrays[name], length = view_npy(buffer[offset:])
        offset += length
    return arrays


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
