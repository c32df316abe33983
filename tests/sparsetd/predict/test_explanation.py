"""Explanations, against Shapley's definition and additive truths."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.errors import InputError
from sparsetd.predict.explanation import explain, explanation_work
from tests.support.explained import EXACT, customers, habits, one_step, with_background
from tests.support.staged import trial


def checked(function, background, **query):
    explanation = explain(function, background, **query)
    values = function.answer(**query).values
    np.testing.assert_array_equal(explanation.values, values)
    np.testing.assert_allclose(
        explanation.base + explanation.contributions.sum(1), values, atol=1e-9
    )
    return explanation


def by_definition(function, background, state):
    """The mean gain of each column over every order."""

    @functools.cache
    def worth(members):
        states = background.states.copy()
        states[:, list(members)] = state[list(members)]
        return function.answer(observations=states).values.mean()

    gains = []
    for order in itertools.permutations(range(len(state))):
        path = [worth(frozenset(order[:size])) for size in range(len(state) + 1)]
        gains.append(np.diff(path)[np.argsort(order)])
    return np.mean(gains, axis=0)


@pytest.mark.parametrize(
    ("width", "degree", "tolerance"),
    [(4, 3, 1e-9), (7, 2, 1e-9), pytest.param(7, 3, 0.1, marks=pytest.mark.slow)],
)
def test_contributions_are_shapley_values(width, degree, tolerance):
    x = np.random.default_rng(0).normal(size=(600, width))
    rewards = x[:, 0] * x[:, 1] * x[:, 2] + x[:, 2] * x[:, 3] + x.sum(axis=1)
    basis = {"kind": "polynomial", "degree": degree}
    model = with_background(one_step(x, rewards), basis=basis, **EXACT)
    state = np.linspace(1.5, -1, width)
    explanation = checked(*model, observations=[state])
    expected = by_definition(*model, state)
    np.testing.assert_allclose(explanation.contributions[0], expected, atol=tolerance)


def test_additive_parts_are_recovered_with_blanks_and_unseen_labels():
    frame, parts = customers()
    model = with_background(one_step(frame, parts.sum(axis=1)), basis="linear", **EXACT)
    explanation = checked(*model, observations=frame[:20])
    assert explanation.columns == list(frame)
    np.testing.assert_allclose(explanation.contributions, (parts - parts.mean())[:20], atol=0.1)
    unknown = checked(*model, observations=[{"plan": "new", "age": None, "active": None}])
    np.testing.assert_allclose(unknown.contributions, 0, atol=0.1)
    with pytest.raises(InputError, match="has no 'age'"):
        explain(*model, observations=[{"plan": "plus"}])


def test_features_contribute_their_weight_times_their_distance_from_the_mean():
    phi = np.column_stack([np.ones(200), np.random.default_rng(0).normal(size=(200, 2))])
    data = one_step(phi, phi @ [5, 2, -3], as_phi=True)
    model = with_background(data, **EXACT)
    expected = (phi[:3] - phi.mean(axis=0)) * [5, 2, -3]
    np.testing.assert_allclose(checked(*model, phi=phi[:3]).contributions, expected, atol=1e-9)
    assert explanation_work(*model) == 3


def test_an_unused_column_gets_nothing():
    x = np.random.default_rng(0).normal(size=(500, 12))
    data = one_step(x, x[:, :8].sum(axis=1))
    model = with_background(data, basis="linear", gamma=0.9, method="lasso_td", lambda_=10)
    contributions = checked(*model, observations=x[:3]).contributions
    assert contributions[:, :8].all()
    assert not contributions[:, 8:].any()


@pytest.mark.parametrize("width", [2, 8])
def test_a_table_explains_known_and_unknown_states(width):
    x = np.random.default_rng(0).integers(2, size=(200, width))
    model = with_background(one_step(x, 100 + 10 * x[:, 0]), basis="one_hot", **EXACT)
    explanation = checked(*model, observations=np.vstack([x[0], x[0] + 5]))
    assert explanation.base == pytest.approx(100 + 10 * x[:, 0].mean(), abs=0.1)
    assert np.abs(explanation.contributions[0]).argmax() == 0


@pytest.mark.slow
def test_a_query_without_history_is_explained_by_its_columns():
    model = with_background(sparsetd.read_table(habits(), ending="truncated"), gamma=0.8)
    assert checked(*model, observations=[[0.5], [90]]).columns == ["past rewards"]


def test_a_policy_is_explained_with_its_step_and_allowed_actions():
    model = with_background(sparsetd.read_table(trial(150)), gamma=1, policy="optimal")
    rows = [{"score": 1, "step": 0}, {"score": 1, "step": 2}, {"score": 1}]
    explanation = checked(*model, observations=rows)
    assert explanation.columns == ["score", "step"]
    assert (explanation.contributions[:, 0] > 0).all()
    assert (explanation.contributions[:, 1] != 0).tolist() == [True, True, False]
    masked = checked(*model, observations=rows, allowed=[True, False])
    assert masked.base[0] < explanation.base[0]


@pytest.mark.parametrize("width", [3, pytest.param(70, marks=pytest.mark.slow)])
def test_a_policy_on_features_is_explained(width):
    rng = np.random.default_rng(0)
    phi = np.column_stack([np.ones(1000), rng.normal(size=(1000, width - 1))])
    actions = rng.integers(2, size=1000)
    data = one_step(phi, 3 * phi[:, 1] + actions * phi[:, 2], as_phi=True, actions=actions)
    model = with_background(data, policy="optimal", **EXACT)
    state = np.pad([1.0, 2, 0], (0, width - 3))
    assert checked(*model, phi=[state]).contributions[0, 1] == pytest.approx(6, abs=0.7)


def test_a_model_with_no_column_in_use_has_only_a_base():
    frame = pd.DataFrame({"same": np.ones(50)})
    model = with_background(one_step(frame, np.full(50, 7)), basis="linear", **EXACT)
    explanation = checked(*model, observations=frame[:1])
    assert explanation.base == pytest.approx(7)
    assert not explanation.contributions.any()
