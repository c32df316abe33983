"""The order of rows and of ids, and the calendar, against Python's own."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

import sparsetd
from sparsetd._utils.sorting import stable_order
from sparsetd.readers.tables.parsing.cells import Cells
from sparsetd.readers.tables.parsing.episode_ids import read_episodes
from sparsetd.readers.tables.timing.periods import Period


@pytest.mark.parametrize("scale", [1, 2**50, 2**51, 2**60])
def test_equal_keys_keep_their_order_however_large(scale):
    keys = np.random.default_rng(0).integers(8, size=1000) * scale
    assert stable_order(keys).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize(
    "values",
    [[10, -3, 2, 10, 0], ["b", "a10", "a2", "b", "~"], ["b", "é", "a2", "b"], ["a", "b", "aa"]],
)
def test_episodes_are_numbered_by_the_length_and_the_text_of_their_ids(values):
    cells = Cells.of("id", pa.array(values), np.arange(len(values)))
    numbers, ids = read_episodes(cells, literal_ids=False)
    texts = list(map(str, values))
    assert ids.tolist() == sorted(set(texts), key=lambda text: (len(text), text))
    assert ids[numbers].tolist() == texts


def test_shuffled_rows_are_sorted_by_episode_and_time():
    rng = np.random.default_rng(0)
    episode = rng.integers(20, size=300)
    time = rng.normal(size=300)
    log = {"episode": episode, "time": time, "reward": np.arange(300.0), "x": rng.normal(size=300)}
    batch = sparsetd.read_table(log, period="row", ending="terminated").batches[0]
    assert batch.rewards.tolist() == sorted(range(300), key=lambda i: (episode[i], time[i]))


@pytest.mark.parametrize("n", [5, 2000])
def test_months_follow_the_calendar_for_few_times_and_for_many(n):
    times = np.random.default_rng(0).uniform(-4e7, 4e7, n)
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
    dates = [epoch + datetime.timedelta(seconds=time) for time in times]
    starts = [date.replace(day=1, hour=0, minute=0, second=0, microsecond=0) for date in dates]
    month = Period.parse("month", dated=True)
    index = month.index(times, np.zeros(n))
    assert index.tolist() == [12 * (date.year - 1970) + date.month - 1 for date in dates]
    assert month.start(index, np.zeros(n)).tolist() == [start.timestamp() for start in starts]
