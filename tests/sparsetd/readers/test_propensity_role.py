"""A column or an array of propensities arrives beside the action of its own row."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.data.open_steps import open_steps
from sparsetd.readers.arrays import read_arrays
from tests.support.batches import read_batches

NAN = np.nan
LOG = pd.DataFrame(
    {
        "episode": [1, 1, 1, 2, 2],
        "time": [0, 1, 2, 0, 1],
        "x": [0.5, 1.5, 0.2, 0.7, 0.1],
        "action": ["a", "b", "a", "b", "b"],
        "propensity": [0.1, 0.2, 0.3, NAN, 1.0],
        "reward": [1.0, 2, 3, 4, 5],
        "terminated": [0, 0, 0, 0, 1],
    }
)
ARRAYS = {"phi": np.eye(3), "phi_next": np.eye(3), "rewards": [1, 2, 3], "actions": [0, 1, 0]}


def logged(batch):
    return pytest.approx(batch.decisions.propensities.tolist(), nan_ok=True)


@pytest.mark.parametrize("name", ["propensity", "Propensity Score", "PSCORE", "action_prob", "p"])
def test_the_column_is_no_feature_and_follows_its_rows(name):
    table = LOG.rename(columns={"propensity": name})[::-1]
    data = sparsetd.read_table(table, propensity="p" if name == "p" else None)
    assert data.layout.feature_names == ["x"]
    assert data.layout.reading.roles[name] == "propensity"
    assert logged(data.batches[0]) == [0.1, 0.2, NAN, 1]
    assert logged(open_steps(data.batches, with_action=True)) == [0.3]


def test_under_arriving_it_stays_with_the_action():
    data = sparsetd.read_table(LOG, reward_timing="arriving")
    assert logged(data.batches[0]) == [0.1, 0.2, NAN]


def test_a_table_of_transitions_has_it_too():
    table = LOG.assign(next_x=LOG.x + 1, next_propensity=0.5)[::-1]
    data = sparsetd.read_table(table)
    assert data.layout.feature_names == ["x"]
    assert logged(data.batches[0]) == [0.1, 0.2, 0.3, NAN, 1]


@pytest.mark.parametrize(
    "options", [{"action": "none"}, {"propensity": "none"}, {"features": "x,propensity"}]
)
def test_it_is_a_feature_without_actions_or_if_the_user_says_so(options):
    data = sparsetd.read_table(LOG.assign(propensity=[7, 3, 9, 9, 40]), **options)
    assert "propensity" in data.layout.feature_names
    assert data.batches[0].last_steps.propensities is None


def test_percentages_and_blanks_are_read_and_a_row_without_an_action_is_not():
    table = LOG.assign(propensity=["10%", "0.2", "0", "NA", "100 %"], action=[0, 1, None, 1, 1])
    batch = sparsetd.read_table(table).batches[0]
    assert logged(batch) == [0.1, 0.2, NAN, 1]
    assert np.isnan(batch.last_steps.propensities[0])
    assert sparsetd.read_table(LOG.assign(propensity=NAN)).batches[0].decisions.propensities is None


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("0", "above 0"), ("-0.1", "above 0"), ("80", "80%"), ("inf", "most 1"), ("high", "number")],
)
def test_a_bad_cell_is_named(cell, cause):
    with pytest.raises(sparsetd.InputError, match=f"Row 2, column 'propensity' is .*{cause}"):
        sparsetd.read_table(LOG.assign(propensity=["0.5", "0.5", cell, "0.5", "0.5"]))


def test_the_role_needs_actions_and_a_column_of_its_own():
    with pytest.raises(sparsetd.InputError, match="no column is the action"):
        sparsetd.read_table(LOG.drop(columns="action"), propensity="propensity")
    with pytest.raises(sparsetd.InputError, match="both the action and the propensity"):
        sparsetd.read_table(LOG, action="action", propensity="action")
    with pytest.raises(sparsetd.InputError, match="cannot be a feature"):
        sparsetd.read_table(LOG, propensity="propensity", features="x,propensity")


@pytest.mark.parametrize(
    ("timing", "expected"),
    [("leaving", [0.1, NAN, NAN, 0.4, NAN, 0.6]), ("arriving", [0.1, NAN, NAN, NAN, 0.5])],
)
def test_a_period_keeps_the_propensity_of_its_only_decision(timing, expected):
    table = {
        "time": [0, 20, 21, 30, 31, 40, 41, 50],
        "action": ["a", "a", "b", "b", None, None, "a", "b"],
        "propensity": [0.1, 0.2, 0.3, 0.4, None, None, 0.5, 0.6],
        "x": np.linspace(0, 1, 8),
    }
    options = {"episode": "none", "reward": 1, "ending": "terminated", "period": 10}
    data = sparsetd.read_table(pd.DataFrame(table), reward_timing=timing, **options)
    assert logged(data.batches[0]) == expected


@pytest.mark.parametrize("options", [{}, {"period": 1, "until": "last_row"}])
def test_a_later_batch_takes_up_the_propensity_of_an_open_step(tmp_path, options):
    later = LOG[:2].assign(time=[3, 4], propensity=[0.6, 0.7])
    without = LOG[:2].assign(time=[5, 6]).drop(columns="propensity")
    again = LOG[:2].assign(time=[7, 8])
    data = read_batches(tmp_path, [LOG, later, without, again], **options)
    assert [logged(batch) for batch in data.batches[1:]] == [[0.3, 0.6], [0.7, NAN], [NAN, 0.1]]
    assert logged(open_steps(data.batches, with_action=True)) == [0.2]


def test_a_dataset_that_has_the_column_as_a_feature_keeps_it(tmp_path):
    table = LOG.assign(propensity=[7, 3, 9, 9, 40])
    stored = read_batches(tmp_path, [table], propensity="none")
    stored.layout.reading.options.clear()  # As a release without the role stored it.
    data = read_batches(tmp_path, [table.assign(episode=table.episode + 2)], stored)
    assert data.layout.feature_names == ["x", "propensity"]
    assert data.batches[1].decisions.propensities is None
    model = sparsetd.fit(stored, gamma=0.5, lambda_=0.01, basis="linear")
    assert model.predict(table).equals(model.predict().to_pandas())


def test_a_table_to_predict_for_needs_no_propensities():
    table = LOG.rename(columns={"propensity": "p"})
    data = sparsetd.read_table(table, propensity="p")
    model = sparsetd.fit(data, gamma=0.5, lambda_=0.01, basis="linear")
    assert model.predict(table).equals(model.predict().to_pandas())
    assert model.predict(table.drop(columns="p")).equals(model.predict().to_pandas())


def test_arrays_take_propensities_with_blanks():
    data = read_arrays(ARRAYS | {"propensities": [0.5, None, 1 + 1e-9]})
    assert logged(data.batches[0]) == [0.5, NAN, 1]
    assert data.batches[0].decisions.propensities[2] == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"propensities": [0.5, 0, 1]}, "propensities row 1 is 0; .* above 0"),
        ({"propensities": [0.5, 1, 80]}, "propensities row 2 is 80; .* at most 1"),
        ({"propensities": [0.5, "high", 1]}, "propensities row 1 is 'high'"),
        ({"propensities": [0.5]}, "1 entries but there are 3 rows"),
        ({"propensities": [1, 1, 1], "actions": None}, "propensities needs actions"),
    ],
)
def test_bad_arrays_are_named(fields, message):
    with pytest.raises(sparsetd.InputError, match=message):
        sparsetd.fit(**ARRAYS | fields, gamma=0.5)
