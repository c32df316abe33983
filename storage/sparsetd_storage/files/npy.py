"""Arrays in NumPy's .npy format, read in place. Pickled objects are never loaded."""

import functools
import io
import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from sparsetd._utils.arrays import Array, row_slices

_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    # Version 3 differs only in having UTF-8 in the names of a record's fields, which go unused.
    (3, 0): npy_format.read_array_header_2_0,
}
_MAX_HEADER_BYTES = 4096
_MAX_UNMAPPED_BYTES = 1 << 16
_ENTRIES_PER_PIECE = 1 << 18


def map_file(path: Path) -> memoryview:
    """A file's bytes, paged in as they are used. Raises ValueError if it is empty."""
    with path.open("rb") as file:
        # A mapping holds a file descriptor, and a dataset may have very many small batches.
        if 0 < os.fstat(file.fileno()).st_size <= _MAX_UNMAPPED_BYTES:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def view_npy(buffer: memoryview) -> Array:
    """The array in a .npy file's bytes, uncopied. Raises ValueError if they are not one."""
    array, _ = view_npy_record(buffer)
    return array


def view_npy_record(buffer: memoryview) -> tuple[Array, int]:
    """The array that starts `buffer`, uncopied, and its length in bytes. Raises ValueError."""
    # Six magic bytes and two of version precede the header's length, which has two bytes in
    # version 1 and four in later ones.
    is_version_1 = bytes(buffer[6:7]) == b"\x01"
    header_start = 10 if is_version_1 else 12
    data_start = header_start + int.from_bytes(buffer[8:header_start], "little")
    shape, fortran_order, dtype = _parse_header(bytes(buffer[: min(data_start, _MAX_HEADER_BYTES)]))
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects; convert it with astype(float) or astype(str)"
        )
    n_entries = math.prod(shape)
    data_stop = data_start + n_entries * dtype.itemsize
    if min(shape, default=0) < 0 or not dtype.itemsize or data_stop > len(buffer):
        raise ValueError("it is shorter than its header says")
    array = np.frombuffer(buffer, dtype, count=n_entries, offset=data_start)
    return array.reshape(shape, order="F" if fortran_order else "C"), data_stop


def npy_header(array: Array) -> bytes:
    """The start of a row-major .npy file of `array`, padded to a multiple of 64 bytes."""
    header = io.BytesIO()
    fields = {
        "descr": npy_format.dtype_to_descr(array.dtype),
        "fortran_order": False,
        "shape": array.shape,
    }
    npy_format.write_array_header_1_0(header, fields)
    return header.getvalue()


def npy_pieces(array: Array) -> Iterator[bytes | memoryview]:
    """The bytes of `array` as a row-major .npy file, with no more than a piece copied at once."""
    yield npy_header(array)
    array = np.atleast_1d(array)
    n_rows = len(array) if array.size else 0
    for rows in row_slices(n_rows, math.prod(array.shape[1:]), _ENTRIES_PER_PIECE):
        yield np.ascontiguousarray(array[rows]).reshape(-1).view(np.uint8).data


def npy_bytes(array: Array) -> bytes:
    """`array` as a row-major .npy file."""
    return b"".join(npy_pieces(array))


# Parsing the forty headers of a cache file each time would be a fifth of a quick fit.
@functools.lru_cache(maxsize=1024)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the dtype, as NumPy's readers give them."""
    file = io.BytesIO(header)
    try:
        version = npy_format.read_magic(file)
        return _HEADER_READERS[version](file)
    except ValueError, KeyError, TypeError, SyntaxError, TokenError:
        raise ValueError("it does not start with a valid .npy header") from None
