"""Workbooks, compressed files and folders give the clean table's result."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import sparsetd
from sparsetd.errors import MalformedError, TooLargeError
from sparsetd.readers.tables.files.opening import open_file
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.previews.preview import preview
from sparsetd.readers.tables.reading import read_next
from sparsetd.readers.tables.scratch import Scratch
from tests.support.files import COMPRESSORS, sheet_rows, workbook, zipped
from tests.support.logs import by_hand, encoded, ward_log, without_open_steps

LOG = without_open_steps(ward_log(20))
CSV = encoded(LOG)
ROWS = sheet_rows(LOG)
FIT = {"gamma": 0.9, "lambda_": 1.0}
WEIGHTS = pytest.approx(sparsetd.fit(**by_hand(LOG), **FIT).weights, rel=1e-7, abs=1e-9)


@pytest.fixture
def read(tmp_path):
    """Reads a file's bytes, and checks that the scratch folder is left empty."""
    (scratch := tmp_path / "scratch").mkdir()

    def read(content, limit=1 << 30, **options):
        (path := tmp_path / "table").write_bytes(content)
        return read_next(path, TableOptions.parse(**options), None, Scratch(scratch, limit))

    yield read
    assert not list(scratch.iterdir())


def weights(data, **options):
    return sparsetd.fit(data, **FIT, **options).weights


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_compressed_file_is_read_whole_and_under_the_limit(codec, read):
    packed = COMPRESSORS[codec](CSV)
    assert weights(read(packed)) == WEIGHTS
    with pytest.raises(MalformedError, match=f"unpacked as {codec}"):
        read(packed[:-30])
    with pytest.raises(TooLargeError, match="100,000 bytes"):
        read(COMPRESSORS[codec](CSV + b"\n" * 100_000), limit=100_000)


@pytest.mark.parametrize("codec", ["gzip", "bz2", "xz", "zstd"])
def test_every_member_of_a_joined_stream_is_read(codec, read):
    assert weights(read(b"".join(map(COMPRESSORS[codec], [CSV[:999], CSV[999:]])))) == WEIGHTS


REFUSED = {
    "an image": b"\x89PNG\r\n\x1a\n\0\0",
    "a PDF": b"%PDF-1.7\n%\xe2\xe3\n",
    "a Stata file": b"<stata_dta><header>",
    "an R data file": gzip.compress(b"X\n\0\0\0\x03\0\x04"),
    "a SAS file": b"HEADER RECORD*******LIBRARY HEADER RECORD",
    "a Python pickle": pickle.dumps([1]),
    "Excel 97": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "OpenDocument": zipped({"META-INF/manifest.xml": ""}),
    "holds a.csv, b.csv": zipped({"a.csv": CSV, "b.csv": CSV}),
    "use Deflate": zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2),
    "only once": gzip.compress(gzip.compress(CSV)),
    "cannot be read as a workbook": zipped({"xl/workbook.xml": "<"}),
    "workbook is empty": workbook({"a": []}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_read_is_named(message, read):
    with pytest.raises(sparsetd.InputError, match=message):
        read(REFUSED[message])


@pytest.mark.parametrize("name", ["PAR1", "ARROW1", "BZh9", "BMI", "X"])
def test_a_column_name_is_no_signature(name, read):
    assert weights(read(f"{name},".encode() + CSV.replace(b"\np", b"\n,p"), ignore=name)) == WEIGHTS


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
@pytest.mark.parametrize("step", ["1D", "12h"])
def test_a_workbook_may_have_titles_and_real_dates(corner, step, read):
    dated = LOG.assign(time=pd.Timestamp("2024-01-01") + LOG.time * pd.Timedelta(step))
    rows = [["Ward log", None, "December"], [], *sheet_rows(dated)]
    assert weights(read(workbook({"Empty": [], "Log": rows}, corner))) == WEIGHTS


@pytest.mark.parametrize("header_row", [None, 4])
def test_a_cell_of_a_sheet_is_named_by_its_row(header_row, read):
    rows = [*ROWS[:3], ["p0", 9, "pending", *ROWS[3][3:]], *ROWS[3:]]
    with pytest.raises(sparsetd.InputError, match="Row 7, column 'score' is 'pending'"):
        read(workbook({"Log": rows}, (3, 2)), header_row=header_row)


def test_a_formula_error_is_not_a_blank(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(ROWS):
            sheet.write_row(i, 0, row)
        sheet.write_formula(4, 2, "=1/0", None, "#DIV/0!")
    with pytest.raises(sparsetd.InputError, match="Row 5, column 'score' is '#DIV/0!'"):
        read(file.getvalue())


def test_true_numbers_stand_beside_text_with_a_decimal_comma(read):
    typed = LOG.assign(pulse=LOG.pulse.astype(str).str.replace(".", ","))
    assert weights(read(workbook({"Log": sheet_rows(typed)}))) == WEIGHTS


def test_the_sheet_is_the_one_that_is_named_or_that_holds_the_roles(read):
    notes = [["column", "meaning"], ["reward", "dollars"], ["time", "days"]]
    wards = [["episode", "age"], ["p0", 40]]
    assert weights(read(workbook({"Notes": notes, "Log": ROWS, "Ages": wards}))) == WEIGHTS
    years = workbook({"2023": sheet_rows(LOG[:9].drop(columns="time")), "2024": ROWS})
    assert weights(read(years, sheet=2024)) == WEIGHTS
    for options in {}, {"sheet": "2025"}:
        with pytest.raises(sparsetd.InputError, match="'2023', '2024'"):
            read(years, **options)


def test_a_preview_passes_over_a_sheet_of_plain_text(tmp_path):
    sheets = {"Read me": [["Exported on Monday"]], "Log": [["Kunde", "Betrag"], ["a", 1.5]]}
    (path := tmp_path / "log.xlsx").write_bytes(workbook(sheets))
    columns = preview(open_file(path, "xlsx", TableOptions())).columns
    assert {each.name: each.examples for each in columns} == {"Kunde": ["a"], "Betrag": ["1.5"]}


def test_a_small_workbook_cannot_ask_for_much_memory(read):
    with pytest.raises(TooLargeError, match="stray cell"):
        read(workbook({"Log": [*ROWS, *[[]] * 5000, [None] * 16_000 + [1]]}))
    repeated = workbook({"Log": [["a", "b"], *[["x" * 30_000, 1]] * 100]})
    for limit in 10_000, 1_000_000:  # Below its XML, and below its copies of the string.
        with pytest.raises(TooLargeError, match=f"{limit:,} bytes"):
            read(repeated, limit=limit)


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_partition_keys_become_columns(writer, tmp_path):
    if writer == "pandas":
        LOG.to_parquet(tmp_path, partition_cols=["time", "ward"], index=False)
    else:  # It keeps the keys in the files too.
        pl.from_pandas(LOG).write_parquet(tmp_path, partition_by=["time", "ward"])
    (tmp_path / "_SUCCESS").touch()
    assert weights(tmp_path) == WEIGHTS


def test_the_files_of_a_folder_may_differ_in_types_and_keep_their_order(tmp_path):
    log = LOG.drop(columns="time").astype({"ward": "category"})
    for i, rows in enumerate(np.array_split(log.index, 12)):
        part = log.loc[rows].astype({"fever": bool, "episode": object})
        part.assign(note=None if i == 0 else "x").to_parquet(tmp_path / f"part-{i}.parquet")
    assert weights(tmp_path, ignore="note") == WEIGHTS
    (tmp_path / "part-3.parquet").write_bytes(b"PAR1")
    with pytest.raises(MalformedError, match=r"'part-3\.parquet'"):
        weights(tmp_path)


def test_keys_with_leading_zeros_stay_text(tmp_path):
    log = pd.DataFrame({"episode": ["007", "7", "a/b"], "x": [1.0, 2, 3], "reward": 1.0})
    log.to_parquet(tmp_path, partition_cols=["episode"], index=False)
    model = sparsetd.fit(tmp_path, categorical="episode", ending="terminated", **FIT)
    assert set(model.predict(rows="all")["episode"].to_pylist()) == {"007", "7", "a/b"}
