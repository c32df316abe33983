"""Compressed files, workbooks and folders, written by other libraries than read them."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import xlsxwriter


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zstd": zstd.compress,
    "zip": lambda content: zipped(
        {"README.txt": "x", "data/log.csv": content, "__MACOSX/data/._log.csv": "x"}
    ),
}


def sheet_rows(frame):
    """The header and the rows of a frame, with None for a blank."""
    cells = frame.astype(object).where(frame.notna(), None)
    return [list(frame.columns), *cells.to_numpy().tolist()]


def workbook(sheets, corner=(0, 0)):
    """An .xlsx file with the rows of each sheet, starting at the cell `corner`."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(corner[0] + i, corner[1], row)
    return file.getvalue()
