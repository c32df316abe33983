"""The synthetic states that a model keeps."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.predict.background import Background
from tests.support.explained import EXACT, one_step, with_background


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    common = rng.normal(size=3000)
    frame = pd.DataFrame(
        {
            "income": np.exp(common + 0.5 * rng.normal(size=3000)),
            "debt": np.where(rng.random(3000) < 0.2, np.nan, rng.normal(size=3000) - common),
            "owner": 1.0 * (common + rng.normal(size=3000) > 1),
        }
    )
    rewards = frame.fillna(0).sum(axis=1)
    return frame, with_background(one_step(frame, rewards), basis="linear", **EXACT)[1]


def test_states_keep_means_blanks_and_rank_correlations(case):
    frame, background = case
    states = pd.DataFrame(background.states, columns=frame.columns)
    np.testing.assert_allclose(states.mean(), frame.mean(), atol=0.005)
    np.testing.assert_allclose(states.isna().mean(), frame.isna().mean(), atol=0.005)
    pair = ["income", "owner"]
    np.testing.assert_allclose(
        states[pair].corr("spearman"), frame[pair].corr("spearman"), atol=0.04
    )


def test_no_continuous_value_is_a_real_one(case):
    frame, background = case
    assert not np.isin(background.states[:, :2], frame[["income", "debt"]]).any()


def people(n):
    """Four rows each, with an income and a salary that are theirs alone."""
    rng = np.random.default_rng(n)
    log = pd.DataFrame({"episode": np.repeat(np.arange(n), 4), "time": np.tile(np.arange(4), n)})
    log[["a", "b", "c", "d"]] = rng.integers(2, size=(4 * n, 4))
    log["income"] = np.repeat(rng.lognormal(10, 1, n), 4)
    log["salary"] = np.repeat(rng.integers(10_000, 999_999, n), 4)
    return log.assign(reward=log["income"] / 1e4 + log["salary"] / 1e5 + log["a"])


@pytest.mark.parametrize("n", [6, 20, 75])
def test_a_small_log_gives_no_episode_s_numbers_away(n):
    log = people(n)
    model = sparsetd.fit(log, ending="truncated", basis="linear", **EXACT)
    kept = model.function.background.states[:, 4:]
    real = log[["income", "salary"]].to_numpy()
    assert not np.isclose(kept[:, None], real, rtol=1e-9).any()
    np.testing.assert_allclose(kept.mean(axis=0), real.mean(axis=0), rtol=1e-4)


def test_a_table_keeps_no_personal_number_that_its_names_lack():
    log = people(20)
    model = sparsetd.fit(log, ending="truncated", basis="one_hot", **EXACT)
    assert not model.function.background.states.size
    explained = model.explain(log.iloc[:1, 2:8])
    np.testing.assert_allclose(
        explained.base + explained.contributions.sum(axis=1), explained.value
    )


def test_a_background_survives_its_arrays(case):
    _, background = case
    restored = Background.from_arrays(background.to_arrays())
    np.testing.assert_equal(vars(restored), vars(background))
    assert Background.from_arrays({"weights": np.ones(2)}) is None
