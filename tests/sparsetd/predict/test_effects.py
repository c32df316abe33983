"""Effects by the user's columns, against known truths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sparsetd
from sparsetd.predict.effects import MAX_EFFECTS, MAX_LEVELS, find_effects
from tests.support.explained import EXACT, customers, habits, one_step, with_background


def effects_of(data, **options):
    return {effect.column: effect for effect in find_effects(*with_background(data, **options))}


def levels(effect):
    return {point.at: point.value for point in effect.points}


@pytest.mark.parametrize("basis", ["auto", "linear", "polynomial", "rbf", "fourier", "tiles"])
def test_additive_effects_are_recovered(basis):
    frame, parts = customers()
    effects = effects_of(one_step(frame, parts.sum(axis=1)), basis=basis, **EXACT)
    assert list(effects) == ["plan", "age", "active"]
    for name, effect in effects.items():
        assert effect.importance == pytest.approx(parts[name].std(), rel=0.03)
    plans = np.array([0, 30, -10]) - parts["plan"].mean()
    expected = dict(zip(["basic", "plus", None], plans, strict=True))
    assert levels(effects["plan"]) == pytest.approx(expected, abs=0.3)
    assert [type(at) for at in levels(effects["active"])] == [bool, bool]
    for at, value in levels(effects["age"]).items():
        assert value == pytest.approx(0.5 * at - parts["age"].mean(), abs=1)


def test_the_plan_drives_the_subscriptions():
    path = Path(__file__).parents[3] / "examples" / "subscriptions.csv"
    roles = {"episode": "customer", "time": "month", "reward": "paid", "terminated": "cancelled"}
    effects = effects_of(sparsetd.read_table(path, **roles), gamma=0.9)
    assert list(effects)[:2] == ["plan", "active"]


def test_a_table_leaves_out_the_states_that_never_occur():
    frame = pd.DataFrame([(0, 0), (0, 1), (1, 0)] * 50, columns=["a", "b"])
    effects = effects_of(one_step(frame, 100 + 6 * frame["a"]), basis="one_hot", **EXACT)
    assert levels(effects["a"]) == pytest.approx({0: -2, 1: 4})


def test_a_table_gives_no_effect_to_a_column_that_only_moves_with_another():
    states = [(a, b) for a in range(4) for b in range(4) if abs(a - b) <= 1]
    frame = pd.DataFrame(states * 32, columns=["a", "b"])
    effects = effects_of(one_step(frame, 10 * frame["a"] - frame["b"]), basis="one_hot", **EXACT)
    for name, slope in ("a", 10), ("b", -1):
        np.testing.assert_allclose(np.diff(list(levels(effects[name]).values())), slope)


@pytest.mark.parametrize("kind", ["skewed", "mostly zero", "rarely blank"])
def test_a_few_rows_can_make_a_column_the_most_important(kind):
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    x = {
        "skewed": rng.lognormal(0, 2.5, 3000).round(),
        "mostly zero": np.append([900, 1000, 1200], np.zeros(2997)),
        "rarely blank": np.append([np.nan] * 3, rng.normal(size=2997)),
    }[kind]
    part = np.nan_to_num(x, nan=600)
    data = one_step(pd.DataFrame({"z": z, "x": x}), part + 10 * z)
    effects = effects_of(data, basis="linear", **EXACT)
    assert list(effects) == ["x", "z"]
    assert effects["x"].importance == pytest.approx(part.std(), rel=0.05)


def test_history_has_plain_names_that_no_column_has():
    effects = effects_of(sparsetd.read_table(habits(), ending="truncated"), gamma=0.8)
    top = next(iter(effects.values()))
    assert top.column == "past rewards (history)"
    assert "reward" in top.measure
    assert top.points[0].value < 0 < top.points[-1].value
    assert effects["past rewards"].importance < 0.1 * top.importance


def test_many_levels_are_cut_to_the_commonest():
    codes = np.repeat(np.arange(50), np.arange(50) + 5)
    frame = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    effect = effects_of(one_step(frame, codes), basis="linear", **EXACT)["shop"]
    assert set(levels(effect)) == {f"s{code}" for code in range(50 - MAX_LEVELS, 50)}
    assert effect.importance == pytest.approx(codes.std())


def test_wide_sparse_features_need_no_states():
    rng = np.random.default_rng(0)
    signal = 1.0 * (rng.random((300, 1)) < 0.5)
    phi = sp.hstack([signal, sp.random_array((300, 3000), density=0.003, rng=rng)], "csr")
    data = one_step(phi, 10 * signal[:, 0], as_phi=True)
    function, background = with_background(data, gamma=0.9, lambda_=10, method="lasso_td")
    effects = find_effects(function, background)
    assert not background.states.size
    assert len(effects) == MAX_EFFECTS
    assert effects[0].column == "phi_0"
    assert effects[0].importance == pytest.approx(10 * signal.std(), rel=0.15)
