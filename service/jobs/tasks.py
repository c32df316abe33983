"""What worker processes do. They read and write files, but never the database."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from schemas.datasets import JsonUpload, Labels
from service.readers.errors import MalformedError, TooLargeError
from service.readers.json import read_json
from service.readers.media import NPZ
from service.readers.npz import read_npz
from sparsetd import FitError, FitOptions, InputError, Model
from sparsetd.data.checks import feature_names
from sparsetd.data.summary import summarize
from sparsetd.data.transitions import Transitions
from sparsetd.fitting import fit_problem
from sparsetd.problem import Problem
from storage.arrays import ArrayStore, StoredBatch
from storage.summaries import load_summary, save_summary

EXPECTED_ERRORS = (InputError, FitError, MalformedError, TooLargeError, MemoryError, OSError)

Progress = Callable[[float], None]


@dataclass(frozen=True)
class DatasetFiles:
    """A dataset as a worker finds it. A new one has no files yet."""

    store: ArrayStore
    id: str
    files: list[str]
    feature_names: list[str] | None


def store_upload(
    dataset: DatasetFiles, body: Path, media_type: str, max_size: int, progress: Progress
) -> tuple[StoredBatch, Labels]:
    """Check an upload and write it as the dataset's next batch."""
    if media_type == NPZ:
        arrays, labels = read_npz(body, max_size)
    else:
        arrays = dict(read_json(body.read_bytes(), JsonUpload, NPZ))
        labels = Labels.model_construct(**{name: arrays.pop(name) for name in Labels.model_fields})
    batch = Transitions.checked(**arrays, earlier=dataset.store.batches(dataset.id, dataset.files))
    if labels.feature_names is not None:
        names = feature_names(labels.feature_names, batch.k)
        known = feature_names(dataset.feature_names, batch.k) if dataset.files else names
        if names != known:
            j = next(j for j in range(batch.k) if names[j] != known[j])
            raise InputError(
                f"feature_names has {names[j]!r} at column {j} where the dataset has {known[j]!r}; "
                "every batch needs the same features in the same order."
            )
    return dataset.store.write(dataset.id, batch), labels


def run_fit(dataset: DatasetFiles, settings: dict[str, Any], progress: Progress) -> Model:
    options = FitOptions.parse(**settings)
    batches = dataset.store.batches(dataset.id, dataset.files[: options.n_batches])
    cache = dataset.store.cache_path(dataset.id)
    cached = load_summary(cache)
    newer = cached is not None and cached.n_batches > len(batches)
    summary = summarize(batches, None if newer else cached, lambda done: progress(0.3 * done))
    if summary is not cached and not newer:
        save_summary(cache, summary)
    problem = Problem(batches, summary, feature_names(dataset.feature_names, summary.k), options)
    return fit_problem(problem, lambda done: progress(0.3 + 0.65 * done))
