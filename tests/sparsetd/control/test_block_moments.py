"""The moments of LSTDQ, against products of matrices that are written out in full."""

import numpy as np
import pytest

import sparsetd
from sparsetd.control.block_moments import BlockMoments, FoldMoments
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.readers.arrays import read_arrays

N_ROWS, N_ACTIONS, GAMMA = 3000, 3, 0.9


@pytest.fixture(scope="module")
def data():
    """States recur, and the last action is taken only in the first 50 rows."""
    rng = np.random.default_rng(0)
    states = np.c_[np.ones(400), rng.normal(size=(400, 3))]
    arrays = {
        "phi": states[rng.integers(400, size=N_ROWS)],
        "phi_next": states[rng.integers(400, size=N_ROWS)],
        "actions": np.append(rng.integers(3, size=50), rng.integers(2, size=N_ROWS - 50)),
        "rewards": rng.normal(size=N_ROWS),
        "terminated": rng.random(N_ROWS) < 0.1,
    }
    options = sparsetd.FitOptions(gamma=GAMMA, method="lstd", policy="optimal")
    return DecisionData.of(prepare(read_arrays(arrays), options, Cache(), lambda done: None))


def written_out(data, states, actions):
    blocks = np.c_[np.ones(N_ROWS), np.eye(N_ACTIONS)[actions]]
    return (blocks[:, :, None] * data.states.features[states, None]).reshape(N_ROWS, -1)


@pytest.mark.parametrize("inherits", [False, True])
def test_a_fold_has_the_moments_of_its_own_rows_as_the_policy_changes(data, inherits):
    rng = np.random.default_rng(1)
    actions = rng.integers(N_ACTIONS, size=len(data.points))
    whole = BlockMoments(EmpiricalMdp(data, np.arange(N_ROWS)))
    assert whole.are_compact
    if inherits:
        whole.cross(Policy.deterministic(data, data.points, actions))
    kept = np.arange(N_ROWS) >= 50
    fold = FoldMoments(whole, ~kept)
    x = written_out(data, data.states.current, data.actions)[kept]
    np.testing.assert_allclose(fold.reward_products, data.rewards[kept] @ x, atol=1e-12)
    np.testing.assert_array_equal(fold.gram() == 0, x.T @ x == 0)

    for n_changed in 3, 0, 400:
        actions[:n_changed] = (actions[:n_changed] + 1) % N_ACTIONS
        next_x = written_out(data, data.states.next, actions[data.states.next])
        expected = x.T @ (x - GAMMA * (next_x * ~data.terminated[:, None])[kept])
        matrix = fold.td_matrix(Policy.deterministic(data, data.points, actions))
        np.testing.assert_allclose(matrix, expected, atol=1e-12)
        assert not matrix[~x.any(axis=0)].any()
