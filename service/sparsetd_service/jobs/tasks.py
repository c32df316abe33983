"""What worker processes do. They read and write files, but never the database.

Every task takes `progress` as its last argument, whether or not it has any to report.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsetd import FitError, FitOptions, InputError
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.batches import Cluster, converted
from sparsetd.data.layout import Data, Layout
from sparsetd.data.merging import with_distinct_ids
from sparsetd.data.panel import log_reading
from sparsetd.errors import TooLargeError
from sparsetd.estimation.preparation import prepare
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.fit import fit_problem
from sparsetd.readers.arrays import read_arrays
from sparsetd.readers.formats import CSV, NPZ, TABLE_FORMATS, Format
from sparsetd.readers.tables.files.opening import open_file
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.previews.preview import Preview, preview
from sparsetd.readers.tables.reading import read_file
from sparsetd.readers.tables.scratch import Scratch
from sparsetd.result.model import Model
from sparsetd_schemas.datasets import JsonUpload, Labels, UploadQuery
from sparsetd_service.jobs.cluster import connect_to_cluster
from sparsetd_service.jobs.messages import Progress
from sparsetd_service.readers.json import read_json
from sparsetd_service.readers.npz import read_npz
from sparsetd_service.settings import Settings
from sparsetd_storage.errors import DamagedError, StoreError
from sparsetd_storage.files.arrays import ArrayStore, BatchRecord, StoredBatch
from sparsetd_storage.files.drafts import DraftScratch
from sparsetd_storage.files.merged import merged_batches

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
    batches: tuple[BatchRecord, ...]
    layout: Layout

    @classmethod
    def of(cls, store: ArrayStore, dataset: DatasetRecord) -> DatasetFiles:
        return cls(store=store, id=dataset.id, batches=dataset.batches, layout=dataset.layout)

    def open(self, n_batches: int | None = None, cluster: Cluster | None = None) -> Data:
        """The first `n_batches` batches, or all, with runs of small ones merged."""
        n_batches = len(self.batches[:n_batches])
        batches = merged_batches(self.store, self.id, self.batches, n_batches, cluster)
        return Data(batches, self.layout)

    def open_verified(self, n_batches: int | None = None) -> Data:
        """As `open`, after a check for damage that caches and merged files would hide."""
        self.store.verify(self.id, {each.file: each.digest for each in self.batches[:n_batches]})
        return self.open(n_batches)

    def open_for_append(self) -> Data | None:
        """The batches that an upload follows, if there are any."""
        if not self.batches:
            return None
        data = self.open()
        if log_reading(data):
            return data
        return Data(converted(data.batches, with_distinct_ids), self.layout)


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
    earlier = dataset.open_for_append()
    name = query.name
    options = {option: value for option, value in query.given().items() if option != "name"}
    draft = None
    if file_format in ("json", "npz"):
        _refuse_table_options(options, file_format)
        arrays, labels = _read_array_body(body, file_format, settings)
        arrays["feature_names"] = labels.feature_names
        arrays["categorical"] = [*(labels.categorical or ()), *(query.categorical or ())] or None
        data = read_arrays(arrays, earlier)
        name = labels.name or name
    elif earlier:  # Its states are copied together with earlier ones, so a draft would be wasted.
        scratch = Scratch(body.parent, settings.max_upload_size)
        data = read_file(body, file_format, TableOptions(**options), earlier, scratch)
    else:
        drafting = DraftScratch(body.parent, settings.max_upload_size)
        data = read_file(body, file_format, TableOptions(**options), None, drafting)
        draft = drafting.draft
    if not data.batches:
        return StoredUpload(batch=None, layout=data.layout, name=name)
    batch = data.batches[0]
    _require_feature_limit("The upload has", batch.k, settings.max_features)
    stored = dataset.store.write(dataset.id, batch, draft)
    return StoredUpload(batch=stored, layout=data.layout, name=name)


def preview_upload(
    body: Path, file_format: Format, query: UploadQuery, progress: Progress
) -> Preview:
    """A table's columns, with examples and a likely role for each."""
    return preview(open_file(body, file_format, query), query.dates)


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

    scheduler = settings.dask_scheduler if len(dataset.batches) > 1 else None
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
                f"leave it out, or send a table with its type, as in 'Content-Type: {CSV}'.",
                cause=f"The file holds {file_format} data, not a table. {TABLE_FORMATS}",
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
    if cluster:  # Its data is too large to check here.
        data = dataset.open(options.n_batches, cluster)
    else:
        data = dataset.open_verified(options.n_batches)
    return prepare(data, options, cache, progress)


def _require_feature_limit(subject: str, n_features: int, max_features: int) -> None:
    if n_features > max_features:
        raise TooLargeError(
            f"{subject} {n_features:,} features, and the limit is {max_features:,}; use fewer, or "
            "raise SPARSETD_MAX_FEATURES."
        )
