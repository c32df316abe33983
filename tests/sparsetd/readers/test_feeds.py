"""However a log is cut into uploads, the dataset is that of one upload of all its rows."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd import InputError
from sparsetd.data.diagnostics import diagnose_layout
from sparsetd.data.layout import Data
from sparsetd.data.mergeable import can_merge
from sparsetd.data.merging import merge_batches
from tests.support.exports import N_DAYS, Source, append, counts, transitions


def fed_and_whole(seed):
    """After each upload of a random feed, the dataset and that of one upload."""
    rng = np.random.default_rng(seed)
    source = Source.random(rng)
    days = np.unique([*rng.integers(N_DAYS, size=3), rng.choice([0, 30, 31]), N_DAYS + 5])
    data = None
    yesterday = -1
    for today in days.tolist():
        overlap = rng.choice([0, 0, 10, 2 * N_DAYS])
        table = source.export(today, since=yesterday + 1 - overlap)
        if table.empty:
            continue
        if data:  # Rows at one time keep their order, which says which of them is the latest.
            table = table.sort_values("episode", kind="stable", ascending=False).iloc[:, ::-1]
        data = append(data, table, **source.options_on(today))
        yield data, append(None, source.export(today), **source.options_on(today))
        yesterday = today


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 120))]
)
def test_a_random_feed_is_one_upload(seed):
    for fed, whole in fed_and_whole(seed):
        assert counts(fed) == counts(whole)
        assert transitions(fed) == transitions(whole)


def sorted_weights(model):
    return dict(zip(model.feature_names, model.weights, strict=True))


@pytest.mark.filterwarnings("ignore:unseen_blank")
@pytest.mark.parametrize(
    "seed", [2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))]
)
def test_a_random_feed_gives_the_weights_and_predictions_of_one_upload(seed):
    *_, datasets = fed_and_whole(seed)
    fed, whole = (sparsetd.fit(data, gamma=0.8, lambda_=0.5) for data in datasets)
    assert sorted_weights(fed) == pytest.approx(sorted_weights(whole), abs=1e-6)
    pd.testing.assert_frame_equal(fed.predict().to_pandas(), whole.predict().to_pandas(), atol=1e-6)


@pytest.mark.filterwarnings("ignore:unseen_blank")
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(200, 230))]
)
def test_a_feed_that_is_merged_as_it_grows_is_one_upload(seed):
    rng = np.random.default_rng(seed)
    source = Source.random(rng)
    data = None
    yesterday = -1
    for today in np.unique([*rng.integers(N_DAYS, size=9), N_DAYS + 5]).tolist():
        export = source.export(today, since=yesterday + 1)
        if export.empty:
            continue
        if data and len(data.batches) > 2:
            start = rng.integers(len(data.batches) - 1)
            assert can_merge(data.batches[start:])
            data = Data([*data.batches[:start], merge_batches(data.batches[start:])], data.layout)
        data = append(data, export, **source.options_on(today))
        whole = append(None, source.export(today), **source.options_on(today))
        assert counts(data) == counts(whole)
        assert transitions(data) == transitions(whole)
        yesterday = today
    ours, theirs = (sparsetd.fit(each, gamma=0.8, lambda_=0.5) for each in (data, whole))
    for rows in "last", "all":
        scores = (model.predict(rows=rows).to_pandas() for model in (ours, theirs))
        pd.testing.assert_frame_equal(*scores, atol=1e-6)
    assert ours.backtest(steps=2).rmse == pytest.approx(theirs.backtest(steps=2).rmse, abs=1e-4)


def table(rows, header="episode,time,x,reward,terminated"):
    return pd.read_csv(io.StringIO("\n".join([header, *rows.split()])))


def codes(data):
    return [note.code for note in diagnose_layout(data.layout)]


@pytest.mark.parametrize("options", [{}, {"reward_timing": "arriving"}, {"period": 1}])
def test_a_first_day_is_accepted_and_said_to_be_too_little(options):
    data = append(None, table("a,0,1,1,0 b,0,2,1,0"), **options)
    assert "no_transitions" in codes(data)
    with pytest.raises(InputError, match=r"no transition yet.*episode column"):
        sparsetd.fit(data, gamma=0.5)
    assert codes(append(data, table("a,1,1,1,0 b,1,2,1,1"))) == []


def test_a_first_day_leaves_open_what_it_cannot_show():
    header = "episode,time,plan,choice,status,action"
    options = {"terminated": "status:2", "reward": "choice:x"}
    first, second = "a,0,,y,1, b,0,,y,1,", "a,1,gold,x,2,call b,1,free,y,1,wait"
    data = append(None, table(first, header), **options)
    assert codes(data).count("unmatched_value") == 2
    data = append(data, table(second, header))
    whole = append(None, table(f"{first} {second}", header), **options)
    assert counts(data) == counts(whole)
    assert transitions(data) == transitions(whole)
    assert data.layout.columns[0].categories == ["gold", "free"]


PURCHASES = "a,0,0.1,5,0 a,0,0.1,5,0 a,0,0.3,2,0 a,12,,1,0 b,3,7,1,0 b,14,8,2,1"
BY_TENS = {"period": 10, "until": "end"}


def test_repeated_rows_are_counted_and_true_duplicates_stay():
    data = append(None, table(PURCHASES), **BY_TENS)
    again = table(PURCHASES).astype({"x": "float32", "reward": float}).iloc[::-1, ::-1]
    same = append(data, again)
    assert (len(same.batches), same.layout.reading.rows.repeated) == (1, 6)
    assert counts(same) == counts(data)
    assert data.batches[0].rewards[0] == 12
    more = append(data, table("a,12,,1,0 a,12,,1,0"))
    assert (more.layout.reading.rows.total, more.layout.reading.rows.repeated) == (7, 1)
    assert more.batches[1].last_steps.rewards.tolist() == [2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("b,3,7,1,0 a,0,0.1,5,0 a,0,0.4,2,0 a,0,0.1,5,0", "Row 2: .*'a' at time 0 .* column 'x'"),
        ("b,3,7,9,0", "Row 0: .*'b' at time 3 .* column 'reward'"),
        ("a,12,0.3,1,0", "column 'x'"),
        ("a,5,1,1,0", "new row at time 5.*as far as 12"),
        ("b,15,1,1,0", "was terminated"),
        ("a,0,0.3,2,1", "ends here, but has later rows"),
    ],
)
def test_a_changed_or_late_row_is_named(rows, message):
    data = append(None, table(PURCHASES), **BY_TENS)
    with pytest.raises(InputError, match=message):
        append(data, table(rows))


@pytest.mark.parametrize("timing", ["leaving", "arriving"])
def test_a_last_row_may_be_completed_and_an_old_export_takes_nothing_back(timing):
    header = "episode,time,x,reward,action,terminated"
    reward = "" if timing == "leaving" else 4
    old = table(f"a,0,1,1,call,0 a,1,2,{reward},,0 b,0,3,1,wait,0 b,1,4,2,wait,0", header)
    new = table("a,0,1,1,call,0 a,1,2,4,wait,0 a,2,2,5,,0 b,0,3,1,wait,0 b,1,4,2,wait,1", header)
    data = append(append(None, old, reward_timing=timing), new)
    whole = append(None, new, reward_timing=timing)
    assert counts(data) == counts(whole)
    assert transitions(data) == transitions(whole)
    assert len(append(data, old).batches) == 2


def test_a_late_row_within_the_current_period_is_carried_forward():
    header = "episode,time,x,reward,action,terminated"
    parts = "a,0,1,1,call,0 a,15,,1,,0", "a,12,2,1,wait,0", "a,35,,1,,0"
    data = None
    for part in parts:
        data = append(data, table(part, header), **BY_TENS)
    assert transitions(data) == transitions(append(None, table(" ".join(parts), header), **BY_TENS))


def test_a_trajectory_without_times_goes_on():
    header = "x,reward,action,terminated"
    first, second = "5,1,call,0 2,1,wait,0", "2,1,wait,0 7,3,call,0"
    data = append(append(None, table(first, header), episode="none"), table(second, header))
    assert counts(data) == counts(append(None, table(f"{first} {second}", header), episode="none"))
    assert [batch.episodes.step.tolist() for batch in data.batches] == [[0], [1, 2]]


def test_a_dataset_without_a_ledger_says_why_it_refuses_old_rows():
    data = append(None, table("a,0,1,1,0 a,1,2,1,0"))
    released = Data([replace(data.batches[0], ledger=None)], data.layout)
    with pytest.raises(InputError, match=r"0\.2\.0 began keeps no record"):
        append(released, table("a,1,2,1,0 a,2,2,1,0"))
    assert counts(append(released, table("a,2,2,1,0")))["n_transitions"] == 3


def test_an_interval_must_start_where_the_stored_one_stops():
    header = "episode,time,stop,x,terminated"
    data = append(None, table("a,0,3,1,0", header), stop="stop", reward=1)
    with pytest.raises(InputError, match="does not start where"):
        append(data, table("a,5,8,2,1", header))
    assert counts(append(data, table("a,3,8,2,1", header)))["n_transitions"] == 8
    assert counts(append(data, table("a,0,5,1,0 a,5,9,2,1", header)))["n_transitions"] == 9


@pytest.mark.parametrize("until", ["4", "6"])
def test_a_row_may_come_before_stored_rows_that_until_left_out(until):
    first, second, third = "a,0,1,1,0,w a,1,2,2,0,w a,5,3,3,0,w", "a,3,4,4,0,w", "a,7,5,5,0,w"
    header = "episode,time,x,reward,terminated,action"
    fed = append(None, table(first, header), period=1, until="2")
    fed = append(fed, table(second, header), until=until)
    fed = append(fed, table(f"{first} {second} {third}", header), until="8")
    whole = append(None, table(f"{first} {second} {third}", header), period=1, until="8")
    assert counts(fed) == counts(whole)
    assert transitions(fed) == transitions(whole)
