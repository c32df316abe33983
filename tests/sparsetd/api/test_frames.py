"""A frame that goes in gives a frame of its kind."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsetd
from sparsetd._utils.frames import like
from tests.support.logs import ward_log

STATES = pd.DataFrame({"door": ["b", "a", "unseen"]}, index=pd.Index([30, 10, 20], name="id"))


@pytest.fixture(scope="module", params=[("left", "right"), (5, 7)])
def model(request):
    """One step, in which the first action pays 1 at door a, and the second pays 2 at door b."""
    first, second = request.param
    rows = [("a", first, 1), ("a", second, 0), ("b", first, 0), ("b", second, 2)] * 60
    log = pd.DataFrame(rows, columns=["door", "action", "reward"]).assign(episode=range(240))
    options = {"gamma": 0.9, "policy": "optimal", "basis": "one_hot", "method": "lstd"}
    return sparsetd.fit(log, ending="terminated", **options)


def test_pandas_keeps_its_index(model):
    first, second = model.actions
    assert model.action(STATES).to_dict() == {30: second, 10: first, 20: None}
    assert model.value(observations=STATES)[[10, 30]].tolist() == pytest.approx([1, 2])
    assert model.q(STATES).loc[30].to_dict() == pytest.approx({first: 0, second: 2}, abs=1e-6)


def test_polars_gives_polars(model):
    first, second = model.actions
    states = pl.from_pandas(STATES)
    assert model.action(states).to_list() == [second, first, None]
    assert model.value(states).to_list()[:2] == pytest.approx([2, 1])
    assert model.q(states)[str(second)].to_list()[:2] == pytest.approx([2, 0], abs=1e-6)


def test_sampling_errors_keep_their_rows():
    log = ward_log()
    model = sparsetd.fit(log, gamma=0.9, method="lstd")
    rows = log.iloc[[9, 3]]
    expected = {index: model.sampling_error(row) for index, row in rows.iterrows()}
    assert model.sampling_error(rows).to_dict() == pytest.approx(expected)


def test_other_rows_give_arrays(model):
    for states in STATES.to_dict("records"), pa.table(STATES):
        assert isinstance(model.value(states), np.ndarray)


def test_a_table_takes_the_kind_of_an_example():
    table = pa.table({"action": [2**60 + 1, None]})
    assert like(table, STATES)["action"].tolist() == [2**60 + 1, None]
    assert like(table, pl.LazyFrame())["action"].to_list() == [2**60 + 1, None]
    assert like(table, "log.csv") is table
