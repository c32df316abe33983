"""Merged runs of batches give what the uploaded batches give, and are never the record."""

import pickle
from dataclasses import fields, replace

import numpy as np
import pytest

from sparsetd import FitOptions
from sparsetd._utils.arrays import dense
from sparsetd.analysis.backtest import backtest
from sparsetd.data.episodes import Episodes
from sparsetd.data.mergeable import can_merge
from sparsetd.data.merging import merge_batches
from sparsetd.data.transitions import Decisions, LastSteps, Transitions
from sparsetd.scoring.predictions import Predictions
from sparsetd_service.jobs.analyses.kinds import as_json
from sparsetd_service.jobs.tasks import run_fit
from sparsetd_storage.errors import DamagedError
from sparsetd_storage.files import merged
from sparsetd_storage.files.arrays import ArrayStore
from tests.support import feeds
from tests.support.feeds import Unmerged, stored

FEEDS = {
    "ids used again": (feeds.arrays, {"masks": (1, 3, 6)}),
    "no ids": (feeds.arrays, {"ids": False, "sparse": range(99)}),
    "sparse and dense": (feeds.arrays, {"sparse": (1, 5)}),
    "open steps": (feeds.log, {}),
    "arriving": (feeds.log, {"reward_timing": "arriving"}),
    "until": (feeds.log, {"until": "time"}),
    "held-back endings": (feeds.log, {"until": "column"}),
}
ROW_KEYS = ("phi", "phi_next", "rewards", "terminated")
LSTD = {"gamma": 0.9, "method": "lstd"}


@pytest.fixture
def arrays(tmp_path):
    return ArrayStore(tmp_path)


def uploads(name, n_batches, seed=0):
    make, options = FEEDS[name]
    return list(make(np.random.default_rng(seed), n_batches, **options))


def both(store, name, n_batches, seed=0):
    feed = uploads(name, n_batches, seed)
    return stored(store, feed), stored(store, feed, Unmerged)


def fit(dataset, models=None, **options):
    return run_fit(dataset, options, models or {}, feeds.SETTINGS, lambda _: None)


def merged_files(dataset):
    return sorted((dataset.store.root / dataset.id).glob("*.merged"))


def n_pieces(dataset, n_batches=None):
    return len(dataset.open(n_batches).batches)


def assert_close(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        assert_close(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    elif isinstance(ours, float):
        assert ours == pytest.approx(theirs, rel=1e-6, abs=1e-9, nan_ok=True)
    else:
        assert ours == theirs


def assert_same_fit(dataset, plain, models=None, **options):
    ours, theirs = (fit(each, models, **options) for each in (dataset, plain))
    np.testing.assert_allclose(ours.weights, theirs.weights, rtol=1e-6, atol=1e-9)
    assert_close(ours.settings, theirs.settings)
    assert_close(as_json(ours.bounds), as_json(theirs.bounds))
    assert_close(as_json(ours.policy_value), as_json(theirs.policy_value))
    assert [each.code for each in ours.diagnostics] == [each.code for each in theirs.diagnostics]
    return ours


def assert_same_dataset(dataset, plain):
    for ours, theirs in zip(Unmerged.open(dataset).batches, plain.open().batches, strict=True):
        np.testing.assert_equal(vars(ours.episodes), vars(theirs.episodes))
        np.testing.assert_array_equal(ours.rewards, theirs.rewards)
        np.testing.assert_array_equal(dense(ours.phi), dense(theirs.phi))
    assert dataset.layout == plain.layout
    function = assert_same_fit(dataset, plain, **LSTD).function
    ours, theirs = (Predictions(function, each.open()).table() for each in (dataset, plain))
    assert_close(ours.to_pydict(), theirs.to_pydict())


@pytest.mark.parametrize("name", FEEDS)
def test_merging_changes_no_append_fit_or_prediction(arrays, name):
    dataset, plain = both(arrays, name, 7)
    assert n_pieces(dataset) == 4
    assert_same_dataset(dataset, plain)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", FEEDS)
def test_merging_twice_changes_no_default_fit_policy_or_backtest(arrays, name, seed):
    dataset, plain = both(arrays, name, 16 + 3 * seed, seed)
    assert_same_dataset(dataset, plain)
    assert_same_fit(dataset, plain, gamma=0.9)
    assert_same_fit(dataset, plain, n_batches=14, **LSTD)
    earlier = assert_same_fit(dataset, plain, gamma=0.9, method="fitted_q", n_batches=10)
    models = {"m": earlier.function}
    assert_same_fit(dataset, plain, models, policy={"model_id": "m"}, **LSTD)
    options = FitOptions.parse(**LSTD, n_batches=len(dataset.batches))
    assert_close(*(as_json(backtest(each.open(), options)) for each in (dataset, plain)))


def test_merging_handles_every_field(arrays):
    """A new field needs its line in `sparsetd.data.merging`, and a feed here that fills it."""
    filled = set()
    for name in "ids used again", "open steps":
        parts = list(stored(arrays, uploads(name, 2), Unmerged).open().batches)
        batch = merge_batches(parts)
        for value in batch, batch.episodes, batch.decisions, batch.last_steps:
            present = vars(value).items() if value else ()
            filled |= {(type(value), field) for field, array in present if array is not None}
    kinds = Transitions, Episodes, Decisions, LastSteps
    assert filled == {(kind, field.name) for kind in kinds for field in fields(kind)}


def test_batches_that_one_cannot_stand_for_stay_apart(arrays):
    first, second = stored(arrays, uploads("ids used again", 2)).open().batches
    assert can_merge([first, second])
    for ids in second.episodes.ids[:0], second.episodes.ids.astype(str):
        assert not can_merge([first, replace(second, episodes=replace(second.episodes, ids=ids))])
    no_next_masks = replace(second.decisions, next_allowed=None)
    assert not can_merge([first, replace(second, decisions=no_next_masks)])
    fewer_actions = replace(first.decisions, next_allowed=np.ones((first.n, 2), bool))
    assert not can_merge([replace(first, decisions=fewer_actions), second])


def test_large_batches_stay_apart(arrays, monkeypatch):
    monkeypatch.setattr(merged, "_MAX_BYTES", 2000)
    dataset = stored(arrays, uploads("no ids", 5))
    assert (n_pieces(dataset), merged_files(dataset)) == (5, [])


def test_a_growing_feed_keeps_few_files_and_reproduces_its_earlier_fits(arrays):
    feed = uploads("ids used again", 22)
    dataset = stored(arrays, feed[:3])
    weights = {}
    for n, more in (6, feed[3:6]), (11, feed[6:11]), (22, feed[11:]):
        fit(dataset, **LSTD)  # Its cached sums end inside a run that is merged later.
        dataset = stored(arrays, more, dataset=dataset)
        weights[n] = fit(dataset, **LSTD).weights
    files = merged_files(dataset)
    assert [path.name.split("-")[:2] for path in files] == [["0", "16"], ["16", "20"]]
    for n, expected in weights.items():
        rows = {key: np.concatenate([each[key] for each, _ in feed[:n]]) for key in ROW_KEYS}
        drift = rows["phi"] - 0.9 * ~rows["terminated"][:, None] * rows["phi_next"]
        solution = np.linalg.solve(rows["phi"].T @ drift, rows["phi"].T @ rows["rewards"])
        np.testing.assert_allclose(expected, solution)
        np.testing.assert_allclose(fit(dataset, n_batches=n, **LSTD).weights, solution)
    assert merged_files(dataset) == files


def test_a_merged_file_is_rebuilt_but_a_damaged_batch_is_reported(arrays):
    dataset = stored(arrays, uploads("open steps", 6))
    (path,) = merged_files(dataset)
    intact = path.read_bytes()
    expected = dense(dataset.open().batches[0].phi)
    for damaged in intact[:900] + b"\xff" * 8 + intact[908:], intact[:100], b"":
        path.write_bytes(damaged)
        dataset.open().batches.sources[0](False)
        assert path.read_bytes() == intact

    planned = pickle.loads(pickle.dumps(dataset.open().batches))
    path.unlink()
    np.testing.assert_array_equal(dense(planned[0].phi), expected)
    dataset.open()
    assert path.read_bytes() == intact

    path.with_name(dataset.batches[1].file).write_bytes(b"damaged")
    with pytest.raises(DamagedError, match=dataset.batches[1].file):
        fit(dataset, **LSTD)


def test_a_full_disk_costs_no_result(arrays, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(ArrayStore, "write_sealed", refuse)
    dataset, plain = both(arrays, "no ids", 6)
    assert not merged_files(dataset)
    assert_same_dataset(dataset, plain)
