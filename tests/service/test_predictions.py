"""Predictions and explanations are the same through HTTP, the client, a file and the command."""

import io
import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import sparsetd
from sparsetd_service.cli.main import app
from tests.support import calendars, staged
from tests.support.server import COMMAND, Server, detail, expect

LOG = calendars.subscribers(200).rename(columns={"episode": "who"})
LOG["who"] = "é" + LOG["who"].astype(str)
LOG["time"] = pd.Timestamp("2024-01-01") + LOG["time"] * pd.Timedelta(days=7)
OPTIONS = {"gamma": 0.8, "basis": "linear"}
CSV = {"Content-Type": "text/csv"}


@pytest.fixture(scope="module")
def local():
    return sparsetd.fit(LOG, episode="who", **OPTIONS)


@pytest.fixture(scope="module")
def remote(server):
    with sparsetd.Client(server.url) as client:
        yield client.fit(client.upload(LOG, episode="who"), name="scored", **OPTIONS)


def run(server, *arguments):
    environment = os.environ | {"SPARSETD_URL": server.url}
    return subprocess.run([COMMAND, *arguments], env=environment, capture_output=True, text=True)


def test_every_format_has_the_local_predictions(server, local, remote):
    expected = local.predict(LOG)
    last = LOG.groupby("who").last().loc[expected["episode"]]
    assert expected["time"].tolist() == last["time"].tolist()
    assert ((expected["value"] == 0) == last["terminated"].to_numpy()).all()
    pd.testing.assert_frame_equal(remote.predict().to_pandas(), expected)
    pd.testing.assert_frame_equal(remote.predict(pl.from_pandas(LOG)).to_pandas(), expected)

    as_text = expected.assign(time=expected["time"].dt.strftime("%Y-%m-%d"))
    route = "/models/scored/predictions"
    posted = expect(200, server.post(route, content=LOG.to_csv(index=False), headers=CSV))
    pages = [expect(200, server.get(route, params={"limit": 70}))]
    while pages[-1]["next_cursor"]:
        cursor = pages[-1]["next_cursor"]
        pages.append(expect(200, server.get(route, params={"limit": 70, "cursor": cursor})))
    for table in (
        pd.DataFrame(posted["items"]),
        pd.DataFrame([item for page in pages for item in page["items"]]),
        pd.read_csv(io.BytesIO(server.get(f"{route}.csv").content)),
    ):
        pd.testing.assert_frame_equal(table, as_text)


def test_an_append_is_scored_and_ends_the_pages(server, client, local):
    is_early = LOG["time"] < "2024-04-01"
    dataset = client.upload(LOG[is_early], episode="who")
    model = client.fit(dataset, **OPTIONS)
    route = f"/models/{model.id}/predictions"
    cursor = expect(200, server.get(route, params={"limit": 5}))["next_cursor"]
    client.append(dataset, LOG[~is_early])
    assert "has grown" in detail(409, server.get(route, params={"cursor": cursor}))
    scores = model.predict(rows="all").to_pandas()
    pd.testing.assert_frame_equal(scores, model.download().predict(LOG, rows="all"))

    other = client.upload(LOG, episode="who")
    client.delete(dataset)
    assert "deleted" in detail(409, server.get(route))
    pd.testing.assert_frame_equal(model.predict(dataset=other, rows="all").to_pandas(), scores)
    pd.testing.assert_frame_equal(model.predict(LOG, rows="all"), scores)
    assert "deleted" in model.backtest().reason


def test_a_bad_table_is_refused_and_leaves_the_last_scores(server, remote, tmp_path):
    route = "/models/scored/predictions"
    assert "text/csv" in detail(422, server.post(route, content=LOG.to_csv()))
    assert "next_cursor" in detail(422, server.get(route, params={"cursor": "-1"}))
    remote.predict(to=tmp_path / "scores.csv")
    before = (tmp_path / "scores.csv").read_bytes()
    with pytest.raises(sparsetd.InputError, match="premium"):
        remote.predict(LOG.drop(columns="premium"), to=tmp_path / "scores.csv")
    with pytest.raises(sparsetd.InputError, match="overwrite"):
        remote.predict(tmp_path / "scores.csv", to=tmp_path / "scores.csv")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
    with pytest.warns(UserWarning, match="outside_data: .* episodes é"):
        remote.predict(LOG.assign(usage=1000))


def test_explanations_and_analyses_are_the_local_ones(server, local, remote):
    assert [each.column for each in remote.effects] == ["premium", "usage"]
    assert remote.effects[0].importance == pytest.approx(local.effects[0].importance)
    assert remote.rule is local.rule is None
    state = {"premium": 1, "usage": 0.5}
    one = server.query(remote, "value", observation=json.dumps(state), explain=True)
    assert one["base"] + sum(one["contributions"].values()) == pytest.approx(local.value(state))
    assert remote.explain(state).base == pytest.approx(one["base"])
    frame = LOG[["premium", "usage"]].iloc[5:9]
    body = {"observations": frame.to_dict("records")}
    many = expect(200, server.post("/models/scored/value?explain=true", json=body))
    parts = local.explain(frame).contributions
    assert parts.index.equals(frame.index)
    assert many["contributions"]["premium"] == pytest.approx(parts["premium"].tolist())

    for ours, theirs in zip(
        remote.segments("premium").segments, local.segments("premium").segments, strict=True
    ):
        assert ours.interval == pytest.approx(theirs.interval)
    assert "usage" in detail(422, server.get("/models/scored/segments?by=nothing"))
    backtest = remote.backtest(steps=3)
    assert backtest.rmse == pytest.approx(local.backtest(steps=3).rmse)
    assert backtest.rmse == pytest.approx(remote.download().backtest(LOG, steps=3).rmse)


def test_a_policy_has_actions_a_rule_and_segments(client):
    log = staged.trial()
    dataset = client.upload(log)
    model = client.fit(dataset, gamma=0.9, policy="optimal")
    assert model.predict(rows="all")["action"].to_pylist() == staged.BEST * 400
    assert model.rule.agreement == 1
    assert model.rule.rules == model.download().rule.model_dump()["rules"]
    measured = client.fit(dataset, gamma=0.9, policy=model)
    client.delete(model)
    assert "is gone" in measured.segments("score").reason


@pytest.mark.slow
def test_the_commands_take_a_name_or_a_file(server, local, remote, tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    local.save(tmp_path / "model.npz")
    for model, table in ("scored", []), (tmp_path / "model.npz", [tmp_path / "log.csv"]):
        scores = pd.read_csv(io.StringIO(run(server, "predict", model, *table).stdout))
        assert scores["value"].tolist() == pytest.approx(local.predict()["value"].to_pylist())
        assert run(server, "effects", model).stdout.splitlines()[1].startswith("premium")
        assert "This state" in run(server, "explain", model, "premium:1,usage:0").stdout
        assert "1 less 0" in run(server, "segments", model, *table, "--by", "premium").stdout
        backtest = json.loads(run(server, "backtest", model, *table, "--json").stdout)
        assert backtest["rmse"] == pytest.approx(local.backtest().rmse)
    refusal = run(server, "predict", tmp_path / "model.npz")
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "give it a table" in refusal.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:no_ids", "ignore:no_times", "ignore:all_terminated")
@pytest.mark.parametrize("release", ["0001", "0005", "0005-logs-and-policies"])
def test_models_of_earlier_releases_score_and_explain(release, tmp_path):
    folder = Path(__file__).parents[1] / "storage" / "released" / release
    with (
        Server(shutil.copytree(folder, tmp_path / "store")) as server,
        sparsetd.Client(server.url) as client,
    ):
        for model in client.models():
            weights = model.weights
            assert len(model.predict()) >= client.dataset(model.dataset_id).n_episodes
            effects = model.effects
            assert [each.column for each in model.download().effects] == [
                each.column for each in effects
            ]
            assert (model.rule is None) == (not model.actions)
            assert (model.weights == weights).all()
            backtest = model.backtest()
            assert backtest.rmse is not None or "internal" not in backtest.reason


def test_a_form_takes_rows_and_the_url_overrides_it(server, remote):
    route = f"/models/{remote.id}/predictions"
    form = {"files": {"file": LOG.to_csv(index=False)}, "data": {"rows": "all"}}
    assert len(expect(200, server.post(route, **form))["items"]) == len(LOG)
    assert len(expect(200, server.post(f"{route}?rows=last", **form))["items"]) == 200


def test_an_empty_name_or_id_is_refused(server, remote):
    assert "dataset_id" in detail(422, server.get(f"/models/{remote.id}/predictions?dataset_id="))
    with sparsetd.Client(server.url) as client:
        for name in "", ".", "..":
            with pytest.raises(sparsetd.InputError, match="no id or name"):
                client.model(name)


def test_a_closed_pipe_ends_the_command_without_a_word(server, remote):
    command = COMMAND, "predict", remote.id, "--rows", "all", "--url", server.url
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_an_id_cannot_steer_the_terminal(local, tmp_path, monkeypatch):
    local.save(tmp_path / "model.npz")
    LOG[:1].assign(who="\x1b[2Ja").to_csv(tmp_path / "log.csv", index=False)
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stdout:
        monkeypatch.setattr("sys.stdout", stdout)
        app(["predict", f"{tmp_path}/model.npz", f"{tmp_path}/log.csv"], standalone_mode=False)
        assert shown.readline().startswith(b"episode,")
        assert shown.readline().startswith(rb'"\x1b[2Ja"')


def test_a_listed_model_shows_its_name_and_a_dataset_is_no_table(server, remote):
    with sparsetd.Client(server.url) as client:
        assert f"{remote.id} 'scored'" in repr(client.models(name="scored"))
        with pytest.raises(sparsetd.InputError, match="dataset="):
            remote.predict(client.dataset(remote.dataset_id))
