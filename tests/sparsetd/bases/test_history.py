"""Summaries of history, against the same sums done row by row."""

import numpy as np
import pandas as pd
import pytest

import sparsetd
from sparsetd.bases.history import Signal, Summary, with_history
from sparsetd.bases.measuring import measure_inputs
from tests.support.batches import read_batches
from tests.support.scenarios import SCENARIOS

EVENT = Signal(source="event")
SUMMARIES = [
    Summary(statistic="step"),
    Summary(statistic="last", prior=7),
    Summary(statistic="first", signal=Signal(source="action", label="b"), prior=0.5),
    Summary(statistic="mean", window=3, prior=2),
    Summary(statistic="mean", signal=EVENT, repeats=True, prior=0.25),
    Summary(statistic="size", prior=4),
    Summary(statistic="since", signal=EVENT),
    Summary(statistic="mean", signal=Signal(source="column", column=0), prior=1),
]


def by_hand(past):
    rewards = past["reward"].to_numpy()
    events = rewards != 0
    fading = (2 / 3) ** np.arange(len(past))[::-1]
    return [
        len(past),
        rewards[-1] if len(past) else 7,
        float(past["action"].iloc[0] == "b") if len(past) else 0.5,
        (fading @ rewards + 2) / (fading.sum() + 1),
        (events[1:].sum() + 0.25) / (len(events[1:]) + 1),
        (rewards.sum() + 4) / (events.sum() + 1),
        len(past) - 1 - max(np.flatnonzero(events), default=-1),
        (past["x"].sum() + 1) / (len(past) + 1),
    ]


@pytest.mark.parametrize("n_batches", [1, 3])
def test_summaries_use_earlier_rows_only_and_carry_across_batches(tmp_path, n_batches):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": np.repeat(np.arange(6), 9), "time": np.tile(np.arange(9), 6)})
    log["x"] = rng.normal(size=54)
    log["action"] = rng.choice(["a", "b"], 54)
    log["reward"] = rng.integers(3, size=54) * rng.random(54)
    log["terminated"] = log["time"] == 8
    data = read_batches(tmp_path, [part for _, part in log.groupby(log["time"] * n_batches // 9)])

    inputs = measure_inputs(data.batches, data.layout.columns, np.ones(1, bool))
    n_rows = 0
    for batch in with_history(data.batches, SUMMARIES, inputs, data.layout.actions):
        for row, (number, step) in enumerate(
            zip(batch.episodes.number, batch.episodes.step, strict=True)
        ):
            episode = log[log["episode"] == number]
            assert batch.phi[[row]][0, 1:] == pytest.approx(by_hand(episode[:step]))
            assert batch.phi_next[[row]][0, 1:] == pytest.approx(by_hand(episode[: step + 1]))
            n_rows += 1
    assert n_rows == len(log)


def test_a_stored_log_in_batches_gives_the_model_of_one_upload(client):
    log = SCENARIOS["two_kinds"].world.log(500, (5, 30))
    dataset = client.upload(log[log["time"] < 4])
    dataset = client.append(dataset, log[log["time"] >= 4])
    options = {"horizon": 10, "trace": 0.5}
    batched = client.fit(dataset, **options)
    whole = sparsetd.fit(sparsetd.read_table(log), **options)
    assert whole.function.basis.history
    assert batched.weights == pytest.approx(whole.weights, rel=1e-6, abs=1e-9)
    assert batched.value({"bought": 1}) == pytest.approx(whole.value({"bought": 1}))


def test_shuffled_transitions_have_no_history_and_no_trace():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(300, 11))
    order = rng.permutation(3000)
    arrays = {
        "observations": states[:, :-1].reshape(-1, 1)[order],
        "next_observations": states[:, 1:].reshape(-1, 1)[order],
        "rewards": np.repeat(rng.normal(size=300), 10)[order],
        "episode": np.repeat(np.arange(300), 10)[order],
    }
    model = sparsetd.fit(**arrays, gamma=0.9)
    assert (model.function.basis.history, model.settings["trace"]) == ([], 0)
    with pytest.raises(sparsetd.InputError, match="rows in order"):
        sparsetd.fit(**arrays, gamma=0.9, trace=0.5)


def test_a_state_that_was_not_seen_is_imputed_from_a_like_history():
    def values(final_row):
        log = SCENARIOS["two_kinds"].world.log(5000, (1, 6), final_row=final_row)
        return sparsetd.fit(sparsetd.read_table(log), horizon=6).value(observations=[[0], [1]])

    # After bought = 0 or 1, a customer buys with the chance 0.18 or 0.82 at each later step.
    later = 0.95 * (1 - 0.95**5) / 0.05
    truth = [0.18 * later, 1 + 0.82 * later]
    assert values(final_row=True) == pytest.approx(truth, abs=0.12)
    assert values(final_row=False) == pytest.approx(truth, abs=0.12)
