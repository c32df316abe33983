"""A few rows cannot ask for millions of silent periods, and a real sparse log still can."""

import tracemalloc

import numpy as np
import pytest

import sparsetd
from sparsetd.errors import TooLargeError
from tests.support.server import detail, expect

CSV = {"Content-Type": "text/csv"}
LOG = {"reward": "1", "ending": "truncated"}
ONE_ROW = "episode,time\na,2019-01-01\n"


def post(server, path, text, **options):
    return server.post(path, content=text, headers=CSV, params=options)


@pytest.mark.parametrize(
    ("text", "options", "n_steps"),
    [
        (ONE_ROW, {"period": "minute", "until": "2024-12-31"}, 2192 * 24 * 60),
        ("episode,time\na,0\n", {"period": "1", "until": "2999999"}, 3_000_000),
        ("episode,time,stop\na,0,3000000\n", {"stop": "stop"}, 3_000_000),
    ],
)
def test_a_few_rows_that_fill_millions_of_periods_are_refused(server, text, options, n_steps):
    message = detail(413, post(server, "/datasets", text, **LOG, **options))
    assert f"{n_steps:,} steps" in message
    assert "use a longer period" in message
    expect(200, post(server, "/datasets/preview", text, **LOG, **options))


def test_a_batch_and_a_table_to_score_have_the_same_limit(server):
    text = "episode,time,x\n" + "".join(f"{name},2019-01-01,{x}\n" for x, name in enumerate("abc"))
    options = {"period": "minute", "until": "2019-01-01T00:20", **LOG}
    dataset = expect(201, post(server, "/datasets", text, **options))
    model = server.fit(dataset, gamma=0.5, method="lstd")
    late_row = "episode,time,x\nd,2019-01-01T00:30,1\n"
    for path in f"/datasets/{dataset['id']}/batches", f"/models/{model['id']}/predictions":
        message = detail(413, post(server, path, late_row, until="2022-01-01"))
        assert "start a dataset with a longer period" in message


def test_a_small_batch_may_lengthen_all_the_episodes_of_a_large_dataset(server):
    n_customers = 1100
    text = "episode,time\n" + "".join(f"c{i},{i % 2}\n" for i in range(n_customers))
    dataset = expect(201, post(server, "/datasets", text, period=1, until=1, **LOG))
    path = f"/datasets/{dataset['id']}/batches"
    grown = expect(201, post(server, path, "episode,time\nc0,2\n", until=1000))
    assert grown["n_transitions"] - dataset["n_transitions"] == 999 * n_customers
    server.delete(f"/datasets/{dataset['id']}")


def test_columns_count_and_a_refusal_fills_nothing():
    row = {"episode": ["a"], "time": [0]}
    options = {"period": 1, "until": 199_999, **LOG}
    assert sparsetd.read_table(row, **options).layout.reading.n_filled == 199_999
    wide_row = row | {f"x{j}": [1.0] for j in range(200)}
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="200,000 steps"):
            sparsetd.read_table(wide_row, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000


def test_customers_who_bought_once_can_be_followed_by_the_day_for_ten_years():
    days = np.random.default_rng(0).integers(0, 3650, 700)
    log = {"episode": np.arange(len(days)), "time": days, "reward": np.ones(len(days))}
    table = sparsetd.read_table(log, period=1, until=3649, ending="truncated")
    assert table.layout.reading.n_filled == (3649 - days).sum() > 1_000_000
