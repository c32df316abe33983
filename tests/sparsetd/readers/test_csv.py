"""Files as people save them give the clean file's result, or an error that names the cause."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.readers.tables.files.opening import open_file
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.previews.preview import preview
from tests.support.logs import ward_log

LOG = ward_log(30)
CLEAN = LOG.to_csv(index=False)
DAYS = pd.Timestamp("2023-12-28") + pd.to_timedelta(LOG.time, unit="D")
GERMAN = LOG.to_csv(index=False, sep=";", decimal=",")


def saved(**columns):
    return LOG.assign(**columns).to_csv(index=False)


def with_cell(text, column="score", at=5):
    return saved(**{column: LOG[column].astype(str).where(LOG.index != at, text)})


SAME = {
    "semicolons and decimal commas": GERMAN,
    "thousands points": re.sub(r";(\d)(\d{3},)", r";\1.\2", GERMAN),
    "thousands commas": saved(pulse=LOG.pulse.map("{:,}".format)),
    "currency": saved(reward=LOG.reward.map(lambda x: f"(${-x})" if x < 0 else f"${x}")),
    "tabs": LOG.to_csv(index=False, sep="\t"),
    "aligned": LOG.to_string(index=False),
    "aligned with row names": LOG.to_string(),
    "aligned with spaces in names": CLEAN.replace("score", "the score").replace(",", "   "),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "title rows": "Reward log, ward 3\nreward,in dollars\n\n" + CLEAN,
    "padded title": "sep=;\nExport;;;;;;;\n;;;;;;;\n" + GERMAN,
    "empty rows": CLEAN.replace("\np7,", "\n\n   \n,,,,,,,\np7,") + ",,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quoted": LOG.to_csv(index=False, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "upper case": CLEAN.upper(),
    "japanese": CLEAN.replace("score", "点数").replace("\np", "\n患者"),
    "yes and no": CLEAN.replace("True", "Yes").replace("False", "no"),
    "ones and blanks": saved(terminated=np.where(LOG.terminated, "1.0", "")),
    **{
        f"dates {form}": saved(time=DAYS.dt.strftime(form))
        for form in ("%F", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y")
    },
    **{
        f"dates {form}": saved(time=DAYS.dt.strftime(form))
        for form in ("%B %d, %Y", "%Y年%m月%d日", "%FT08:00:00+09:00", "%m/%d/%Y 1:30 PM")
    },
    "months": saved(time=[f"{2023 + (t + 9) // 12}-{(t + 9) % 12 + 1:02}" for t in LOG.time]),
    "tenths": saved(time=LOG.time * 0.1),
}

REFUSED = {
    "Row 7, column 'score' is 'pending'": with_cell("pending"),
    "Row 2, column 'score' is '#DIV/0!'": with_cell("#DIV/0!", at=0),
    "Row 7, column 'score' is 'inf'": with_cell("inf"),
    "Row 7, column 'score' is '1,5'": with_cell("1,5"),
    "Row 7, column 'ward' is 'Icu' where": with_cell("Icu", "ward"),
    "Row 7, column 'time' is 'later'": with_cell("later", "time"),
    "Row 2, column 'pulse' is .* bpm'": saved(pulse=LOG.pulse.astype(str) + " bpm"),
    "Row 3 has 9 cells": CLEAN.replace("\np0,1,", "\np0,1,7,"),
    "Row 2 opens a quote": saved(note="x").replace(",x\n", ',"x\n', 1),
    "Row 3 opens a quote": saved(note=["x", "(", "x", ")"] + ["x"] * (len(LOG) - 4))
    .replace("(", '"')
    .replace(")", '"'),
    "Two columns are named 'score'": CLEAN.replace("pulse", "score"),
    "decimal=point or decimal=comma": 'episode,x,reward,terminated\na,"1,234",1,1\n',
    "Row 2, column 'x' is '1.200'; its mark": "episode;x;reward;terminated\na;1.200;950;1\n",
    "that is a vector": saved(score="[0.03 -0.74]"),
    "no rows": CLEAN.partition("\n")[0] + "\n\n",
    "cannot be unpacked as zip": "PK\x03\x04[Content_Types].xml",
}


def read(text, folder, **options):
    (folder / "log.csv").write_bytes(text.encode())
    return sparsetd.read_table(folder / "log.csv", **options)


def weights(data):
    return sparsetd.fit(data, gamma=0.9, lambda_=1.0).weights


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_weights(variant, tmp_path):
    expected = weights(sparsetd.read_table(LOG))
    assert weights(read(SAME[variant], tmp_path)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("message", REFUSED)
def test_a_fault_is_named(message, tmp_path):
    with pytest.raises(sparsetd.InputError, match=message):
        read(REFUSED[message], tmp_path)


@pytest.mark.parametrize("separator", [",", ";"])
def test_late_rows_of_a_long_file_are_read_and_numbered_like_early_ones(separator, tmp_path):
    rows = [f"{i // 10:020},{i % 7},1" for i in range(200_000)]
    rows[5], rows[-1] = "  ", "last,0.4,1"
    text = "\n".join(["A title", "episode,x,reward", *rows]).replace(",", separator)
    text = text.replace(".", ",") if separator == ";" else text
    (batch,) = read(text, tmp_path, ending="terminated").batches
    assert batch.phi.states[-1] == 0.4
    with pytest.raises(sparsetd.InputError, match="Row 200003, column 'x' is 'oops'"):
        read(text + "\nlast,oops,1".replace(",", separator), tmp_path, ending="terminated")


@pytest.mark.parametrize("padding", ["", " "])
def test_a_quoted_note_may_hold_a_line_break_and_a_row_of_commas(padding, tmp_path):
    note = 'Called "twice".\nWants a, b, c, d, e, f, g, h, or 2'
    text = saved(note=np.where(LOG.index % 9 == 0, note, "")).replace(',"C', f',{padding}"C')
    expected = weights(sparsetd.read_table(LOG))
    assert weights(read(text, tmp_path, ignore="note")) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("rows", ["a;1;x;2;u;v;w", "a;1,5;x;2;u;v;w", "a;1;Roe, Jo;2;u;v;w"])
@pytest.mark.parametrize(
    "title",
    [
        "Abonnements, Stand 31.12.2024;;;;;;",
        "Abonnements, Stand 31.12.2024",
        "Abonnements, Nord;;;;;;\nQuelle: CRM, Export;;;;;;",
        "Abonnements;Stand;Dezember;Nord;;;",
        "Time;;;;;;",
        "Time;12:30;Action;Export;;;",
        "Bericht;Nord;Entwurf;Vertraulich;Intern;Kopie;Anna",
    ],
)
def test_a_title_is_not_the_header_where_no_role_is_named(title, rows, tmp_path):
    header = "Kunde;Betrag;Name;Monat;Ort;Art;Tarif"
    (path := tmp_path / "log.csv").write_text("\n".join([title, header, *[rows] * 8]))
    columns = preview(open_file(path, "csv", TableOptions())).columns
    assert [column.name for column in columns] == header.split(";")


@pytest.mark.parametrize(("option", "separator"), [("^", "^"), ("tab", "\t"), ("\t", "\t")])
def test_the_separator_and_the_header_row_may_be_given(option, separator, tmp_path):
    decoy = "episode,time,reward,terminated\na,1,1,1\n".replace(",", separator) * 2000
    text = decoy + LOG.to_csv(index=False, sep=separator)
    data = read(text, tmp_path, separator=option, header_row=4001)
    assert weights(data) == pytest.approx(weights(sparsetd.read_table(LOG)), rel=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": "||"}, "one ASCII character"),
        ({"separator": ";"}, "separated by ';'"),
        ({"header_row": 2}, "no header .* in row 2"),
        ({"header_row": 10**12}, "no rows below"),
        ({"header_row": 3}, "Row 9, column 'score'"),
    ],
)
def test_a_fault_is_named_where_the_layout_is_given(options, message, tmp_path):
    with pytest.raises(sparsetd.InputError, match=message):
        read("Title\n\n" + with_cell("pending"), tmp_path, **options)


def test_numbers_are_labels_only_where_listed(tmp_path):
    text = saved(ward=LOG.ward.map({"general": "1", "icu": "2.0", "step-down": "3+"}))
    with pytest.raises(sparsetd.InputError, match="categorical"):
        read(text, tmp_path)
    model = sparsetd.fit(read(text, tmp_path, categorical="ward"), gamma=0.9, lambda_=1.0)
    assert model.feature_names[-3:] == ["ward=1", "ward=2", "ward=3+"]
