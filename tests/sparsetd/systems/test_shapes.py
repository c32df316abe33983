"""Tall, wide and sparse data go through different systems, and must give the same answers."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsetd
from sparsetd.data.batches import Batches, Span
from sparsetd.readers.arrays import checked_transitions
from sparsetd.statistics.sufficient import accumulate_statistics
from sparsetd.systems.sparse import SparseSystem
from sparsetd.systems.standardizer import Standardizer
from sparsetd.systems.tall import Products, TallSystem
from sparsetd.systems.wide import WideSystem
from tests.support.problems import Problem, complete_episodes, one_hot_walk
from tests.support.reference import closed_form, drift, kkt_residual


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.booleans(), st.integers(0, 2), st.booleans(), st.booleans())
def test_every_system_is_the_equation_as_defined(seed, standardize, n_constants, odd, far):
    rng = np.random.default_rng(seed)
    phi, phi_next = rng.standard_normal((2, 30, 8)) * (rng.random((2, 30, 8)) < 0.7)
    for matrix in (phi, phi_next):
        matrix[:, :n_constants] = [2, -0.3][:n_constants]
        matrix[:, 5] += 1000 * far
    phi_next[::4, 0] += odd  # A column may be constant in Φ alone.
    p = Problem(phi, phi_next, rng.standard_normal(30), rng.random(30) < 0.2, np.arange(30), 0.8)
    batches = [checked_transitions(**p.arrays(rows)) for rows in (slice(11), slice(11, None))]
    summary = accumulate_statistics(batches)
    frame = Standardizer.of(summary, standardize, np.ones(8, bool))
    basis = frame.weights(np.eye(8)).T / frame.reward_norm
    x, columns, features = rng.standard_normal(8), np.array([0, 3, 5, 6]), phi @ basis
    matrix = features.T @ (drift(p) @ basis)
    for system in (
        TallSystem(
            Products.of_moments(summary.moments, summary.features.origin, frame, 0.8), frame, 0.8
        ),
        WideSystem(batches, frame, 0.8),
        SparseSystem(batches, frame, 0.8),
    ):
        close = {"atol": 1e-9, "err_msg": type(system).__name__}
        np.testing.assert_allclose(system.b, p.rewards @ features / frame.reward_norm, **close)
        np.testing.assert_allclose(system.product(x), matrix @ x, **close)
        np.testing.assert_allclose(
            system.block(columns, columns[1:]), matrix[columns][:, columns[1:]], **close
        )
        np.testing.assert_allclose(
            system.gram(columns), (features.T @ features)[columns][:, columns], **close
        )
        assert system.norm(x) == pytest.approx(np.linalg.norm(features @ x))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(("lam", "alpha"), [(0, 0.5), (3, 0), (3, 0.5), (3, 1)])
def test_sparse_equals_dense(standardize, lam, alpha):
    rng, p = np.random.default_rng(0), complete_episodes(400, 120)
    phi = np.c_[np.ones(400), p.phi * (rng.random(p.phi.shape) < 0.04), 50 + rng.random(400)]
    p = replace(p, phi=phi, phi_next=np.roll(phi, -1, axis=0))
    options = {"gamma": 0.9, "lambda_": lam, "alpha": alpha, "standardize": standardize}
    dense = sparsetd.fit(**p.arrays(), **options)
    as_csr = {"phi": sp.csr_array(p.phi), "phi_next": sp.coo_matrix(p.phi_next)}
    sparse = sparsetd.fit(**p.arrays() | as_csr, **options)
    assert kkt_residual(p, sparse.weights, lam, alpha, standardize) < 1e-9
    np.testing.assert_allclose(sparse.weights, dense.weights, atol=1e-7)
    errors = [model.bound()["theorem"]["estimation_error"] for model in (sparse, dense)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)


def peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("lam", "alpha"), [(0, 0.5), (0.05, 0.5), (0.05, 1)])
def test_large_one_hot_data_stays_sparse(lam, alpha):
    phi, phi_next, rewards = one_hot_walk(200_000, 10_000)
    options = {"gamma": 0.9, "lambda_": lam, "alpha": alpha, "standardize": False}
    model, peak = peak_bytes(lambda: sparsetd.fit(phi, phi_next, rewards, **options))
    p = Problem(phi, phi_next, rewards, np.zeros(200_000, bool), None, 0.9)
    assert kkt_residual(p, model.weights, lam, alpha) < 1e-9
    assert model.n_selected > 2000
    assert peak < 100e6  # A dense k × k matrix would take 800 MB.


def test_a_long_corridor_is_solved_though_iteration_stalls():
    k = 5000
    states = sp.eye_array(k + 1, k, format="csr")
    model = sparsetd.fit(states[:-1], states[1:], np.ones(k), gamma=1, method="lstd")
    np.testing.assert_allclose(model.weights, np.arange(k, 0, -1), rtol=1e-9)


@pytest.mark.parametrize(("lam", "alpha"), [(0, 0.5), (5, 0), (2, 0.02), (20, 0.5), (5, 1)])
@pytest.mark.slow
def test_wide_data_never_forms_k_by_k(lam, alpha):
    p = complete_episodes(60, 20_000)
    p = replace(p, phi=np.c_[p.phi, np.ones(60)], phi_next=np.c_[p.phi_next, np.ones(60)])
    model, peak = peak_bytes(
        lambda: sparsetd.fit(**p.arrays(), gamma=0.9, lambda_=lam, alpha=alpha)
    )
    assert kkt_residual(p, model.weights, lam, alpha, standardize=True) < 1e-9
    assert peak < 200e6  # k × k would take 3.2 GB.


def test_float32_is_accumulated_in_float64():
    p = complete_episodes(20_000, 60)
    single = {"phi": np.float32(p.phi + 30), "phi_next": np.float32(p.phi_next + 30)}
    exact = replace(p, **{name: matrix.astype(float) for name, matrix in single.items()})
    model = sparsetd.fit(**p.arrays() | single, gamma=0.9, method="lstd")
    np.testing.assert_allclose(model.weights, closed_form(exact), atol=1e-8)


def test_an_append_reads_only_the_new_batch():
    p = complete_episodes(300, 10)
    old = checked_transitions(**p.arrays(slice(200)))
    new = checked_transitions(**p.arrays(slice(200, None)), earlier=[old])
    unreadable_then_new = Batches([None, lambda _: new], spans=[Span(1, 200), Span(1, new.n)])
    grown, whole = (
        accumulate_statistics(unreadable_then_new, known=accumulate_statistics([old])),
        accumulate_statistics([old, new]),
    )
    np.testing.assert_array_equal(grown.moments.cross, whole.moments.cross)
    np.testing.assert_allclose(grown.features.deviation, p.phi.std(axis=0))
