"""Labels and ids come back as they were written, and still meet those that were stored as NFKC."""

import numpy as np
import pyarrow as pa
import pytest

import sparsetd
from sparsetd.data.labels import Codebook, positions_among, sorted_order
from sparsetd.data.layout import Data, Layout
from sparsetd.readers.tables.parsing.cells import Cells, NumberParser
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.stored_ids import with_stored_ids
from tests.support.batches import read_batches

WIDE_12 = "\uff11\uff12"


def one_step(labels):
    """Each row is an episode, and the label in place i is worth i."""
    rewards = np.tile(np.arange(len(labels)), 3)
    episodes = [f"№{i}" for i in range(len(rewards))]
    return {"episode": episodes, "x": labels * 3, "reward": rewards}


def fit(table):
    return sparsetd.fit(table, ending="terminated", gamma=0.9, method="lstd")


def test_labels_that_only_look_alike_stay_apart_and_keep_their_spelling():
    labels = ["m²", "m2", "№", "No", f"A{WIDE_12}", "½"]
    table = one_step(labels)
    data = sparsetd.read_table(table | {"action": table["x"]}, ending="terminated")
    assert data.layout.columns[0].categories == data.layout.actions == labels
    model = fit(table)
    assert [model.value({"x": text}) for text in labels] == pytest.approx(range(6), abs=1e-4)
    assert model.value({"x": "M2"}) == pytest.approx(1, abs=1e-4)
    assert model.value({"x": "A12"}) == pytest.approx(4, abs=1e-4)
    assert set(model.predict(table, rows="all")["episode"].to_pylist()) == set(table["episode"])


def test_the_numero_sign_is_not_the_flag_no():
    data = sparsetd.read_table(one_step(["№", "y"]), ending="terminated")
    assert data.layout.columns[0].categories == ["№", "y"]


def test_spellings_of_one_label_share_a_code():
    codebook = Codebook()
    spellings = ["é", "e\u0301", WIDE_12, 12, "12.0", " 12\u00a0", "ｶﾞｽ", "ガス"]
    assert codebook.codes(spellings).tolist() == [0, 0, 1, 1, 1, 1, 2, 2]
    assert codebook.labels == ["é", WIDE_12, "ｶﾞｽ"]


def test_an_id_in_two_widths_is_one_episode():
    log = {"episode": [WIDE_12, "12", "m²", "m2"], "x": [1, 2, 3, 4], "reward": [1, 2, 3, 4]}
    (batch,) = sparsetd.read_table(log, ending="terminated").batches
    assert set(batch.episodes.ids) == {WIDE_12, "m²", "m2"}


def test_a_model_with_nfkc_labels_meets_the_written_ones():
    model = fit(one_step(["other", "No 1", "A12"]))
    written = ["other", "№ 1", f"A{WIDE_12}"]
    assert [model.value({"x": text}) for text in written] == pytest.approx([0, 1, 2], abs=1e-4)
    assert model.predict(one_step(written), rows="all")["value"].to_pylist() == pytest.approx(
        [0, 1, 2] * 3, abs=1e-4
    )


def test_only_labels_that_may_be_nfkc_stand_for_others():
    assert Codebook(["No", "m2"]).codes(["m²", "№", "x²", "x2"]).tolist() == [1, 0, 2, 3]
    assert Codebook(["No", "m2"], as_written=True).codes(["m²", "m2"]).tolist() == [2, 1]


def test_a_models_labels_are_paired_with_a_datasets_once():
    assert positions_among(["No", "m²", "m2", "x"], ["m2", "№"]).tolist() == [1, -1, 0, -1]


def test_full_width_numbers_are_sorted_by_value():
    assert sorted_order([WIDE_12, "\uff13"]) == [1, 0]


def test_appended_ids_take_the_stored_spelling():
    log = {"episode": ["No1", "No1", "12"], "x": [1, 2, 3], "reward": [1, 2, 3]}
    earlier = sparsetd.read_table(log, ending="truncated")
    earlier = Data(earlier.batches, earlier.layout.model_copy(update={"as_written": False}))
    rows = np.arange(4)
    cells = {"episode": Cells.of("episode", pa.array([WIDE_12, "№1", "№2", None]), rows)}
    scan = Scan(np.empty((4, 0)), [], np.empty(0, bool), cells, [], rows, 0, 0, {}, NumberParser())
    ids = with_stored_ids(scan, earlier).cells["episode"].values
    assert ids.to_pylist() == ["12", "No1", "№2", ""]


def batch_of(text, time):
    labels = {"episode": [f"{text}-1"] * 2, "x": [text] * 2, "action": [text] * 2}
    return labels | {"time": [time, time + 1], "reward": [1, 2]}


def test_a_later_batch_does_not_merge_labels_that_look_alike(tmp_path):
    data = read_batches(tmp_path, [batch_of("m2", 0), batch_of("m²", 2)], ending="truncated")
    assert data.layout.columns[0].categories == data.layout.actions == ["m2", "m²"]
    assert data.batches[-1].episodes.total == 2


def test_a_batch_meets_the_nfkc_labels_and_ids_of_release_0_2(tmp_path):
    first = read_batches(tmp_path, [batch_of("No 1", 0)], ending="truncated")
    without_flags = {"as_written": True, "columns": {0: {"as_written"}}}
    stored = Layout.model_validate(first.layout.model_dump(exclude=without_flags))
    data = read_batches(tmp_path, [batch_of("№ 1", 2)], Data(first.batches, stored))
    assert data.layout.columns[0].categories == data.layout.actions == ["No 1"]
    assert data.batches[-1].episodes.total == 1
