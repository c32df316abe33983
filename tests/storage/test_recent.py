"""Bundles that stay open between fits."""

import weakref

import numpy as np

from sparsetd_storage.files.bundle import write_bundle
from sparsetd_storage.files.recent import RecentBundles


def test_a_bundle_stays_open_until_it_changes_or_its_folder_is_left(tmp_path):
    path = tmp_path / "summary.cache"
    write_bundle(path, {"x": np.arange(3)})
    recent = RecentBundles()
    assert recent.read(path)["x"] is not recent.read(path)["x"]

    recent.keep(tmp_path)
    assert recent.read(path)["x"] is recent.read(path)["x"]
    write_bundle(path, {"x": np.arange(1, 4)})
    kept = weakref.ref(recent.read(path)["x"])
    assert kept().tolist() == [1, 2, 3]

    recent.keep(None)
    assert kept() is None
