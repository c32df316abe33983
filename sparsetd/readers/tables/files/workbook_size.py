"""How much memory an .xlsx workbook would take, found without loading it.

calamine holds a sheet as a full rectangle of cells, each with its own copy of any shared string.
So a file of a few kilobytes can ask for gigabytes, and a failed allocation ends the process.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.errors import InputError, TooLargeError
from sparsetd.readers.formats import PIECEWISE_ZIP_METHODS, reporting_unpacking
from sparsetd.readers.tables.scratch import Scratch

_PIECE_BYTES = 1 << 20
_CELL_BYTES = 32
"""What calamine takes for a cell, be it empty or not."""

_ALWAYS_ALLOWED_BYTES = 128 << 20
_MAX_GROWTH = 100
"""Cells may take this many times the size of their XML. A full sheet of numbers takes about 1."""

# Each repetition is bounded, so that the time stays linear whatever the text.
_FILLED_CELL = re.compile(
    rb'<(?:\w{1,20}:)?c\s[^<>]{0,99}?\br="([A-Z]{1,3})([0-9]{1,9})"[^<>]{0,99}(?<!/)>'
)
_SHARED_STRING_USE = re.compile(rb't="s"[^<>]{0,99}+>\s{0,99}+<(?:\w{1,20}:)?v>([0-9]{1,9})<')
_SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")


def require_loadable(path: Path, scratch: Scratch) -> None:
    """Refuse a workbook whose XML or cells pass the limit, or whose cells dwarf its XML."""
    with reporting_unpacking("xlsx"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        scratch.require_room(sum(member.file_size for member in members))
        if any(member.compress_type not in PIECEWISE_ZIP_METHODS for member in members):
            raise InputError("The workbook is not compressed as Excel does it; save it again.")
        strings = [member for member in members if member.filename.endswith("sharedStrings.xml")]
        string_sizes = _string_sizes(archive, strings[0]) if strings else np.zeros(0, int)
        for member in members:
            if re.search(r"worksheets/[^/]+\.xml$", member.filename):
                n_bytes = _loaded_size(archive, member, string_sizes)
                xml_bytes = member.file_size + int(string_sizes.sum())
                if n_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_GROWTH * xml_bytes):
                    raise TooLargeError(
                        f"A sheet would take {n_bytes:,} bytes, far more than it holds. Delete any "
                        "stray cell far from the table, or save the table as CSV."
                    )
                scratch.require_room(n_bytes)


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo, end: bytes) -> Iterator[bytes]:
    """A member's XML in pieces, each cut after an `end` if it holds one."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(_PIECE_BYTES):
            piece, found, tail = block.rpartition(end)
            yield rest + piece + found
            rest = tail
    yield rest


def _string_sizes(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Indices:
    """The bytes of XML of each shared string, which are no fewer than those of its text."""
    ends = [np.zeros(1, int)]
    offset = 0
    for piece in _pieces(archive, member, b"si>"):
        matches = _SHARED_STRING_END.finditer(piece)
        ends.append(np.array([offset + match.end() for match in matches], int))
        offset += len(piece)
    return np.diff(np.concatenate(ends))


def _loaded_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo, string_sizes: Indices) -> int:
    """The bytes of the rectangle from A1 to a sheet's last filled row and column, with its text."""
    height = 0
    width = 0
    text_bytes = 0
    for piece in _pieces(archive, member, b"c>"):
        cells = _FILLED_CELL.findall(piece)
        height = max([height, *map(int, {row for _, row in cells})])
        width = max([width, *map(_column_number, {column for column, _ in cells})])
        used = np.fromiter(map(int, _SHARED_STRING_USE.findall(piece)), int)
        text_bytes += int(string_sizes[used[used < len(string_sizes)]].sum())
    return height * width * _CELL_BYTES + text_bytes


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
