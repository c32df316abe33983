"""What every store must do. tests/cluster runs this on PostgreSQL and S3 too."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import scipy.sparse as sp
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text, update

import sparsetd
from sparsetd.data.layout import Layout
from sparsetd.readers.arrays import checked_transitions
from sparsetd_storage.db.analyses import MAX_KEPT_PER_KIND, Question
from sparsetd_storage.db.datasets import new_dataset_id
from sparsetd_storage.db.queue import MAX_INTERRUPTIONS
from sparsetd_storage.db.tables import batches, metadata, models
from sparsetd_storage.errors import ConflictError, StoreError
from sparsetd_storage.files.merged import merged_batches
from tests.support.problems import complete_episodes

ARRAYS = complete_episodes(50, 10).arrays()


def add_dataset(store, arrays=ARRAYS):
    dataset_id = new_dataset_id()
    batch = store.arrays.write(dataset_id, checked_transitions(**arrays))
    dataset = store.datasets.create(dataset_id, None, Layout(), batch)
    store.arrays.confirm(dataset_id, batch.file)
    return dataset


def test_the_migrations_build_the_declared_tables(store):
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.parametrize("convert", [np.float32, np.asfortranarray, sp.csr_array])
def test_arrays_are_stored_as_they_came(store, convert):
    phi = convert(ARRAYS["phi"])
    dataset = add_dataset(store, ARRAYS | {"phi": phi, "phi_next": phi})
    (batch,) = store.arrays.batches(dataset.id, dataset.files)
    assert (batch.phi.dtype, sp.issparse(batch.phi)) == (phi.dtype, sp.issparse(phi))
    assert (batch.phi != phi).sum() == 0
    np.testing.assert_array_equal(batch.episodes.number, ARRAYS["episode"])


def test_a_fit_starts_out_of_turn_only_once_and_keeps_its_place(store):
    dataset = add_dataset(store)
    ids = [store.queue.add(dataset.id, {}) for _ in range(3)]
    with ThreadPoolExecutor(4) as pool:
        (claim,) = filter(None, pool.map(store.queue.claim_unattempted, [ids[1]] * 4))
    assert claim.model_id == ids[1]
    store.queue.release(claim)
    assert store.queue.unattempted_ids() == [ids[0], ids[2]]
    assert store.queue.claim_unattempted(ids[1]) is None
    assert [store.queue.claim().model_id for _ in ids] == ids


def test_only_the_current_attempt_commits(store):
    model_id = store.queue.add(add_dataset(store).id, {})
    model = sparsetd.fit(**ARRAYS, gamma=0.9, method="lstd")
    stale = store.queue.claim()
    store.queue.recover()
    current = store.queue.claim()
    store.queue.succeed(stale, model)
    assert store.models.get(model_id).status == "running"
    store.queue.cancel(model_id)
    store.queue.succeed(current, model)
    assert store.models.get(model_id).status == "cancelled"


def test_a_fit_that_keeps_killing_the_server_is_given_up(store):
    model_id = store.queue.add(add_dataset(store).id, {})
    for _ in range(MAX_INTERRUPTIONS):
        assert store.queue.claim()
        store.queue.recover()
    assert store.models.get(model_id).status == "failed"


def test_opening_removes_only_what_was_never_recorded(store, open_store):
    dataset = add_dataset(store)
    for dataset_id in (dataset.id, new_dataset_id()):
        store.arrays.write(dataset_id, checked_transitions(**ARRAYS))
    (store.incoming / "half").touch()
    store.close()
    open_store().close()
    assert store.arrays.contents() == {dataset.id: set(dataset.files)}
    assert not any(store.incoming.iterdir())


def test_arrays_without_their_database_are_left_alone(store, open_store):
    dataset = add_dataset(store)
    with store.database.write() as connection:
        metadata.drop_all(connection)
        connection.execute(text("drop table alembic_version"))
    store.close()
    with pytest.raises(StoreError, match="restore it"):
        open_store()
    assert store.arrays.contents() == {dataset.id: set(dataset.files)}


def test_an_older_database_costs_no_batch_but_an_interrupted_deletion_is_finished(
    store, open_store
):
    forgotten = add_dataset(store)
    deleted = add_dataset(store)
    store.arrays.mark_for_deletion(deleted.id)
    for dataset in forgotten, deleted:
        store.datasets.delete(dataset.id)
    store.close()
    with closing(open_store()) as again:
        assert again.n_unrecorded_batches == 1
        assert again.arrays.contents() == {forgotten.id: set(forgotten.files)}


def test_a_newer_store_is_refused(store, open_store):
    with store.database.write() as connection:
        connection.execute(text("update alembic_version set version_num = '9999'"))
    store.close()
    with pytest.raises(StoreError, match="upgrade sparsetd"):
        open_store()


def test_a_batch_opened_without_its_states_has_all_the_rest(store):
    arrays = complete_episodes(5000, 20).arrays()
    dataset = add_dataset(store, arrays)
    batch = store.arrays.batches(dataset.id, dataset.files).sources[0](False)
    assert batch.phi.shape == (5000, 20)
    np.testing.assert_array_equal(batch.rewards, arrays["rewards"])
    np.testing.assert_array_equal(batch.episodes.number, arrays["episode"])


def test_a_model_is_read_back_whole(store):
    model = sparsetd.fit(**ARRAYS, gamma=0.9, actions=np.arange(50) % 2, policy="logged")
    model_id = store.queue.add(add_dataset(store).id, {})
    store.queue.succeed(store.queue.claim(), model)
    np.testing.assert_array_equal(store.models.function(model_id).reported_weights, model.weights)
    assert [tuple(row.values()) for row in store.models.features(model_id)] == model.features
    assert store.models.bounds(model_id) == (model.bounds, 0.05)
    assert len(store.models.path(model_id)) == len(model.path)


def test_each_fit_is_claimed_once(store):
    dataset = add_dataset(store)
    queued = [store.queue.add(dataset.id, {}) for _ in range(20)]
    with ThreadPoolExecutor(8) as pool:
        claims = pool.map(lambda _: store.queue.claim(), range(30))
    assert sorted(claim.model_id for claim in claims if claim) == sorted(queued)


def test_only_a_lapsed_lease_is_taken_up(store):
    dataset = add_dataset(store)
    ids = [store.queue.add(dataset.id, {}) for _ in range(2)]
    _ = store.queue.claim()
    renewed = store.queue.claim()
    store.queue.recover_lapsed()
    assert store.queue.counts() == {"queued": 0, "running": 2}
    with store.database.write() as connection:
        connection.execute(update(models).values(lease=models.c.lease - 11))
    store.queue.renew([renewed])
    store.queue.recover_lapsed()
    assert store.models.statuses(ids) == dict(zip(ids, ["queued", "running"], strict=True))


def test_a_batch_numbered_after_a_stale_dataset_is_refused(store):
    dataset = add_dataset(store)
    batch = store.arrays.write(dataset.id, checked_transitions(**ARRAYS))
    store.datasets.append(dataset, Layout(), batch)
    with pytest.raises(ConflictError):
        store.datasets.append(dataset, Layout(), batch)
    assert store.datasets.get(dataset.id).n_batches == 2


def add_model(store, name=None):
    model_id = store.queue.add(add_dataset(store).id, {}, name=name)
    return model_id, store.queue.claim()


def test_a_slow_old_fit_does_not_take_the_name_from_a_newer_one(store):
    model = sparsetd.fit(**ARRAYS, gamma=0.9, method="lstd")
    (_, old), (new_id, new) = (add_model(store, "ltv") for _ in range(2))
    assert store.models.newest_ids(["ltv"]) == {}
    for claim in new, old:
        store.queue.succeed(claim, model)
    assert store.models.newest_ids(["ltv", "other"]) == {"ltv": new_id}


def test_a_model_keeps_its_newest_analyses_of_each_kind(store):
    model_id, claim = add_model(store)
    store.queue.succeed(claim, sparsetd.fit(**ARRAYS, gamma=0.9, method="lstd"))

    def record(kind, key, status):
        question = Question(model_id, claim.dataset.id, kind, {}, str(key))
        analysis, _ = store.analyses.add(question, max_queued=1, share=True)
        store.analyses.finish(analysis.id, question, status=status)
        return question

    calibration = record("calibration", 0, "succeeded")
    backtests = [record("backtest", key, "succeeded") for key in range(MAX_KEPT_PER_KIND + 2)]
    record("backtest", "bad", "refused")
    assert store.analyses.find(calibration)
    assert list(filter(store.analyses.find, backtests)) == backtests[2:]


def test_merged_files_outlive_a_restart_but_not_their_dataset(store, open_store):
    dataset = add_dataset(store)
    for _ in range(5):
        batch = store.arrays.write(dataset.id, checked_transitions(**ARRAYS))
        dataset = store.datasets.append(dataset, Layout(), batch)
        store.arrays.confirm(dataset.id, batch.file)
    first, *others = merged_batches(store.arrays, dataset.id, dataset.batches, 6)
    np.testing.assert_array_equal(first.phi, np.tile(ARRAYS["phi"], (4, 1)))
    assert len(others) == 2
    (merged,) = store.arrays.list_files(dataset.id) - set(dataset.files)
    (store.arrays.root / dataset.id / f"{merged}.killed.partial").touch()
    store.close()
    with closing(open_store()) as again:
        assert again.arrays.list_files(dataset.id) == {merged, *dataset.files}
        again.delete_dataset(dataset.id)
        assert not again.arrays.list_files(dataset.id)


def test_a_batch_that_was_rolled_back_is_forgotten(store):
    dataset = add_dataset(store)
    kept, undone = (store.arrays.write(dataset.id, checked_transitions(**ARRAYS)) for _ in range(2))
    store.datasets.append(dataset, Layout(), undone)
    assert undone.file in store.datasets.get(dataset.id).files
    with store.database.write() as connection:
        connection.execute(update(batches).where(batches.c.position == 1).values(file=kept.file))
    assert list(store.datasets.get(dataset.id).files) == [*dataset.files, kept.file]
