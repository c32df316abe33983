"""Columns that were written from the action are found, and no others."""

import numpy as np
import pytest

from sparsetd.data.action_leaks import revealing_columns

LEAKS = {
    "cost": lambda rng, a: np.where(a > 0, rng.lognormal(size=len(a)), 0),
    "profit": lambda rng, a: np.where(a > 0, rng.normal(size=len(a)), 0),
    "cost with gaps": lambda rng, a: np.where(rng.random(len(a)) < 0.1, np.nan, 5.0 * (a > 0)),
    "price": lambda rng, a: np.array([7, 3, 9, 1, 5.0])[a],
    "two prices each": lambda rng, a: a + 10.0 * rng.integers(2, size=len(a)),
    "blank if untreated": lambda rng, a: np.where(a > 0, rng.normal(size=len(a)), np.nan),
    "filled for one": lambda rng, a: np.where(a == 1, rng.normal(size=len(a)), np.nan),
    "range for one": lambda rng, a: rng.random(len(a)) + (a == 1),
}


def innocent_columns(rng, n):
    """An id, a time, measurements, rare values and blanks, and which of them are categories."""
    columns = [
        (rng.permutation(n), True),
        (np.arange(n) // 2, True),
        (rng.integers(4, size=n), True),
        (np.arange(n), False),
        (rng.normal(size=n), False),
        (rng.random(n) < 0.01, False),
        (np.where(rng.random(n) < 0.99, np.nan, rng.normal(size=n)), False),
        (np.ones(n), False),
        (np.full(n, np.nan), False),
    ]
    values, is_category = zip(*columns, strict=True)
    return np.column_stack(values).astype(float), list(is_category)


@pytest.mark.parametrize("name", LEAKS)
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.98, 0.02], [0.2] * 5])
def test_a_column_written_from_the_action_is_found(name, shares):
    rng = np.random.default_rng(0)
    actions = rng.choice(len(shares), 2000, p=shares)
    values, is_category = innocent_columns(rng, 2000)
    values = np.column_stack([LEAKS[name](rng, actions), values])
    actions[::50] = -1
    assert revealing_columns(values, [False, *is_category], actions) == [0]


def test_labels_that_tell_one_action_from_the_rest_are_found():
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=2000)
    codes = 2.0 * rng.integers(40, size=2000) + (actions == 2)
    assert revealing_columns(codes[:, None], [True], actions) == [0]


@pytest.mark.parametrize("n", [1, 6, 20, 200, 3000])
@pytest.mark.parametrize("shares", [[1], [0.5, 0.5], [0.499, 0.499, 0.002], [0.02] * 50])
def test_unrelated_columns_are_not_named(n, shares):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        actions = rng.choice(len(shares), n, p=shares)
        assert revealing_columns(*innocent_columns(rng, n), actions) == []


def test_one_exception_clears_a_column():
    actions = np.random.default_rng(0).integers(2, size=5000)
    cost = 5.0 * actions
    cost[np.flatnonzero(actions)[1234]] = 0
    assert revealing_columns(cost[:, None], [False], actions) == []


@pytest.mark.parametrize("n_patients", [20, 300])
@pytest.mark.parametrize("n_treated", [1, 10])
def test_an_arm_for_each_patient_is_revealed_by_its_cost_but_not_by_who_they_are(
    n_patients, n_treated
):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(n_patients), 30)
    actions = (rng.permutation(n_patients) < n_treated).astype(int)[patient]
    height = rng.normal(size=n_patients)[patient]
    cost = actions * rng.lognormal(size=len(patient))
    values = np.column_stack([patient, patient, height, cost])
    assert revealing_columns(values, [True, False, False, False], actions) == [3]
