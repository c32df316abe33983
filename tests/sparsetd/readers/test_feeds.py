"""However a log is cut into uploads, the dataset is that of one upload of all its rows."""

import io

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd import InputError
from sparsetd.data.diagnostics import diagnose_layout
from tests.support.feeds import N_DAYS, Source, append, counts, transitions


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
    "seed", [*range(16), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(16, 300))]
)
def test_a_random_feed_is_one_upload(seed):
    for fed, whole in fed_and_whole(seed):
        assert counts(fed) == counts(whole)
        assert transitions(fed) == transitions(whole)
