"""A long log is traced in chunks, with its history on disk. Neither may change the answer."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd._utils import mapped
from sparsetd.data.trajectories import Trajectories
from sparsetd.estimation import deferred, traces
from sparsetd.estimation.deferred import deferred_pair


def transitions():
    """Episodes with a hidden level each, some cut off, and one next state that does not follow."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 9)).cumsum(axis=1)
    next_x = x[:, 1:].copy()
    next_x[3, 4] += 5
    return {
        "observations": x[:, :-1].reshape(-1, 1),
        "next_observations": next_x.reshape(-1, 1),
        "rewards": (x[:, :-1] + 3 * rng.normal(size=(150, 1))).ravel(),
        "terminated": np.arange(1200) % 16 == 15,
        "episode": np.repeat(np.arange(150), 8),
    }


def test_chunks_and_mapped_history_give_the_same_weights(monkeypatch):
    options = {"gamma": 0.9, "trace": 0.7, "method": "lstd", "history": True}
    whole = sparsetd.fit(**transitions(), **options)
    assert whole.function.basis.history
    monkeypatch.setattr(traces, "_CHUNK_CELLS", 1500)
    monkeypatch.setattr(deferred, "_PIECE_CELLS", 400)
    monkeypatch.setattr(mapped, "_MAX_BYTES_IN_MEMORY", 0)
    assert sparsetd.fit(**transitions(), **options).weights == pytest.approx(whole.weights)


def test_a_sample_makes_only_its_own_episodes():
    log = pd.DataFrame({"episode": np.repeat(np.arange(20), 5), "x": np.arange(100), "reward": 1})
    rows = Trajectories.of(sparsetd.read_table(log, ending="terminated").batches)
    numbers = np.arange(100.0)[:, None]
    made = []

    def make(picks):
        made.extend(numbers[picks, 0])
        return numbers[picks], -numbers[picks]

    first, second = deferred_pair(rows, 1, make)
    picks = np.array([7, 52])
    assert (first[picks].tolist(), second[picks].tolist()) == ([[7], [52]], [[-7], [-52]])
    assert made == [*range(5, 10), *range(50, 55)]
    assert second[picks + 1].tolist() == [[-8], [-53]]
