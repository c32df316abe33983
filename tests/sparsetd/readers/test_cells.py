"""Timestamps, UUIDs and durations, as other programs write them, give the clean file's result."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsetd
from sparsetd.data.durations import days
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser
from sparsetd.readers.tables.parsing.times import read_times
from sparsetd.readers.tables.reading import read_next
from sparsetd.readers.tables.scratch import Scratch


def times_of(*texts):
    cells = Cells.of("time", pa.array(texts), np.arange(len(texts)))
    return read_times(cells, NumberParser(), None, None)


def assert_same(data, clean):
    (batch,), (clean_batch,) = data.batches, clean.batches
    for name in "phi", "phi_next", "rewards", "terminated":
        np.testing.assert_array_equal(getattr(batch, name), getattr(clean_batch, name))


STAMPS = {
    "2024-01-15 10:00:00+00": "10:00+00:00",
    "2024-01-15 10:00:00.25-08": "10:00:00.25-08:00",
    "2024-01-15 10:00:00 -0500": "10:00-05:00",
    "2024-01-15 10:00:00.1234567 +05:30": "10:00:00.123456+05:30",
    "2024-01-15 10:00:00.123456789012Z": "10:00:00.123456+00:00",
    "2024-01-15 10:00:00,5+01:00": "10:00:00.5+01:00",
    "2024-01-15 10:00:00.5 UTC": "10:00:00.5+00:00",
    "2024-01-15 10:00:00 -0500 EST": "10:00-05:00",
    "2024-01-15 10:00 UTC+9": "10:00+09:00",
    "2024-01-15 10:00 +530": "10:00+05:30",
    "2024-01-15T10:00+01:00[Europe/Paris]": "10:00+01:00",
    "Mon Jan 15 10:00:00 2024 -0500": "10:00-05:00",
    "Mon Jan 15 10:00:00 UTC 2024": "10:00+00:00",
    "Mon, 15 Jan 2024 10:00:00 GMT": "10:00+00:00",
    "Mon Jan 15 2024 10:00:00 GMT-0500 (Eastern Standard Time)": "10:00-05:00",
    "15/Jan/2024:10:00:00 -0330": "10:00-03:30",
    "1/15/2024 10:00:00 PM -05:00": "22:00-05:00",
}
MOMENTS = {text: dt.datetime.fromisoformat(f"2024-01-15T{iso}") for text, iso in STAMPS.items()}


@pytest.mark.parametrize("texts", [*([text] for text in STAMPS), list(STAMPS)])
def test_a_timestamp_keeps_its_moment_and_its_offset(texts):
    times = times_of(*texts)
    moments = [MOMENTS[text] for text in texts]
    np.testing.assert_allclose(times.values, [m.timestamp() for m in moments], rtol=0, atol=5e-7)
    assert times.utc_offsets.tolist() == [m.utcoffset().total_seconds() for m in moments]


@pytest.mark.parametrize("zone", ["", "+00", " +00:00"])
def test_the_last_tick_of_a_day_is_not_rounded_to_midnight(zone):
    midnight = dt.datetime(2024, 2, 1, tzinfo=dt.UTC).timestamp()
    assert midnight - 1e-5 < times_of(f"2024-01-31 23:59:59.9999999{zone}").values[0] < midnight


@pytest.mark.parametrize(
    ("second", "problem"),
    [("2024-01-16 10:00:00", "other rows have a time zone"), ("2024-01-16 10:00 +99", "a time is")],
)
def test_a_time_without_a_valid_offset_is_refused_among_others(second, problem):
    with pytest.raises(sparsetd.InputError, match=f"Row 1.*{problem}"):
        times_of("2024-01-15 10:00:00 -0500", second, "2024-01-17 10:00:00 -0500")


@pytest.mark.parametrize("zone", ["-05", " -0500", ".0000000 -05:00", " UTC"])
def test_periods_and_until_follow_the_written_clock(zone):
    stamps = ["2024-01-31 23:30:00", "2024-02-01 00:30:00", "2024-03-31 22:00:00"]

    def read(suffix):
        log = {"time": [stamp + suffix for stamp in stamps], "x": [1, 2, 3], "reward": [1, 2, 4]}
        until = f"2024-03-31 21:00:00{suffix}"
        return sparsetd.read_table(
            log, episode="none", ending="truncated", period="month", until=until
        )

    assert read(zone).layout.reading.rows.after_until == 1
    assert_same(read(zone), read(""))


def test_the_last_tick_of_a_day_is_in_its_period():
    log = {"time": ["2024-01-30 10:00:00", "2024-01-31 23:59:59.9999999"], "reward": [1, 2]}
    data = sparsetd.read_table(
        log | {"x": [1, 2]}, episode="none", ending="terminated", period="day"
    )
    assert data.batches[0].rewards.tolist() == [1, 2]


IDS = [uuid.UUID(int=256), uuid.UUID("f47ac10b-58cc-4372-a567-0e02b2c3d400")]
BYTES = [each.bytes for each in IDS]


def uuid_log(ids, times=(0, 0, 1, 1)):
    return {"episode": ids, "time": list(times), "x": [1, 2, 2, 4], "reward": [1, 2, 3, 4]}


@pytest.mark.parametrize("kind", ["uuid", "fixed", "dictionary", "pandas", "polars", "objects"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_uuids_come_back_as_text_and_join_the_same_ids_in_csv(kind, tmp_path):
    table = tmp_path / "log.parquet"
    fixed = pa.array(BYTES * 2, pa.binary(16))
    if kind == "pandas":
        table = pd.DataFrame(uuid_log(IDS * 2))
    elif kind == "polars":
        table = pl.DataFrame(uuid_log(BYTES * 2))
    elif kind == "objects":
        table = pl.DataFrame(uuid_log(IDS * 2))
    elif kind == "dictionary":
        table = pa.table(uuid_log(fixed.dictionary_encode()))
    else:
        pq.write_table(
            pa.table(uuid_log(fixed.cast(pa.uuid()) if kind == "uuid" else fixed)), table
        )
    model = sparsetd.fit(table, ending="truncated", gamma=0.1, method="lstd", basis="linear")
    assert list(pa.table(model.predict(table))["episode"].to_pylist()) == list(map(str, IDS))

    later = tmp_path / "later.csv"
    pd.DataFrame(uuid_log(IDS * 2, times=(2, 2, 3, 3))).to_csv(later, index=False)
    earlier = sparsetd.read_table(table, ending="truncated")
    (batch,) = read_next(later, TableOptions(), earlier, Scratch()).batches
    assert batch.episodes.total == 2


def test_sixteen_bytes_of_text_stay_text():
    texts = ["customer-0000001", "Müller-00000002"]
    cells = Cells.of("id", pa.array([text.encode() for text in texts], pa.binary(16)), np.arange(2))
    assert cells.values.to_pylist() == texts


@pytest.mark.parametrize("seconds", [0, 1.5, 3600, 86400, 302400, -43200, -129600])
def test_durations_are_read_as_pandas_python_and_polars_write_them(seconds):
    duration = dt.timedelta(seconds=seconds)
    for text in duration, pd.Timedelta(duration), pl.Series([duration]).dt.to_string()[0]:
        assert days(str(text)) == pytest.approx(seconds / 86400, abs=1e-12)


@pytest.mark.parametrize("text", ["", "P", "PT", "P1M", "1 mon 3 days", "3", "12:30", "3 days ago"])
def test_other_text_is_no_duration(text):
    assert days(text) is None


IN_DAYS = {
    "time": [0, 0.5, 3, 0, 2],
    "wait": [0.25, np.nan, 3, -1.5, 1],
    "reward": [0.125, 1, 2, 0, 4],
    "seen": [6, 6, 6, 4.5, 4.5],
}


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "csv", "python"])
def test_a_duration_is_its_days_in_every_role(kind, tmp_path):
    episode = [1, 1, 1, 2, 2]
    durations = {name: pd.to_timedelta(values, unit="D") for name, values in IN_DAYS.items()}
    table = pd.DataFrame(durations).assign(episode=episode)
    if kind == "csv":
        table.to_csv(tmp_path / "log.csv", index=False)
        table = tmp_path / "log.csv"
    elif kind == "python":  # Under a day, Python and PostgreSQL write only the clock.
        columns = pa.table(table).to_pydict()
        table = {
            name: [
                None if x is None else str(dt.timedelta() + x).replace("0 days ", "") for x in xs
            ]
            for name, xs in columns.items()
            if name != "episode"
        } | {"episode": episode}
    elif kind != "pandas":
        table = pa.table(table) if kind == "arrow" else pl.from_arrow(pa.table(table))
    options = {"ending": "truncated", "period": "1", "until": "seen"}
    clean = IN_DAYS | {"episode": episode}
    assert_same(sparsetd.read_table(table, **options), sparsetd.read_table(clean, **options))
    options["until"], options["ignore"] = "4 days", ["seen"]
    in_days = sparsetd.read_table(clean, **options | {"until": "4"})
    assert_same(sparsetd.read_table(table, **options), in_days)


def test_arrays_and_queries_take_durations():
    waits = pd.DataFrame({"wait": pd.to_timedelta([1, 2, 3, 5], unit="D").as_unit("ns")})
    model = sparsetd.fit(
        observations=waits,
        next_observations=waits,
        rewards=2 * waits["wait"],
        terminated=np.ones(4, bool),
        gamma=0.5,
        method="lstd",
        basis="linear",
    )
    wait = pd.Timedelta(hours=36).as_unit("ns")
    for cell in 1.5, wait, wait.to_pytimedelta(), wait.to_numpy(), str(wait), "P1DT12H":
        assert model.value({"wait": cell}) == pytest.approx(3)
    np.testing.assert_allclose(model.value(waits), [2, 4, 6, 10])


def test_durations_do_not_continue_a_log_of_dates():
    log = {"episode": [1, 1], "time": ["1970-01-01", "1970-01-02"], "x": [1, 2], "reward": [1, 2]}
    earlier = sparsetd.read_table(log, ending="truncated", period="1", until="end")
    later = log | {"episode": [2, 2], "time": ["2 days", "3 days"]}
    with pytest.raises(sparsetd.InputError, match="the dataset's times are dates"):
        read_next(later, TableOptions(), earlier, Scratch())


def test_a_stray_word_among_durations_is_refused_by_row():
    log = {"wait": ["1\u00a0days 02:00:00", "0 days 01:00:00", "soon"], "reward": [1, 2, 3]}
    with pytest.raises(sparsetd.InputError, match=r"Row 2.*other rows hold durations"):
        sparsetd.read_table(log, episode="none", ending="terminated")


def test_lengths_among_other_words_stay_labels():
    log = {"plan": ["7 days", "30 days", "1 year"], "reward": [1, 2, 3]}
    data = sparsetd.read_table(log, episode="none", ending="terminated")
    assert data.layout.columns[0].categories == log["plan"]
