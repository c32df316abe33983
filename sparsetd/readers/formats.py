"""The file formats of uploads, their media types, and the signatures that tell them apart."""

import contextlib
import errno
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from sparsetd.errors import InputError, MalformedError

Format = Literal[
    "json", "npz", "csv", "parquet", "arrow", "hdf5", "xlsx", "zip", "gzip", "bz2", "xz", "zstd"
]

COMPRESSED: tuple[Format, ...] = ("zip", "gzip", "bz2", "xz", "zstd")
TABLES: tuple[Format, ...] = ("csv", "parquet", "arrow", "xlsx")
TABLE_FORMATS = "A table can be a CSV file, an Excel workbook (.xlsx), or a Parquet or Arrow file."

PIECEWISE_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""Of other methods, `zipfile` expands all that it has read at once, however large that is."""

JSON = "application/json"
NPY = "application/x-npy"
NPZ = "application/x-npz"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW = "application/vnd.apache.arrow.stream"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

MEDIA_TYPES: dict[Format, str] = {
    "json": JSON,
    "npz": NPZ,
    "csv": CSV,
    "parquet": PARQUET,
    "arrow": ARROW,
    "xlsx": XLSX,
    "zip": "application/zip",
    "gzip": "application/gzip",
    "bz2": "application/x-bzip2",
    "xz": "application/x-xz",
    "zstd": "application/zstd",
}

_SIGNATURES: dict[bytes, Format] = {
    rb"PAR1(?![\w ,;|\t])": "parquet",  # A CSV file may start with a column of that name.
    rb"ARROW1\0|\xff{4}": "arrow",
    rb"PK\x03\x04|PK\x05\x06": "zip",
    rb"\x89HDF": "hdf5",
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\0": "xz",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",
}

_UNREAD_SIGNATURES = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0{4}": "an image",
    rb"....ftyp(hei[cx]|avif|mif1)": "an image",
    rb"%PDF-": "a PDF document",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"RD[ABX][23]\n|[BX]\n\0\0\0[\x02\x03]|A\n[23]\n\d+\n": "an R data file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file",
    rb"\$FL[23]@\(#\)": "an SPSS file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a single NumPy array (.npy)",
    rb"\xd0\xcf\x11\xe0": "an Excel 97 workbook (.xls), or an Office file with a password",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": "a 7z, RAR or tar archive",
}
_UNREAD_ZIP_MEMBERS = {
    "xl/workbook.bin": "a binary workbook (.xlsb)",
    "META-INF/manifest.xml": "an OpenDocument file, such as .ods",
    "word/document.xml": "a Word document",
}
_BYTE_ORDER_MARK_AND_SPACES = b"\xef\xbb\xbf \t\r\n"

_FIRST_ZIP_ENTRY_BYTES = 600
"""Enough to hold the name of a zip archive's first member, which in an npz file ends in .npy."""

_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,  # A password, or an unknown method of compression.
    ValueError,
)


def format_of(path: Path, text_format: Format | None = None) -> Format:
    """The format of a file, judged by its first bytes. A folder is taken for Parquet.

    A file with no signature has `text_format`: by default JSON for an object, and otherwise CSV.
    A format that is known but not read is named in an `InputError`.
    """
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        head = file.read(4096)
    for signature, file_format in _SIGNATURES.items():
        if re.match(signature, head):
            return _zip_format(path, head) if file_format == "zip" else file_format
    for signature, description in _UNREAD_SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise _unread_error(description)
    is_object = head.lstrip(_BYTE_ORDER_MARK_AND_SPACES).startswith(b"{")
    return text_format or ("json" if is_object else "csv")


def minari_folder(path: Path) -> Path | None:
    """The folder that holds the episodes, if `path` is that of a Minari dataset."""
    for folder in path / "data", path:
        if (folder / "main_data.hdf5").is_file():
            return folder
        with contextlib.suppress(OSError, ValueError, TypeError):
            if "total_episodes" in json.loads((folder / "metadata.json").read_bytes()):
                return folder
    return None


@contextlib.contextmanager
def reporting_unpacking(file_format: Format) -> Iterator[None]:
    """Turn a decompressor's errors about the contents of a file into a `MalformedError`."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE_ERRORS as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise  # The disk's fault, not the file's.
        raise MalformedError.of(
            f"The file cannot be unpacked as {file_format}: {str(error)[:200]}",
            "Check that it is whole; with curl, send it by --data-binary, not -d",
        ) from None


def _zip_format(path: Path, head: bytes) -> Format:
    """Which of the formats that are zip archives a file has."""
    if b".npy" in head[:_FIRST_ZIP_ENTRY_BYTES]:
        return "npz"
    with reporting_unpacking("zip"), zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
    for name, description in _UNREAD_ZIP_MEMBERS.items():
        if name in names:
            raise _unread_error(description)
    return "xlsx" if "xl/workbook.xml" in names else "zip"


def _unread_error(description: str) -> InputError:
    return InputError(
        f"The file is {description}, which is not read. Give a table as CSV, Parquet, Arrow or "
        ".xlsx, or arrays as npz or JSON.",
        cause=f"The file seems to be {description}. {TABLE_FORMATS}",
    )
