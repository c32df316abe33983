"""The words and numbers of a summary and a report."""

import itertools

import pytest

from sparsetd.report import wording
from sparsetd.report.charts import Chart, Series
from sparsetd.report.nouns import noun_of, plural
from sparsetd.report.numbers import format_level, format_number, format_range
from sparsetd.report.templating import shorten, shorten_apart
from sparsetd.report.units import Units

NOUNS = {
    "customer": [
        "customer",
        "customer_id",
        "CustomerID",
        "customerid",
        "Customer No.",
        "customers",
    ],
    "patient": ["PatientID", "id_patient", "PATIENT_NUMBER"],
    "company": ["company_key", "companies"],
    "bank account": ["bankAccountId"],
    "business": ["business_id"],
    "employee": ["employees", "employee_id"],
    "episode": ["id", "episode", "episode_id", "uuid", "USUBJID", "mrn", "x1", "顧客", "email", ""],
}


def test_the_noun_comes_from_the_columns_name():
    for noun, names in NOUNS.items():
        assert {name: noun_of(name) for name in names} == dict.fromkeys(names, noun)
    assert list(map(plural, ["company", "business", "day"])) == ["companies", "businesses", "days"]


def estimate(value, interval=None, reason=None):
    return {"estimate": value, "interval": interval, "reason": reason}


@pytest.mark.parametrize(
    ("gain", "sentence"),
    [
        (estimate(5, (1, 9)), "The policy gains 5.0 in paid per user (90% interval 1.0 to 9.0)."),
        (estimate(5, (0, 9)), "No gain is shown, since the interval includes 0"),
        (estimate(-5, (-9, -1)), "The policy does worse"),
        (estimate(5, reason="Too few."), "No gain is shown: the difference of 5 in paid per user"),
        (estimate(None, reason="Too few."), "cannot be measured. Too few."),
    ],
)
def test_only_an_interval_above_zero_shows_a_gain(gain, sentence):
    value = estimate(7) | {"over": "first_states", "baseline": estimate(2), "difference": gain}
    model = {"policy_value": value, "settings": {"policy": "optimal", "delta": 0.1, "gamma": 1}}
    assert sentence in list(wording.value_sentences(model, Units("paid", episode="user")))[-1]


def test_a_discount_is_stated_per_year_where_the_unit_is_known():
    def said(gamma, **units):
        return " ".join(wording.discount_sentences(gamma, Units(**units)))

    assert "rate of 10% a year" in said(1.1 ** (-1 / 12), time_unit="month")
    assert "rate of 10% a year" in said(1.1 ** (-30 / 365.25), time_unit="day", step_length=30)
    assert "almost nothing" in said(0.9, time_unit="second")
    assert "year" not in said(0.9)


def test_long_names_keep_both_ends():
    names = {shorten(f"{'spending ' * 20}{year}", 30) for year in (2023, 2024)}
    assert [len(name) for name in names] == [30, 30]
    assert shorten("short", 5) == "short"


def test_names_that_differ_only_in_the_middle_stay_whole():
    names = ["aaaa1aaaa", "aaaa2aaaa", "bbbbbbbbb"]
    assert [text for _, text in shorten_apart(names, 5)] == [*names[:2], "bb…bb"]


def test_axes_read_well_in_years_and_in_millions():
    def chart(*points):
        return Chart.linear("", [Series("", points, "c0")], x_title="", y_title="")

    years = chart((2019, -1e6), (2021, 3e6))
    assert [label for _, label in years.x.spaced_ticks] == ["2019", "2020", "2021"]
    assert [label for _, label in years.y.ticks] == ["-1M", "0", "1M", "2M", "3M"]
    assert (format_number(2020), format_level(2020.0)) == ("2,020", "2020")
    assert (format_range(2015, 2022), format_range(2000, 9000)) == (
        "2015 to 2022",
        "2,000 to 9,000",
    )
    assert "2,000" in [label for _, label in chart((1000, 0), (5000, 1)).x.spaced_ticks]
    ticks = chart((-1e9 - 5, 0), (-1e9, 1)).x.spaced_ticks
    assert len({label for _, label in ticks}) == len(ticks) > 1
    assert all(
        right - left > 9 * len(text) for (left, text), (right, _) in itertools.pairwise(ticks)
    )
