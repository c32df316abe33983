"""An error's questions lead past it, and its cause needs no manual."""

import pickle

import pytest

import sparsetd
from sparsetd import FitOptions, InputError
from sparsetd.estimation.problem import require_termination
from sparsetd.readers.tables.overview import ReadingOverview
from tests.support.exports import append
from tests.support.files import workbook

HEADER = "episode,time,reward,x"
EVEN = "a,1,1,5\na,2,1,6\na,3,2,4\nb,1,0,3\nb,2,1,9"
ORDERS = (
    "a,2024-01-05,1,5\na,2024-02-11,1,6\na,2024-03-02,2,4\na,2024-06-20,2,4\n"
    "b,2024-01-09,0,3\nb,2024-02-07,1,9"
)
CUT_OFF = {"ending": "truncated"}
MONTHLY = {"period": "month", "until": "end", **CUT_OFF}
SHEET = [HEADER.split(","), ["a", 1, 1, 5], ["a", 2, 1, 6]]


def table(rows=EVEN, header=HEADER):
    return f"{header}\n{rows}\n".encode()


def with_column(name, *values):
    rows = (f"{row},{value}" for row, value in zip(EVEN.split(), values, strict=True))
    return table("\n".join(rows), f"{HEADER},{name}")


STATUS = with_column("status", "active", "active", "cancelled", "active", "active")
FAULTS = [
    ("period until", table(ORDERS), CUT_OFF),
    ("period", table(ORDERS), {"ending": "terminated"}),
    ("period until", table(EVEN.replace("a,3", "a,40")), CUT_OFF),
    ("period until", table(EVEN + "\na,3,1,1\na,9,1,1"), CUT_OFF),
    ("period", table(ORDERS), MONTHLY | {"period": "fortnight"}),
    ("period", table(), MONTHLY),
    ("period", table(), {"until": "end", **CUT_OFF}),
    ("until", table(ORDERS), {"period": "month", **CUT_OFF}),
    ("until", table(ORDERS), {"period": "week", **CUT_OFF}),
    ("until", table(ORDERS), MONTHLY | {"until": "soon"}),
    ("until", table(ORDERS), MONTHLY | {"until": "12"}),
    ("ending terminated", table(), {}),
    ("ending", with_column("done", 0, 0, 1, 0, 0), {}),
    ("episode", table(header="customer,time,reward,x"), CUT_OFF),
    ("reward", table(header="episode,time,amount,x"), CUT_OFF),
    ("action", table(), {"action": "offer", **CUT_OFF}),
    ("time", table(header="episode,when,reward,x"), MONTHLY),
    ("time", table(EVEN.replace("a,3", "a,40"), "episode,day,reward,x"), CUT_OFF),
    ("ignore time", table(ORDERS, "episode,when,reward,x"), CUT_OFF),
    ("terminated", STATUS, {"terminated": "status"}),
    ("truncated", STATUS, {"truncated": "status"}),
    ("terminated", with_column("terminated", 1, 1, 1, 0, 0), {}),
    ("dates", table("a,01/02/2024,1,5\na,01/03/2024,1,6"), CUT_OFF),
    ("decimal", table("a;1;1,250;5\na;2;2,500;6", HEADER.replace(",", ";")), CUT_OFF),
    (
        "timezone",
        table("a,2024-01-05T10:00Z,1,5\na,2024-03-05T10:00Z,1,6"),
        MONTHLY | {"timezone": "Mars"},
    ),
    ("encoding", f"{HEADER}ö\n{EVEN}".encode("cp1252"), CUT_OFF),
    ("encoding", f"{HEADER}\n{EVEN}".encode("utf-16"), CUT_OFF),
    ("separator", table(), {"separator": "both", **CUT_OFF}),
    ("header_row", table(), {"header_row": 50, **CUT_OFF}),
    ("sheet", workbook({"2023": SHEET, "2024": SHEET}), CUT_OFF),
    ("sheet", workbook({"2023": SHEET}), {"sheet": "2025", **CUT_OFF}),
    ("sheet", workbook({"Notes": [["hello"]], "2023": SHEET}), {"sheet": "Notes", **CUT_OFF}),
    ("drop_incomplete", table(EVEN + "\n,3,1,1"), CUT_OFF),
    ("drop_incomplete", table(EVEN + "\nb,,1,1"), CUT_OFF),
    ("reward_timing", table(), {"features": ["reward"], **CUT_OFF}),
    ("ignore categorical", with_column("dose", 1, 2, 3, "high", 5), CUT_OFF),
    ("categorical", with_column("plan", "Pro", "pro", "Pro", "Pro", "Pro"), CUT_OFF),
]


@pytest.fixture
def read(tmp_path):
    def read_bytes(contents, **options):
        (path := tmp_path / "table").write_bytes(contents)
        return sparsetd.read_table(path, **options)

    return read_bytes


def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except InputError as error:
        return error
    return None


@pytest.mark.parametrize(("fields", "contents", "options"), FAULTS, ids=range(len(FAULTS)))
def test_every_choice_gets_past_its_error(fields, contents, options, read):
    error = pickle.loads(pickle.dumps(refusal(read, contents, **options)))
    assert [question.field for question in error.questions] == fields.split()
    assert not any(word in error.cause for word in ("=", "curl", "Content-Type"))
    for question in error.questions:
        assert question.choices or question.is_open
        given = options
        if fields == "period until" and question.field == "until":
            given = options | {"period": error.questions[0].choices[0].value}
        for choice in question.choices:
            later = refusal(read, contents, **given | {question.field: choice.value})
            assert later is None or later.cause != error.cause, choice
            if question.field == "until" and fields == "period until":
                assert later is None


def test_uneven_dates_suggest_the_files_own_period_and_ends(read):
    period, until = refusal(read, table(ORDERS), **CUT_OFF).questions
    assert period.choices[0].value == "month"
    assert [each.value for each in until.choices] == ["end", "2024-06-30", "2024-05-31", "last_row"]
    assert "2024-06-20" in until.choices[0].label


def test_the_likeliest_choice_comes_first(read):
    (question,) = refusal(read, STATUS, terminated="status").questions
    assert question.choices[0].value == "status:cancelled"
    (question,) = refusal(read, table(header="episode,time,x,amount"), **CUT_OFF).questions
    assert [choice.value for choice in question.choices] == ["amount", "x", "1"]


def test_a_later_batch_is_not_asked_for_a_period_that_it_cannot_choose(read, tmp_path):
    data = read(table(), **CUT_OFF)
    (path := tmp_path / "next.csv").write_bytes(table("c,1,1,1\nc,9,1,1"))
    error = refusal(append, data, path)
    assert "uneven" in error.cause
    assert error.questions == []


@pytest.mark.parametrize(("start", "kind"), [(b"\x89PNG\r\n", "an image"), (b"%PDF-1.7", "a PDF")])
def test_another_kind_of_file_is_named(start, kind, read):
    error = refusal(read, start + bytes(range(256)))
    assert kind in error.cause
    assert "CSV" in error.cause


def test_a_fit_asks_for_its_options():
    (question,) = refusal(require_termination, 1, 0).questions
    assert all(FitOptions.parse(gamma=float(each.value)).gamma < 1 for each in question.choices)
    (question,) = refusal(FitOptions.parse, horizon=12, policy="optimal").questions
    assert (question.field, question.choices[0].value) == ("policy", "null")
    assert FitOptions.parse(horizon=12, policy=None).horizon == 12


@pytest.mark.parametrize(
    ("options", "period", "until"),
    [
        (MONTHLY, "month", "2024-06-20"),
        (MONTHLY | {"period": "30", "until": "2024-06-30"}, "30 days", "2024-06-30"),
        ({"period": "month", "ending": "terminated"}, "month", "last_row"),
        ({"period": "row", **CUT_OFF}, "row", None),
    ],
)
def test_the_overview_has_the_options_as_they_took_effect(options, period, until, read):
    overview = ReadingOverview.of(read(table(ORDERS), **options).layout.reading)
    assert overview == ReadingOverview(
        period, until, options["ending"], "leaving", None, "2024-01-05", "2024-06-20"
    )


def test_the_overview_spans_all_batches(read, tmp_path):
    data = read(table(), **CUT_OFF)
    (path := tmp_path / "next.csv").write_bytes(table("a,4,1,1\na,5,1,1"))
    overview = ReadingOverview.of(append(data, path).layout.reading)
    assert (overview.first_time, overview.last_time) == ("1", "5")
