"""An npz file into arrays that are mapped from disk, never loaded whole."""

import errno
import lzma
import shutil
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd import InputError
from sparsetd._utils.arrays import CSR_PARTS, Array, Matrix
from sparsetd.data.checks import require_unicode_array
from sparsetd.errors import MalformedError, TooLargeError
from sparsetd_schemas.datasets import JsonUpload, Labels
from sparsetd_service.readers.json import validate_fields
from sparsetd_storage.files.npy import map_file, view_npy

_MAY_BE_SPARSE = ("phi", "phi_next")
_KNOWN_MEMBERS = {
    *JsonUpload.model_fields,
    *(f"{matrix}_{part}" for matrix in _MAY_BE_SPARSE for part in CSR_PARTS),
}
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    ValueError,
    RuntimeError,
    OverflowError,
)

# A zip member's local header ends with the lengths of its name and of its extra field, which
# stand between the header and the data.
_LOCAL_HEADER_BYTES = 30
_LOCAL_HEADER_LENGTHS = struct.Struct("<HH")


def read_npz(
    path: Path, max_size: int, folder: Path | None = None
) -> tuple[dict[str, Any], Labels]:
    """An upload's arrays and labels. Compressed members are unpacked beside it, or in `folder`."""
    arrays: dict[str, Any] = _map_members(path, max_size, folder or path.parent)
    for name, array in arrays.items():
        if array.dtype.kind == "U":
            require_unicode_array(name, array)
    labels = {
        name: _as_text(name, arrays.pop(name)) for name in Labels.model_fields if name in arrays
    }
    for name in _MAY_BE_SPARSE:
        components = {
            part: arrays.pop(f"{name}_{part}") for part in CSR_PARTS if f"{name}_{part}" in arrays
        }
        if not components:
            continue
        if name in arrays:
            first_part = next(iter(components))
            raise InputError(f"{name} is there both dense and as {name}_{first_part}; send one.")
        arrays[name] = _csr_matrix(name, components)
    return arrays, validate_fields(labels, Labels)


def _map_members(path: Path, max_size: int, folder: Path) -> dict[str, Array]:
    arrays = {}
    being_read = "The body"
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                member.filename.removesuffix(".npy"): member for member in archive.infolist()
            }
            _check_members(members, max_size)
            for name, member in members.items():
                being_read = name
                arrays[name] = view_npy(
                    _member_bytes(archive, member, path, folder / f"{name}.npy")
                )
    except InputError:  # It is a ValueError too, but already says what is wrong.
        raise
    except (*_DAMAGE_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # The disk's fault, not the file's.
        raise MalformedError(
            f"{being_read} cannot be read as npz: {str(error)[:200]}. "
            "Write it with np.savez, and send it with curl --data-binary, not -d."
        ) from None
    return arrays


def _check_members(members: dict[str, zipfile.ZipInfo], max_size: int) -> None:
    unknown = sorted(members.keys() - _KNOWN_MEMBERS)
    if unknown:
        raise InputError(
            f"{unknown[0][:80]}: unknown field; the fields are "
            f"{', '.join(JsonUpload.model_fields)}."
        )
    if sum(member.file_size for member in members.values()) > max_size:
        raise TooLargeError(
            f"The npz unpacks to more than the limit of {max_size:,} bytes; "
            "send it in batches, or raise SPARSETD_MAX_UPLOAD_SIZE."
        )


def _member_bytes(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path, unpacked: Path
) -> memoryview:
    """A member's contents: in place if it is not compressed, or else from an unpacked copy."""
    # Opening a member checks its local header, also where its data is then read in place.
    with archive.open(member) as source:
        if member.compress_type != zipfile.ZIP_STORED:
            with unpacked.open("wb") as target:
                shutil.copyfileobj(source, target, 1 << 20)
            return map_file(unpacked)
    archive_bytes = map_file(path)
    header_stop = member.header_offset + _LOCAL_HEADER_BYTES
    name_length, extra_length = _LOCAL_HEADER_LENGTHS.unpack_from(
        archive_bytes, header_stop - _LOCAL_HEADER_LENGTHS.size
    )
    data_start = header_stop + name_length + extra_length
    contents = archive_bytes[data_start : data_start + member.file_size]
    if zlib.crc32(contents) != member.CRC:
        raise ValueError("its checksum is wrong")
    return contents


def _as_text(name: str, array: Array) -> Any:
    """A field of `Labels`: one string for `name`, and a list of them for the others."""
    try:
        text = array.astype(str)
        return text.item() if name == "name" else text.tolist()
    except ValueError, TypeError, SystemError:
        raise InputError(f"{name} must be text, as np.array(..., dtype=str) saves it.") from None


def _csr_matrix(name: str, components: dict[str, Array]) -> Matrix:
    """A CSR matrix from its data, indices, indptr and shape, which are checked for their types."""
    for part in CSR_PARTS:
        if part not in components:
            raise InputError(f"{name}_{part}: this field is required where {name} is a CSR matrix.")
        allowed_kinds = "biuf" if part == "data" else "iu"
        if components[part].ndim != 1 or components[part].dtype.kind not in allowed_kinds:
            adjective = "real" if part == "data" else "whole"
            raise InputError(f"{name}_{part} must be a vector of {adjective} numbers.")
    data, indices, indptr, shape = (
        np.require(components[part], requirements=["ALIGNED"]) for part in CSR_PARTS
    )
    if not data.dtype.isnative or data.dtype == np.float16:  # SciPy has no routines for these.
        data = data.astype(float)
    try:
        # Three entries are enough for SciPy to refuse a shape that is too long.
        return sp.csr_array((data, indices, indptr), shape=tuple(shape[:3].tolist()))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name} is not a valid CSR matrix: {error}.") from None
