"""Each reproduction runs, and its claim already shows at a small size."""

from xml.etree import ElementTree

import numpy as np
import pytest

import sparsetd
from benchmarks.reproductions import chain, groups, theorem
from tests.support.problems import corrupted_chain

SEEDS = range(3)


def is_svg(file):
    return ElementTree.parse(file).getroot().tag.endswith("svg")


@pytest.mark.slow
def test_the_elastic_net_recovers_more_of_a_correlated_group_than_lasso(tmp_path):
    fits = groups.run(tmp_path, n=100, k=120, cases={"tight": (0.99, 10)}, seeds=SEEDS)["tight"]
    error, recall = ({fit: fits[fit][column].mean() for fit in fits} for column in (0, 2))
    assert recall["Elastic-Net-TD"] > 2 * recall["Lasso-TD"]
    assert error["Elastic-Net-TD"] < error["LSTD"]
    assert is_svg(tmp_path / "reproduction-groups.svg")


@pytest.mark.slow
def test_the_error_falls_with_n_and_grows_with_k_more_slowly_than_that_of_lstd(tmp_path):
    by_n, by_k = [(500, 20), (8000, 20)], [(1500, 10), (1500, 150)]
    results = theorem.run(tmp_path, by_n=by_n, by_k=by_k, seeds=SEEDS)

    def slope(axis, curve):
        sizes, curves = results[axis]
        return theorem.slopes(sizes, curves[curve]).mean()

    assert slope("n", "True error") < -0.25
    assert slope("k", "True error") < slope("k", "True error of LSTD")
    for _, curves in results.values():
        assert (curves["True error"] < curves["Theorem, at the true weights"]).all()
    assert is_svg(tmp_path / "reproduction-theorem.svg")


@pytest.mark.slow
def test_selection_beats_ridge_on_the_corrupted_chain(tmp_path):
    (errors,) = chain.run(tmp_path, n_noise=400, variants=[], seeds=range(2)).values()
    ridge, lasso, automatic = (each.mean() for each in errors.values())
    assert max(lasso, automatic) < ridge


def test_the_chain_is_the_shared_one_and_its_ridge_is_that_of_fit():
    p = corrupted_chain(n_noise=10)
    same = chain.variant(p, chain.GAMMA, chain.WIDTH)
    for name in "phi", "phi_next", "test_phi", "test_values":
        np.testing.assert_allclose(getattr(same, name), getattr(p, name))
    model = sparsetd.fit(**p.arrays(), gamma=p.gamma, alpha=0, lambda_=30)
    assert chain.ridge_path(p, [30])[0] == pytest.approx(model.weights)
