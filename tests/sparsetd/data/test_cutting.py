"""A stored log, cut at a time, against an upload of its file cut at that time with pandas."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.analysis.step_times import StepTimes
from sparsetd.data.cutting import cut
from sparsetd.data.open_steps import open_steps_of_log
from sparsetd.data.panel import Panel
from tests.support.batches import read_batches
from tests.support.calendars import subscribers

TIMINGS = pytest.mark.parametrize("timing", ["leaving", "arriving"])

CLOCKS = {
    "numbers": lambda t: t,
    "tenths": lambda t: (t / 10).round(1),
    "weeks": lambda t: pd.Timestamp("2024-01-03") + pd.to_timedelta(7 * t, "D"),
    "hours": lambda t: pd.Timestamp("2024-01-03 15:00") + pd.to_timedelta(t, "h"),
    "month_starts": lambda t: pd.date_range("2023-06-01", periods=24, freq="MS")[t],
    "month_ends": lambda t: pd.date_range("2023-06-01", periods=24, freq="ME")[t],
    "quarters": lambda t: pd.date_range("2019-01-01", periods=24, freq="QS")[t],
}


def cut_at(data, cutoff):
    panel = Panel.of(data)
    times = StepTimes.of(panel)
    n_known = times.n_known(times.read(cutoff))
    return cut(panel, n_known, times.stamp(n_known - 1))


def steps_of(data):
    """Every transition and open step, by id and step."""
    open_steps = open_steps_of_log(data.batches, data.layout.reading, with_action=False)
    frames = []
    for batch in [*data.batches, *([open_steps] if open_steps else [])]:
        episodes = batch.episodes
        ids = dict(zip(episodes.number[episodes.ends], episodes.ids, strict=True))
        following = np.where(batch.terminated[:, None], 0, np.asarray(batch.phi_next))
        frame = pd.DataFrame(np.hstack([np.asarray(batch.phi), following]))
        frame["id"] = [str(ids[number]) for number in episodes.number]
        frame["step"] = episodes.step
        frame["reward"] = batch.rewards
        frame["terminated"] = batch.terminated
        if batch.decisions:
            frame["action"] = np.take(data.layout.actions, batch.decisions.actions)
        frames.append(frame)
    frames = [frame for frame in frames if len(frame)]
    return pd.concat(frames).sort_values(["id", "step"], ignore_index=True)


def assert_same(data, uploaded):
    pd.testing.assert_frame_equal(steps_of(data), steps_of(uploaded), check_dtype=False)
    assert data.batches[-1].episodes.total == uploaded.batches[-1].episodes.total
    assert data.layout.reading.n_open_steps == uploaded.layout.reading.n_open_steps


@TIMINGS
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_log_of_even_rows(clock, timing):
    log = subscribers(60).assign(action=lambda rows: rows.index % 2)
    timed = log.assign(time=CLOCKS[clock](log.time))
    cutoff = timed.time[log.time == 14].iloc[0]
    uploaded = sparsetd.read_table(timed[log.time <= 14], reward_timing=timing)
    data = cut_at(sparsetd.read_table(timed, reward_timing=timing), str(cutoff))
    assert_same(data, uploaded)
    assert data.batches[0].last_steps.times == pytest.approx(
        uploaded.batches[0].last_steps.times, rel=1e-12
    )


@TIMINGS
@pytest.mark.parametrize("cutoff", [3, 7, 8, 12, 22])
def test_a_log_in_batches(tmp_path, cutoff, timing):
    log = subscribers(60)
    parts = [part for _, part in log.groupby(np.searchsorted([7, 8, 15], log.time))]
    data = read_batches(tmp_path, parts, reward_timing=timing)
    uploaded = sparsetd.read_table(log[log.time <= cutoff], reward_timing=timing)
    assert_same(cut_at(data, cutoff), uploaded)


def purchases():
    log = subscribers(80, span=200).sample(frac=0.2, random_state=0).drop(columns="terminated")
    return log.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(log.time, "D"))


@TIMINGS
@pytest.mark.parametrize(("period", "cutoff"), [("month", "2024-04"), ("week", "2024-04-28")])
def test_calendar_periods(period, cutoff, timing):
    options = {"period": period, "ending": "truncated", "reward_timing": timing}
    data = sparsetd.read_table(purchases(), until="end", **options)
    assert_same(cut_at(data, cutoff), sparsetd.read_table(purchases(), until=cutoff, **options))


def test_periods_from_each_first_row_are_cut_at_the_last_whole_one():
    log = purchases()
    options = {"period": 10, "ending": "truncated"}
    first = log.groupby("episode").time.transform("min")
    n_whole = ((pd.Timestamp("2024-04-28") - first).dt.days + 1) // 10
    known = log.assign(seen=first + pd.to_timedelta(10 * n_whole - 1, "D"))
    uploaded = sparsetd.read_table(known[known.time <= known.seen], until="seen", **options)
    assert_same(cut_at(sparsetd.read_table(log, until="end", **options), "2024-04-28"), uploaded)


def test_a_fit_of_the_cut_log_is_that_of_the_cut_file():
    log = subscribers(200)
    log["plan"] = np.where(log.time > 14, "a later label", np.where(log.premium, "gold", "basic"))
    log.loc[log.time > 20, "usage"] = np.nan
    ours = sparsetd.fit(cut_at(sparsetd.read_table(log), 14), horizon=4)
    theirs = sparsetd.fit(sparsetd.read_table(log[log.time <= 14]), horizon=4)
    assert ours.function.names == theirs.function.names
    assert ours.function.weights == pytest.approx(theirs.function.weights)
