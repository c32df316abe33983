"""Logs and tables of transitions through HTTP."""

import json

import numpy as np
import pandas as pd
import pytest

import sparsetd
from tests.support.logs import (
    by_hand,
    encoded,
    post_table,
    upload_table,
    ward_log,
    without_open_steps,
)
from tests.support.server import NPY, detail, expect, npy_bytes

LOG = ward_log()
FIT = {"gamma": 0.9, "lambda_": 3.0}


def weights(server, dataset, **options):
    return server.weights(server.fit(dataset, **options or FIT))


@pytest.mark.parametrize("timing", ["leaving", "arriving"])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kind", ["csv", "parquet", "arrow", "feather"])
def test_a_log_gives_the_weights_of_transitions_built_by_hand(server, kind, shuffled, timing):
    arrays = by_hand(LOG, timing=timing)
    table = without_open_steps(LOG) if timing == "leaving" else LOG
    table = table.sample(frac=1, random_state=1) if shuffled else table
    dataset = upload_table(server, table, kind, reward_timing=timing)
    assert dataset["n_transitions"] == len(arrays["rewards"])
    assert dataset["n_episodes"] == len(set(arrays["episode"]))
    for options in FIT, {"gamma": 0.9}:
        expected = sparsetd.fit(**arrays, **options).weights
        assert weights(server, dataset, **options) == pytest.approx(expected, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_table_of_features_is_the_arrays(server, kind):
    arrays = by_hand(LOG)
    following = np.where(arrays["terminated"][:, None], np.nan, arrays["phi_next"])
    columns = {f"phi_f{j}": column for j, column in enumerate(arrays["phi"].T)}
    columns |= {f"phi_next_f{j}": following[:, j] for j in reversed(range(7))}
    roles = {"Reward": arrays["rewards"], "Terminated": arrays["terminated"]}
    table = pd.DataFrame(columns | roles | {"Episode": arrays["episode"]})
    dataset = upload_table(server, table, kind)
    assert (dataset["kind"], dataset["feature_names"][:2]) == ("features", ["f0", "f1"])
    assert weights(server, dataset) == pytest.approx(sparsetd.fit(**arrays, **FIT).weights)
    both = {name: np.concatenate([value, value]) for name, value in arrays.items()}
    del both["episode"]
    expected = sparsetd.fit(**both, **FIT).weights
    assert weights(server, server.upload(arrays, to=dataset)) == pytest.approx(expected)


def test_the_answer_accounts_for_every_row_and_column(server):
    text = (
        "Episode,x,REWARD,terminated,note\n"
        "a,1,0,0,\n\na,2,1,1,\n,,,,\nb,1,0,0,\nb,3,,0,\nc,1,,0,\nd,1,5,0,\n"
    )
    dataset = upload_table(server, text, ignore="note")
    assert dataset["rows"] == {
        "total": 8,
        "used": 4,
        "successor_only": 1,
        "empty": 2,
        "alone": 1,
        "after_until": 0,
        "incomplete": 0,
        "repeated": 0,
    }
    assert (dataset["n_transitions"], dataset["n_episodes"]) == (4, 3)
    assert dataset["roles"] == {
        "Episode": "episode",
        "x": "feature",
        "REWARD": "reward",
        "terminated": "terminated",
        "note": "ignored",
    }
    assert [diagnostic["code"] for diagnostic in dataset["diagnostics"]] == ["one_step_episodes"]
    assert expect(200, server.get(f"/datasets/{dataset['id']}")) == dataset


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_single_terminal_row_is_worth_its_reward(server, gamma):
    model = server.fit(
        upload_table(server, "episode,x,reward,terminated\n1,5,1,yes\n"), gamma=gamma
    )
    assert server.query(model, "value", observation="5") == {"value": pytest.approx(1)}


def test_next_state_is_never_a_feature(server):
    text = "state,action,reward,next_state,terminated\na,go,1,b,0\nb,go,2,c,0\nc,stop,4,,1\n"
    dataset = upload_table(server, text)
    assert (dataset["feature_names"], dataset["actions"]) == (["state"], ["go", "stop"])
    model = server.fit(dataset, gamma=0.5, basis="one_hot")
    assert server.query(model, "weights") == {
        "weights": pytest.approx([3, 4, 4]),
        "names": ["state=a", "state=b", "state=c"],
    }


def test_every_form_of_a_query_gives_the_same_value(server):
    model = server.fit(upload_table(server, LOG), **FIT)
    named = {"ward": "icu", "pulse": 1e3, "score": 0.5, "fever": True}
    path = f"/models/{model['id']}/value"
    expected = pytest.approx(server.weights(model) @ [1, 0.5, 1000, 1, 0, 1, 0])
    for text in "0.5,1e+3,yes,icu", "ward:ICU,fever:1,score:.5,pulse:1000", json.dumps(named):
        assert server.query(model, "value", observation=text) == {"value": expected}
    assert expect(200, server.get(f"{path}?observation=0.5,1e+3,true,icu")) == {"value": expected}
    for row in named, [0.5, 1000, 1, "icu"]:
        assert expect(200, server.post(path, json={"observations": [row]})) == {
            "values": [expected]
        }
    assert "has no 'pulse'" in detail(422, server.get(path, params={"observation": "score:1"}))
    assert "'score' is 'high'" in detail(422, server.get(f"{path}?observation=high,1,1,icu"))
    assert "needs 4 values" in detail(422, server.get(f"{path}?observation=1,2"))
    assert "as observation" in detail(422, server.get(f"{path}?phi=1,2,3,4"))
    flagged = server.query(model, "value", observation=",1e9,no,garden")["diagnostics"]
    assert [diagnostic["code"] for diagnostic in flagged] == [
        "unseen_label",
        "unseen_blank",
        "outside_data",
    ]


def test_observations_upload_as_arrays_and_answer_npy(server):
    x = np.linspace(0, 1, 30)
    arrays = {"observations": x, "next_observations": x, "rewards": x**2, "terminated": x >= 0}
    model = server.fit(server.upload(arrays), gamma=1, basis={"kind": "polynomial", "degree": 2})
    answer = server.post(
        f"/models/{model['id']}/value", content=npy_bytes([[0.5], [0.7]]), headers=NPY
    )
    assert np.frombuffer(answer.content[-16:]) == pytest.approx([0.25, 0.49])


def test_json_observations_may_be_objects_with_text_and_blanks(server):
    states = [{"size": 1, "kind": "a"}, {"kind": "b", "size": None}]
    body = {"observations": states, "next_observations": [states[1], None], "rewards": [1, 2]}
    dataset = expect(201, server.post("/datasets", json=body | {"terminated": [False, True]}))
    assert dataset["n_episodes"] == 1
    model = server.fit(dataset, gamma=1, method="lstd")
    answer = expect(200, server.post(f"/models/{model['id']}/value", json={"observations": states}))
    assert answer == {"values": pytest.approx([3, 2])}


@pytest.mark.parametrize("kind", ["csv", "parquet", "feather"])
def test_a_form_carries_the_file_and_its_options(server, kind):
    file = {"file": ("log", encoded(LOG.rename(columns={"episode": "patient"}), kind))}
    dataset = expect(201, server.post("/datasets", files=file, data={"episode": "patient"}))
    assert weights(server, dataset) == pytest.approx(weights(server, upload_table(server, LOG)))
    assert "field file" in detail(422, server.post("/datasets", files={"other": ("a", b"1")}))


def test_another_encoding_is_declared_or_refused(server):
    table = LOG.rename(columns={"score": "点数"}).replace({"icu": "集中治療室①"})
    expected = weights(server, upload_table(server, table))
    for charset in "shift_jis", "utf-16":
        body = table.to_csv(index=False).encode("cp932" if charset == "shift_jis" else charset)
        assert "charset=" in detail(400, post_table(server, body))
        header = {"Content-Type": f"text/csv; charset={charset}"}
        dataset = expect(201, server.post("/datasets", content=body, headers=header))
        assert dataset["feature_names"][0] == "点数"
        assert weights(server, dataset) == pytest.approx(expected)


@pytest.mark.parametrize("timing", ["leaving", "arriving"])
def test_episodes_join_across_batches_where_their_time_continues(server, timing):
    log = ward_log(lengths=np.arange(40) % 8 + 1).assign(score=lambda t: t.score.where(t.time != 2))
    whole = upload_table(server, log, reward_timing=timing)
    parts = upload_table(server, log[log.time < 3], reward_timing=timing)
    for part in log[log.time == 3], log[log.time > 3].iloc[::-1, ::-1]:
        parts = upload_table(server, part, "parquet", to=parts)
    for field in "n_transitions", "n_episodes", "n_terminated":
        assert parts[field] == whole[field]
    assert weights(server, parts) == pytest.approx(weights(server, whole))


def test_silent_episodes_are_filled_in_by_a_later_batch(server):
    header = "episode,time,reward\n"
    options = {"period": 1, "reward_timing": "arriving"}
    early = "a,0,5\nb,0,7\nb,2,1\n"
    late = "b,4,2\nc,3,1\n"
    whole = upload_table(server, header + early + late, ending="truncated", until=5, **options)
    parts = upload_table(server, header + early, ending="truncated", until=2, **options)
    assert "until" in detail(422, post_table(server, header + late, to=parts))
    parts = upload_table(server, header + late, to=parts, until=5)
    assert (parts["n_transitions"], parts["n_episodes"]) == (whole["n_transitions"], 3) == (12, 3)
    assert parts["n_filled_periods"] == whole["n_filled_periods"] == 10
    assert weights(server, parts, gamma=0.5) == pytest.approx([3 / 12 / 0.5])


def test_an_ending_in_a_period_that_was_cut_short_counts_once_the_period_is_over(server):
    header = "episode,time,reward,terminated\n"
    options = {"period": "month", "until": "end"}
    early = "a,2024-01-05,1,0\nb,2024-01-09,2,0\na,2024-02-03,4,1\nb,2024-02-27,8,0\n"
    dataset = upload_table(server, header + early, **options)
    assert (dataset["n_transitions"], dataset["n_terminated"]) == (2, 0)
    dataset = upload_table(server, header + "b,2024-03-31,5,0\n", to=dataset)
    assert (dataset["n_transitions"], dataset["n_terminated"]) == (5, 1)
    assert weights(server, dataset, gamma=1) == pytest.approx([1 + 2 + 4 + 8 + 5])


def test_a_batch_that_leaves_earlier_episodes_behind_must_state_until(server):
    header = "episode,time,reward\n"
    dataset = upload_table(
        server, header + "a,0,1\na,1,1\nb,0,1\nb,1,1\n", period=1, ending="truncated"
    )
    assert "until=end" in detail(422, post_table(server, header + "b,2,1\n", to=dataset))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,1,0,0", "another value"),
        ("a,0.5,0,0", "as far as 1"),
        ("a,5,0,0", "uneven"),
        ("b,1,0,0", "was terminated"),
    ],
)
def test_an_id_that_returns_out_of_step_is_refused(server, row, cause):
    header = "episode,time,reward,terminated\n"
    dataset = upload_table(server, header + "a,0,1,0\na,1,1,0\nb,0,1,1\n")
    files = server.files()
    assert cause in detail(422, post_table(server, f"{header}{row}\n", to=dataset))
    assert server.files() == files


def test_a_basis_too_large_is_refused_before_it_is_queued(server):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(50, 30))
    dataset = server.upload(
        {"observations": states, "next_observations": states, "rewards": states[:, 0]}
    )
    refusal = server.ask_fit(dataset, gamma=0.5, basis={"kind": "polynomial", "degree": 6})
    assert "1,947,792 features" in detail(422, refusal)
    assert expect(200, server.get("/models", params={"dataset_id": dataset["id"]}))["items"] == []


@pytest.mark.parametrize("basis", ["linear", "polynomial", "rbf", "fourier", "tiles", "one_hot"])
def test_settings_reproduce_a_model_after_an_append(server, basis):
    log = LOG.assign(score=LOG.score.round(), pulse=LOG.pulse.round(-3))
    dataset = upload_table(server, log)
    model = server.fit(dataset, gamma=0.9, basis=basis)
    later = ward_log(seed=1).replace({"icu": "attic"})
    upload_table(server, later.assign(episode="q" + later.episode), to=dataset)
    for cached in (server.data_dir / "arrays" / dataset["id"]).glob("*.cache"):
        cached.unlink()
    assert weights(server, dataset, **model["settings"]) == pytest.approx(server.weights(model))


@pytest.mark.parametrize("kind", ["parquet", "arrow", "feather"])
def test_a_file_cut_short_is_refused(server, kind):
    assert "cannot be read" in detail(400, post_table(server, encoded(LOG, kind)[:-900], kind))


def test_a_batch_may_hold_only_first_steps_and_is_read_like_the_one_before(server):
    header = "episode;time;reward;terminated\n"
    dataset = upload_table(server, header + "a;30/01/2024;0,5;0\na;31/01/2024;0,5;1\n")
    for rows in "b;01/02/2024;1.200;0\n", "b;02/02/2024;3;1\n":
        dataset = upload_table(server, header + rows, to=dataset)
        model = server.fit(dataset, gamma=1)
    assert model["settings"]["n_batches"] == 3
    assert model["policy_value"]["mean_return"] == pytest.approx((1 + 1203) / 2)


def test_rows_that_until_left_out_count_once_their_period_is_over(server):
    options = {"period": 10, "ending": "truncated", "reward_timing": "arriving"}
    dataset = upload_table(
        server, "episode,time,reward\na,0,1\na,10,1\na,21,9\n", until=24, **options
    )
    dataset = upload_table(server, "episode,time,reward\na,27,1\n", to=dataset, until=39)
    assert (dataset["n_transitions"], dataset["rows"]["after_until"]) == (3, 0)
    assert weights(server, dataset, gamma=0) == pytest.approx([(1 + 10 + 0) / 3])
