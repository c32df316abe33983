"""A policy recommends nothing in a state that its data says nothing of."""

import numpy as np
import pytest
import scipy.sparse as sp

import sparsetd
from sparsetd.predict.ranges import RangeCheck
from tests.support.staged import learn, machine

TRUNCATED = {"ending": "truncated"}


def fit(basis, log=None, **options):
    return learn(machine() if log is None else log, TRUNCATED, gamma=0.9, basis=basis, **options)


@pytest.fixture(scope="module")
def table():
    return fit("one_hot")


@pytest.fixture(scope="module")
def line():
    return fit("linear")


def state(wear, site="a"):
    return {"wear": wear, "site": site}


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def test_a_table_recommends_nothing_in_an_unknown_state(table):
    assert table.action(state(9)) is None
    assert table.q(state(9)) == {}
    assert table.value(state(9)) == 0
    assert codes(table.check(state(9))) == ["unseen_state", "no_recommendation"]


def test_a_table_recommends_nothing_where_no_allowed_action_was_logged(table):
    only_repair = {"allowed_actions": [True, False]}
    assert table.action(state(8)) == "run"
    assert table.action([state(7), state(8)], **only_repair).tolist() == ["repair", None]
    assert table.q(state(8), **only_repair) == {}
    (diagnostic,) = table.check([state(7), state(8)], **only_repair)
    assert "in rows 1, since the data has no row of an allowed action" in diagnostic.message


def test_other_bases_recommend_only_near_the_data(line):
    states = [state(0), state(9), state(40), state(0, "c"), state(None)]
    actions = line.action(states)
    assert [action is None for action in actions] == [False, False, True, True, False]
    assert np.isnan(line.q(states)).all(axis=1).tolist() == [False, False, True, True, False]
    assert np.isfinite(line.value(states)).all()
    assert "in rows 2, 3, since the state lies outside" in line.check(states)[-1].message


def test_actions_are_objects_only_if_one_is_missing(table):
    assert table.action([state(0), state(8)]).dtype.kind == "U"
    assert table.action([state(0), state(9)]).dtype == object


def test_the_best_position_stays_valid(table):
    recommendation = table.function.answer(None, [state(0), state(9)]).recommendation
    assert recommendation.withheld.tolist() == [False, True]
    assert set(recommendation.best) <= {0, 1}


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_features_far_outside_get_no_action(form):
    x = np.linspace(0, 1, 400)
    phi = np.column_stack([np.ones(400), x, 0 * x])
    actions = np.arange(400) % 2
    options = {"gamma": 0, "policy": "optimal", "method": "lstd"}
    model = sparsetd.fit(phi, phi, x + actions, actions=actions, **options)
    queries = form([[1, 0, 0], [1, 1.2, 0], [1, 9, 0], [1, 0.5, 1], [0, 0.5, 0]])
    assert model.action(queries).tolist() == [1, 1, None, None, None]


def test_sparse_rows_are_checked_as_dense_ones_are():
    matrix = np.random.default_rng(0).choice([0, 0, 1, 5.0], (200, 3))
    check = RangeCheck.of_features(np.array([1.0, 0, 0]), np.array([1.0, 1, 5]))
    truth = (matrix[:, 0] != 1) | (matrix[:, 1] == 5)
    assert check.rows_outside(sp.csr_array(matrix)).tolist() == truth.tolist()


@pytest.mark.parametrize("name", ["table", "line"])
def test_an_evaluated_model_takes_no_action_outside_its_data(name, request):
    model = request.getfixturevalue(name)
    log = machine(seed=1).replace({"site": {"b": "c"}})
    assert fit("one_hot", log, policy=model).policy_value.estimate is None
    with pytest.warns(UserWarning, match="outside_data"):
        actions = model.predict(log, rows="all")["action"]
    assert actions.isna().tolist() == (log.site == "c").tolist()


def test_predictions_keep_to_the_masks():
    allowed = np.array([[True, True], [True, True], [True, False]] * 100)
    actions = np.array([0, 1, 0] * 100)
    phi = np.ones((300, 1))
    data = {"actions": actions, "allowed_actions": allowed, "terminated": np.ones(300, bool)}
    model = sparsetd.fit(phi, phi, actions, **data, gamma=0.9, policy="optimal", method="lstd")
    with pytest.warns(UserWarning, match="no_ids"):
        assert model.predict(rows="all")["action"].to_pylist() == [1, 1, 0] * 100
