"""Dates, periods and time zones, against the calendar of the standard library."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.timing.until import ends_a_period
from tests.support.batches import read_batches

NEW_YORK = ZoneInfo("America/New_York")
WRITTEN = {
    "text": lambda moments: [str(moment) for moment in moments],
    "typed": lambda moments: pd.Series(moments),
}


def log_of(times, rewards=None, **columns):
    rewards = np.arange(len(times)) + 1 if rewards is None else rewards
    return {"episode": ["a"] * len(times), "time": times, "reward": rewards, **columns}


def paid(data):
    """The reward of each period, with that of a cut-off episode's last whole one."""
    last_steps = data.batches[-1].last_steps
    steps = np.concatenate([batch.rewards for batch in data.batches])
    return [*steps, *last_steps.rewards[last_steps.is_open]]


def read(times, rewards=None, ending="terminated", **options):
    return paid(sparsetd.read_table(log_of(times, rewards), ending=ending, **options))


def every(minutes, start, count, zone=NEW_YORK):
    first = start.replace(tzinfo=zone).astimezone(UTC)
    return [(first + timedelta(minutes=minutes * i)).astimezone(zone) for i in range(count)]


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%y-%b-%d", "%y/%m/%d %H:%M"])
def test_a_two_digit_year_may_come_first(form):
    times = [datetime(2024, *day).strftime(form) for day in ((1, 15), (2, 3), (3, 10))]
    with pytest.raises(sparsetd.InputError, match=r"Row 0.*dates=day_first or dates=year_first"):
        read(times, period="month")
    assert read(times, period="month", dates="year_first") == [1, 2, 3]


def test_a_batch_keeps_the_order_of_dates_and_so_does_until(tmp_path):
    parts = log_of(["24/01/15", "24/02/03"]), log_of(["24/04/10"])
    options = {"period": "month", "dates": "year_first", "ending": "truncated"}
    assert paid(read_batches(tmp_path, parts, until="last_row", **options)) == [1, 2, 0, 1]
    assert read(parts[0]["time"], until="24/03/31", **options) == [1, 2, 0]


@pytest.mark.parametrize("until", ["31.01.24", "31-Jan-24", "2024-01-31T18:59:59.999-05:00"])
def test_the_until_of_a_released_dataset_reads_as_it_did(until):
    assert ends_a_period(TableOptions(period="month", until=until), True, None)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        ([202311, 202312, 202401], "month"),
        (["2023-11", "2023-12", "2024-01"], "month"),
        (["Nov 2023", "Dec 2023", "Jan 2024"], "month"),
        (["2023-11-30", "2023-12-31", "2024-01-31"], "month"),
        (["2023Q3", "2023Q4", "2024Q1"], "quarter"),
        (["2023-W51", "2023-W52", "2024-W01"], "week"),
    ],
)
def test_a_period_of_1_is_not_taken_for_a_day_where_times_count_longer_units(times, unit):
    with pytest.raises(sparsetd.InputError, match=f"period=1 is in days.*{unit}"):
        read(times, period=1)
    assert read(times, period=unit) == [1, 2, 3]


def test_codes_that_jump_at_new_year_are_refused_but_plain_times_are_not(tmp_path):
    feed = log_of([2311, 2312]), log_of([2401])
    with pytest.raises(sparsetd.InputError, match=r"Row 0.*2401 looks like a year and a month"):
        read_batches(tmp_path, feed, period=1, ending="truncated")
    with pytest.raises(sparsetd.InputError, match="2401 looks like a year and a week"):
        read([*range(2340, 2353), 2401], period=1)
    assert len(read([2311, 2330, 2401], period=1)) == 91
    for codes in [202351, 202352, 202401], [20233, 20234, 20241], [2311, 2312, 2401]:
        with pytest.raises(sparsetd.InputError, match=r"Row 2.*jumps at each new year"):
            read(codes, period=1)
    assert read([20239, 20240, 20242], period=1) == [1, 2, 0, 3]
    assert read([20240101, 20240102, 20240104], period=1) == [1, 2, 0, 3]


@pytest.mark.parametrize("written", WRITTEN)
def test_a_time_is_in_the_month_that_it_is_written_in(written):
    moments = [datetime(2024, *at, tzinfo=NEW_YORK) for at in ((1, 9), (1, 31, 23, 30), (2, 9))]
    times = WRITTEN[written](moments)
    assert read(times, period="month") == [3, 3]
    assert read(times, period="month", timezone="UTC") == [1, 5]


@pytest.mark.parametrize("form", ["%FT%TZ", "%F %T UTC", "%F %T.250+00:00", "%FT%T+0000"])
def test_timezone_moves_times_in_utc_to_the_local_month(form):
    times = [datetime(2024, *at).strftime(form) for at in ((1, 9), (2, 1, 4, 30), (2, 9))]
    assert read(times, period="month") == [1, 5]
    assert read(times, period="month", timezone="America/New_York") == [3, 3]


@pytest.mark.parametrize("written", WRITTEN)
@pytest.mark.parametrize("start", [datetime(2024, 3, 9), datetime(2024, 11, 2)])
def test_daylight_saving_changes_the_length_of_a_day_but_not_of_an_hour(written, start):
    moments = every(20, start, 216)
    shuffle = np.random.default_rng(0).permutation(216)
    times, ones = WRITTEN[written]([moments[i] for i in shuffle]), np.ones(216)
    by_day = list(Counter(moment.date() for moment in moments).values())
    assert read(times, ones, period="day") == read(times, ones, period=1) == by_day
    assert read(times, ones, period="hour") == [3] * 72
    assert read(times, shuffle) == list(range(216))


def test_hours_begin_with_the_local_hour():
    moments = every(15, datetime(2024, 1, 1), 8, ZoneInfo("Asia/Kolkata"))
    assert read(WRITTEN["text"](moments), np.ones(8), period="hour") == [4, 4]


def test_a_row_stays_after_an_earlier_one_whose_clock_was_ahead():
    times = ["2024-11-03 01:50-04:00", "2024-11-03 01:10-05:00", "2024-11-04 00:30-05:00"]
    log = log_of([*times, "2024-11-03 22:00-08:00"], x=[10, 20, 30, 40])
    data = sparsetd.read_table(log, period="day", ending="terminated")
    assert paid(data) == [3, 7]
    assert data.batches[0].phi[:].ravel().tolist() == [10, 30]


@pytest.mark.parametrize("written", WRITTEN)
@pytest.mark.parametrize(
    ("period", "until", "count"),
    [
        ("day", "2024-03-10", 2),
        ("day", "2024-03-10 23:59:59.999-04:00", 2),
        ("day", "2024-03-10 22:00-04:00", 1),
        ("hour", "2024-03-10", 47),
        ("hour", "2024-03-10 20:00", 43),
        ("hour", "2024-03-11T00:00Z", 43),
    ],
)
def test_until_is_on_the_clock_of_the_rows(written, period, until, count):
    times = WRITTEN[written](every(30, datetime(2024, 3, 9), 120))
    options = {"ending": "truncated", "period": period}
    if period == "hour":  # Rows in the middle of an hour do not stand for all of it.
        assert read(times, np.ones(120), until=until, **options) == [2] * count
    else:
        assert read(times, np.ones(120), until=until, **options) == [48, 46][:count]
    log = log_of(times, np.ones(120), seen=[until] * 120)
    assert len(paid(sparsetd.read_table(log, until="seen", **options))) == count


def test_a_last_row_at_midnight_does_not_add_a_silent_day():
    times = ["2024-03-09 22:00", "2024-03-09 23:00", "2024-03-10 00:00"]
    assert read(times, ending="truncated", period="hour", until="end") == [1, 2, 3]


@pytest.mark.parametrize(
    ("times", "options", "words"),
    [
        (["2024-01-31 23:30-05:00"], {"until": "2024-02-01T04:59Z"}, "another time zone"),
        (["2024-01-31 23:30-05:00"], {"timezone": "Mars/Olympus"}, "is unknown"),
        (["2024-01-31 23:30"], {"timezone": "Asia/Tokyo"}, "row 0 has none"),
        (["2024-01-31 23:30Z"], {"timezone": "Asia/Tokyo", "period": "row"}, "needs one"),
    ],
)
def test_a_zone_in_doubt_is_refused(times, options, words):
    with pytest.raises(sparsetd.InputError, match=words):
        read(times, **{"period": "month"} | options)


@pytest.mark.parametrize(
    ("options", "cut", "expected"),
    [
        ({"period": "day"}, 98, [48, 50, 22]),
        ({"period": "day", "timezone": "Asia/Tokyo"}, 70, [22, 48, 48, 2]),
        ({"period": "hour"}, 52, [2] * 60),
    ],
)
def test_batches_keep_one_clock(tmp_path, options, cut, expected):
    moments = every(30, datetime(2024, 11, 2), 120)
    parts = WRITTEN["text"](moments[:cut]), WRITTEN["typed"](moments[cut:])
    logs = [log_of(times, np.ones(len(times))) for times in parts]
    data = read_batches(tmp_path, logs, ending="truncated", until="last_row", **options)
    assert paid(data) == expected
    with pytest.raises(sparsetd.InputError, match="needs the same"):
        read_batches(tmp_path, logs[1:], data, timezone="Europe/Paris")


def test_a_released_dataset_goes_on_in_utc(tmp_path):
    options = {"period": "month", "ending": "truncated", "until": "last_row"}
    data = read_batches(tmp_path, [log_of(["2023-12-09 12:00Z", "2024-01-09 12:00Z"])], **options)
    reading = data.layout.reading.model_copy(update={"zoned": None})
    data = replace(data, layout=data.layout.model_copy(update={"reading": reading}))
    assert paid(read_batches(tmp_path, [log_of(["2024-01-31 23:30-05:00"])], data)) == [1, 2, 1]


def test_a_table_of_transitions_keeps_the_order_of_dates_through_its_batches(tmp_path):
    times = ["01/13/2024", "01/14/2024"], ["2024-01-15", "2024-01-16"], ["02/01/2024", "01/02/2024"]
    parts = [log_of(pair, x=[1, 2], next_x=[2, 3]) for pair in times]
    data = read_batches(tmp_path, parts, period="Row")
    assert data.batches[-1].rewards.tolist() == [2, 1]


def test_an_until_that_may_be_two_dates_is_refused():
    with pytest.raises(sparsetd.InputError, match="until is '01/02/2025'; write it as 2024-01-31"):
        read(["2024-12-30", "2024-12-31"], period="day", until="01/02/2025")
