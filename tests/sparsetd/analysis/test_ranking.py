"""A winner is called when there is one, and seldom otherwise."""

import numpy as np
import pytest

from sparsetd.analysis.ranking import compare_forecasts


def share_with_a_loser(noise_scales, n, draw):
    rng = np.random.default_rng(0)
    called = []
    for _ in range(200):
        predicted = np.array(noise_scales)[:, None] * rng.normal(size=(len(noise_scales), n))
        entries = compare_forecasts(predicted, draw(rng, n), rng.uniform(1, 3, n))
        called.append(any(entry.is_beaten for entry in entries))
    return np.mean(called)


@pytest.mark.parametrize("n_models", [2, 5])
@pytest.mark.parametrize(
    "draw", [lambda rng, n: rng.normal(size=n), lambda rng, n: rng.lognormal(0, 1.5, n)]
)
def test_equally_good_forecasts_seldom_have_a_winner(n_models, draw):
    assert share_with_a_loser([1] * n_models, 60, draw) < 0.09


def test_a_better_forecast_wins():
    assert share_with_a_loser([0.3, 1], 200, lambda rng, n: rng.normal(size=n)) > 0.95


def test_a_steady_but_trifling_difference_is_no_win():
    entries = compare_forecasts(np.outer([1, 1.001], np.ones(50)), np.zeros(50), np.ones(50))
    assert [entry.rmse for entry in entries] == pytest.approx([1, 1.001])
    assert not any(entry.is_beaten for entry in entries)
