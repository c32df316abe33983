"""The file formats of uploads, and their media types."""

from pathlib import Path
from typing import Literal

from sparsetd.errors import InputError

Format = Literal["json", "npz", "csv", "parquet", "arrow", "hdf5"]

JSON = "application/json"
NPY = "application/x-npy"
NPZ = "application/x-npz"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW = "application/vnd.apache.arrow.stream"

MEDIA_TYPES: dict[Format, str] = {
    "json": JSON,
    "npz": NPZ,
    "csv": CSV,
    "parquet": PARQUET,
    "arrow": ARROW,
}

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "npz",
    b"\x89HDF": "hdf5",
}
_EXCEL_97_SIGNATURE = b"\xd0\xcf\x11\xe0"
_GZIP_SIGNATURE = b"\x1f\x8b"
_BYTE_ORDER_MARK_AND_SPACES = b"\xef\xbb\xbf \t\r\n"

_FIRST_ZIP_ENTRY_BYTES = 600
"""Enough to hold the name of a zip archive's first member, which in an npz file ends in .npy."""


def format_of(path: Path) -> Format:
    """The format of a file, judged by its first bytes. Text that is not a JSON object is CSV."""
    with path.open("rb") as file:
        head = file.read(4096)
    signed_format = _format_by_signature(head)
    is_other_zip = signed_format == "npz" and b".npy" not in head[:_FIRST_ZIP_ENTRY_BYTES]
    if is_other_zip or head.startswith(_EXCEL_97_SIGNATURE):
        raise InputError("The file is a workbook or a zip archive; save the table as CSV.")
    if head.startswith(_GZIP_SIGNATURE):
        raise InputError("The file is compressed with gzip; unpack it, or save it as Parquet.")
    if signed_format:
        return signed_format
    return "json" if head.lstrip(_BYTE_ORDER_MARK_AND_SPACES).startswith(b"{") else "csv"


def _format_by_signature(head: bytes) -> Format | None:
    for signature, file_format in _SIGNATURES.items():
        if head.startswith(signature):
            return file_format
    return None
