"""What worker processes do. They read and write files, but never the database.

Every task takes `progress` as its last argument, whether or not it has any to report.
"""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsetd import FitError, FitOptions, InputError
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.batches import Cluster
from sparsetd.data.layout import Data, Layout
from sparsetd.errors import TooLargeError
from sparsetd.estimation.preparation import prepare
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.fit import fit_problem
from sparsetd.readers.arrays import read_arrays
from sparsetd.readers.formats import CSV, NPZ, Format
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.preview import Preview, preview
from sparsetd.readers.tables.reading import open_file, read_file
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.result.model import Model
from sparsetd_schemas.datasets import JsonUpload, Labels, UploadQuery
from sparsetd_service.jobs.cluster import connect_to_cluster
from sparsetd_service.jobs.messages import Progress
from sparsetd_service.readers.json import read_json
from sparsetd_service.readers.npz import read_npz
from sparsetd_service.settings import Settings
from sparsetd_storage.errors import DamagedError, StoreError
from sparsetd_storage.files.arrays import ArrayStore, StoredBatch

if TYPE_CHECKING:  # A worker imports this module, and should not load the database's libraries.
    from sparsetd_storage.db.datasets import DatasetRecord

EXPECTED_ERRORS = (InputError, FitError, DamagedError, StoreError, OSError)
"""The errors that reach the server as they are. Any other, except `MemoryError`, is a bug."""

# The shares of a fit's progress bar. What remains stands for storing the model.
_PREPARING_SHARE = 0.3
_SOLVING_SHARE = 0.65


@dataclass(frozen=True)
class DatasetFiles:
    """All that a worker needs to open a dataset. A new dataset has no files yet."""

    store: ArrayStore
    id: str
    files: dict[str, str]
    """The digest of each batch file by its name, in the order of the batches."""
    layout: Layout

    @classmethod
    def of(cls, store: ArrayStore, dataset: DatasetRecord) -> DatasetFiles:
        return cls(store=store, id=dataset.id, files=dataset.files, layout=dataset.layout)

    def open(self, cluster: Cluster | None = None) -> Data:
        return Data(self.store.batches(self.id, self.files, cluster), self.layout)


@dataclass(frozen=True)
class StoredUpload:
    """An upload that has become a batch file, for the database to record."""

    batch: StoredBatch | None
    """None if the upload adds nothing to its dataset."""
    layout: Layout
    """The layout of the dataset with this batch."""
    name: str | None
    """The dataset's name, if the body or the query gave one."""


def store_upload(
    dataset: DatasetFiles,
    body: Path,
    file_format: Format,
    query: UploadQuery,
    settings: Settings,
    progress: Progress,
) -> StoredUpload:
    """Check an upload and write it as the dataset's next batch."""
    earlier = dataset.open() if dataset.files else None
    name = query.name
    options = {option: value for option, value in query.given().items() if option != "name"}
    if file_format in ("json", "npz"):
        _refuse_table_options(options, file_format)
        arrays, labels = _read_array_body(body, file_format, settings)
        arrays["feature_names"] = labels.feature_names
        arrays["categorical"] = [*(labels.categorical or ()), *(query.categorical or ())] or None
        data = read_arrays(arrays, earlier)
        name = labels.name or name
    else:
        scratch = Scratch(body.parent, settings.max_upload_size)
        data = read_file(body, file_format, TableOptions(**options), earlier, scratch)
    if not data.batches:
        return StoredUpload(batch=None, layout=data.layout, name=name)
    batch = data.batches[0]
    _require_feature_limit("The upload has", batch.k, settings.max_features)
    return StoredUpload(batch=dataset.store.write(dataset.id, batch), layout=data.layout, name=name)


def preview_upload(
    body: Path, file_format: Format, query: UploadQuery, progress: Progress
) -> Preview:
    """A table's columns, with examples and a likely role for each."""
    return preview(open_file(body, file_format, query))


def run_fit(
    dataset: DatasetFiles,
    fit_settings: dict[str, Any],
    policy_models: PolicyModels,
    settings: Settings,
    progress: Progress,
) -> Model:
    """Fit a model, on the Dask cluster if there is one and the dataset has several batches."""

    def report_preparing(fraction: float) -> None:
        progress(_PREPARING_SHARE * fraction)

    def report_solving(fraction: float) -> None:
        progress(_PREPARING_SHARE + _SOLVING_SHARE * fraction)

    scheduler = settings.dask_scheduler if len(dataset.files) > 1 else None
    with connect_to_cluster(scheduler) as cluster:
        problem = prepare_problem(dataset, fit_settings, report_preparing, cluster)
        _require_feature_limit("The fit has", len(problem.names), settings.max_features)
        return fit_problem(problem, report_solving, policy_models)


def _read_array_body(
    body: Path, file_format: Format, settings: Settings
) -> tuple[dict[str, Any], Labels]:
    """The arrays of an npz or JSON upload by name, and its other fields."""
    if file_format == "npz":
        return read_npz(body, settings.max_upload_size)
    upload = read_json(
        body.read_bytes(), JsonUpload, settings.max_json_depth, other_media_types=(CSV, NPZ)
    )
    arrays = dict(upload)
    label_fields = {name: arrays.pop(name) for name in Labels.model_fields}
    return arrays, Labels.model_construct(**label_fields)


def _refuse_table_options(options: dict[str, Any], file_format: Format) -> None:
    for option in options:
        if option != "categorical":
            raise InputError(
                f"{option} says how to read a table, but the body is taken for {file_format}; "
                f"leave it out, or send a table with its type, as in 'Content-Type: {CSV}'."
            )


def prepare_problem(
    dataset: DatasetFiles,
    fit_settings: dict[str, Any],
    progress: Progress,
    cluster: Cluster | None = None,
) -> Problem:
    """The problem of a fit with these settings, on the batches that they count."""
    options = FitOptions.parse(**fit_settings)
    cache = dataset.store.cache(dataset.id)
    # Cached statistics would hide a damaged file. A cluster's data is too large to check here.
    if not cluster:
        fitted_files = dict(itertools.islice(dataset.files.items(), options.n_batches))
        dataset.store.verify(dataset.id, fitted_files)
    return prepare(dataset.open(cluster), options, cache, progress)


def _require_feature_limit(subject: str, n_features: int, max_features: int) -> None:
    if n_features > max_features:
        raise TooLargeError(
            f"{subject} {n_features:,} features, and the limit is {max_features:,}; use fewer, or "
            "raise SPARSETD_MAX_FEATURES."
        )
