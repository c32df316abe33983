"""The synthetic states that a model keeps."""

import numpy as np
import pandas as pd
import pytest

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


def test_a_background_survives_its_arrays(case):
    _, background = case
    restored = Background.from_arrays(background.to_arrays())
    np.testing.assert_equal(vars(restored), vars(background))
    assert Background.from_arrays({"weights": np.ones(2)}) is None
