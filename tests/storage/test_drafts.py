"""A batch file that is written around its states holds what any other would."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import xxhash

from sparsetd.readers.tables import scratch
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.reading import read_next
from sparsetd_storage.files import drafts
from sparsetd_storage.files.arrays import ArrayStore
from sparsetd_storage.files.batches import batch_to_arrays
from sparsetd_storage.files.bundle import copy_with_holes, read_bundle

N = 999


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(scratch, "_MAX_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(drafts, "_SYNC_BYTES", 100)


def read(room, **options):
    rng = np.random.default_rng(0)
    log = {
        "episode": np.arange(N) // 9,
        "time": np.arange(N) % 9,
        "reward": rng.normal(size=N),
        "x": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)),
        "y": rng.normal(size=N),
        "paid": rng.choice(["yes", "no"], N),  # Its codes become flags after they are written.
    }
    return read_next(log, TableOptions.parse(ending="truncated", **options), None, room).batches[0]


def refuse_to_cross_devices(monkeypatch):
    def replace(source, target):
        if source.name == "draft":
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        os.replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)


@pytest.mark.parametrize(
    ("options", "is_elsewhere", "is_used"),
    [
        ({}, False, True),
        ({"period": "1"}, False, True),
        ({"period": "3", "summed": "y"}, False, False),
        ({}, True, False),
    ],
)
def test_the_file_has_the_batch_and_its_digest(
    tmp_path, monkeypatch, options, is_elsewhere, is_used
):
    if is_elsewhere:
        refuse_to_cross_devices(monkeypatch)
    room = drafts.DraftScratch(tmp_path)
    batch = read(room, **options)
    stored = ArrayStore(tmp_path).write("ds_1", batch, room.draft)
    path = tmp_path / "ds_1" / stored.file
    assert room.draft.path.exists() != is_used
    assert xxhash.xxh3_128_hexdigest(path.read_bytes()) == stored.digest

    with path.open("rb") as file:
        copy_with_holes(file, tmp_path / "copy", skipped=["states"])
    whole = read_bundle(path)
    without_states = read_bundle(tmp_path / "copy")
    for name, expected in batch_to_arrays(read(scratch.Scratch(), **options)).items():
        np.testing.assert_array_equal(whole[name], expected, strict=True)
        if name != "states":
            np.testing.assert_array_equal(without_states[name], expected, strict=True)


def test_a_failed_sync_fails_the_upload(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        read(drafts.DraftScratch(tmp_path))
