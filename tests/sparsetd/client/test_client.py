import socket

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp

import sparsetd
from tests.support.logs import by_hand, encoded, ward_log, without_open_steps

LOG = without_open_steps(ward_log())
ARRAYS = by_hand(LOG)
FIT = {"gamma": 0.9, "lambda_": 3.0}
WEIGHTS = pytest.approx(sparsetd.fit(**ARRAYS, **FIT).weights)


def test_every_kind_of_input_gives_the_same_weights(client, tmp_path):
    for kind in "csv", "parquet":
        (tmp_path / kind).write_bytes(encoded(LOG, kind))
    np.savez(tmp_path / "arrays.npz", **ARRAYS)
    sparse = ARRAYS | {name: sp.coo_matrix(ARRAYS[name]) for name in ("phi", "phi_next")}
    indexed = LOG.astype({"ward": "category", "time": "Int64"}).set_index(["episode", "time"])
    files = tmp_path / "csv", str(tmp_path / "parquet"), tmp_path / "arrays.npz"
    for data in (
        LOG,
        indexed,
        pl.from_pandas(LOG),
        pa.table(LOG),
        LOG.to_dict("list"),
        *files,
        sparse,
    ):
        assert client.fit(client.upload(data), **FIT).weights == WEIGHTS


def test_arrays_go_in_batches_with_progress(server):
    seen = []
    with sparsetd.Client(server.url, batch_bytes=5000, progress=seen.append) as client:
        dataset = client.upload(**ARRAYS, name="wards")
        assert seen == sorted(seen)
        assert seen[-1] == 1
        assert dataset.n_batches > 4
        assert (dataset.name, dataset.n_episodes) == ("wards", len(set(ARRAYS["episode"])))
        assert client.fit(dataset, **FIT).weights == WEIGHTS


def test_an_upload_that_fails_halfway_leaves_nothing(server):
    rewards = np.where(np.arange(len(ARRAYS["phi"])) == 200, np.nan, 0)
    with sparsetd.Client(server.url, batch_bytes=5000) as client:
        before = client.datasets()
        with pytest.raises(sparsetd.InputError, match=r"starts at row \d+: rewards row \d+ is NaN"):
            client.upload(ARRAYS | {"rewards": rewards})
        assert client.datasets() == before


def test_a_lost_answer_is_asked_for_again_and_takes_effect_once(client, monkeypatch):
    send, keys = httpx.Client.send, set()

    def lose_each_first_answer(self, request, **options):
        response, key = send(self, request, **options), request.headers.get("idempotency-key")
        if key and key not in keys:
            keys.add(key)
            raise httpx.ReadError("lost")
        return response

    before = len(client.datasets())
    monkeypatch.setattr(httpx.Client, "send", lose_each_first_answer)
    dataset = client.append(client.upload(LOG[LOG.time < 2]), LOG[LOG.time >= 2])
    assert client.fit(dataset, **FIT).weights == WEIGHTS
    assert (len(keys), dataset.n_batches, len(client.models(dataset))) == (3, 2, 1)
    assert len(client.datasets()) == before + 1


def test_remote_downloaded_and_local_models_agree(client, tmp_path):
    local = sparsetd.fit(sparsetd.read_table(LOG), gamma=0.9, basis="rbf")
    remote = client.fit(dataset := client.upload(LOG), gamma=0.9, basis="rbf")
    assert remote.policy_value.interval == pytest.approx(local.policy_value.interval)
    assert [each.name for each in remote.features] == [each.name for each in local.features]
    assert remote.bound(0.1).empirical == pytest.approx(local.bound(0.1)["empirical"])
    remote.download().save(tmp_path / "model.npz")
    client.delete(dataset)
    for model in remote, sparsetd.load(tmp_path / "model.npz"):
        for states in LOG, LOG[:3], pl.from_pandas(LOG[:3]), LOG.iloc[4], LOG.iloc[4].to_dict():
            np.testing.assert_allclose(
                model.value(observations=states), local.value(observations=states), rtol=1e-6
            )
        errors = model.sampling_error(LOG[:3])
        np.testing.assert_allclose(errors, local.sampling_error(LOG[:3]), rtol=1e-6)
        assert (
            model.check(observations=[99, 0, 0, "icu"])
            == local.check(observations=[99, 0, 0, "icu"])
            != []
        )


def test_errors_carry_the_servers_message(client):
    with pytest.raises(sparsetd.InputError, match="ending=terminated") as refusal:
        client.upload(LOG.drop(columns="terminated"))
    assert refusal.value.status == 422
    endless = client.upload([[1, 0], [0, 1]], [[1, 0], [0, 0]], [1, 1])
    with pytest.raises(sparsetd.FitError, match="no solution") as failure:
        client.fit(endless, gamma=1, method="lstd")
    assert client.model(failure.value.model_id).status == "failed"
    with pytest.raises(sparsetd.ServiceError, match="m_none"):
        client.model("m_none")


def test_no_server_is_an_error_with_the_remedy():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        client = sparsetd.Client(f"127.0.0.1:{silent.getsockname()[1]}", retries=1)
        with client, pytest.raises(sparsetd.ServiceError, match="sparsetd serve"):
            client.datasets()


def test_frames_are_matched_by_column_name(client):
    states = LOG[["score", "pulse"]]
    arrays = {"observations": states, "next_observations": (states / 2).iloc[:, ::-1]}
    model = client.fit(client.upload(**arrays, rewards=LOG.score), gamma=1 / 2, method="lstd")
    assert model.weights == pytest.approx([0, 4 / 3, 0], abs=1e-9)


def test_a_frames_own_types_are_understood(client):
    frame = LOG.assign(
        band=pd.cut(LOG.score, [-9, 0, 9]),
        site=pd.Categorical(LOG.time % 2 * 70),
        seen=pd.Timestamp("2024-01-01"),
        note=[1, "x"] + [None] * (len(LOG) - 2),
    )
    model = client.fit(client.upload(frame, ignore=["seen", "note"]), gamma=0.9, method="lstd")
    assert {"band=(0, 9]", "site=70"} < set(model.download().feature_names)
    row = frame.astype({"band": str}).iloc[3]
    assert model.value(row) == pytest.approx(model.value(frame)[3])
    assert model.value(frame[:5]).to_dict() == pytest.approx(model.value(frame)[:5].to_dict())
