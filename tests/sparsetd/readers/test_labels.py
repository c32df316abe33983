"""Ids, categories and amounts keep their meaning, or are refused by row."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsetd
from sparsetd.readers.tables.files import sources
from tests.support.batches import read_batches

ZIPS = ["10001", "60601", "94105"]


def one_step(values, rewards):
    """Each row is an episode, so a label is worth its reward."""
    n = len(rewards)
    return {"episode": np.arange(n), "x": values, "reward": rewards, "terminated": np.ones(n, bool)}


def worth(data, x):
    return sparsetd.fit(data, gamma=0.9, method="lstd").value({"x": x})


BLANK_WORDS = ["NA", "NULL", "\\N", " n/a ", "None", "nan", "-", "<NA>", "(null)", "undefined"]


@pytest.mark.parametrize("guest", [*BLANK_WORDS, "#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?"])
def test_a_word_for_no_id_is_refused_like_a_blank(guest):
    ids, rewards = ["1", "1", "2", "2", guest, guest], [1, 2, 1, 2, 500, 400]
    with pytest.raises(sparsetd.InputError, match=r"Row 4.*every row needs an episode"):
        sparsetd.read_table({"episode": ids, "reward": rewards}, ending="terminated")
    with pytest.raises(sparsetd.InputError, match=r"episode row 4.*every row needs an episode"):
        sparsetd.fit(np.ones((6, 1)), np.ones((6, 1)), rewards, episode=ids, gamma=0.5)


def test_an_id_may_have_a_hash_sign_or_brackets():
    log = {"episode": ["#1", "#a", "(b)", "c!"], "reward": [1, 2, 3, 4]}
    assert sparsetd.read_table(log, ending="terminated").batches[0].episodes.total == 4


def test_namibia_is_an_id_where_the_column_is_listed():
    log = {"episode": ["DE", "DE", "NA", "NA"], "reward": [1, 2, 3, 4]}
    data = sparsetd.read_table(log, ending="terminated", categorical="episode")
    assert sparsetd.fit(data, gamma=1).policy_value.mean_return == 5


@pytest.mark.parametrize("kind", [pa.decimal128(38, 0), pa.decimal128(38, 9), pa.decimal256(50, 0)])
def test_long_decimal_ids_stay_apart(kind, tmp_path):
    ids = [1234567890123456780 + i for i in range(6)]
    amounts = pa.array([Decimal("1.25")] * 6, pa.decimal128(9, 2))
    table = pa.table({"episode": pa.array(map(Decimal, ids), kind), "reward": amounts})
    pq.write_table(table, tmp_path / "log.parquet")
    (batch,) = sparsetd.read_table(tmp_path / "log.parquet", ending="terminated").batches
    assert batch.episodes.ids.tolist() == list(map(str, ids))
    assert batch.rewards.tolist() == [1.25] * 6


@pytest.mark.parametrize(
    "ids", [np.arange(2) + 1.2e18, np.float32([2**24, 2**24 + 1]), ["1.23457E+18"] * 2]
)
def test_ids_that_lost_digits_are_refused(ids):
    with pytest.raises(sparsetd.InputError, match=r"Row 0.*lost digits"):
        sparsetd.read_table({"episode": ids, "reward": [1, 2]}, ending="terminated")
    with pytest.raises(sparsetd.InputError, match=r"row 0.*lost digits"):
        sparsetd.fit([[1], [1]], [[1], [1]], [1, 2], episode=ids, gamma=0.5)


def test_whole_ids_of_any_size_stay_apart():
    ones, ids = np.ones((3, 1)), [-1, 2**63, 2**63 + 1]
    model = sparsetd.fit(ones, ones, [1, 2, 3], terminated=[1, 1, 1], episode=ids, gamma=1)
    assert model.policy_value.mean_return == 2


CATEGORICAL = {
    "pandas text": lambda columns: pd.DataFrame(columns).astype({"x": "category"}),
    "pandas integers": lambda columns: (
        pd.DataFrame(columns).astype({"x": int}).astype({"x": "category"})
    ),
    "pandas floats": lambda columns: (
        pd.DataFrame(columns).astype({"x": float}).astype({"x": "category"})
    ),
    "polars enum": lambda columns: pl.DataFrame(columns).cast({"x": pl.Enum(ZIPS)}),
    "polars categorical": lambda columns: pl.DataFrame(columns).cast({"x": pl.Categorical}),
}


@pytest.mark.parametrize("kind", CATEGORICAL)
def test_a_categorical_type_makes_labels_of_numerals(kind, tmp_path):
    rewards = [0, 10, 0] * 4
    frame, path = CATEGORICAL[kind](one_step(ZIPS * 4, rewards)), tmp_path / "log.parquet"
    (frame.to_parquet if "pandas" in kind else frame.write_parquet)(path)
    for table in frame, path:
        assert worth(sparsetd.read_table(table), 60601) == pytest.approx(10)
    arrays = {"observations": frame[["x"]], "next_observations": frame[["x"]], "rewards": rewards}
    model = sparsetd.fit(**arrays, gamma=0, method="lstd")
    assert model.value({"x": "60601"}) == pytest.approx(10)


def test_a_categorical_type_may_have_many_numerals_and_leaves_flags_alone():
    frame = pd.DataFrame(one_step(list(map(str, range(30))), range(30)))
    frame = frame.assign(on=["yes", "no"] * 15).astype({"x": "category", "on": "category"})
    assert [x.kind for x in sparsetd.read_table(frame).layout.columns] == ["category", "flag"]


@pytest.mark.parametrize("chunk_cells", [1 << 19, 1], ids=["one piece", "NA fills a piece"])
def test_na_is_a_label_and_not_a_blank(chunk_cells, monkeypatch):
    monkeypatch.setattr(sources, "_CHUNK_CELLS", chunk_cells)
    regions = np.repeat(["NA", "", "NULL", "EU"], 300)
    data = sparsetd.read_table(one_step(regions, np.repeat([10, 4, 6, 1], 300)))
    model = sparsetd.fit(data, gamma=0.9, method="lstd")
    asked = [["NA"], ["na"], [None], ["NULL"], ["EU"]]
    assert model.value(observations=asked) == pytest.approx([10, 10, 5, 5, 1])
    assert data.layout.columns[0].n_missing == 600


def test_a_query_for_an_unseen_na_is_not_answered_as_a_blank():
    model = sparsetd.fit(sparsetd.read_table(one_step(["EU", None], [1, 5])), gamma=0.9)
    assert [each.code for each in model.check({"x": "NA"})] == ["unseen_label"]


def test_na_among_numbers_flags_and_numbered_actions_is_still_blank(monkeypatch):
    monkeypatch.setattr(sources, "_CHUNK_CELLS", 1)
    log = one_step(np.repeat(["NA", "1.5"], 300), np.ones(600))
    log |= {"on": np.repeat(["NA", "yes"], 300), "action": np.repeat(["NA", "2"], 300)}
    layout = sparsetd.read_table(log).layout
    assert [(x.kind, x.n_missing) for x in layout.columns] == [("number", 300), ("flag", 300)]
    assert layout.actions == ["2"]


@pytest.mark.parametrize("column", ["reward", "x"])
@pytest.mark.parametrize("other", ["¥3000", "50 €", "3000円", "￡5", "5%"])
def test_two_currencies_in_a_column_are_refused(column, other):
    log = one_step([1, 2, 3], [1, 2, 3]) | {column: ["$100", "0", other]}
    with pytest.raises(sparsetd.InputError, match=rf"Row 2, column '{column}'.*are in \$"):
        sparsetd.read_table(log)


def test_a_currency_holds_for_its_own_column_through_all_batches(tmp_path):
    first, second = one_step(["€1", "€2"], ["¥3", "4円"]), one_step(["€1"], ["$3"])
    assert read_batches(tmp_path, [first]).batches[0].rewards.tolist() == [3, 4]
    with pytest.raises(sparsetd.InputError, match="are in ¥"):
        read_batches(tmp_path, [first, second | {"episode": [7]}])


@pytest.mark.parametrize(
    "fields",
    [
        {"actions": ["a", "\ud800"]},
        {"actions": ["a", "b"], "next_actions": [None, "\ud800"]},
        {"actions": ["a", "a"], "action_labels": ["a", "\ud800"]},
        {"episode": np.array(["a", "\ud800"], ">U1")},
        {"feature_names": ["\ud800"]},
        {"observations": [["a"], ["\ud800"]]},
        {"observations": [{"\ud800": 1}] * 2, "next_observations": [{"\ud800": 1}] * 2},
    ],
)
def test_half_a_character_is_refused_in_any_text(fields):
    arrays = {"observations": [[1], [2]], "next_observations": [[2], [1]], "rewards": [0, 1]}
    with pytest.raises(sparsetd.InputError, match=r"U\+D800"):
        sparsetd.fit(**arrays | fields, gamma=0.5)
