"""The hiding of rare numbers, against counting, and for variables together and alone."""

import numpy as np

from sparsetd.fitting.quantiles import is_personal, masked_quantiles


def variables():
    rng = np.random.default_rng(0)
    episodes = rng.integers(8, size=200)
    cells = np.array([rng.normal(0, 2, 200).round(digits) + 0.5 for digits in (0, 1, 1, 2, 9, 9)])
    cells[2, :50] = np.nan
    cells[4] = np.nan
    return cells, episodes


def test_a_number_is_personal_if_fewer_than_three_episodes_have_it():
    cells, episodes = variables()
    expected = [[0 < len(set(episodes[row == cell])) < 3 for cell in row] for row in cells]
    np.testing.assert_array_equal(is_personal(cells, episodes), expected)


def test_a_variable_has_the_same_quantiles_beside_any_others():
    cells, episodes = variables()
    owners = episodes[np.argsort(cells)]
    ascending = np.sort(cells)
    middles = np.arange(2, 200, 5)
    together = masked_quantiles(ascending, owners, middles)
    for i in range(len(cells)):
        alone = masked_quantiles(ascending[[i]], owners[[i]], middles)
        np.testing.assert_allclose(together[i], alone[0])
    assert np.isclose(together[-1].mean(), cells[-1].mean())
    assert not np.isin(together[-1], cells[-1]).any()
